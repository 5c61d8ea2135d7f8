//! Puts the document's `kernel` in force. systemd would pass over a wrong name in silence, so it is done here.

use std::fs;
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{MODULES_FILE, SYSCTLS_FILE, Timeout, sysctl_path};
use crate::host::{Root, process};

pub fn load_modules(root: &Root) -> Result<()> {
    lines(root, MODULES_FILE)?.iter().try_for_each(|module| {
        let mut modprobe = Command::new("modprobe");
        modprobe.args(["--", module]);
        let loaded = process::output(modprobe, &[], Timeout::minutes(2));
        loaded.map(drop).context(|| format!("the kernel module {module} cannot be loaded; check that the image has it"))
    })
}

pub fn set_sysctls(root: &Root) -> Result<()> {
    for line in lines(root, SYSCTLS_FILE)? {
        let Some((name, value)) = line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) else {
            continue;
        };
        let path = root.resolve(format!("/proc/sys/{}", sysctl_path(name)))?;
        if !path.is_file() {
            let advice = "check its name, or add the module that provides it to kernel.modules";
            return Err(Error::failed(format!("this kernel has no sysctl {name}; {advice}")));
        }
        // Some can be set only once.
        if !fs::read_to_string(&path).is_ok_and(|now| now.split_whitespace().eq(value.split_whitespace())) {
            fs::write(&path, format!("{value}\n"))
                .context(|| format!("the kernel refuses `{value}` for the sysctl {name}"))?;
        }
    }
    Ok(())
}

fn lines(root: &Root, path: &str) -> Result<Vec<String>> {
    let is_setting = |line: &&str| !line.is_empty() && !line.starts_with(['#', ';']);
    Ok(root.text(path)?.lines().map(str::trim).filter(is_setting).map(Into::into).collect())
}
