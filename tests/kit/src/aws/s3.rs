//! S3, path-style and versioned. Every bucket exists.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Aws;
use super::objects::Object;
use crate::{Reply, Request};

const WRITTEN: &str = "<LastModified>2026-01-01T00:00:00.000Z</LastModified>";

/// The versions of each object, oldest first, by `BUCKET/KEY`.
#[derive(Default)]
pub(super) struct S3(BTreeMap<String, Vec<Object>>);

fn name(url: &str) -> &str {
    url.strip_prefix("s3://").expect("an s3:// URL")
}

impl Aws {
    /// Stores `content` at `s3://BUCKET/KEY`, and returns its version ID.
    pub fn put_object(&self, url: &str, content: impl Into<Vec<u8>>) -> String {
        let content = Arc::new(content.into());
        self.state().s3.store(name(url), content).version
    }

    pub fn object(&self, url: &str) -> Option<Vec<u8>> {
        Some(self.state().s3.0.get(name(url))?.last()?.content.to_vec())
    }

    pub fn delete_object(&self, url: &str) {
        self.state().s3.0.remove(name(url));
    }

    /// Every object, by its URL.
    pub fn objects(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state();
        let objects = state.s3.0.iter();
        objects
            .filter_map(|(name, versions)| Some((format!("s3://{name}"), versions.last()?.content.to_vec())))
            .collect()
    }
}

impl S3 {
    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        let path = request.path();
        let name = path.strip_prefix('/').unwrap_or(&path);
        let (bucket, key) = name.split_once('/').unwrap_or((name, ""));
        match request.method.as_str() {
            "GET" | "HEAD" if key.is_empty() => self.list(bucket, request),
            "GET" | "HEAD" => self.get(name, request),
            "PUT" => self.put(name, request),
            _ => Reply::s3_error(405, "MethodNotAllowed", "The method is not allowed"),
        }
    }

    fn store(&mut self, name: &str, content: Arc<Vec<u8>>) -> Object {
        let object = Object::new(content);
        self.0.entry(name.into()).or_default().push(object.clone());
        object
    }

    fn get(&self, name: &str, request: &Request) -> Reply {
        let Some(versions) = self.0.get(name) else {
            return Reply::s3_error(404, "NoSuchKey", "The specified key does not exist.");
        };
        let wanted = request.query("versionId");
        let matches = |object: &&Object| wanted.as_ref().is_none_or(|id| *id == object.version);
        match versions.iter().rfind(matches) {
            Some(object) => object.serve(request).header("x-amz-version-id", &object.version),
            None => Reply::s3_error(404, "NoSuchVersion", "The version does not exist."),
        }
    }

    fn put(&mut self, name: &str, request: &Request) -> Reply {
        if request.header("content-length").is_none() {
            return Reply::s3_error(411, "MissingContentLength", "Content-Length is required");
        }
        let claimed = request.header("x-amz-content-sha256").unwrap_or_default();
        if claimed != "UNSIGNED-PAYLOAD" && claimed != crate::sha256(&*request.body) {
            return Reply::s3_error(400, "XAmzContentSHA256Mismatch", "The hash does not match");
        }
        let checksum = hex::decode(crate::sha256(&*request.body)).map(crate::base64).ok();
        if request.header("x-amz-checksum-sha256").is_some_and(|sent| Some(sent) != checksum.as_deref()) {
            return Reply::s3_error(400, "BadDigest", "The SHA256 does not match the calculated checksum");
        }
        if request.header("if-none-match") == Some("*") && self.0.contains_key(name) {
            return Reply::s3_error(412, "PreconditionFailed", "The object exists");
        }
        let etag = self.0.get(name).and_then(|versions| versions.last()).map(Object::etag);
        if request.header("if-match").is_some_and(|wanted| Some(wanted) != etag.as_deref()) {
            return Reply::s3_error(412, "PreconditionFailed", "The object has changed");
        }
        let object = self.store(name, Arc::clone(&request.body));
        Reply::new(200, "").header("etag", object.etag()).header("x-amz-version-id", object.version)
    }

    fn list(&self, bucket: &str, request: &Request) -> Reply {
        let prefix = request.query("prefix").unwrap_or_default();
        let after = request.query("continuation-token").unwrap_or_default();
        let limit = request.query("max-keys").and_then(|n| n.parse().ok());
        let folder = format!("{bucket}/");
        let mut found = self
            .0
            .iter()
            .filter_map(|(name, versions)| Some((name.strip_prefix(&folder)?, versions.last()?)))
            .filter(|(key, _)| key.starts_with(&prefix) && *key > after.as_str());
        let mut body = String::from(r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#);
        let mut last = String::new();
        for (key, object) in found.by_ref().take(limit.unwrap_or(1000)) {
            last = key.replace('&', "&amp;").replace('<', "&lt;");
            let etag = object.etag();
            let size = object.content.len();
            body += &format!("<Contents><Key>{last}</Key><ETag>{etag}</ETag><Size>{size}</Size>{WRITTEN}</Contents>");
        }
        let truncated = found.next().is_some();
        if truncated {
            body += &format!("<NextContinuationToken>{last}</NextContinuationToken>");
        }
        body += &format!("<IsTruncated>{truncated}</IsTruncated></ListBucketResult>");
        Reply::new(200, body).header("content-type", "application/xml")
    }
}
