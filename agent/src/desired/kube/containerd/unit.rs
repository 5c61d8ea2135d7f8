//! Whether containerd.service reads the file that the agent writes.

use std::collections::HashMap;

use crate::base::problem::{Place, Problems};
use crate::desired::kube::{Node, path};

/// Flatcar's unit names another file, through a variable.
pub fn check(node: &Node, problems: &mut Problems) {
    let files = &node.image.containerd_unit;
    // What these hold is not known here.
    if files.iter().any(|file| file.text.is_none()) {
        return;
    }
    let words = |line: &str| shlex::split(line).unwrap_or_default();
    let assignments = files.iter().flat_map(|file| file.values("Environment")).flat_map(|line| words(&line));
    let assignments = Vec::from_iter(assignments);
    let variables: HashMap<&str, &str> = assignments.iter().filter_map(|pair| pair.split_once('=')).collect();
    let Some((file, command)) = files.iter().rev().find_map(|file| Some((file, file.command()?))) else {
        return;
    };
    let command = words(&command);
    let mut arguments =
        command.iter().skip_while(|word| !word.ends_with("containerd")).flat_map(|word| word.splitn(2, '='));
    let named = arguments.find(|word| ["--config", "-config", "-c"].contains(word)).and_then(|_| arguments.next());
    let variable = named.and_then(|word| word.strip_prefix('$')).map(|name| name.trim_matches(['{', '}']));
    let theirs = variable.map_or(named, |name| variables.get(name).copied());
    let Some(theirs) = theirs.filter(|theirs| *theirs != path::CONTAINERD_CONFIG) else { return };
    let change = variable.map_or("changes its ExecStart".into(), |name| format!("sets {name} to that path"));
    let message = format!(
        "containerd reads {theirs}, so the agent's {} has no effect; add a drop-in in `units` that {change}",
        path::CONTAINERD_CONFIG
    );
    problems.warn(&Place::whole(file.path.as_str()), message);
}
