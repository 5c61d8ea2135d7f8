//! Opens a source of any scheme, whole or in part.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::path::Path;

use ureq::Body;
use ureq::http::{Request, Response};
use url::Url;

use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::{Location, Opaque, Resource};
use crate::remote::aws::{Aws, Object};
use crate::remote::net::{Deadline, Fault, header};

/// The code of the fault for a part that cannot be had of the content that was first opened.
pub const CHANGED: &str = "Changed";
const REDIRECTS: usize = 10;
pub const BUFFER: usize = 128 << 10;

pub struct Origin<'a> {
    aws: &'a Aws,
    resource: &'a Resource,
    location: Location,
    pub what: String,
    pub deadline: Deadline,
}

pub struct OpenedSource {
    /// Fails if it ends before `length`.
    pub reader: Box<dyn Read + Send>,
    pub length: Option<u64>,
    /// Present if parts of this very content can be asked for.
    pub version: Option<SourceVersion>,
}

impl OpenedSource {
    /// Where its last part ends. Without a version, it is read for as long as it lasts.
    pub fn end(&self) -> u64 {
        self.version.as_ref().map_or(u64::MAX, |version| version.length)
    }
}

/// What tells one content of a source from the next.
pub struct SourceVersion {
    etag: String,
    pub length: u64,
}

impl<'a> Origin<'a> {
    pub fn new(aws: &'a Aws, resource: &'a Resource) -> Result<Self> {
        let source = &resource.source;
        let location = source.locate().map_err(|wrong| Error::config(&Place::whole(source.to_string()), wrong))?;
        Ok(Self { aws, resource, location, what: format!("cannot fetch {source}"), deadline: aws.http().deadline() })
    }

    /// S3 limits the speed of each connection, and welcomes many.
    pub fn is_faster_in_parts(&self) -> bool {
        matches!(self.location, Location::S3 { .. } | Location::S3Arn(_))
    }

    /// Passes on all of a source that has just been opened.
    pub fn receive_all(
        &self,
        opened: OpenedSource,
        write: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let all = 0..opened.end();
        self.receive(Some(opened.reader), opened.version.as_ref(), all, write)
    }

    /// Passes on one part, from `reader` if it is open already, and resumes wherever that breaks.
    /// Without a `version` there is only what `reader` gives.
    pub fn receive(
        &self,
        mut reader: Option<Box<dyn Read + Send>>,
        version: Option<&SourceVersion>,
        mut part: Range<u64>,
        mut write: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Some(version) = version else { return reader.map_or(Ok(()), |reader| pour(reader, write)) };
        self.deadline.retry(&self.what, || {
            let reader = match reader.take() {
                Some(reader) => reader,
                None => self.open(Some((&part, version)))?.reader,
            };
            let before = part.start;
            let copied = pour(reader.take(part.end - before), |bytes| {
                part.start += bytes.len() as u64;
                write(bytes)
            });
            let fault = match copied {
                Ok(()) if part.is_empty() => return Ok(()),
                Ok(()) => Fault::transient("the reply ended early"),
                Err(fault) => fault,
            };
            Err(if part.start > before { fault.after_progress() } else { fault })
        })
    }

