//! An archive's `only`: which of its members are taken.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::members::{Member, Members};
use crate::config::spec::{WITHIN_NAMES, member_pattern};

/// Those that `only` names, with what is in them and the folders above them. Each item has to match something.
pub fn select(mut members: Members, only: &[String]) -> Result<Members, String> {
    if only.is_empty() {
        return Ok(members);
    }
    let mut taken = BTreeSet::new();
    for name in only {
        let pattern = member_pattern(name)?;
        let is_named = |path: &Path| path.ancestors().any(|ancestor| pattern.matches_path_with(ancestor, WITHIN_NAMES));
        let mut named = members.keys().map(Path::new).filter(|path| is_named(path)).peekable();
        if named.peek().is_none() {
            return Err(unmatched(name, &members));
        }
        taken.extend(named.flat_map(Path::ancestors).filter_map(Path::to_str).map(String::from));
    }
    // Where a hard link's target is left out, the first such link gets the contents, and the others lead to it.
    let mut heirs = HashMap::new();
    let mut selected = Members::new();
    for path in &taken {
        let member = match members.remove(path) {
            Some(Member::HardLink(target)) if !taken.contains(&target) => {
                let heir = *heirs.entry(target.clone()).or_insert(path);
                if heir == path { members.remove(&target) } else { Some(Member::HardLink(heir.clone())) }
            }
            member => member,
        };
        selected.extend(member.map(|member| (path.clone(), member)));
    }
    Ok(selected)
}

fn unmatched(name: &str, members: &Members) -> String {
    let last = Path::new(name).file_name();
    let alike = members.keys().find(|path| Path::new(path).file_name() == last).or(members.keys().next());
    let example = alike.map(|path| format!(", such as `{}`", path.trim_start_matches('/'))).unwrap_or_default();
    format!("`{name}` in `only` matches none of its members; write the path that `stripComponents` leaves{example}")
}
