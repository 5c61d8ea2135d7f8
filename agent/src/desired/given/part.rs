//! One of the documents that a node has been given.

use serde::{Deserialize, Serialize};

use super::location::DocumentLocation;
use crate::remote::load::Input;

/// A document that no other includes.
#[derive(Clone)]
pub struct Part {
    pub input: Input,
    pub role: Role,
    /// Where it was read.
    pub location: DocumentLocation,
}

/// How a node came by a document. A stored format.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// The user data, or what a node's first `run --config` named. Each `apply` reads it afresh.
    Base,
    /// `apply` has put it in the place of the base's own stub.
    Stub,
    /// `apply --config` has put it on top.
    Layer,
}

impl Part {
    pub fn all(inputs: Vec<Input>, role: Role, location: &DocumentLocation) -> Vec<Self> {
        inputs.into_iter().map(|input| Self { input, role, location: location.clone() }).collect()
    }
}
