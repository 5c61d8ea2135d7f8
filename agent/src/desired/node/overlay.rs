//! The image, with the spec's files laid over it.

use std::collections::HashMap;

use crate::base::error::Result;
use crate::config::spec::{DecryptPattern, File, Spec};
use crate::desired::kube::Version;
use crate::host::Root;

const PROGRAM_FOLDERS: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/bin", "/opt/bin"];

pub struct Overlay<'a> {
    pub root: &'a Root,
    pub delivered: HashMap<&'a str, &'a File>,
    spec: &'a Spec,
}

impl<'a> Overlay<'a> {
    pub fn new(spec: &'a Spec, root: &'a Root) -> Self {
        let delivered = spec.files.iter().filter(|file| !file.keeps_contents());
        Self { root, delivered: delivered.map(|file| (file.path.as_str(), &file.value)).collect(), spec }
    }

    pub fn has(&self, path: &str) -> bool {
        let is_there = |path: &str| self.delivered.contains_key(path) || self.root.exists(path);
        let ciphertext = format!("{path}{}", DecryptPattern::SUFFIX);
        is_there(path)
            || self.spec.links.iter().any(|link| link.path.as_str() == path)
            || (self.spec.decrypt.iter().any(|entry| entry.pattern.matches(&ciphertext)) && is_there(&ciphertext))
    }

    /// `None` also for a file that is still to be fetched or decrypted.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = match self.delivered.get(path) {
            Some(file) if file.is_secret() => None,
            Some(file) => file.content.as_ref().map(|content| content.expose().to_vec()),
            None => self.root.read(path)?,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn program(&self, name: &str) -> Option<String> {
        let usual = PROGRAM_FOLDERS.iter().map(|folder| format!("{folder}/{name}")).find(|path| self.has(path));
        // A system extension's programs appear in /usr once it is merged.
        let is_elsewhere = |path: &&&str| path.ends_with(&format!("bin/{name}")) && !path.contains("/extensions/");
        usual.or_else(|| self.delivered.keys().filter(is_elsewhere).min().map(|path| (*path).into()))
    }

    /// From the facts, else from the file that EKS's images keep, else from the program if it is `worth_asking`.
    pub fn version(&self, name: &str, given: Option<&String>, worth_asking: bool) -> Result<Option<Version>> {
        let stated = match given {
            Some(text) => Some(text.clone()),
            None => self.text(&format!("/etc/eks/{name}-version.txt"))?,
        };
        if let Some(version) = stated.as_deref().and_then(Version::find) {
            return Ok(Some(version));
        }
        let Some(program) = self.program(name) else { return Ok(None) };
        if !worth_asking || !self.root.is_live() || self.delivered.contains_key(program.as_str()) {
            return Ok(None);
        }
        Ok(ask_version(&program).and_then(|printed| Version::find(&printed)))
    }
}

#[cfg(target_os = "linux")]
fn ask_version(program: &str) -> Option<String> {
    let mut command = std::process::Command::new(program);
    command.arg("--version");
    let printed = crate::host::process::output(command, &[], crate::config::spec::Timeout::minutes(2));
    // Only the last line: any before it are warnings.
    printed.inspect_err(|error| tracing::warn!("{error}")).ok()?.lines().last().map(Into::into)
}

#[cfg(not(target_os = "linux"))]
fn ask_version(_: &str) -> Option<String> {
    None
}
