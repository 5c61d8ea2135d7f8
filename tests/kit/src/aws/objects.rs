//! Stored bytes with ranges and conditions, and the plain HTTP files made of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Aws;
use crate::{Reply, Request};

#[derive(Clone)]
pub(super) struct Object {
    pub(super) content: Arc<Vec<u8>>,
    pub(super) version: String,
}

impl Object {
    pub(super) fn new(content: Arc<Vec<u8>>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let version = format!("v{}", COUNT.fetch_add(1, Ordering::SeqCst));
        Self { content, version }
    }

    pub(super) fn etag(&self) -> String {
        format!("\"etag-{}\"", self.version)
    }

    pub(super) fn serve(&self, request: &Request) -> Reply {
        let size = self.content.len();
        let etag = self.etag();
        if request.header("if-match").is_some_and(|tag| tag != etag) {
            return Reply::s3_error(412, "PreconditionFailed", "The object has changed");
        }
        let reply = match request.header("range").and_then(parse_range) {
            None => Reply::part(200, &self.content, 0..size),
            Some((first, _)) if first >= size => Reply::s3_error(416, "InvalidRange", "The range is not satisfiable"),
            Some((first, last)) => {
                let last = last.min(size - 1);
                Reply::part(206, &self.content, first..last + 1)
                    .header("content-range", format!("bytes {first}-{last}/{size}"))
            }
        };
        reply.header("etag", etag).header("accept-ranges", "bytes")
    }
}

fn parse_range(header: &str) -> Option<(usize, usize)> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    Some((first.parse().ok()?, last.parse().unwrap_or(usize::MAX)))
}

#[derive(Default)]
pub(super) struct Files(BTreeMap<String, Object>);

impl Aws {
    /// Serves `content` to unsigned requests for `path`, and returns its URL.
    pub fn put_file(&self, path: &str, content: impl Into<Vec<u8>>) -> String {
        let path = format!("/{}", path.trim_start_matches('/'));
        let url = format!("{}{path}", self.url());
        let object = Object::new(Arc::new(content.into()));
        self.state().files.0.insert(path, object);
        url
    }
}

impl Files {
    pub(super) fn answer(&self, request: &Request) -> Reply {
        match self.0.get(&request.path()) {
            Some(object) => object.serve(request),
            None => Reply::new(404, "not found"),
        }
    }
}