    /// One attempt, at all of the source or at a part of one version.
    pub fn open(&self, part: Option<(&Range<u64>, &SourceVersion)>) -> Result<OpenedSource, Fault> {
        let mut headers = Vec::new();
        if let Some((range, version)) = part {
            headers.push(("range", format!("bytes={}-{}", range.start, range.end.saturating_sub(1))));
            headers.push(("if-match", version.etag.clone()));
        }
        let reply = match &self.location {
            Location::Data(bytes) => return Ok(open_bytes(bytes)),
            Location::File(path) => return open_local_file(path),
            Location::Ssm(name) => return Ok(open_bytes(&self.aws.try_parameter(name, self.deadline)?)),
            Location::SecretsManager(id) => return Ok(open_bytes(&self.aws.try_secret(id, self.deadline)?)),
            Location::Http(url) => self.get_following_redirects(url, &headers),
            Location::S3 { bucket, key, version } => {
                self.aws.try_s3_get(&Object::new(bucket, key).at_version(version.clone()), &headers, self.deadline)
            }
            Location::S3Arn(arn) => {
                let wrong =
                    || Fault::permanent("this is not the ARN of an object in a bucket or a regional access point");
                self.aws.try_s3_get(&Object::from_arn(arn).ok_or_else(wrong)?, &headers, self.deadline)
            }
        };
        let changed = || Fault::permanent("it changed during the download, or the server cannot resume").coded(CHANGED);
        let reply = reply.map_err(|fault| if matches!(fault.status, Some(412 | 416)) { changed() } else { fault })?;
        let etag = header(&reply, "etag");
        let length = reply.body().content_length();
        let is_range_sent = |range: &Range<u64>, full_length: u64| {
            let named = format!("bytes {}-{}/", range.start, range.end.saturating_sub(1));
            let total = header(&reply, "content-range").and_then(|sent| sent.strip_prefix(&named));
            total.is_some_and(|total| total.parse() == Ok(full_length) || (total == "*" && part.is_some()))
        };
        let document_sets_range = self.resource.headers.keys().any(|name| name.eq_ignore_ascii_case("range"));
        let is_whole = reply.status() != 206 || length.is_some_and(|length| is_range_sent(&(0..length), length));
        match part {
            // A server may pass over `If-Match`, so only the same strong ETag shows that the content is the same.
            Some((range, first)) if !is_range_sent(range, first.length) || etag != Some(&first.etag) => {
                return Err(changed());
            }
            None if !is_whole && !document_sets_range => {
                return Err(Fault::transient("the server sent only a part, although all of it was asked for"));
            }
            _ => {}
        }
        let has_ranges = self.is_faster_in_parts() || header(&reply, "accept-ranges") == Some("bytes");
        let etag = etag.filter(|etag| has_ranges && !document_sets_range && !etag.starts_with("W/"));
        let version = etag.zip(length).map(|(etag, length)| SourceVersion { etag: etag.into(), length });
        Ok(OpenedSource { reader: Box::new(reply.into_body().into_reader()), length, version })
    }

    /// The document's headers go to the first URL only.
    fn get_following_redirects(&self, url: &Url, headers: &[(&str, String)]) -> Result<Response<Body>, Fault> {
        let is_pinned = self.resource.sha256.is_some() || self.resource.sha512.is_some();
        let mut url = url.clone();
        for hop in 0..=REDIRECTS {
            let mut request = Request::get(url.as_str());
            if hop == 0 {
                for (name, value) in self.resource.headers.iter() {
                    request = request.header(&**name, value.expose());
                }
            }
            for (name, value) in headers {
                request = request.header(*name, value.as_bytes());
            }
            let reply = self.aws.http().send(request.body(())?, self.deadline)?;
            let next = match (reply.status().as_u16(), header(&reply, "location")) {
                (200 | 204 | 206, _) => return Ok(reply),
                (301..=303 | 307 | 308, Some(next)) => url.join(next).ok(),
                (status, _) => return Err(Fault::from_status(status)),
            };
            url = match next {
                Some(next) if next.scheme() == "https" => next,
                Some(next) if next.scheme() == "http" && (is_pinned || url.scheme() == "http") => next,
                _ => return Err(Fault::permanent("it redirects away from https; pin it with `sha256` to allow http")),
            };
        }
        Err(Fault::permanent(format!("it redirects more than {REDIRECTS} times")))
    }
}

/// Passes on all that `reader` gives, as it comes.
pub fn pour(mut reader: impl Read, mut write: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut buffer = vec![0; BUFFER];
    while let count @ 1.. = reader.read(&mut buffer)? {
        write(buffer.get(..count).unwrap_or_default())?;
    }
    Ok(())
}

fn open_bytes(bytes: &Opaque) -> OpenedSource {
    let bytes = bytes.expose().to_vec();
    OpenedSource { length: Some(bytes.len() as u64), reader: Box::new(Cursor::new(bytes)), version: None }
}

fn open_local_file(path: &Path) -> Result<OpenedSource, Fault> {
    let unreadable = |error: std::io::Error| Fault::on_node(error.to_string());
    let metadata = path.metadata().map_err(unreadable)?;
    // A pipe or a device could keep the boot waiting for ever.
    if !metadata.is_file() {
        return Err(Fault::on_node("it is not a regular file"));
    }
    Ok(OpenedSource {
        reader: Box::new(File::open(path).map_err(unreadable)?),
        length: Some(metadata.len()),
        version: None,
    })
}
