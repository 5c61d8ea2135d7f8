//! The bytes that a text may stand for, and where in the text each came from.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// Four bytes: the shortest secret.
const SHORTEST_RUN: usize = 6;

pub struct View {
    pub bytes: Vec<u8>,
    origin: ViewMapping,
}

enum ViewMapping {
    Same,
    /// Where each byte starts, and then where the text ends.
    Escaped(Vec<usize>),
    /// Where the run lies.
    Base64(Range<usize>),
}

impl View {
    pub fn source(&self, Range { start, end }: Range<usize>) -> Range<usize> {
        match &self.origin {
            ViewMapping::Same => start..end,
            ViewMapping::Escaped(starts) => {
                starts.get(start).zip(starts.get(end)).map_or(0..0, |(start, end)| *start..*end)
            }
            // A last digit may begin a byte that ends on the next line.
            ViewMapping::Base64(run) if end == self.bytes.len() => run.start + start * 4 / 3..run.end,
            ViewMapping::Base64(run) => run.start + start * 4 / 3..run.start + (end * 4).div_ceil(3),
        }
    }
}

pub fn of(text: &str) -> impl Iterator<Item = View> {
    // A run may begin anywhere within a group of four.
    let shifted =
        base64_runs(text).flat_map(|(start, run)| (0..4).filter_map(move |by| Some((start + by, run.get(by..)?))));
    let decoded = shifted.filter(|(_, run)| run.len() >= SHORTEST_RUN);
    let decoded =
        decoded.map(|(start, run)| View { bytes: decode(run), origin: ViewMapping::Base64(start..start + run.len()) });
    [View { bytes: text.into(), origin: ViewMapping::Same }].into_iter().chain(unescaped(text)).chain(decoded)
}

/// With their offsets. Either alphabet will do.
pub fn base64_runs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/' | '-' | '_'));
    runs.map(move |run| (run.as_ptr().addr() - text.as_ptr().addr(), run))
}

pub fn decode(run: &str) -> Vec<u8> {
    let standard = |digit| match digit {
        b'-' => b'+',
        b'_' => b'/',
        _ => digit,
    };
    // A last digit by itself holds no whole byte.
    let length = if run.len() % 4 == 1 { run.len() - 1 } else { run.len() };
    let digits = run.bytes().take(length);
    BASE64.decode(digits.map(standard).collect::<Vec<_>>()).unwrap_or_default()
}

/// With the escapes of JSON, the shell and URLs undone, if there are any.
pub fn unescaped(text: &str) -> Option<View> {
    if !text.contains(['\\', '%']) {
        return None;
    }
    let mut bytes = Vec::new();
    let mut starts = Vec::new();
    let mut at = 0;
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        let length = unescape(rest, &mut bytes).unwrap_or_else(|| {
            bytes.push(*first);
            1
        });
        starts.resize(bytes.len(), at);
        at += length;
    }
    starts.push(text.len());
    (bytes.len() < text.len()).then_some(View { bytes, origin: ViewMapping::Escaped(starts) })
}

/// Adds what the escape at the start of `text` stands for, and gives its length.
fn unescape(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    let (byte, length) = match text {
        [b'%', high, low, ..] => (*hex::decode([*high, *low]).ok()?.first()?, 3),
        // How `set -x` shows a quote.
        [b'\'', b'\\', b'\'', b'\'', ..] => (b'\'', 4),
        [b'\\', b'u', ..] => {
            let read = |length| serde_json::from_slice::<char>(&[b"\"", text.get(..length)?, b"\""].concat()).ok();
            let (character, length) = [6, 12].into_iter().find_map(|length| Some((read(length)?, length)))?;
            bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
            return Some(length);
        }
        [b'\\', b'n', ..] => (b'\n', 2),
        [b'\\', b'r', ..] => (b'\r', 2),
        [b'\\', b't', ..] => (b'\t', 2),
        [b'\\', plain, ..] if plain.is_ascii_punctuation() || *plain == b' ' => (*plain, 2),
        _ => return None,
    };
    bytes.push(byte);
    Some(length)
}
