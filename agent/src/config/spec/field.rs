//! The containers that a layer is made of, and how each merges.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::base::problem::{Place, Problems};
use crate::config::yaml::LOCATED;

/// Lays a later layer's value over an inherited one.
pub trait Merge {
    fn merge(&mut self, later: Self);
}

/// `Merge` for a struct that merges field by field: each is `replace`d whole, `merge`d in turn, or `extend`ed.
/// Every field must be named, so a new one cannot be left out unnoticed.
macro_rules! merge_by_field {
    ($type:ty { $($field:ident: $method:ident),* $(,)? }) => {
        impl $crate::config::spec::field::Merge for $type {
            fn merge(&mut self, Self { $($field),* }: Self) {
                $(self.$field.$method($field);)*
            }
        }
    };
}
pub(super) use merge_by_field;

/// A value and where it was written.
#[derive(Clone, Debug, Default)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn new(value: T, place: &Place) -> Self {
        Self { value, place: place.clone() }
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Located<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// One key of a map, in one layer.
#[derive(Clone, Debug, Default)]
pub enum Field<T> {
    /// Not mentioned: the inherited value stands.
    #[default]
    Unset,
    /// The inherited value is dropped.
    Null,
    Set(Located<T>),
}

impl<T> Field<T> {
    pub fn new(value: T, place: &Place) -> Self {
        Self::Set(Located::new(value, place))
    }

    /// Unset without a value.
    pub fn of(value: Option<T>, place: &Place) -> Self {
        value.map_or(Self::Unset, |value| Self::new(value, place))
    }

    pub fn is_unset(&self) -> bool {
        matches!(self, Self::Unset)
    }

    pub fn located(&self) -> Option<&Located<T>> {
        match self {
            Self::Set(located) => Some(located),
            _ => None,
        }
    }

    pub fn into_located(self) -> Option<Located<T>> {
        match self {
            Self::Set(located) => Some(located),
            _ => None,
        }
    }

    pub fn get(&self) -> Option<&T> {
        self.located().map(|located| &located.value)
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        match self {
            Self::Set(located) => Some(located),
            _ => None,
        }
    }

    pub fn into_value(self) -> Option<T> {
        self.into_located().map(|located| located.value)
    }

    pub fn or_default(self) -> T
    where
        T: Default,
    {
        self.into_value().unwrap_or_default()
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_unset() { other } else { self }
    }

    /// Merges a value that is taken whole.
    pub fn replace(&mut self, later: Self) {
        match later {
            Self::Unset => {}
            Self::Null => *self = Self::Unset,
            set => *self = set,
        }
    }
}

impl<T: Merge + Default> Merge for Field<T> {
    fn merge(&mut self, later: Self) {
        match later {
            Self::Set(Located { value, place }) => {
                let mut merged = std::mem::take(self).or_default();
                merged.merge(value);
                *self = Self::Set(Located { value: merged, place });
            }
            other => self.replace(other),
        }
    }
}

/// Names and their text, merged by name.
pub type TextMap = IndexMap<String, Field<String>>;

impl Merge for TextMap {
    fn merge(&mut self, later: Self) {
        let drops_any = later.values().any(|value| value.get().is_none());
        self.extend(later);
        if drops_any {
            self.retain(|_, value| value.get().is_some());
        }
    }
}

/// The pairs of a merged map.
pub fn pairs(map: TextMap) -> impl Iterator<Item = (String, Located<String>)> {
    map.into_iter().filter_map(|(name, value)| Some((name, value.into_located()?)))
}

/// An item of a list that merges by key.
pub trait Entry: Sized {
    fn key(&self) -> String;

    /// Whether it is only there to drop the inherited entry.
    fn is_skipped(&self) -> bool {
        false
    }

    /// What comes of an entry that has an inherited one's key.
    fn over(later: Located<Self>, _inherited: Located<Self>) -> Located<Self> {
        later
    }
}

