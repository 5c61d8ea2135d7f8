//! The headers of a request. A secret var in one stands as its mark until the request is made.

use indexmap::IndexMap;
use ureq::http::{HeaderName, HeaderValue};

use super::marks::{self, Opened};
use super::value::Opaque;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;

pub type Headers = IndexMap<String, Opaque>;

pub fn check(headers: &Headers) -> Result<(), String> {
    for (name, value) in headers {
        let example = marks::with_examples(&value.expose_text(), "a");
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(example).is_err() {
            return Err(format!("the header `{name}` has a character that HTTP does not allow, such as a line break"));
        }
    }
    Ok(())
}

/// The names of the vars whose marks they have.
pub fn secret_vars(headers: &Headers) -> Vec<String> {
    let marked_in = |value: &Opaque| Vec::from_iter(marks::names(&value.expose_text()).map(String::from));
    headers.values().flat_map(marked_in).collect()
}

pub fn reveal(headers: &Headers, values: &Opened, place: &Place) -> Result<Headers> {
    let revealed = |value: &Opaque| Opaque::new(marks::reveal_in_value(&value.expose_text(), values, str::to_owned));
    let headers = headers.iter().map(|(name, value)| (name.clone(), revealed(value))).collect();
    check(&headers).map_err(|why| Error::config(place, why))?;
    Ok(headers)
}
