//! Keeps the distribution's store of certificate authorities in step with the document's `trust`.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{TRUST_DIRECTORY, Timeout, certificates};
use crate::host::{Root, process, selinux};
use crate::remote::net::to_pem;

/// The folder for local authorities, the ending that they need there, and the program that reads them.
/// For Amazon Linux and Fedora; Debian and Ubuntu; SUSE; and Flatcar.
const STORES: [(&str, &str, &str); 4] = [
    ("/etc/pki/ca-trust/source/anchors", "crt", "update-ca-trust"),
    ("/usr/local/share/ca-certificates", "crt", "update-ca-certificates"),
    ("/etc/pki/trust/anchors", "crt", "update-ca-certificates"),
    ("/etc/ssl/certs", "pem", "update-ca-certificates"),
];
const PREFIX: &str = "nodeboot-";

pub fn update(root: &Root) -> Result<()> {
    let mut wanted = BTreeMap::new();
    for file in root.list(TRUST_DIRECTORY)? {
        let Some(name) = file.strip_suffix(".pem") else { continue };
        let text = root.read(&format!("{TRUST_DIRECTORY}/{file}"))?.unwrap_or_default();
        let found = certificates(&text).map_err(|why| Error::failed(format!("the authority `{name}` {why}")))?;
        // Written afresh and one to a file, since the tools join files as they are and index only a file's first.
        wanted.extend(found.iter().zip(1..).map(|(der, number)| (format!("{PREFIX}{name}-{number}"), to_pem(der))));
    }
    let Some((folder, ending, tool)) = STORES.into_iter().find(|(folder, ..)| root.exists(folder)) else {
        return Err(Error::failed(
            "`trust` needs a store of authorities; add the package ca-certificates to the image",
        ));
    };
    let is_unwanted = |name: &&String| {
        let stem = name.strip_suffix(ending).and_then(|name| name.strip_suffix('.'));
        stem.is_some_and(|stem| stem.starts_with(PREFIX) && !wanted.contains_key(stem))
    };
    for old in root.list(folder)?.iter().filter(is_unwanted) {
        fs::remove_file(root.resolve_entry(format!("{folder}/{old}"))?)
            .context(|| format!("cannot remove {folder}/{old}"))?;
    }
    let mut written = Vec::new();
    for (name, text) in wanted {
        let path = root.resolve_entry(format!("{folder}/{name}.{ending}"))?;
        let readable = fs::write(&path, text).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o644)));
        readable.context(|| format!("cannot write {}", path.display()))?;
        written.push(path);
    }
    selinux::relabel(root, written.iter().map(Path::new))?;
    process::output(Command::new(tool), &[], Timeout::minutes(5))?;
    // The tools sync nothing, and a later boot does not run them again.
    let synced = fs::File::open("/etc").and_then(|etc| Ok(nix::unistd::syncfs(etc)?));
    synced.context(|| "cannot flush the store of authorities to the disk".into())
}
