//! Takes the secrets that the agent delivered out of what other programs print.
//!
//! Output is handled a line at a time, so the things looked for are a secret's lines and the
//! values within them. A secret that a hook has transformed cannot be recognised.

use std::collections::HashSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

const MASK: &str = "[secret]";
/// Anything shorter would mask ordinary output, and give itself away by doing so.
const SHORTEST_LINE: usize = 4;
const SHORTEST_VALUE: usize = 8;
/// Long text is looked for in pieces, so that a part of it is caught too. 57 bytes are one line of `base64`.
const PIECE: usize = 57;

#[derive(Default)]
pub struct Redactor {
    secrets: Vec<secrecy::SecretSlice<u8>>,
    /// Built when something is first printed: most boots never need it.
    searcher: std::sync::OnceLock<Option<AhoCorasick>>,
}

impl Redactor {
    /// How much of each secret is worth looking for.
    pub const SEARCHED_BYTES: u64 = 256 * 1024;

    pub fn add(&mut self, secret: Vec<u8>) {
        self.secrets.push(secret.into());
        self.searcher.take();
    }

    pub fn clean(&self, text: &str) -> String {
        if self.secrets.is_empty() {
            return text.into();
        }
        let Some(searcher) = self.searcher.get_or_init(|| self.build()) else { return MASK.into() };
        let mut hidden = vec![false; text.len()];
        for found in searcher.find_overlapping_iter(text) {
            hidden.get_mut(found.range()).into_iter().for_each(|bytes| bytes.fill(true));
        }
        let mut cleaned = String::with_capacity(text.len());
        let mut was_hidden = false;
        for (index, character) in text.char_indices() {
            let is_hidden = hidden.get(index) == Some(&true);
            match (is_hidden, std::mem::replace(&mut was_hidden, is_hidden)) {
                (false, _) => cleaned.push(character),
                (true, false) => cleaned.push_str(MASK),
                (true, true) => {}
            }
        }
        cleaned
    }

    fn build(&self) -> Option<AhoCorasick> {
        let mut patterns = HashSet::new();
        for secret in self.secrets.iter().map(secrecy::ExposeSecret::expose_secret) {
            let text = String::from_utf8_lossy(secret);
            let lines =
                text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"));
            for line in lines {
                let values = line.split(|c: char| c.is_whitespace() || "=:,;@\"'".contains(c));
                let assigned = line.split_once(['=', ':']).map(|(_, value)| value.trim_matches([' ', '"', '\'', ',']));
                let values = values.chain(assigned).filter(|value| value.len() >= SHORTEST_VALUE);
                patterns.extend(values.chain([line]).flat_map(|text| pieces(text.as_bytes())).map(<[u8]>::to_vec));
            }
            let encoded = secret.chunks(PIECE).chain(secret.trim_ascii_end().chunks(PIECE).last());
            let encoded = encoded.filter(|piece| piece.len() >= SHORTEST_LINE);
            patterns.extend(encoded.map(|piece| BASE64_STANDARD_NO_PAD.encode(piece).into_bytes()));
        }
        AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(patterns).ok()
    }
}

/// Pieces that cover `text`. The last overlaps the one before, so that none is short.
fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunks_exact(PIECE).chain(text.get(text.len().saturating_sub(PIECE)..))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(secret: &str, text: &str) -> String {
        let mut redactor = Redactor::default();
        redactor.add(secret.into());
        redactor.clean(text)
    }

    #[test]
    fn lines_values_and_base64_of_a_secret_are_masked() {
        assert_eq!(cleaned("hunter2\n", "+ login hunter2 now"), "+ login [secret] now");
        assert_eq!(cleaned("export TOKEN=\"a1b2 c3d4e5\"\n", "got a1b2 c3d4e5."), "got [secret].");
        assert_eq!(cleaned(r#"{"user":"me","key":"s3cr3t-value"}"#, "me s3cr3t-value"), "me [secret]");
        assert_eq!(cleaned("hunter2\n", "aHVudGVyMgo= aHVudGVyMg=="), "[secret]= [secret]==");
    }

    #[test]
    fn a_long_line_is_masked_whole_and_in_part() {
        let line: String = (0..100).map(|n| format!("{n:02}é")).collect();
        assert_eq!(cleaned(&line, &format!("<{line}>")), "<[secret]>");
        assert!(cleaned(&line, &line[..200]).starts_with("[secret]"));
    }

    #[test]
    fn ordinary_output_stays() {
        let key = "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49\n-----END PRIVATE KEY-----\n";
        assert_eq!(cleaned(key, "no PRIVATE KEY found"), "no PRIVATE KEY found");
    }
}
