//! S3: get, head, put and list, in whatever region the bucket is.

use std::io::{self, Read};

use aws_sigv4::http_request::SignableBody;
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{Method, Request, Response};
use ureq::{Body, SendBody};

use super::credentials::NO_ROLE;
use super::endpoint::is_label;
use super::sign::Signer;
use super::{Aws, AwsService, Object, xml};
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::remote::net::{Deadline, Fault, header, read_whole};

pub struct Upload<'a> {
    /// Called for each attempt. To show progress, count what is read.
    pub open: &'a dyn Fn() -> io::Result<Box<dyn Read + 'a>>,
    pub length: u64,
    pub sha256: [u8; 32],
    pub content_type: &'a str,
    pub condition: PutIf<'a>,
}

/// When an upload is stored.
#[derive(Clone, Copy)]
pub enum PutIf<'a> {
    Always,
    Absent,
    /// The object still has this ETag.
    Unchanged(&'a str),
}

/// A small object, with what tells this content from the next.
pub struct Tagged {
    pub bytes: Vec<u8>,
    pub etag: String,
}

#[derive(Default)]
struct S3Request<'a, 'u> {
    method: Method,
    /// As IAM names it.
    operation: &'a str,
    query: &'a [(&'a str, &'a str)],
    headers: &'a [(&'a str, String)],
    upload: Option<&'a Upload<'u>>,
}

impl Aws {
    /// One attempt to start on an object's bytes. An instance with no role can read what is public.
    pub fn try_s3_get(
        &self,
        object: &Object,
        headers: &[(&str, String)],
        deadline: Deadline,
    ) -> Result<Response<Body>, Fault> {
        let operation = if object.version.is_some() { "GetObjectVersion" } else { "GetObject" };
        self.try_s3(object, &S3Request { operation, headers, ..S3Request::default() }, deadline).map_err(|fault| {
            match fault.code.as_str() {
                "AccessDenied" => fault.advise(
                    "S3 says the same of a missing object, and one that is encrypted with SSE-KMS also needs kms:Decrypt",
                ),
                "NoSuchKey" | "NoSuchBucket" | "NoSuchVersion" => fault.advise("upload it, or correct the URL"),
                _ => fault,
            }
        })
    }

    /// A small object, whole. `None` if there is none.
    pub fn s3_get(&self, object: &Object) -> Result<Option<Vec<u8>>> {
        self.http.persist(&format!("cannot fetch {object}"), |deadline| match self.try_s3_get(object, &[], deadline) {
            Err(fault) if fault.code == "NoSuchKey" => Ok(None),
            reply => Ok(Some(read_whole(reply?)?.into_body())),
        })
    }

