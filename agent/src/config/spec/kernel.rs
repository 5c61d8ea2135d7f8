//! Kernel modules and sysctls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entries, Entry, Field, TextMap, merge_by_field, pairs};
use super::file::File;
use crate::base::problem::Problems;

pub const MODULES_FILE: &str = "/etc/modules-load.d/nodeboot.conf";
/// The last file wins, and images name theirs 99-*.conf.
pub const SYSCTLS_FILE: &str = "/etc/sysctl.d/zz-nodeboot.conf";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kernel {
    /// Loaded on every boot, before the sysctls are set. A later layer adds to the list.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub modules: Field<Entries<Module>>,
    /// Names such as `vm.max_map_count`, and their values.
    #[serde(skip_serializing_if = "Field::is_unset")]
    #[schemars(with = "Option<indexmap::IndexMap<String, Option<SysctlValue>>>")]
    pub sysctls: Field<TextMap>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Module(pub String);

#[derive(JsonSchema)]
#[schemars(inline, extend("type" = ["string", "integer"]))]
struct SysctlValue(#[expect(dead_code, reason = "only its schema is used")] String);

impl Kernel {
    pub fn files(&self) -> impl Iterator<Item = File> {
        let modules: String = self.modules.entries().iter().map(|module| format!("{}\n", module.0)).collect();
        let sysctls = pairs(self.sysctls.clone().or_default());
        let sysctls: String = sysctls.map(|(name, value)| format!("{name} = {}\n", value.trim())).collect();
        let files = [(MODULES_FILE, modules), (SYSCTLS_FILE, sysctls)].into_iter();
        files.filter(|(_, text)| !text.is_empty()).map(|(path, text)| File::generated(path, text))
    }

    /// Each name and value becomes part of one line of a file.
    pub fn check(&self, problems: &mut Problems) {
        let is_plain = |name: &str, more: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        for module in self.modules.entries().iter().filter(|module| !is_plain(&module.0, "-_")) {
            let advice = "write one such as ip_vs, and put its options in a file in /etc/modprobe.d";
            problems.error(&module.place, format!("`{}` is not a module's name; {advice}", module.0.escape_debug()));
        }
        for (name, value) in self.sysctls.get().into_iter().flatten() {
            let Some(value) = value.located() else { continue };
            let is_name = is_plain(name, "-_./:@+") && name.contains(['.', '/']);
            if !is_name || name.split(['.', '/']).any(str::is_empty) {
                let message =
                    format!("`{}` is not a sysctl's name; write one such as vm.swappiness", name.escape_debug());
                problems.error(&value.place, message);
            } else if value.contains(|c: char| c.is_control() && c != '\t') || value.ends_with('\\') {
                problems.error(&value.place, format!("the value of the sysctl {name} must be one line"));
            } else if ["true", "false"].contains(&value.to_lowercase().as_str()) {
                problems.error(&value.place, format!("the kernel takes no `{}` for {name}; write 1 or 0", value.value));
            }
        }
    }
}

/// Where a sysctl is, below /proc/sys. If its first separator is a dot, a slash stands for a dot: `net.ipv4.conf.eth0/1.forwarding`.
pub fn sysctl_path(name: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    let first_separator = name.matches(['.', '/']).next();
    if first_separator == Some("/") { name.into() } else { name.chars().map(swap).collect() }
}

merge_by_field!(Kernel { modules: merge, sysctls: merge });

impl Entry for Module {
    /// The kernel takes `-` and `_` for the same.
    fn key(&self) -> String {
        self.0.replace('-', "_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_in_an_interfaces_name_is_written_as_in_sysctl_d() {
        assert_eq!(sysctl_path("vm.max_map_count"), "vm/max_map_count");
        assert_eq!(sysctl_path("net.ipv4.conf.eth0/1.forwarding"), "net/ipv4/conf/eth0.1/forwarding");
        assert_eq!(sysctl_path("net/ipv4/conf/eth0.1/forwarding"), "net/ipv4/conf/eth0.1/forwarding");
    }
}
