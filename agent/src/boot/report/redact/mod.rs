//! Takes the secrets that the agent delivered out of what other programs print.
//!
//! Each line is read as it stands, with its escapes undone, and as base64. Each of these views is searched for
//! the secrets' own bytes, so the cost of an encoding falls on the output and never multiplies the secrets.

mod index;
#[cfg(test)]
mod tests;
mod views;

use std::collections::HashSet;
use std::sync::OnceLock;

use self::index::Index;
use super::printable::printable;
use crate::base::digest::digest;
use crate::config::spec::Opaque;

const MASK: &str = "[secret]";
/// How much of the line before is searched with each line, for the short end of a secret that is wrapped.
const LOOK_BACK: usize = 64;
/// How much of a line that goes on waits for its next piece. Even with escapes, it is enough to know a secret by.
const HELD_BACK: usize = 256;

#[derive(Default)]
pub struct Redactor {
    secrets: Vec<Opaque>,
    bytes: usize,
    digests: HashSet<String>,
    /// Built when something is first printed: most boots never need it.
    index: OnceLock<Option<Index>>,
}

/// One program's output.
pub struct Stream<'a> {
    redactor: &'a Redactor,
    /// The end of what has been passed on.
    before: String,
    held: String,
}

impl Redactor {
    /// For all secrets together. Past it, the largest lose their middles.
    pub const SEARCHED_BYTES: u64 = 4 << 20;

    pub fn add(&mut self, secret: Vec<u8>) {
        if !self.digests.insert(digest([&secret])) {
            return;
        }
        self.index.take();
        self.bytes += secret.len();
        self.secrets.push(Opaque::new(secret));
        while self.bytes as u64 > Self::SEARCHED_BYTES
            && let Some(largest) = self.secrets.iter_mut().max_by_key(|secret| secret.expose().len())
        {
            let whole = largest.expose();
            let (start, rest) = whole.split_at(whole.len() / 4);
            let ends = [start, rest.split_at(rest.len() - start.len()).1].concat();
            self.bytes -= whole.len() - ends.len();
            *largest = Opaque::new(ends);
        }
    }

    /// A new redactor, which knows this one's secrets and `more`.
    pub fn and<'a>(&'a self, more: impl Iterator<Item = &'a Opaque>) -> Self {
        let mut wider = Self::default();
        self.secrets.iter().chain(more).for_each(|secret| wider.add(secret.expose().into()));
        wider
    }

    pub fn stream(&self) -> Stream<'_> {
        Stream { redactor: self, before: String::new(), held: String::new() }
    }

    /// Without secrets, and without anything that steers a terminal.
    pub fn clean(&self, text: &str) -> String {
        let mut stream = self.stream();
        text.split('\n').map(|line| stream.clean(line, false)).collect::<Vec<_>>().join("\n")
    }

    /// For each byte of `text`, whether it is part of a secret.
    fn find(&self, text: &str) -> Vec<bool> {
        let Some(index) = self.index.get_or_init(|| Index::of(&self.secrets)) else { return vec![true; text.len()] };
        let mut hidden = vec![false; text.len()];
        for view in views::of(text) {
            index.find(&view.bytes, |found| {
                if let Some(stretch) = hidden.get_mut(view.source(found)) {
                    stretch.fill(true);
                }
            });
        }
        hidden
    }

    fn has_binary(&self) -> bool {
        self.index.get().and_then(Option::as_ref).is_some_and(|index| index.has_binary)
    }
}

impl Stream<'_> {
    /// One line, or if it `goes_on` a piece of one, whose end then comes out with the next piece.
    pub fn clean(&mut self, piece: &str, goes_on: bool) -> String {
        // First, because colours can stand in the middle of a secret.
        let piece = printable(piece);
        if self.redactor.secrets.is_empty() {
            return piece;
        }
        let piece = std::mem::take(&mut self.held) + &piece;
        let (margin, words) = piece.split_at(piece.len() - piece.trim_start().len());
        let start = self.before.len();
        let text = std::mem::take(&mut self.before) + words;
        let hidden = self.redactor.find(&text);
        let end = if goes_on {
            text.floor_char_boundary(text.len().saturating_sub(HELD_BACK)).max(start)
        } else {
            text.len()
        };
        let (passed, held) = text.split_at(end);
        let kept = if goes_on { HELD_BACK } else { LOOK_BACK };
        self.before = passed.split_at(passed.floor_char_boundary(end.saturating_sub(kept))).1.into();
        self.held = held.into();
        // What was not UTF-8 has been garbled past matching, but half of its bytes would still show.
        if self.redactor.has_binary() && words.contains(char::REPLACEMENT_CHARACTER) {
            return MASK.into();
        }
        let mut cleaned = margin.to_owned();
        let mut was_hidden = false;
        for (at, character) in passed.split_at(start).1.char_indices() {
            let is_hidden = hidden.get(start + at) == Some(&true);
            if !is_hidden {
                cleaned.push(character);
            } else if !was_hidden {
                cleaned.push_str(MASK);
            }
            was_hidden = is_hidden;
        }
        cleaned
    }
}
