//! Values that may be written as text, or as a map that says more.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserializer, Visitor};

use super::typed::TEXT_OR_MAP;

pub trait TextOrMap: Sized {
    /// For the error, if it is neither.
    const EXPECTED: &str;

    /// Any scalar, as it was written.
    fn from_text(text: &str) -> Result<Self, String>;

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error>;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(TEXT_OR_MAP, EitherForm(PhantomData))
    }
}

struct EitherForm<T>(PhantomData<T>);

impl<'de, T: TextOrMap> Visitor<'de> for EitherForm<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text).map_err(E::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, map: D) -> Result<T, D::Error> {
        T::from_map(map)
    }
}
