//! `loader.min`, which goes into user data, is made from `loader.sh`. tests/peers runs it.

use std::collections::BTreeMap;

use crate::assert_generated;
use crate::examples::page;

const FOLDER: &str = "packaging/terraform/loader";
const NEEDS_NO_SPACE: [&str; 8] = [" && ", " || ", " | ", "; ", " >", " <", " &\n", "() {"];

fn without_comments_and_spaces(script: &str) -> String {
    let is_code = |line: &&str| !matches!(*line, "" | "#") && !line.starts_with("# ");
    let code: String = script.lines().map(str::trim_start).filter(is_code).flat_map(|line| [line, "\n"]).collect();
    NEEDS_NO_SPACE.iter().fold(code.replace("\\\n", ""), |code, sign| code.replace(sign, &sign.replace(' ', "")))
}

/// The script's own names have an underscore, so none can be mistaken for a command or for a word of a message.
fn with_short_names(code: &str) -> String {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let pieces = code.as_bytes().chunk_by(|a, b| is_in_word(a) == is_in_word(b));
    let pieces = Vec::from_iter(pieces.map(|piece| str::from_utf8(piece).unwrap()));
    let is_own = |word: &str| {
        let is_defined = [format!("{word}="), format!("{word}()"), format!("for {word} ")].map(|it| code.contains(&it));
        word.contains('_') && word.starts_with(char::is_lowercase) && is_defined.contains(&true)
    };
    let (mut letters, mut short) = (('a'..='z').chain('A'..='Z'), BTreeMap::new());
    for name in pieces.iter().filter(|piece| is_own(piece)) {
        short.entry(name).or_insert_with(|| letters.next().expect("at most 52 names").to_string());
    }
    pieces.iter().map(|piece| short.get(piece).map_or(*piece, String::as_str)).collect()
}

#[test]
fn the_short_form_follows_the_script() {
    let short = with_short_names(&without_comments_and_spaces(&page(&format!("{FOLDER}/loader.sh"))));
    assert_generated(&format!("{FOLDER}/loader.min"), &short);
}