/// Puts an entry in the place of the inherited one, if there is one.
pub(super) fn lay_over<T: Entry>(slot: &mut Option<Located<T>>, later: Located<T>) {
    *slot = match slot.take() {
        _ if later.is_skipped() => None,
        Some(inherited) => Some(T::over(later, inherited)),
        None => Some(later),
    };
}

/// `Entry`, for types that have a `skip` and are known by one field.
macro_rules! keyed_by {
    ($field:ident: $($type:ty),*) => {$(
        impl $crate::config::spec::field::Entry for $type {
            fn key(&self) -> String {
                self.$field.as_str().into()
            }

            fn is_skipped(&self) -> bool {
                self.skip
            }
        }
    )*};
}
pub(super) use keyed_by;

pub type Entries<T> = Vec<Located<T>>;

impl<T: Entry> Merge for Entries<T> {
    fn merge(&mut self, later: Self) {
        let mut all = IndexMap::new();
        for entry in self.drain(..).chain(later) {
            lay_over(all.entry(entry.key()).or_default(), entry);
        }
        self.extend(all.into_values().flatten());
    }
}

impl<T> Field<Entries<T>> {
    pub fn entries(&self) -> &[Located<T>] {
        self.get().map_or(&[], Vec::as_slice)
    }

    pub fn entries_mut(&mut self) -> &mut [Located<T>] {
        self.get_mut().map_or(&mut [], Vec::as_mut_slice)
    }
}

/// Within one layer, a second entry with the same key is a slip and not an override.
pub fn check_unique<T: Entry>(entries: &[Located<T>], problems: &mut Problems) {
    let mut seen = std::collections::HashMap::new();
    for entry in entries {
        if let Some(line) = seen.insert(entry.key(), entry.place.line) {
            problems.error(&entry.place, format!("`{}` is already listed on line {line}; keep one", entry.key()));
        }
    }
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LOCATED, LocatedVisitor(PhantomData))
    }
}

struct LocatedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LocatedVisitor<T> {
    type Value = Located<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    /// From a format that knows no places, such as the agent's state.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Ok(Located { value: T::deserialize(deserializer)?, place: Place::default() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        match (seq.next_element::<String>()?, seq.next_element()?, seq.next_element()?, seq.next_element()?) {
            (Some(origin), Some(line), Some(column), Some(value)) => {
                Ok(Located { value, place: Place::at(origin, line, column) })
            }
            _ => Err(de::Error::custom("a value has no place")),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Null, Self::Set))
    }
}

impl<T: Serialize> Serialize for Located<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<T: Serialize> Serialize for Field<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

macro_rules! schema_of {
    ($container:ident<T> is $plain:ty) => {
        impl<T: JsonSchema> JsonSchema for $container<T> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                <$plain>::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<$plain>()
            }
        }
    };
}

schema_of!(Located<T> is T);
schema_of!(Field<T> is Option<T>);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::config::spec::Hook;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_later_entry_replaces_in_place_appends_or_drops(
            layers in prop::collection::vec(prop::collection::btree_map("[a-f]", any::<bool>(), 0..5), 1..6),
        ) {
            let (mut merged, mut expected) = (Entries::<Hook>::new(), Vec::<(String, String)>::new());
            for (number, layer) in layers.into_iter().enumerate() {
                let hook = |(name, skip)| Hook { name, skip, run: number.to_string(), ..Hook::default() };
                let hooks: Vec<Hook> = layer.into_iter().map(hook).collect();
                for Hook { name, run, skip, .. } in hooks.iter().cloned() {
                    match (expected.iter().position(|(known, _)| *known == name), skip) {
                        (Some(index), true) => drop(expected.remove(index)),
                        (Some(index), false) => expected[index].1 = run,
                        (None, false) => expected.push((name, run)),
                        (None, true) => {}
                    }
                }
                merged.merge(hooks.into_iter().map(|hook| Located::new(hook, &Place::default())).collect());
            }
            prop_assert_eq!(Vec::from_iter(merged.iter().map(|hook| (hook.name.clone(), hook.run.clone()))), expected);
        }
    }
}
