//! The units that a change reaches: by their own files, by the files that they name, and by their patterns.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Causes;
use super::written::Written;
use crate::base::error::Result;
use crate::config::spec::PathPattern;
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT, is_login};
use crate::desired::model::{Contents, Kind};
use crate::host::services::{self, Service};
use crate::write::changes::{Changes, restarts};

/// How the names begin of the system's own plumbing, whose restart would cut the node off.
const PLUMBING: [&str; 3] = ["systemd-", "dbus", "cloud-"];

/// Only `restartOn` reaches these, and not a change to a file that they name.
fn is_spared(unit: &str) -> bool {
    is_login(unit) || PLUMBING.iter().any(|start| unit.starts_with(start))
}

/// Those to restart, and those to reload.
pub fn reached(written: &Written, services: &[Service]) -> (Causes, Causes) {
    let startup = &written.changes.desired.startup;
    let configured_units: BTreeSet<&str> =
        startup.units.started().map(String::as_str).chain([KUBELET_UNIT, RUNTIME_UNIT]).collect();
    let by_pattern = |watched: &[(String, PathPattern)]| -> Causes {
        watched
            .iter()
            .filter_map(|(unit, pattern)| Some((unit.clone(), pattern.first_of(&written.paths)?.clone())))
            .collect()
    };
    let mut restarts = by_pattern(&startup.units.restart_on);
    let mut reloads = by_pattern(&startup.units.reload_on);
    let mut restart = |unit: &str, cause: &str| {
        restarts.entry(unit.into()).or_insert_with(|| cause.into());
    };

    let authority = startup.membership.as_ref().map(|cluster| cluster.ca_file.as_str());
    for path in &written.paths {
        if let Some(unit) = restarts::reader_of(path, authority) {
            restart(unit, path);
        }
    }
    // A file that a unit names is no reason for a restart, if the unit says that a reload takes it.
    let is_reloaded = |unit: &str, path: &str| {
        let only = BTreeSet::from([path.to_owned()]);
        startup.units.reload_on.iter().any(|(listed, pattern)| listed == unit && pattern.first_of(&only).is_some())
    };
    let shared_file = written.paths.iter().map(String::as_str).find(|path| restarts::is_for_every_service(path));
    for service in services {
        let name = service.name.as_str();
        let is_configured = configured_units.contains(name);
        if !is_configured && (!service.is_running || is_spared(name)) {
            continue;
        }
        let mut named = paths_named_by(service).into_iter().filter_map(|path| written.on_the_way_to(&path));
        // Every service names the file of shared secrets, and yet only the configuration's own are restarted for it.
        match (named.find(|path| !is_reloaded(name, path) && !restarts::is_for_every_service(path)), shared_file) {
            (Some(path), _) => restart(name, path),
            (None, Some(path)) if is_configured => restart(name, path),
            _ => {}
        }
    }
    // Restarted, the agent's unit would wait for this very run.
    restarts.remove("nodeboot.service");
    if written.changes.root.is_live()
        && let Some((unit, path)) = services::own().and_then(|unit| restarts.remove_entry(&unit))
    {
        tracing::warn!("{unit} reads {path}, but is what runs this command; restart it yourself");
    }
    reloads.retain(|unit, _| !restarts.contains_key(unit));
    (restarts, reloads)
}

/// Each word that could be a path. A wrong guess does no harm, since only a changed file's very path counts.
fn paths_named_by(service: &Service) -> BTreeSet<PathBuf> {
    let lines = service.settings.lines().map(|line| line.split(" (ignore_errors=").next().unwrap_or(line));
    let wholes = lines.chain(service.arguments.iter().map(String::as_str));
    let words = wholes.flat_map(|whole| {
        let pieces = whole.split(|c: char| c.is_whitespace() || "=,;:'\"<>|&()".contains(c));
        // A path may have spaces of its own.
        pieces.chain([whole]).chain(whole.split_once('=').map(|(_, value)| value))
    });
    let place = |word: &str| match word.trim_start_matches(['-', '@', '+', '!']) {
        absolute if absolute.starts_with('/') => Some(absolute.into()),
        "" => None,
        _ => Some(Path::new(service.working_directory.as_ref()?).join(word)),
    };
    words.filter_map(place).collect()
}

/// In a folder nothing runs, so the units that the configuration starts stand in, as their delivered files have them.
pub fn as_delivered(changes: &Changes) -> Result<Vec<Service>> {
    let started = changes.desired.startup.units.started();
    let mut texts: BTreeMap<&str, String> = started.map(|name| (name.as_str(), String::new())).collect();
    for item in changes.desired.items.iter().filter(|item| item.path.as_str().contains("/systemd/system/")) {
        let text = restarts::reader_of(item.path.as_str(), None).and_then(|unit| texts.get_mut(unit));
        if let (Some(text), Kind::File(Contents::Whole(blob))) = (text, &item.kind) {
            *text += &(String::from_utf8_lossy(&blob.bytes()?).replace("\r\n", "\n").replace("\\\n", " ") + "\n");
        }
    }
    let service = |(name, text): (&str, String)| {
        let pairs =
            || text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim()));
        let named = pairs().filter(|(key, _)| ["ExecStart", "EnvironmentFile", "WorkingDirectory"].contains(key));
        let folder = pairs().rfind(|(key, _)| *key == "WorkingDirectory");
        Service {
            name: name.into(),
            is_running: true,
            arguments: Vec::new(),
            settings: named.flat_map(|(_, value)| [value, "\n"]).collect(),
            working_directory: folder.map(|(_, folder)| folder.trim_start_matches('-').into()),
        }
    };
    Ok(texts.into_iter().map(service).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_login_is_spared_and_a_name_that_only_looks_like_one_is_not() {
        for login in ["user@1000", "getty@tty1", "serial-getty@ttyS0", "console-getty", "container-getty@1"] {
            assert!(is_spared(&format!("{login}.service")), "{login}");
        }
        for other in ["user", "users@1", "getty-watch", "console-getty@1", "app@getty"] {
            assert!(!is_spared(&format!("{other}.service")), "{other}");
        }
    }
}
