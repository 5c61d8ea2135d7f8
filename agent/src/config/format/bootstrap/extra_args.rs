//! `--kubelet-extra-args` → kubelet's arguments.
//!
//! The original script puts the text into a unit's `Environment=` line, and `ExecStart=` then splits the variable.
//! So systemd reads it twice.

use std::str::Chars;

pub fn words(text: &str) -> Vec<String> {
    split(&as_in_a_unit(text))
}

/// Continued lines are joined, C's escapes are undone, and `%%` is `%`.
fn as_in_a_unit(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let mut value = String::new();
    let mut rest = text.chars();
    while let Some(c) = rest.next() {
        match c {
            '\\' => {
                let mut after = rest.clone();
                match unescape(&mut after) {
                    Some(meant) => {
                        value.push(meant);
                        rest = after;
                    }
                    None => value.push(c),
                }
            }
            _ => value.push(c),
        }
    }
    value.replace("%%", "%")
}

/// What follows a backslash.
fn unescape(rest: &mut Chars<'_>) -> Option<char> {
    let code = |digits: String, radix| u8::from_str_radix(&digits, radix).ok().filter(u8::is_ascii).map(char::from);
    Some(match rest.next()? {
        '\n' | 's' => ' ',
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        'u' => char::from_u32(u32::from_str_radix(&rest.take(4).collect::<String>(), 16).ok()?)?,
        'x' => code([rest.next()?, rest.next()?].iter().collect(), 16)?,
        first @ '0'..='7' => code([first, rest.next()?, rest.next()?].iter().collect(), 8)?,
        same @ ('\\' | '"' | '\'') => same,
        _ => return None,
    })
}

/// Unlike in a shell, `#` starts no comment, a backslash works inside any quotes, and the text's end closes them.
fn split(value: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut rest = value.chars();
    while let Some(c) = rest.next() {
        match (c, quote) {
            ('\\', _) => word.get_or_insert_default().extend(rest.next()),
            (' ' | '\t' | '\n' | '\r', None) => words.extend(word.take()),
            ('"' | '\'', None) => {
                word.get_or_insert_default();
                quote = Some(c);
            }
            _ if quote == Some(c) => quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_that_systemd_makes() {
        for (text, expected) in [
            ("--a=b \\\n    --c=d", &["--a=b", "--c=d"][..]),
            ("--a=b \\\r\n--c\n--d", &["--a=b", "--c", "--d"]),
            (r#"--a="b c"d --e="" """#, &["--a=b cd", "--e=", ""]),
            (r#"--a=\"b c\" --d=e\sf"#, &["--a=b c", "--d=e", "f"]),
            (r"--a=b\\ c --d=\x41\101 --e=f\<5%%,g<5%", &["--a=b c", "--d=AA", "--e=f<5%,g<5%"]),
            (r#"--a #b --c="d e"#, &["--a", "#b", "--c=d e"]),
        ] {
            assert_eq!(words(text), expected, "{text}");
        }
    }
}
