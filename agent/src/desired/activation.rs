//! The files that a boot reads before the agent can write them, and what it takes to put them in force.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::config::spec::authority_at;
use crate::desired::task::Task;

/// What puts one kind of file in force. The variants are in the order in which a boot does them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activation {
    Extensions,
    HostName,
    Modules,
    Sysctls,
    Users,
    TemporaryFiles,
    BinaryFormats,
    DeviceRules,
    Services,
    /// Doing these again could cut the node off, or hide what is mounted, so they get a warning.
    NextBoot,
    Trust,
}

/// Each with the paths, written or removed, that call for it.
pub type Activations = BTreeMap<Activation, Vec<String>>;

pub const HOST_NAME_FILE: &str = "/etc/hostname";
const PREFIXES: [&str; 5] = ["/etc/", "/run/", "/usr/local/lib/", "/usr/lib/", "/lib/"];

const EXTENSIONS: [&str; 3] = ["/etc/extensions/", "/run/extensions/", "/var/lib/extensions/"];
const UNTIL_NEXT_BOOT: [&str; 4] =
    ["/etc/fstab", "/etc/systemd/network/", "/etc/NetworkManager/", "/etc/ssh/sshd_config"];

/// The service of systemd's own that reads this file as it starts.
pub fn service_of(path: &str) -> Option<String> {
    let rest = PREFIXES.iter().find_map(|prefix| path.strip_prefix(prefix)?.strip_prefix("systemd/"))?;
    if !path.ends_with(".conf") || path == Task::RESOLVER_FILE {
        return None;
    }
    let (name, _) = rest.split_once(".conf")?;
    ["journald", "resolved", "timesyncd"].contains(&name).then(|| format!("systemd-{name}.service"))
}

impl Activation {
    fn of(path: &str) -> Option<Self> {
        if path == HOST_NAME_FILE {
            return Some(Self::HostName);
        } else if EXTENSIONS.iter().any(|folder| path.starts_with(folder)) {
            return Some(Self::Extensions);
        } else if service_of(path).is_some() {
            return Some(Self::Services);
        } else if UNTIL_NEXT_BOOT.iter().any(|start| path.starts_with(start)) {
            return Some(Self::NextBoot);
        }
        let (folder, _) = path.rsplit_once('/')?;
        let ending = Path::new(path).extension()?.to_str()?;
        if authority_at(path).is_some() {
            return Some(Self::Trust);
        }
        match (PREFIXES.iter().find_map(|prefix| folder.strip_prefix(prefix))?, ending) {
            ("modules-load.d", "conf") => Some(Self::Modules),
            ("sysctl.d", "conf") => Some(Self::Sysctls),
            ("sysusers.d", "conf") => Some(Self::Users),
            ("tmpfiles.d", "conf") => Some(Self::TemporaryFiles),
            ("binfmt.d", "conf") => Some(Self::BinaryFormats),
            ("udev/rules.d", "rules") => Some(Self::DeviceRules),
            _ => None,
        }
    }

    pub fn all_of<'a>(paths: impl Iterator<Item = &'a str>) -> Activations {
        let mut all = Activations::new();
        for path in paths {
            if let Some(activation) = Self::of(path) {
                all.entry(activation).or_default().push(path.into());
            }
        }
        all
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Extensions => "merge system extensions",
            Self::HostName => "set the host name",
            Self::Services => "restart systemd's own services",
            Self::NextBoot => "warn of what waits for a reboot",
            Self::Modules => "load kernel modules",
            Self::Sysctls => "set sysctls",
            Self::Users => "create system users",
            Self::TemporaryFiles => "create temporary files",
            Self::BinaryFormats => "register binary formats",
            Self::DeviceRules => "apply udev rules",
            Self::Trust => "update the store of authorities",
        })
    }
}
