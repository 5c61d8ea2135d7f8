//! Secrets in kubelet's and containerd's settings, in services' variables, and in requests.
//!
//! A mark stands for each until their files have been generated, so no check or message on the way can show one.
//! Those files are JSON or TOML, and both put a string with a NUL in double quotes, and escape it alike.
//! No value can pass for a mark: it holds no NUL, and only TOML's literal strings leave a `\` bare, and they hold no `'''`.
//! A file of variables, a header and a URL have their marks bare.

use std::collections::BTreeMap;

use super::value::Opaque;
use crate::config::yaml;

/// The values of vars with a source, by name.
pub type Opened = BTreeMap<String, Opaque>;

const START: &str = r"\u0000'''";
const END: &str = r"\u0000";
const BARE_START: &str = "\0'''";
const BARE_END: &str = "\0";
/// Follows the name of a var whose final line break is left out. No var's name has it.
const ONE_LINE: char = '.';
const LINE_END: [char; 2] = ['\r', '\n'];

pub(super) fn mark(name: &str) -> String {
    format!("\0'''{name}\0")
}

/// A var's value less its final line break. Given a mark, it notes in the mark that the break is to be left out.
pub(super) fn without_line_end(value: &str) -> String {
    match value.strip_suffix('\0') {
        Some(marked) => format!("{marked}{ONE_LINE}\0"),
        None => value.trim_end_matches(LINE_END).into(),
    }
}

/// Whether a value has a bare mark. The escaped ones of a JSON or TOML file do not count.
pub fn has_mark(value: &str) -> bool {
    value.contains(BARE_START)
}

/// The names of the vars whose marks are in a generated file, or in a value.
pub fn names(file: &str) -> impl Iterator<Item = &str> {
    let MarkForm { start, end, .. } = form_of(file);
    file.split(start)
        .skip(1)
        .filter_map(move |piece| piece.split_once(end))
        .map(|(name, _)| name.trim_end_matches(ONE_LINE))
}

/// The generated file, with values in the place of its marks.
pub fn reveal(file: &str, values: &Opened) -> String {
    replace(file, values, form_of(file))
}

/// As `reveal`, for a value that is in no file.
pub fn reveal_in_value(text: &str, values: &Opened, escape: fn(&str) -> String) -> String {
    replace(text, values, MarkForm { start: BARE_START, end: BARE_END, escape })
}

/// A value as it could be, so that the rest of it can be checked.
pub fn with_examples(text: &str, example: &str) -> String {
    let values = names(text).map(|name| (name.to_owned(), Opaque::new(example))).collect();
    reveal_in_value(text, &values, str::to_owned)
}

/// Whether a value is one mark and nothing else.
pub fn is_one_mark(text: &str) -> bool {
    text.strip_prefix(BARE_START).and_then(|rest| rest.strip_suffix(BARE_END)).is_some_and(|name| !has_mark(name))
}

fn replace(marked: &str, values: &Opened, MarkForm { start, end, escape }: MarkForm) -> String {
    let mut pieces = marked.split(start);
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once(end).and_then(|(name, rest)| Some((value_of(name, values)?, rest))) {
            Some((value, rest)) => text.extend([&escape(&value), rest]),
            None => text.extend([start, piece]),
        }
    }
    text
}

/// How a mark starts and ends, and how a value is escaped in its place.
struct MarkForm {
    start: &'static str,
    end: &'static str,
    escape: fn(&str) -> String,
}

fn form_of(file: &str) -> MarkForm {
    if has_mark(file) {
        MarkForm { start: BARE_START, end: BARE_END, escape: escape_variable }
    } else {
        MarkForm { start: START, end: END, escape }
    }
}

/// For a value in double quotes, in a file that systemd reads as `EnvironmentFile=`.
pub fn escape_variable(value: &str) -> String {
    value.chars().map(|c| if "\\\"$`".contains(c) { format!("\\{c}") } else { c.into() }).collect()
}

/// The values in a file of `NAME="VALUE"` lines that `escape_variable` has escaped.
pub fn variables_in(file: &str) -> Vec<String> {
    let mut values = Vec::new();
    // The value whose quotes are open.
    let mut current: Option<String> = None;
    let mut characters = file.chars();
    while let Some(c) = characters.next() {
        match (&mut current, c) {
            (None, '"') => current = Some(String::new()),
            (None, _) => {}
            (Some(_), '"') => values.extend(current.take()),
            (Some(value), '\\') => value.extend(characters.next()),
            (Some(value), _) => value.push(c),
        }
    }
    values
}

fn value_of(name: &str, values: &Opened) -> Option<String> {
    Some(match name.strip_suffix(ONE_LINE) {
        Some(name) => values.get(name)?.expose_text().trim_end_matches(LINE_END).into(),
        None => values.get(name)?.expose_text().into(),
    })
}

/// kubelet reads its JSON as YAML, which takes a few more characters for line breaks.
fn escape(value: &str) -> String {
    yaml::escape(value, |c| yaml::needs_escape(c) || "\"\\".contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ODD: &str = r#"(\\u0000|'''|'|a|"|\\|\n|\x7f|\PC){0,8}"#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_secret_stays_text_and_no_text_passes_for_its_mark(before in ODD, secret in ODD) {
            let values = Opened::from([("a".into(), Opaque::new(&secret))]);
            let forged = format!("{before}{START}a{END}");
            let table = |value: &str| toml::Table::from_iter([("own".into(), format!("{before}{value}").into()), ("forged".into(), forged.clone().into())]);
            let (marked, expected) = (table(&mark("a")), table(&secret));
            prop_assert_eq!(&reveal(&marked.to_string(), &values).parse::<toml::Table>().unwrap(), &expected);
            let json = reveal(&serde_json::to_string(&marked).unwrap(), &values);
            prop_assert_eq!(serde_json::from_str::<toml::Table>(&json).unwrap(), expected);
        }
    }
}
