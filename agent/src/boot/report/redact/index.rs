//! Finds parts of secrets in bytes.
//!
//! A matcher built from whole secrets takes a hundred times their size. This one knows only short anchors, and
//! compares what lies around each hit with the secret itself, for a bounded distance.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::views;
use crate::config::spec::Opaque;

const ANCHOR: usize = 8;
/// From one anchor to the next. So every part of `ANCHOR + STRIDE` bytes holds one: less than a line of base64.
const STRIDE: usize = 32;
/// A part of this length is masked wherever in a secret it comes from.
const LONG: usize = 32;
/// Anything shorter would mask ordinary output, and give itself away by doing so.
const SHORTEST_LINE: usize = 4;
const SHORTEST_VALUE: usize = 8;
/// How many places may share an anchor, which bounds the work for each byte of output.
const SHARING: u8 = 8;

pub struct Index {
    /// The secrets, and then the other forms that they hold.
    texts: Vec<Opaque>,
    anchors: Vec<Anchor>,
    matcher: AhoCorasick,
    pub has_binary: bool,
}

struct Anchor {
    text: usize,
    /// The secret, line or value that it lies in.
    span: Range<usize>,
    at: usize,
}

impl Index {
    pub fn of(secrets: &[Opaque]) -> Option<Self> {
        let others = secrets.iter().flat_map(|secret| other_forms(secret.expose()));
        let texts: Vec<_> = secrets.iter().cloned().chain(others.map(Opaque::new)).collect();
        let mut all = Vec::new();
        let mut uses = HashMap::<&[u8], u8>::new();
        let mut seen = HashSet::new();
        for (text, bytes) in texts.iter().map(Opaque::expose).enumerate() {
            let mut anchor = |span: &Range<usize>, starts: Range<usize>| {
                let window = |at: usize| Some((at, bytes.get(at..span.end.min(at + ANCHOR))?));
                let is_free = |(_, pattern): &(usize, _)| uses.get(pattern).is_none_or(|count| *count < SHARING);
                if let Some((at, pattern)) = starts.filter_map(window).find(is_free) {
                    *uses.entry(pattern).or_default() += 1;
                    all.push((pattern, Anchor { text, span: span.clone(), at }));
                }
            };
            let starts = |span: &Range<usize>| span.start..span.end.saturating_sub(ANCHOR).max(span.start) + 1;
            let whole = 0..bytes.len();
            if bytes.len() >= SHORTEST_LINE && seen.insert(bytes) {
                let end = starts(&whole).end;
                (0..end).step_by(STRIDE).for_each(|start| anchor(&whole, start..end.min(start + STRIDE)));
            }
            // The longer ones hold an anchor already.
            for word in words(bytes).filter(|word| word.len() < ANCHOR + STRIDE && seen.insert(word.as_bytes())) {
                let start = word.as_ptr().addr() - bytes.as_ptr().addr();
                let span = start..start + word.len();
                anchor(&span, starts(&span));
            }
        }
        drop((uses, seen));
        // The library keeps sorted, linked lists. In this order it walks none of them, and is three times as fast.
        all.sort_unstable_by_key(|(pattern, _)| Reverse(*pattern));
        let (patterns, anchors): (Vec<_>, _) = all.into_iter().unzip();
        let mut builder = AhoCorasick::builder();
        let matcher = builder
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .prefilter(false)
            .dense_depth(1)
            .build(patterns)
            .ok()?;
        let has_binary = secrets.iter().any(|secret| str::from_utf8(secret.expose()).is_err());
        Some(Self { texts, anchors, matcher, has_binary })
    }

    /// Tells of each stretch that is a whole secret, line or value, or a long part of one.
    pub fn find(&self, bytes: &[u8], mut found: impl FnMut(Range<usize>)) {
        for hit in self.matcher.find_overlapping_iter(bytes) {
            let Some(Anchor { text, span, at }) = self.anchors.get(hit.pattern().as_usize()) else { continue };
            let secret = self.texts.get(*text).and_then(|text| text.expose().get(span.clone())).unwrap_or_default();
            let (before, after) = bytes.split_at(hit.start());
            let (secret_before, secret_after) = secret.split_at(at - span.start);
            let left = common_length(before.iter().rev(), secret_before.iter().rev());
            let right = common_length(after.iter(), secret_after.iter());
            if left + right >= LONG.min(secret.len()) {
                found(hit.start() - left..hit.start() + right);
            }
        }
    }
}

/// It need only reach the next anchor, which may have been moved by up to a stride.
fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take(2 * STRIDE).take_while(|(a, b)| a == b).count()
}

/// A secret's lines of text, and the values within them.
fn words(secret: &[u8]) -> impl Iterator<Item = &str> {
    let lines = secret.split(|byte| b"\r\n".contains(byte)).filter_map(|line| str::from_utf8(line).ok());
    // A key that is stored on one line has its armour, and often spaces, where its line ends were.
    let lines = lines.flat_map(|line| {
        let is_armoured = line.contains("-----");
        let is_label = move |part: &str| is_armoured && (part.starts_with("BEGIN ") || part.starts_with("END "));
        let parts = line.split("-----").filter(move |part| !is_label(part));
        parts.flat_map(move |part| part.split(move |c| is_armoured && c == ' '))
    });
    lines.map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).flat_map(|line| {
        let values = line.split(|c: char| c.is_whitespace() || "=:,;@\"'".contains(c));
        let assigned = line.split_once(['=', ':']).map(|(_, value)| value.trim_matches([' ', '"', '\'', ',']));
        values.chain(assigned).filter(|value| value.len() >= SHORTEST_VALUE).chain([line])
    })
}

/// What `jq -r`, `printf` or `base64 -d` would print of a secret, where that is other text.
fn other_forms(secret: &[u8]) -> Vec<Vec<u8>> {
    let Ok(text) = str::from_utf8(secret) else { return Vec::new() };
    let is_text = |bytes: &Vec<u8>| {
        str::from_utf8(bytes).is_ok_and(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
    };
    let decoded = views::base64_runs(text).filter(|(_, run)| run.len() >= SHORTEST_VALUE);
    let decoded = decoded.map(|(_, run)| views::decode(run)).filter(is_text);
    views::unescaped(text).map(|view| view.bytes).into_iter().chain(decoded).collect()
}