    /// As `s3_get`, of an object that is refused if it has more than `limit` bytes.
    pub fn s3_get_tagged(&self, object: &Object, limit: usize) -> Result<Option<Tagged>> {
        self.http.persist(&format!("cannot fetch {object}"), |deadline| {
            let reply = match self.try_s3_get(object, &[], deadline) {
                Err(fault) if fault.code == "NoSuchKey" => return Ok(None),
                reply => reply?,
            };
            let etag = header(&reply, "etag").unwrap_or_default().to_owned();
            let mut bytes = Vec::new();
            reply.into_body().into_reader().take(limit as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > limit {
                return Err(Fault::permanent(format!("it is past the limit of {} KiB; check the URL", limit >> 10)));
            }
            Ok(Some(Tagged { bytes, etag }))
        })
    }

    /// The object's size. `None` if there is none or it may not be read, which S3 does not tell apart.
    pub fn s3_head(&self, object: &Object) -> Result<Option<u64>> {
        let request = S3Request { method: Method::HEAD, operation: "GetObject", ..S3Request::default() };
        self.http.persist(&format!("cannot look for {object}"), |deadline| {
            match self.try_s3(object, &request, deadline) {
                Err(fault) if fault.is_permanent() && matches!(fault.status, Some(400 | 403 | 404)) => Ok(None),
                reply => Ok(header(&reply?, "content-length").and_then(|length| length.parse().ok())),
            }
        })
    }

    /// The ARN of the KMS key that S3 itself encrypts the object with, if there is one.
    pub fn s3_kms_key(&self, object: &Object) -> Result<Option<String>> {
        let request = S3Request { method: Method::HEAD, operation: "GetObject", ..S3Request::default() };
        let reply = self
            .http
            .persist(&format!("cannot look at {object}"), |deadline| self.try_s3(object, &request, deadline))?;
        Ok(header(&reply, "x-amz-server-side-encryption-aws-kms-key-id").map(Into::into))
    }

    /// Whether it was stored: not if its `condition` did not hold.
    pub fn s3_put(&self, object: &Object, upload: &Upload<'_>) -> Result<bool> {
        let mut headers = vec![
            ("content-length", upload.length.to_string()),
            ("content-type", upload.content_type.into()),
            // A bucket with Object Lock takes nothing without a checksum.
            ("x-amz-sdk-checksum-algorithm", "SHA256".into()),
            ("x-amz-checksum-sha256", BASE64_STANDARD.encode(upload.sha256)),
        ];
        match upload.condition {
            PutIf::Always => {}
            PutIf::Absent => headers.push(("if-none-match", "*".into())),
            PutIf::Unchanged(etag) => headers.push(("if-match", etag.into())),
        }
        let request = S3Request {
            method: Method::PUT,
            operation: "PutObject",
            headers: &headers,
            upload: Some(upload),
            query: &[],
        };
        self.http.persist(&format!("cannot upload {object}"), |deadline| {
            match self.try_s3(object, &request, deadline) {
                Err(fault) if fault.status == Some(412) => Ok(false),
                reply => read_whole(reply?).map(|_| true),
            }
        })
    }

    pub fn s3_put_bytes(
        &self,
        object: &Object,
        bytes: &[u8],
        content_type: &str,
        condition: PutIf<'_>,
    ) -> Result<bool> {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
        let length = bytes.len() as u64;
        let sha256 = digest.as_ref().try_into().unwrap_or_default();
        self.s3_put(object, &Upload { open: &|| Ok(Box::new(bytes)), length, sha256, content_type, condition })
    }

    /// The keys that start with `prefix`, and their objects' sizes.
    pub fn s3_list(&self, bucket: &str, prefix: &str) -> Result<Vec<(String, u64)>> {
        let what = format!("cannot list s3://{bucket}/{prefix}");
        let root = Object::new(bucket, "");
        let mut keys = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let mut query = vec![("list-type", "2"), ("prefix", prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let request = S3Request { operation: "ListBucket", query: &query, ..S3Request::default() };
            let page =
                self.http.persist(&what, |deadline| read_whole(self.try_s3(&root, &request, deadline)?))?.into_body();
            let sizes = xml::texts(&page, "Contents/Size").into_iter().map(|size| size.parse().unwrap_or(0));
            keys.extend(xml::texts(&page, "Contents/Key").into_iter().zip(sizes));
            let next = xml::text(&page, "NextContinuationToken").filter(|next| !next.is_empty());
            if next.is_none() || next == token {
                return Ok(keys);
            }
            token = next;
        }
    }

    fn try_s3(
        &self,
        object: &Object,
        request: &S3Request<'_, '_>,
        deadline: Deadline,
    ) -> Result<Response<Body>, Fault> {
        let known =
            object.access_point.clone().or_else(|| lock(&self.known.bucket_regions).get(&object.bucket).cloned());
        let region = match known {
            Some(region) => region,
            None => self.try_region(deadline)?,
        };
        // Without a role, a GET goes unsigned, since the object may be public. The fault is kept for a refusal.
        let signer = match self.try_signer(AwsService::S3, Some(&region), deadline) {
            Err(fault) if fault.code == NO_ROLE && request.method == Method::GET => Err(fault),
            signer => Ok(signer?),
        };
        let reply = self.send_s3(object, request, &region, signer.as_ref().ok(), deadline)?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let reply = read_whole(reply)?;
        let named_region =
            header(&reply, "x-amz-bucket-region").map(Into::into).or_else(|| xml::text(reply.body(), "Error/Region"));
        let bucket_region = named_region.or_else(|| {
            let head = S3Request { method: Method::HEAD, ..S3Request::default() };
            let is_misplaced = reply.status().is_redirection()
                || xml::text(reply.body(), "Error/Code")
                    .is_some_and(|code| code == "IllegalLocationConstraintException");
            if !is_misplaced {
                return None;
            }
            let reply = self.send_s3(&object.root(), &head, &region, signer.as_ref().ok(), deadline).ok()?;
            header(&reply, "x-amz-bucket-region").map(Into::into)
        });
        if let Some(bucket_region) = bucket_region
            && bucket_region != region
            && is_label(&bucket_region)
            && object.access_point.is_none()
        {
            let fault = Fault::permanent(format!("the bucket is in {bucket_region}")).corrected();
            lock(&self.known.bucket_regions).insert(object.bucket.clone(), bucket_region);
            return Err(fault);
        }
        Err(self.refusal(&reply, &signer?, request.operation))
    }

    fn send_s3(
        &self,
        object: &Object,
        request: &S3Request<'_, '_>,
        region: &str,
        signer: Option<&Signer>,
        deadline: Deadline,
    ) -> Result<Response<Body>, Fault> {
        let url = object.url(&self.endpoint(AwsService::S3, region)?, request.query);
        let mut builder = Request::builder().method(&request.method).uri(url);
        for (name, value) in request.headers {
            builder = builder.header(*name, value);
        }
        let mut http_request = builder.body(())?;
        let hash = request.upload.map(|upload| SignableBody::Precomputed(hex::encode(upload.sha256)));
        if let Some(signer) = signer {
            signer.sign(&mut http_request, hash.unwrap_or(SignableBody::Bytes(&[])))?;
        }
        let Some(upload) = request.upload else { return self.http.send(http_request, deadline) };
        let mut reader = (upload.open)().map_err(|error| Fault::permanent(error.to_string()))?;
        self.http.send(http_request.map(|()| SendBody::from_reader(&mut reader)), deadline)
    }
}
