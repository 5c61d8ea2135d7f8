//! What the disk will hold once the spec's own files are on it.

use std::collections::{BTreeMap, HashMap};

use super::{hardware, unit};
use crate::error::Result;
use crate::host::Root;
use crate::kube::{Image, Version, path};
use crate::spec::{Auth, DecryptPattern, Facts, File, Spec};

const PROGRAM_FOLDERS: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/bin", "/opt/bin"];
const INSTALLED_AGENT: &str = "/usr/bin/nodeboot";

/// The image, with the spec's files laid over it.
pub struct Disk<'a> {
    pub root: &'a Root,
    pub delivered: HashMap<&'a str, &'a File>,
    spec: &'a Spec,
}

impl<'a> Disk<'a> {
    pub fn new(spec: &'a Spec, root: &'a Root) -> Self {
        let delivered = spec.files.iter().filter(|file| !file.keeps_contents());
        Self { root, delivered: delivered.map(|file| (file.path.as_str(), &file.value)).collect(), spec }
    }

    pub fn has(&self, path: &str) -> bool {
        let is_there = |path: &str| self.delivered.contains_key(path) || self.root.exists(path);
        let ciphertext = format!("{path}{}", DecryptPattern::SUFFIX);
        is_there(path)
            || self.spec.links.iter().any(|link| link.path.as_str() == path)
            || (self.spec.decrypt.iter().any(|pattern| pattern.matches(&ciphertext)) && is_there(&ciphertext))
    }

    /// `None` also for a file that is still to be fetched or decrypted.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = match self.delivered.get(path) {
            Some(file) => file.content.as_ref().filter(|_| !file.is_secret()).map(|content| content.expose().to_vec()),
            None => self.root.read(path)?,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn program(&self, name: &str) -> Option<String> {
        PROGRAM_FOLDERS.iter().map(|folder| format!("{folder}/{name}")).find(|path| self.has(path))
    }

    /// From the facts, else from the file that EKS's images keep, else from the program if it is `worth_asking`.
    fn version(&self, name: &str, given: Option<&String>, worth_asking: bool) -> Result<Option<Version>> {
        let stated =
            given.cloned().map_or_else(|| self.text(&format!("/etc/eks/{name}-version.txt")), |text| Ok(Some(text)))?;
        let runnable = || {
            self.program(name)
                .filter(|path| worth_asking && self.root.is_live() && !self.delivered.contains_key(&**path))
        };
        Ok(stated.as_deref().and_then(Version::find).or_else(|| Version::find(&ask_version(&runnable()?)?)))
    }
}

#[cfg(target_os = "linux")]
fn ask_version(program: &str) -> Option<String> {
    let mut command = std::process::Command::new(program);
    command.arg("--version");
    let printed = crate::host::process::output(command, &[], crate::spec::Timeout::minutes(2));
    // Only the last line: any before it are warnings.
    printed.inspect_err(|error| tracing::warn!("{error}")).ok()?.lines().last().map(Into::into)
}

#[cfg(not(target_os = "linux"))]
fn ask_version(_: &str) -> Option<String> {
    None
}

pub fn survey(spec: &Spec, disk: &Disk, given: &Facts) -> Result<Image> {
    let root = disk.root;
    let is_eks = spec.cluster.as_ref().is_some_and(|cluster| matches!(cluster.auth, Auth::Eks));
    // Each takes a tenth of a second or more to answer. Outside EKS, only the user's own settings depend on it.
    let kubelet_matters = is_eks || spec.kubelet.as_ref().is_some_and(|kubelet| !kubelet.config.values.is_empty());
    let containerd_matters = is_eks || spec.containerd.config.get().is_some();
    let (kubelet_version, containerd_version) = std::thread::scope(|scope| {
        let containerd =
            scope.spawn(|| disk.version("containerd", given.containerd_version.as_ref(), containerd_matters));
        (
            disk.version("kubelet", given.kubelet_version.as_ref(), kubelet_matters),
            containerd.join().unwrap_or(Ok(None)),
        )
    });
    let provider = credential_provider(spec);
    let named = spec.eks.script.get().and_then(|script| Some(script.containerd_config_file.as_ref()?.as_str()));
    let mut texts = BTreeMap::new();
    for path in path::READ.into_iter().chain(named) {
        texts.extend(disk.text(path)?.map(|text| (path.to_owned(), text)));
    }
    let own_path = std::env::current_exe().ok().filter(|_| root.is_live() && !root.exists(INSTALLED_AGENT));
    Ok(Image {
        is_live: root.is_live(),
        kubelet_version: kubelet_version?,
        containerd_version: containerd_version?,
        vcpus: given.instance.vcpus.map_or_else(|| hardware::vcpus(root), Ok)?,
        memory_mib: match given.instance.memory_mib {
            None if spec.eks.fast_image_pull.get() == Some(&true) => hardware::memory_mib(root)?,
            given => given.unwrap_or_default(),
        },
        has_nvidia_device: is_eks && hardware::has_nvidia_device(root)?,
        agent_path: own_path.map_or(INSTALLED_AGENT.into(), |path| path.display().to_string()),
        kubelet_path: disk.program("kubelet"),
        disk_tool_path: disk.program("setup-local-disks"),
        present: path::PROBED.into_iter().chain([&*provider]).filter(|path| disk.has(path)).map(Into::into).collect(),
        credential_provider_path: provider,
        texts,
        kubelet_unit: unit::files(disk)?,
    })
}

fn credential_provider(spec: &Spec) -> String {
    const VARIABLE: &str = "ECR_CREDENTIAL_PROVIDER_BIN_PATH";
    let written = spec.eks.shared_variables().find(|(name, _)| name == VARIABLE);
    let moved = written.map(|(_, path)| path).or_else(|| std::env::var(VARIABLE).ok());
    moved.filter(|path: &String| path.starts_with('/')).unwrap_or_else(|| path::CREDENTIAL_PROVIDER.into())
}
