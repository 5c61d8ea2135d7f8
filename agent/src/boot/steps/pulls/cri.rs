//! CRI's image service, which kubelet itself pulls through. `ctr` would know nothing of its mirrors and logins.
//!
//! It speaks gRPC, and so HTTP/2. The image's curl does that for the agent, which has no such client.

use std::process::Command;

use percent_encoding::percent_decode_str;

use crate::base::error::{Context, Result};
use crate::config::spec::Timeout;
use crate::desired::kube::RegistryLogin;
use crate::host::process::{self, Exit};

/// A gRPC message follows a flag and its length.
const FRAME_BYTES: usize = 5;
const STATUS_TIMEOUT: Timeout = Timeout::minutes(1);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("it timed out after {0}")]
    TimedOut(Timeout),
    #[error("{0}")]
    Other(String),
}

pub struct ImageService<'a> {
    pub socket: &'a str,
}

impl ImageService<'_> {
    pub fn has(&self, image: &str) -> Result<Result<bool, Refusal>> {
        Ok(self.call("ImageStatus", &image_spec(image), STATUS_TIMEOUT)?.map(|answer| answer.len() > FRAME_BYTES))
    }

    pub fn pull(&self, image: &str, login: Option<&RegistryLogin>, timeout: Timeout) -> Result<Result<(), Refusal>> {
        let auth = login.map(|login| [field(1, login.username.expose()), field(2, login.password.expose())].concat());
        let request = [image_spec(image), auth.map(|auth| field(2, &auth)).unwrap_or_default()].concat();
        Ok(self.call("PullImage", &request, timeout)?.map(drop))
    }

    fn call(&self, method: &str, message: &[u8], timeout: Timeout) -> Result<Result<Vec<u8>, Refusal>> {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--http2-prior-knowledge"]);
        curl.args(["--header", "content-type: application/grpc", "--header", "te: trailers"]);
        curl.args(["--data-binary", "@-", "--dump-header", "/dev/stderr", "--unix-socket", self.socket]);
        curl.arg(format!("http://localhost/runtime.v1.ImageService/{method}"));
        let length = u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes();
        let reply = process::ask(curl, &[&[0][..], &length, message].concat(), timeout)
            .context(|| "cannot run curl; check that the image has it".into())?;
        let header = |name: &str| reply.remarks.iter().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let why = || percent_decode_str(header("grpc-message:").unwrap_or_default()).decode_utf8_lossy().into_owned();
        Ok(match (reply.exit, header("grpc-status:")) {
            (Exit::TimedOut(timeout), _) => Err(Refusal::TimedOut(timeout)),
            (_, Some("0")) => Ok(reply.answer),
            (_, Some("5")) => Err(Refusal::NotFound(why())),
            (_, Some(_)) => Err(Refusal::Other(why())),
            (_, None) => Err(Refusal::Other(format!("{} gave no answer: curl {}", self.socket, reply.failure()))),
        })
    }
}

/// The first field of both requests.
fn image_spec(image: &str) -> Vec<u8> {
    field(1, &field(1, image.as_bytes()))
}

/// A text or a message, in Protocol Buffers.
fn field(number: u8, value: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![number << 3 | 2], value.len());
    loop {
        let [low, ..] = length.to_le_bytes();
        length >>= 7;
        bytes.push(if length == 0 { low } else { low | 0x80 });
        if length == 0 {
            return [&bytes, value].concat();
        }
    }
}
