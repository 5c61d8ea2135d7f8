//! cloud-init runs scripts sorted by file name, whatever their order in the user data.

use super::part::{CloudInitPart, PartAction};
use crate::base::problem::Problem;

/// `stub` is the part at which the node's boot goes on.
pub fn warnings(parts: &[CloudInitPart], stub: Option<usize>) -> Vec<Problem> {
    let stub = stub.and_then(|index| Some((index, name_if_late(parts, index)?)));
    let mut warnings = Vec::new();
    // Of the scripts further down, the one that runs first.
    let mut first_below: Option<&CloudInitPart> = None;
    for (index, part) in parts.iter().enumerate().rev() {
        if stub.is_some_and(|(at, _)| at == index) {
            continue;
        }
        let file = name(part);
        let is_late = part.action.is_late();
        let what = if part.action.has_runcmd() { "this `runcmd`" } else { "this" };
        let overtaker = first_below.filter(|below| name(below) < file);
        let message = match (stub, overtaker) {
            (Some((at, _)), _) if index > at && matches!(part.action, PartAction::RunEarly) => Some(
                "cloud-init will run this before kubelet starts, though it stands after the stub, because scripts \
                 of its type come first; to run it later, make it a post hook"
                    .into(),
            ),
            _ if !is_late => None,
            (Some((at, stub)), _) if index < at && file > stub => Some(format!(
                "cloud-init will run {what} after kubelet has started, though it stands before the stub, because it \
                 sorts scripts by file name, and `{file}` follows `{stub}`; to run it first, make it a script part \
                 with no file name, or a pre hook"
            )),
            (Some((at, stub)), _) if index > at && file < stub => Some(format!(
                "cloud-init will run {what} before kubelet starts, though it stands after the stub, because it sorts \
                 scripts by file name, and `{stub}` follows `{file}`; remove the file names, or make it a post hook"
            )),
            (_, Some(below)) => Some(format!(
                "cloud-init will run {what} after {}, because it sorts scripts by file name, and `{file}` follows \
                 `{}`; put the parts in that order, or make both script parts with no file name",
                below.place,
                name(below)
            )),
            _ => None,
        };
        warnings.extend(message.map(|message| Problem::warning(&part.place, message)));
        if is_late && overtaker.is_none() {
            first_below = Some(part);
        }
    }
    warnings.reverse();
    warnings
}

/// A script that runs later than this one.
pub fn after(parts: &[CloudInitPart], index: usize) -> Option<&CloudInitPart> {
    let file = name_if_late(parts, index)?;
    parts.iter().find(|part| part.action.is_late() && name(part) > file)
}

fn name_if_late(parts: &[CloudInitPart], index: usize) -> Option<&str> {
    parts.get(index).filter(|part| part.action.is_late()).map(name)
}

fn name(part: &CloudInitPart) -> &str {
    part.file.as_ref().map_or("runcmd", |(_, name)| name)
}
