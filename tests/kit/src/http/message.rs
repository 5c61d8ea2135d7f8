//! Requests and replies as handlers see them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Arc<Vec<u8>>,
}

impl Request {
    /// The percent-decoded path.
    pub fn path(&self) -> String {
        let path = self.target.split('?').next().unwrap_or_default();
        let path = percent_encoding::percent_decode_str(path);
        path.decode_utf8_lossy().into_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn query(&self, name: &str) -> Option<String> {
        field(self.target.split_once('?')?.1.as_bytes(), name)
    }

    /// A field of a form body, as EC2, Auto Scaling and CloudFormation take.
    pub fn form(&self, name: &str) -> Option<String> {
        field(&self.body, name)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The signing name (`s3`, `kms`, ...); when unsigned, `imds` or `http`.
    pub fn service(&self) -> &str {
        let first = self.target.split('/').nth(1).unwrap_or_default();
        let dated = first.len() == 10 && first.split('-').all(|n| n.parse::<u16>().is_ok());
        match self.scope(3) {
            Some(service) => service,
            None if first == "latest" || dated => "imds",
            None => "http",
        }
    }

    /// The region that the request was signed for.
    pub fn region(&self) -> Option<&str> {
        self.scope(2)
    }

    pub fn access_key(&self) -> Option<&str> {
        self.scope(0)
    }

    /// `Decrypt`, `CreateTags` and so on; the method, for REST services.
    pub fn operation(&self) -> String {
        if let Some(target) = self.header("x-amz-target") {
            return target.rsplit('.').next().unwrap_or_default().to_owned();
        }
        if self.method == "POST"
            && let Some(action) = self.form("Action")
        {
            return action;
        }
        self.method.clone()
    }

    /// One part of the signature's `KEY/DATE/REGION/SERVICE/aws4_request`.
    fn scope(&self, index: usize) -> Option<&str> {
        let (_, credential) = self.header("authorization")?.split_once("Credential=")?;
        credential.split('/').nth(index)
    }
}

fn field(encoded: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(encoded).find_map(|(key, value)| (key == name).then(|| value.into()))
}

/// A way for a reply to go wrong on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Drop the connection with no reply.
    Reset,
    /// Send nothing, and keep the connection open.
    Stall,
    /// Send this many bytes of the body, then close.
    CutAfter(usize),
    /// Send this many bytes of the body, then nothing.
    StallAfter(usize),
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub delay: Duration,
    pub bytes_per_second: Option<u64>,
    pub fault: Option<Fault>,
    content: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let content = Arc::new(body.into());
        Self::part(status, &content, 0..content.len())
    }

    /// Part of a shared buffer, so that large objects are not copied.
    pub fn part(status: u16, content: &Arc<Vec<u8>>, range: Range<usize>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            delay: Duration::ZERO,
            bytes_per_second: None,
            fault: None,
            content: Arc::clone(content),
            range,
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/x-amz-json-1.1")
    }

    /// An error as KMS, SSM and Secrets Manager send it.
    pub fn json_error(status: u16, code: &str, message: &str) -> Self {
        let body = serde_json::json!({"__type": code, "message": message});
        Self::json(status, &body)
    }

    pub fn s3_error(status: u16, code: &str, message: &str) -> Self {
        let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        Self::new(status, body).header("content-type", "application/xml")
    }

    pub fn reset() -> Self {
        Self::new(0, "").fault(Fault::Reset)
    }

    pub fn stall() -> Self {
        Self::new(0, "").fault(Fault::Stall)
    }

    pub fn body(&self) -> &[u8] {
        &self.content[self.range.clone()]
    }

    /// Sets a header, replacing any of that name.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(n, _)| !n.eq_ignore_ascii_case(name));
        self.headers.push((name.to_lowercase(), value.to_string()));
        self
    }

    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay += delay;
        self
    }

    pub fn bytes_per_second(mut self, rate: u64) -> Self {
        self.bytes_per_second = Some(rate);
        self
    }

    pub fn fault(mut self, fault: Fault) -> Self {
        self.fault = Some(fault);
        self
    }
}
