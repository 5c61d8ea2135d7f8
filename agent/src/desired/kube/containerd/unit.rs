//! Makes containerd.service read the file that the agent writes.

use crate::base::problem::{Place, Problems};
use crate::config::spec::File;
use crate::desired::kube::{HEADER, NodeInputs, UnitFile, path};

/// Early, so that a drop-in of the user's wins.
const DROPIN: &str = "/etc/systemd/system/containerd.service.d/05-nodeboot-config.conf";

/// A `--config` that names another file than the agent's.
struct OtherConfig<'a> {
    path: String,
    /// The environment variable that holds the path, if the command does not.
    variable: Option<String>,
    unit: &'a UnitFile,
}

pub fn reads_flatcars_file(node: &NodeInputs) -> bool {
    other_config(node).is_some_and(|other| other.path == path::FLATCAR_CONTAINERD_CONFIG)
}

/// Only Flatcar's file is known to be a mere default. Any other may be there on purpose.
pub fn dropin(node: &NodeInputs, problems: &mut Problems) -> Option<File> {
    let OtherConfig { path: theirs, variable, unit } = other_config(node)?;
    let ours = path::CONTAINERD_CONFIG;
    if theirs == path::FLATCAR_CONTAINERD_CONFIG && unit.path.ends_with(".service") && !unit.is_delivered {
        let setting = match variable {
            Some(name) => format!("Environment={name}={ours}"),
            None => format!("ExecStart=\nExecStart={}", unit.command()?.replace(&theirs, ours)),
        };
        return Some(File::generated(DROPIN, format!("{HEADER}[Service]\n{setting}\n")));
    }
    let change = variable.map_or("changes its ExecStart".into(), |name| format!("sets {name} to that path"));
    let message = format!(
        "containerd reads {theirs}, so the agent's {ours} has no effect; add a drop-in in `units` that {change}"
    );
    let place = Place::whole(unit.path.as_str());
    if node.spec.containerd.has_settings() {
        problems.ignored(&place, node.spec.containerd.is_native(), message);
    } else {
        problems.warn(&place, message);
    }
    None
}

fn other_config<'a>(node: &NodeInputs<'a>) -> Option<OtherConfig<'a>> {
    let files = Vec::from_iter(node.image.containerd_unit.iter().filter(|file| file.path != DROPIN));
    // A file that is still to be fetched may change the command.
    if files.iter().any(|file| file.text.is_none()) {
        return None;
    }
    let words = |line: &str| shlex::split(line).unwrap_or_default();
    let (unit, command) = files.iter().rev().find_map(|file| Some((*file, words(&file.command()?))))?;
    let mut arguments =
        command.iter().skip_while(|word| !word.ends_with("containerd")).flat_map(|word| word.splitn(2, '='));
    arguments.find(|word| ["--config", "-config", "-c"].contains(word))?;
    let named = arguments.next()?;
    let variable = named.strip_prefix('$').map(|name| name.trim_matches(['{', '}']).to_owned());
    let assigned = |name: &str| {
        let assignments = files.iter().flat_map(|file| file.values("Environment")).flat_map(|line| words(&line));
        assignments.rev().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let theirs = match &variable {
        Some(name) => assigned(name)?,
        None => named.into(),
    };
    (theirs != path::CONTAINERD_CONFIG).then_some(OtherConfig { path: theirs, variable, unit })
}
