//! Which kubelet has which flags, fields, gates and options.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

static TABLE: LazyLock<Table> = LazyLock::new(Table::read);
/// A flag that goes in a version past the table's end. This is from the release notes: no such kubelet could be asked.
const LATER_REMOVAL: (&str, u32) = ("pod-infra-container-image", 35);

#[derive(Default)]
struct Table {
    /// The first minor version that it covers.
    first: u32,
    /// By kind and name: the marks, and a flag's type.
    rows: BTreeMap<(&'static str, &'static str), (&'static str, &'static str)>,
    /// By kind and name: the first minor version without it.
    earlier: BTreeMap<(&'static str, &'static str), u32>,
    /// How many minor versions it covers.
    count: u32,
}

impl Table {
    fn read() -> Self {
        let mut table = Self::default();
        for line in include_str!("names.txt").lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.split(' ');
            let mut word = || words.next().unwrap_or_default();
            let kind = word();
            let name = word();
            let marks = word();
            if kind == "from" {
                table.first = name.trim_start_matches("1.").parse().unwrap_or_default();
                continue;
            }
            table.count = u32::try_from(marks.len()).unwrap_or_default();
            table.rows.insert((kind, name), (marks, word()));
        }
        for line in include_str!("earlier.txt").lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.split(' ');
            let kind = words.next().unwrap_or_default();
            let minor = words.next().and_then(|minor| minor.parse().ok()).unwrap_or_default();
            table.earlier.extend(words.map(|name| ((kind, name), minor)));
        }
        table
    }
}

/// What one kubelet makes of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// With its mark in names.txt.
    Present(char),
    /// Since this minor version.
    Removed(u32),
    /// Until this minor version.
    Coming(u32),
    /// No kubelet of the table has it.
    Unknown,
    /// This kubelet is older or newer than the table, and may have it.
    Untold,
}

/// The minor versions that the table covers.
pub fn minors() -> RangeInclusive<u32> {
    TABLE.first..=TABLE.first + TABLE.count - 1
}

pub fn standing(kind: &str, name: &str, minor: u32) -> Standing {
    let removal = if name == LATER_REMOVAL.0 { Some(&LATER_REMOVAL.1) } else { TABLE.earlier.get(&(kind, name)) };
    if let Some(removal) = removal.filter(|removal| minor >= **removal) {
        return Standing::Removed(*removal);
    }
    let marks = TABLE.rows.get(&(kind, name)).map_or("", |(marks, _)| marks);
    let present = Vec::from_iter(minors().zip(marks.chars()).filter(|(_, mark)| *mark != '-'));
    match (present.iter().find(|(version, _)| *version == minor), present.first(), present.last()) {
        (Some((_, mark)), ..) => Standing::Present(*mark),
        (_, _, Some((last, _))) if *last < minor && last < minors().end() => Standing::Removed(last + 1),
        (_, Some((first, _)), _) if minor < *first && first > minors().start() => Standing::Coming(*first),
        _ if minors().contains(&minor) => Standing::Unknown,
        _ => Standing::Untold,
    }
}

pub fn all(kind: &str) -> Vec<&'static str> {
    TABLE.rows.keys().filter(|(row_kind, _)| *row_kind == kind).map(|(_, name)| *name).collect()
}

/// As --help gives it.
pub fn flag_type(name: &str) -> Option<&'static str> {
    TABLE.rows.get(&("flag", name)).map(|(_, kind)| *kind)
}

#[cfg(test)]
mod tests {
    use super::Standing::*;
    use super::*;

    #[test]
    fn a_names_standing_follows_the_version_also_beyond_the_table() {
        let flag = |name, minors: [u32; 3]| minors.map(|minor| standing("flag", name, minor));
        assert_eq!(flag("keep-terminated-pod-volumes", [30, 31, 40]), [Present('y'), Removed(31), Removed(31)]);
        assert_eq!(flag("fail-cgroupv1", [28, 30, 99]), [Coming(31), Coming(31), Untold]);
        assert_eq!(flag("container-runtime", [26, 27, 34]), [Untold, Removed(27), Removed(27)]);
        assert_eq!(flag("other", [28, 29, 99]), [Untold, Unknown, Untold]);
    }

    #[test]
    fn no_kubelet_of_the_table_has_an_earlier_name() {
        assert_eq!(TABLE.earlier.keys().find(|key| TABLE.rows.contains_key(key)), None);
    }
}
