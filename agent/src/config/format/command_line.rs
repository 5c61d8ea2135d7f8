//! kubelet's command line, as NodeConfig and bootstrap.sh take it → flags.

use crate::base::problem::Problems;
use crate::config::spec::{Flag, Located};

/// One entry may hold several arguments, and quotes: under nodeadm it is systemd that splits them.
pub fn flags(entries: impl IntoIterator<Item = Located<String>>, problems: &mut Problems) -> Vec<Located<Flag>> {
    let mut words = Vec::new();
    for Located { value: entry, place } in entries {
        let split = shlex::split(&entry).ok_or("a quote in these kubelet flags is never closed; close it".into());
        words.extend(problems.check(&place, split).into_iter().flatten().map(|word| Located::new(word, &place)));
    }
    of_words(words, problems)
}

/// From `--name=value`, `--name value`, `--name` and `-v2` alike.
pub fn of_words(words: impl IntoIterator<Item = Located<String>>, problems: &mut Problems) -> Vec<Located<Flag>> {
    let mut flags: Vec<Located<Flag>> = Vec::new();
    for Located { value: word, place } in words {
        let is_number = |rest: &&str| rest.starts_with(|c: char| c.is_ascii_digit());
        let Some(flag) = word.strip_prefix('-').filter(|rest| !is_number(rest)) else {
            match flags.last_mut().filter(|last| last.value.value.is_none()) {
                Some(last) => last.value.value = Some(word),
                None => {
                    let advice = "start it with --, or put a value that has spaces in quotes";
                    problems.error(&place, format!("`{}` is not a kubelet flag; {advice}", word.escape_debug()));
                }
            }
            continue;
        };
        let (name, value) = if let Some(level) = flag.strip_prefix('v').filter(is_number) {
            ("v", Some(level.into()))
        } else if let Some((name, value)) = flag.split_once('=') {
            (name, Some(value.into()))
        } else {
            (flag, None)
        };
        flags.push(Located::new(Flag { name: Flag::plain_name(name), value }, &place));
    }
    flags
}
