//! The place in S3 that `pack` fills.

use std::fmt;
use std::str::FromStr;

use crate::config::spec::{ChannelUrl, Designation, Location, Sha256, Source};
use crate::remote::aws::Object;

/// Holds the objects that are named after their hash: all that a node reads.
pub const CONTENT_FOLDER: &str = "sha256";

#[derive(Clone)]
pub struct Destination {
    bucket: String,
    /// Empty, or ending in `/`.
    prefix: String,
}

impl Destination {
    /// Each name has a folder of its own, so that a policy can reach one group's objects and no other's.
    pub(super) fn of_group(&self, name: Option<&Designation>) -> Self {
        let folder = name.map(|name| format!("{name}/")).unwrap_or_default();
        Self { bucket: self.bucket.clone(), prefix: format!("{}{folder}", self.prefix) }
    }

    pub(super) fn content(&self, hash: &Sha256) -> Object {
        Object::new(&self.bucket, format!("{}{CONTENT_FOLDER}/{hash}", self.prefix))
    }

    pub(super) fn source(&self, hash: &Sha256) -> Source {
        Source::new(format!("{}/{hash}", self.content_folder()))
    }

    pub(super) fn content_folder(&self) -> String {
        format!("{self}{CONTENT_FOLDER}")
    }

    pub(super) fn channel(&self, name: &Designation) -> ChannelUrl {
        ChannelUrl { bucket: self.bucket.clone(), key: format!("{}channels/{name}", self.prefix) }
    }

    pub(super) fn data_key(&self, name: &str) -> Object {
        Object::new(&self.bucket, format!("{}keys/{name}", self.prefix))
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // With a name after it, even an empty prefix makes a source.
        match Source::new(format!("{}/_", text.trim().trim_end_matches('/'))).locate() {
            Ok(Location::S3 { bucket, mut key, version: None }) if key.len() < 512 => {
                key.pop();
                Ok(Self { bucket, prefix: key })
            }
            _ => Err("write s3://BUCKET/PREFIX, with a prefix of at most 500 bytes"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix: Vec<_> = self.prefix.split('/').map(Source::escape).collect();
        write!(f, "s3://{}/{}", self.bucket, prefix.join("/"))
    }
}
