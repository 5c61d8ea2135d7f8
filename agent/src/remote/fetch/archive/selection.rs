//! Which of an archive's members are taken: its `only`, and what becomes of hard links to those that are left out.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::members::{Member, Members};
use crate::config::spec::{WITHIN_NAMES, member_pattern};

/// Those that `only` names, with what is in them and the folders above them. Each item has to match something.
pub fn select(members: Members, only: &[String]) -> Result<Members, String> {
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
    let selected = relinked(&members, |path| !taken.contains(path)).filter(|(path, _)| taken.contains(*path));
    Ok(selected.map(|(path, member)| (path.into(), member)).collect())
}

/// All members. Where a file is left out, the first of its hard links gets the contents, and the others lead to that.
pub fn relinked(members: &Members, is_left_out: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, Member)> {
    let mut heirs: HashMap<&str, &str> = HashMap::new();
    members.iter().map(move |(name, member)| {
        let member = match member {
            Member::HardLink(target) if is_left_out(target) && !is_left_out(name) => {
                let heir = *heirs.entry(target).or_insert(name);
                if heir == name { members.get(target).unwrap_or(member).clone() } else { Member::HardLink(heir.into()) }
            }
            _ => member.clone(),
        };
        (name.as_str(), member)
    })
}

fn unmatched(name: &str, members: &Members) -> String {
    let last = Path::new(name).file_name();
    let alike = members.keys().find(|path| Path::new(path).file_name() == last).or(members.keys().next());
    let example = alike.map(|path| format!(", such as `{}`", path.trim_start_matches('/'))).unwrap_or_default();
    format!("`{name}` in `only` matches none of its members; write the path that `stripComponents` leaves{example}")
}
