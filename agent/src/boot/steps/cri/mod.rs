//! CRI, through which kubelet itself pulls images and runs pods. `ctr` would know nothing of its mirrors and logins.
//!
//! It speaks gRPC, and so HTTP/2. The image's curl does that for the agent, which has no such client.

mod messages;

use std::process::Command;

pub use messages::{Container, Sandbox};
use percent_encoding::percent_decode_str;
use prost::Message;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::Timeout;
use crate::desired::kube::RegistryLogin;
use crate::host::process::{self, Exit};

/// A gRPC message follows a flag and its length.
const FRAME_BYTES: usize = 5;
const STATUS_TIMEOUT: Timeout = Timeout::minutes(1);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    NotFound(String),
    #[error("it timed out after {0}")]
    TimedOut(Timeout),
    #[error("{0}")]
    Other(String),
}

pub struct Cri<'a> {
    pub socket: &'a str,
}

impl Cri<'_> {
    pub fn has(&self, image: &str) -> Result<Result<bool, CallError>> {
        let request = messages::ImageRequest { image: Some(messages::Name::of(image)), login: None };
        let answer = self.call("ImageService/ImageStatus", &request, STATUS_TIMEOUT)?;
        Ok(answer.map(|answer| answer.len() > FRAME_BYTES))
    }

    pub fn pull(&self, image: &str, login: Option<&RegistryLogin>, timeout: Timeout) -> Result<Result<(), CallError>> {
        let login = login.map(|login| messages::Login {
            username: login.username.expose().into(),
            password: login.password.expose().into(),
        });
        let request = messages::ImageRequest { image: Some(messages::Name::of(image)), login };
        Ok(self.call("ImageService/PullImage", &request, timeout)?.map(drop))
    }

    /// `RuntimeReady` or `NetworkReady`.
    pub fn condition(&self, kind: &str) -> Result<Option<messages::Condition>> {
        let status = self.ask::<messages::RuntimeStatus>("Status", &(), STATUS_TIMEOUT)?.status.unwrap_or_default();
        Ok(status.items.into_iter().find(|condition| condition.kind == kind))
    }

    pub fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        self.ask::<messages::Sandboxes>("ListPodSandbox", &(), STATUS_TIMEOUT).map(|all| all.items)
    }

    pub fn containers(&self) -> Result<Vec<Container>> {
        self.ask::<messages::Containers>("ListContainers", &(), STATUS_TIMEOUT).map(|all| all.items)
    }

    pub fn ending_of(&self, container: &Container) -> Result<messages::Ending> {
        let status =
            self.ask::<messages::Status>("ContainerStatus", &messages::Name::of(&container.id), STATUS_TIMEOUT);
        status.map(|status| status.ending.unwrap_or_default())
    }

    pub fn stop_container(&self, container: &Container, grace_seconds: u32) -> Result<()> {
        let timeout = Timeout(STATUS_TIMEOUT.0 + std::time::Duration::from_secs(grace_seconds.into()));
        self.ask("StopContainer", &messages::Stop { id: container.id.clone(), grace_seconds }, timeout)
    }

    /// With its containers.
    pub fn remove_sandbox(&self, id: &str) -> Result<()> {
        self.ask::<()>("StopPodSandbox", &messages::Name::of(id), STATUS_TIMEOUT)?;
        self.ask("RemovePodSandbox", &messages::Name::of(id), STATUS_TIMEOUT)
    }

    /// Of the runtime service. What is not found has been removed meanwhile, and so gets an empty answer.
    fn ask<T: Message + Default>(&self, method: &str, request: &impl Message, timeout: Timeout) -> Result<T> {
        let failure = || format!("CRI's {method} failed at {}; see `journalctl -u containerd`", self.socket);
        match self.call(&format!("RuntimeService/{method}"), request, timeout)? {
            Ok(answer) => T::decode(answer.get(FRAME_BYTES..).unwrap_or_default()).context(failure),
            Err(CallError::NotFound(_)) => Ok(T::default()),
            Err(refusal) => Err(Error::failed(refusal.to_string())).context(failure),
        }
    }

    fn call(&self, method: &str, request: &impl Message, timeout: Timeout) -> Result<Result<Vec<u8>, CallError>> {
        let message = &request.encode_to_vec()[..];
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--http2-prior-knowledge"]);
        curl.args(["--header", "content-type: application/grpc", "--header", "te: trailers"]);
        curl.args(["--data-binary", "@-", "--dump-header", "/dev/stderr", "--unix-socket", self.socket]);
        curl.arg(format!("http://localhost/runtime.v1.{method}"));
        let length = u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes();
        let reply = process::ask(curl, &[&[0][..], &length, message].concat(), timeout)
            .context(|| "cannot run curl; check that the image has it".into())?;
        let header = |name: &str| reply.remarks.iter().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let why = || percent_decode_str(header("grpc-message:").unwrap_or_default()).decode_utf8_lossy().into_owned();
        Ok(match (reply.exit, header("grpc-status:")) {
            (Exit::TimedOut(timeout), _) => Err(CallError::TimedOut(timeout)),
            (_, Some("0")) => Ok(reply.answer),
            (_, Some("5")) => Err(CallError::NotFound(why())),
            (_, Some(_)) => Err(CallError::Other(why())),
            (_, None) => Err(CallError::Other(format!("{} gave no answer: curl {}", self.socket, reply.failure()))),
        })
    }
}
