//! A signed call in the JSON, query or REST protocol.

use aws_sigv4::http_request::SignableBody;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Request};

use super::{Aws, AwsService};
use crate::base::error::Result;
use crate::config::spec::Source;
use crate::remote::net::{Deadline, Fault, read_whole};

pub struct Call {
    service: AwsService,
    operation: &'static str,
    region: Option<String>,
    method: Method,
    path: String,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Call {
    /// For SSM, Secrets Manager and KMS.
    pub fn json(service: AwsService, operation: &'static str, input: &serde_json::Value) -> Self {
        let target = format!("{}.{operation}", service.dialect());
        let headers = vec![("content-type", "application/x-amz-json-1.1".into()), ("x-amz-target", target)];
        Self { method: Method::POST, headers, body: input.to_string(), ..Self::get(service, operation, &[]) }
    }

    /// For EC2, Auto Scaling, CloudFormation and STS.
    pub fn query(service: AwsService, operation: &'static str, parameters: &[(&str, &str)]) -> Self {
        let body = query_string([("Action", operation), ("Version", service.dialect())].iter().chain(parameters));
        let body = body.replace("%20", "+");
        let headers = vec![("content-type", "application/x-www-form-urlencoded; charset=utf-8".into())];
        Self { method: Method::POST, headers, body, ..Self::get(service, operation, &[]) }
    }

    /// For EKS. `path` is the names between the slashes, not yet encoded.
    pub fn get(service: AwsService, operation: &'static str, path: &[&str]) -> Self {
        let path = path.iter().map(|name| Source::escape(name)).collect::<Vec<_>>().join("/");
        Self { service, operation, region: None, method: Method::GET, path, headers: Vec::new(), body: String::new() }
    }

    /// With `None`, the instance's region.
    pub fn in_region(self, region: Option<&str>) -> Self {
        Self { region: region.map(Into::into), ..self }
    }
}

pub(super) fn query_string<'a>(pairs: impl Iterator<Item = &'a (&'a str, &'a str)>) -> String {
    pairs.map(|(name, value)| format!("{name}={}", Source::escape(value))).collect::<Vec<_>>().join("&")
}

pub(super) fn from_json<T: DeserializeOwned>(reply: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(reply).map_err(|error| Fault::transient(format!("the reply cannot be read: {error}")))
}

impl Aws {
    /// The body of the reply. `what` starts the error and the log lines, as in `cannot describe the cluster prod`.
    pub fn call(&self, what: &str, call: &Call) -> Result<Vec<u8>> {
        self.call_judged(what, call, |outcome| outcome)
    }

    /// As `call`, for a reply in JSON.
    pub(super) fn call_for<T: DeserializeOwned>(&self, what: &str, call: &Call) -> Result<T> {
        self.call_judged(what, call, |reply| from_json(&reply?))
    }

    /// As `call`, but `judge` decides the outcome of each attempt: it can accept a refusal by its `code`,
    /// or turn a reply that is not yet complete into `Fault::transient`.
    pub fn call_judged<T>(
        &self,
        what: &str,
        call: &Call,
        judge: impl Fn(Result<Vec<u8>, Fault>) -> Result<T, Fault>,
    ) -> Result<T> {
        self.http.persist(what, |deadline| judge(self.try_call(call, deadline)))
    }

    pub(super) fn try_call(&self, call: &Call, deadline: Deadline) -> Result<Vec<u8>, Fault> {
        let signer = self.try_signer(call.service, call.region.as_deref(), deadline)?;
        let url = format!("{}/{}", self.endpoint_url(call.service, &signer.region)?, call.path);
        let mut builder = Request::builder().method(&call.method).uri(url);
        for (name, value) in &call.headers {
            builder = builder.header(*name, value);
        }
        let mut request = builder.body(())?;
        signer.sign(&mut request, SignableBody::Bytes(call.body.as_bytes()))?;
        let reply = read_whole(match call.method {
            Method::GET => self.http.send(request, deadline)?,
            _ => self.http.send(request.map(|()| call.body.as_str()), deadline)?,
        })?;
        if reply.status().is_success() {
            Ok(reply.into_body())
        } else {
            Err(self.refusal(&reply, &signer, call.operation))
        }
    }
}
