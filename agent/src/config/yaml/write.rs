//! Values → YAML. What needs quotes follows from this module's own rules for reading.

use serde_json::Value;

use super::scalar;

pub fn write(value: &Value) -> String {
    block(value).trim_start_matches([' ', '\n']).to_owned() + "\n"
}

/// What follows a key's colon: a space and a scalar, or lines that each begin with their line break.
fn block(value: &Value) -> String {
    let indented = |value: &Value| block(value).replace('\n', "\n  ");
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().map(|(key, value)| format!("\n{}:{}", word(key), indented(value))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n- {}", indented(item).trim_start_matches([' ', '\n']))).collect()
        }
        Value::String(text) => format!(" {}", literal(text).unwrap_or_else(|| word(text))),
        other => format!(" {other}"),
    }
}

/// YAML allows these only as escapes, or takes them for line breaks.
pub fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

/// Several lines as they are, if a `|` block can hold them.
fn literal(text: &str) -> Option<String> {
    let (mark, lines) = text.strip_suffix('\n').map_or(("|-", text), |lines| ("|", lines));
    let is_bare = |end: Option<char>| end.is_some_and(|c| !c.is_whitespace());
    let fits = is_bare(lines.chars().next()) && is_bare(lines.chars().next_back());
    let has_special = text.contains(|c| needs_escape(c) && !"\n\t".contains(c));
    if fits && text.contains('\n') && !has_special { Some(format!("{mark}\n{lines}")) } else { None }
}

fn word(text: &str) -> String {
    let is_other_type = scalar::is_null(text) || scalar::boolean(text).is_some() || scalar::number(text).is_some();
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " /._-+=:@".contains(c))
        && !text.contains(": ")
        && !text.ends_with([' ', ':']);
    if is_plain && !is_other_type {
        return text.into();
    }
    escape(&Value::from(text).to_string(), needs_escape)
}

/// With `\uXXXX` for each special character, which JSON, TOML and YAML all read within double quotes.
pub fn escape(text: &str, is_special: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_special(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use crate::base::document::Document;
    use crate::base::problem::Problems;
    use crate::config::yaml::{Dialect, parse, read, write};

    const TEXT: &str = "(no|null|0644|1.10|[ a#:|'\"\n\t\r\\\\\u{85}é-]{0,3}|a\n){0,4}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn what_is_written_is_read_back(key in TEXT, a in TEXT, b in TEXT) {
            let value = json!({"list": [a, [b, 1], {&key: b, "empty": {}}, []], &key: a});
            let text = write(&value);
            let tree = parse(&Document::new("", &*text)).unwrap().remove(0);
            prop_assert_eq!(read(&tree, Dialect::Native, &mut Problems::default()), Some(value), "{}", text);
        }
    }
}
