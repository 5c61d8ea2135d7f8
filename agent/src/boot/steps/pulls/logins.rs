//! Gathers kubelet's logins for an image. It is done for each attempt, since a hook may bring them.

use std::process::Command;

use crate::base::document::Document;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::Timeout;
use crate::desired::kube::{ProviderCall, PullSettings, RegistryLogin, logins_in, provider_calls};
use crate::desired::model::Startup;
use crate::host::{Root, process};

/// As kubelet's.
const PROVIDER_TIMEOUT: Timeout = Timeout::minutes(1);

pub struct RegistryKeyring {
    pub root: Root,
    pub settings: PullSettings,
    /// For providers: the proxy, and the variables that every service has.
    pub environment: Vec<(String, String)>,
}

impl RegistryKeyring {
    pub fn new(startup: &Startup, root: &Root) -> Self {
        Self { root: root.clone(), settings: startup.pull_settings.clone(), environment: startup.environment.clone() }
    }

    /// The logins for `image`, and what went wrong in finding them. As with kubelet, a pull is tried all the same.
    pub fn logins(&self, image: &str) -> (Vec<RegistryLogin>, Vec<Error>) {
        let mut errors = Vec::new();
        let calls = self.calls(image).unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        });
        let stored = self.stored(image);
        let mut logins = Vec::new();
        for found in calls.into_iter().map(|call| self.ask(call, image)).chain([stored]) {
            match found {
                Ok(found) => logins.extend(found),
                Err(error) => errors.push(error),
            }
        }
        (logins, errors)
    }

    fn calls(&self, image: &str) -> Result<Vec<ProviderCall>> {
        let Some((config, folder)) = &self.settings.providers else { return Ok(Vec::new()) };
        let mut paths = vec![config.clone()];
        if self.root.resolve(config)?.is_dir() {
            let is_config = |name: &String| [".json", ".yaml", ".yml"].iter().any(|end| name.ends_with(end));
            paths =
                self.root.list(config)?.into_iter().filter(is_config).map(|name| format!("{config}/{name}")).collect();
        }
        let mut calls = Vec::new();
        for path in paths {
            let text = self.root.read(&path)?.ok_or_else(|| Error::failed(format!("{path} does not exist")))?;
            calls.extend(provider_calls(&Document::new(path.as_str(), &*String::from_utf8_lossy(&text)), image)?);
        }
        calls.iter_mut().for_each(|call| call.program = format!("{folder}/{}", call.program));
        Ok(calls)
    }

    fn ask(&self, call: ProviderCall, image: &str) -> Result<Vec<RegistryLogin>> {
        let what = format!("the credential provider {}", call.program);
        let mut command = Command::new(&call.program);
        command.args(call.arguments).envs(self.environment.clone()).envs(call.environment);
        let reply = process::ask(command, call.request.as_bytes(), PROVIDER_TIMEOUT)
            .context(|| format!("cannot run {what}"))?;
        if !reply.exit.is_success() {
            return Err(Error::failed(format!("{what} {}", reply.failure())));
        }
        logins_in(&reply.answer, image).ok_or_else(|| Error::failed(format!("{what} did not answer in JSON")))
    }

    fn stored(&self, image: &str) -> Result<Vec<RegistryLogin>> {
        let Some(path) = self.settings.docker_configs().find(|path| self.root.exists(path)) else {
            return Ok(Vec::new());
        };
        let json = self.root.read(&path)?.unwrap_or_default();
        logins_in(&json, image).ok_or_else(|| Error::failed(format!("{path} is not JSON")))
    }
}
