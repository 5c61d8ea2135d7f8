//! Puts the document's `kernel` in force. systemd would pass over a wrong name in silence, so it is done here.

use std::fs;
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{MODULES_FILE, SYSCTLS_FILE, Timeout, sysctl_path};
use crate::desired::activation::{Activation, Activations};
use crate::host::{Root, process};
use crate::write::undo::UndoEntry;

pub fn load_modules(root: &Root) -> Result<()> {
    for module in lines(root, MODULES_FILE)? {
        let mut modprobe = Command::new("modprobe");
        modprobe.args(["--", &module]);
        let loaded = process::output(modprobe, &[], Timeout::minutes(2));
        loaded.context(|| format!("the kernel module {module} cannot be loaded; check that the image has it"))?;
    }
    Ok(())
}

pub fn set_sysctls(root: &Root) -> Result<()> {
    for (name, value) in sysctls_in(root, SYSCTLS_FILE)? {
        let path = root.resolve(format!("/proc/sys/{}", sysctl_path(&name)))?;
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

/// Each name in a file of sysctl.d that the kernel lacks, and what to say of it. A `-` before a name allows for that.
pub fn unknown_sysctls(root: &Root, file: &str) -> Result<Vec<(String, String)>> {
    let is_unknown = |name: &String| {
        !name.starts_with('-')
            && !name.contains(['*', '?', '['])
            && !root.exists(&format!("/proc/sys/{}", sysctl_path(name)))
    };
    let why =
        |name: &str| format!("this kernel has no sysctl {name}, which {file} sets; check its name, or load its module");
    let names = sysctls_in(root, file)?.into_iter().map(|(name, _)| name).filter(is_unknown);
    Ok(names.map(|name| (name.clone(), why(&name))).collect())
}

/// What takes the kernel back to how it is now, once these files of modules or sysctls have been put in force.
pub fn before(root: &Root, activations: &Activations) -> Result<Vec<UndoEntry>> {
    let files = |activation| activations.get(&activation).into_iter().flatten();
    let mut entries = Vec::new();
    for file in files(Activation::Modules) {
        entries.extend(lines(root, file)?.into_iter().filter(|module| !is_loaded(root, module)).map(UndoEntry::Module));
    }
    for file in files(Activation::Sysctls) {
        for (name, _) in sysctls_in(root, file)? {
            // In sysctl.d, a name may be a pattern, and may start with a `-`.
            let pattern = root.resolve("/proc/sys")?.join(sysctl_path(name.trim_start_matches('-')));
            for path in glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten() {
                let value = fs::read_to_string(&path).ok();
                entries.extend(value.map(|value| UndoEntry::Sysctl { path: root.shown(&path), value }));
            }
        }
    }
    Ok(entries)
}

/// Gives a sentence for each setting that the kernel would not take back.
pub fn put_back(root: &Root, entries: &[UndoEntry]) -> Vec<String> {
    let restore = |entry: &UndoEntry| match entry {
        UndoEntry::Sysctl { path, value } => {
            let resolved = root.resolve(path).ok()?;
            let differs = fs::read_to_string(&resolved).is_ok_and(|now| now != *value);
            let refused = differs && fs::write(resolved, value).is_err();
            refused.then(|| format!("{path} keeps its new value until a reboot"))
        }
        UndoEntry::Module(name) if is_loaded(root, name) => {
            let mut modprobe = Command::new("modprobe");
            modprobe.args(["--remove", "--", name]);
            let refused = process::output(modprobe, &[], Timeout::minutes(2)).is_err();
            refused.then(|| format!("the kernel module {name} stays loaded until a reboot"))
        }
        _ => None,
    };
    entries.iter().rev().filter_map(restore).collect()
}

fn is_loaded(root: &Root, module: &str) -> bool {
    root.exists(&format!("/sys/module/{}", module.replace('-', "_")))
}

fn sysctls_in(root: &Root, path: &str) -> Result<Vec<(String, String)>> {
    let setting = |line: &String| line.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into()));
    Ok(lines(root, path)?.iter().filter_map(setting).collect())
}

fn lines(root: &Root, path: &str) -> Result<Vec<String>> {
    let is_setting = |line: &&str| !line.is_empty() && !line.starts_with(['#', ';']);
    Ok(root.text(path)?.lines().map(str::trim).filter(is_setting).map(Into::into).collect())
}
