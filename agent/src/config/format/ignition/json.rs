//! A config's text → typed values, read as Ignition reads it: keys in any letter case, unknown ones a warning.

use serde::de::DeserializeOwned;
use serde_ignored::Path;

use super::outline::{Cursor, Outline};
use super::version::IgnitionVersion;
use crate::base::limits;
use crate::base::problem::{Problem, Problems, suggest};
use crate::config::yaml;

/// Every key that is read, in any spec.
const KEYS: &str = "path source contents mode overwrite name user group id verification hash compression append \
    filesystem target hard enabled enable mask dropins httpHeaders value ignition version config merge replace \
    timeouts httpResponseHeaders httpTotal security tls certificateAuthorities proxy httpProxy httpsProxy noProxy \
    storage files directories links filesystems mount systemd networkd units passwd users groups create uid gid \
    gecos homeDir noCreateHome primaryGroup noUserGroup system noLogInit shell passwordHash sshAuthorizedKeys \
    shouldExist device format label uuid options mountOptions wipeFilesystem force";

/// Sections that only an initramfs can apply, and what to do instead.
const UNSUPPORTED: [(&str, &str); 4] = [
    ("storage.disks", "put a filesystem on the whole disk, or partition in a pre hook"),
    ("storage.raid", "use `instanceStore` in a nodeboot document's `disks`, or a pre hook"),
    ("storage.luks", "use an encrypted EBS volume"),
    ("kernelArguments", "set them in the image"),
];

/// Refusals of the sections that ask for something. The caller drops them if the config is replaced.
pub fn unsupported(root: Cursor<'_>) -> Vec<Problem> {
    let refusal = |(section, instead): (&str, &str)| {
        let found = root.find(section).filter(|found| found.children().any(|item| item.children().next().is_some()))?;
        let message = format!("`{section}` is not supported, as it cannot be done on a booted system; {instead}");
        Some(Problem::error(&found.place(), message))
    };
    UNSUPPORTED.into_iter().filter_map(refusal).collect()
}

/// Reports each `${name}` outside contents and the commands of SSH keys.
pub fn find_placeholders(outline: &Outline<'_>, problems: &mut Problems) {
    let is_command = |key: &Cursor<'_>| key.key().is_empty() && key.text().contains("command=");
    let is_verbatim = |value: &Cursor<'_>| {
        value.key().eq_ignore_ascii_case("contents") || value.text().starts_with("data:") || is_command(value)
    };
    let values = outline.all().filter(|value| !is_verbatim(value));
    let found = values.filter_map(|value| Some(yaml::unfilled(&value.place(), yaml::first_placeholder(value.text())?)));
    problems.extend(found.take(limits::PROBLEMS));
}

/// Gives keys their proper case, and blanks those that must not be read. One set of types then serves all specs.
pub fn prepare(outline: &mut Outline<'_>, version: IgnitionVersion, problems: &mut Problems) {
    let Some(root) = outline.root() else { return };
    let known: Vec<&str> = KEYS.split(' ').collect();
    let mut edits: Vec<(usize, String)> = Vec::new();
    let mut warnings = Vec::new();
    for value in outline.all().filter(|value| !value.key().is_empty()) {
        let key = value.key();
        if let Some(proper) = known.iter().find(|known| known.eq_ignore_ascii_case(key))
            && *proper != key
        {
            warnings.push(Problem::warning(&value.place(), format!("`{key}` was read as `{proper}`")));
            edits.push((value.key_start(), proper.to_string()));
        }
    }
    let blank = |value: Cursor<'_>| (value.key_start(), " ".repeat(value.key().len()));
    for (since, pattern) in version.later_keys() {
        for value in root.select(pattern) {
            let message = format!("`{}` is ignored: it needs spec {since}, and this config is {version}", value.key());
            warnings.push(Problem::shortfall(&value.place(), message));
            edits.push(blank(value));
        }
    }
    edits.extend(UNSUPPORTED.iter().filter_map(|(section, _)| root.find(section)).map(blank));
    problems.extend(warnings.into_iter().take(limits::PROBLEMS));
    edits.iter().for_each(|(start, key)| outline.respell(*start, key));
}

/// The JSON that begins at byte `start`, on a line of its own.
pub fn parse<T: DeserializeOwned>(outline: &Outline<'_>, start: usize, problems: &mut Problems) -> Option<T> {
    let mut reader = serde_json::Deserializer::from_str(outline.text().get(start..)?);
    let mut unknown = Vec::new();
    let parsed = serde_ignored::deserialize(&mut reader, |path| {
        let Path::Map { key, .. } = &path else { return };
        if unknown.len() < limits::PROBLEMS && !key.trim().is_empty() {
            unknown.push((path.to_string().replace(".?", ""), key.clone()));
        }
    });
    let parsed = parsed.and_then(|parsed| reader.end().map(|()| parsed));
    let known: Vec<&str> = KEYS.split(' ').collect();
    for (path, key) in unknown {
        let suggestion = suggest(&key, &known);
        let is_misspelt = suggestion.ends_with('?') && !known.contains(&key.as_str());
        let hint = if is_misspelt { suggestion.as_str() } else { "this spec has no such key" };
        let message = format!("`{:.200}` is ignored; {hint}", path.escape_debug().to_string());
        problems.shortfall(&outline.root()?.nearest(&path).place(), message);
    }
    parsed.map_err(|error| problems.push(explain(outline, start, &error))).ok()
}

fn explain(outline: &Outline<'_>, start: usize, error: &serde_json::Error) -> Problem {
    let (before, json) = outline.text().split_at(start);
    let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let (read, rest) = line.split_at(line.floor_char_boundary(error.column().saturating_sub(1)));
    let place = outline.document.place(before.matches('\n').count() + error.line(), read.chars().count() + 1);
    let full = error.to_string();
    let cause = full.rsplit_once(" at line ").map_or(full.as_str(), |(cause, _)| cause);
    if !error.is_data() {
        return match yaml::first_placeholder(rest).filter(|found| rest.starts_with(found)) {
            Some(found) => yaml::unfilled(&place, found),
            None if cause == "invalid number" => {
                Problem::error(&place, "not valid JSON: write numbers in decimal, so the mode 0644 as 420")
            }
            None => Problem::error(&place, format!("not valid JSON: {cause}")),
        };
    }
    // The library quotes the value, which may be a secret.
    let wanted = cause.rsplit_once(", expected ").map(|(_, wanted)| match wanted {
        "i64" => "a whole number, without quotes or a point",
        "a sequence" => "a list",
        _ if wanted.starts_with("struct") => "an object",
        _ => wanted,
    });
    let key = outline.at(&place).map(Cursor::key).filter(|key| KEYS.split(' ').any(|known| known == *key));
    let subject = key.map_or("this value".into(), |key| format!("`{key}`"));
    Problem::error(&place, wanted.map_or_else(|| cause.to_owned(), |wanted| format!("{subject} must be {wanted}")))
}
