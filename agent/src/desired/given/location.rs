//! Where documents were read, and can be read again.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::spec::{Scheme, Source};

/// A stored format.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DocumentLocation {
    #[default]
    UserData,
    /// A URL, or an absolute path.
    Uri(String),
    /// Such as standard input.
    Unknown,
}

impl DocumentLocation {
    /// Of what the command line names. A URL that holds a credential is not kept.
    pub fn of(uri: &str) -> Self {
        let source = Source::new(uri);
        match std::path::absolute(uri).ok().filter(|path| path.exists() || source.scheme() == Scheme::Relative) {
            Some(path) if uri != "-" && path.is_file() && !path.starts_with("/dev") => {
                Self::Uri(path.display().to_string())
            }
            None if source.to_string() == uri => Self::Uri(uri.into()),
            _ => Self::Unknown,
        }
    }

    /// It is certain that nothing can be read there.
    pub fn is_gone(&self) -> bool {
        match self {
            Self::UserData => false,
            Self::Uri(uri) => uri.starts_with('/') && !Path::new(uri).exists(),
            Self::Unknown => true,
        }
    }
}
