//! Where each value of a JSON text stands. serde_json reads the values, but keeps no places.
//!
//! The scan judges nothing: broken JSON gives a partial outline, and serde_json says what is wrong.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::document::Document;
use crate::base::limits;
use crate::base::problem::{Place, Problem};

pub struct Outline<'a> {
    pub document: &'a Document,
    /// The document's text, with any keys respelled. No offset ever moves.
    text: Cow<'a, str>,
    /// In the order of the text, so that what a value holds follows it.
    marks: Vec<Mark>,
    /// Set if the scan stopped at a limit.
    pub excess: Option<Problem>,
}

struct Mark {
    key: Range<u32>,
    /// Inside the quotes of a string; otherwise empty, at the start of the value.
    text: Range<u32>,
    /// The first mark that is not within this value.
    next: u32,
    line: u32,
    column: u32,
}

/// One value.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    outline: &'a Outline<'a>,
    mark: &'a Mark,
    index: usize,
}

/// Documents are far smaller than 4 GiB.
fn saturating_u32(number: usize) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}

/// The length of a string's inside, given the text after its opening quote.
fn string_length(rest: &str) -> usize {
    let is_escaped = |at: usize| rest.split_at(at).0.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', rest.as_bytes()).find(|at| !is_escaped(*at)).unwrap_or(rest.len())
}

impl<'a> Outline<'a> {
    /// The value that begins at byte `start`, on a line of its own.
    pub fn scan(document: &'a Document, start: usize) -> Self {
        let text = document.text.as_str();
        let mut outline = Self { document, text: text.into(), marks: Vec::new(), excess: None };
        let mut open: Vec<usize> = Vec::new();
        let mut key: Option<Mark> = None;
        let mut at = start;
        let mut line = text.split_at(start).0.matches('\n').count() + 1;
        let mut column = 1;
        while let Some(first) = text.get(at..).and_then(|rest| rest.chars().next()) {
            let rest = text.split_at(at).1;
            let inside = if first == '"' { at + 1..at + 1 + string_length(rest.split_at(1).1) } else { at..at };
            let end = match first {
                '"' => text.len().min(inside.end + 1),
                '-' | '0'..='9' | 'a'..='z' => {
                    at + rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count()
                }
                _ => at + first.len_utf8(),
            };
            let next = saturating_u32(outline.marks.len() + 1);
            let mark = Mark {
                key: 0..0,
                text: saturating_u32(inside.start)..saturating_u32(inside.end),
                next,
                line: saturating_u32(line),
                column: saturating_u32(column),
            };
            match first {
                '\n' => {
                    line += 1;
                    column = 0;
                }
                ' ' | '\t' | ',' | ':' => {}
                '}' | ']' => {
                    let Some(closed) = open.pop().and_then(|index| outline.marks.get_mut(index)) else { break };
                    closed.next = next - 1;
                }
                '"' if text.split_at(end).1.trim_ascii_start().starts_with(':') => key = Some(mark),
                _ if open.len() >= limits::NESTING || outline.marks.len() >= limits::VALUES => {
                    let (nesting, values) = (limits::NESTING, limits::VALUES);
                    let message =
                        format!("the config is past the limit of {nesting} levels or {values} values; split it");
                    outline.excess = Some(Problem::error(&document.place(line, column), message));
                    break;
                }
                _ => {
                    let is_open = matches!(first, '{' | '[');
                    if is_open {
                        open.push(outline.marks.len());
                    }
                    let mark = Mark { next: if is_open { u32::MAX } else { next }, ..mark };
                    outline.marks.push(match key.take() {
                        Some(key) => Mark { key: key.text, line: key.line, column: key.column, ..mark },
                        None => mark,
                    });
                }
            }
            column += rest.split_at(end - at).0.chars().count();
            at = end;
        }
        outline
    }

    pub fn root(&self) -> Option<Cursor<'_>> {
        self.cursor(0)
    }

    pub fn all(&self) -> impl Iterator<Item = Cursor<'_>> {
        (0..self.marks.len()).filter_map(|index| self.cursor(index))
    }

    /// The last value that begins at or before this place.
    pub fn at(&self, place: &Place) -> Option<Cursor<'_>> {
        let position = |mark: &Mark| (mark.line + self.document.lines_before, mark.column + self.document.indent);
        self.cursor(self.marks.partition_point(|mark| position(mark) <= (place.line, place.column)).checked_sub(1)?)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Writes a key of the same length in place of the one at this byte.
    pub fn respell(&mut self, start: usize, key: &str) {
        if self.text.get(start..start + key.len()).is_some() {
            self.text.to_mut().replace_range(start..start + key.len(), key);
        }
    }

    fn cursor(&self, index: usize) -> Option<Cursor<'_>> {
        Some(Cursor { outline: self, mark: self.marks.get(index)?, index })
    }

    fn slice(&self, range: &Range<u32>) -> &str {
        self.text.get(range.start as usize..range.end as usize).unwrap_or_default()
    }
}

impl<'a> Cursor<'a> {
    /// The place of its key, or of the value itself if it has no key.
    pub fn place(self) -> Place {
        self.outline.document.place(self.mark.line as usize, self.mark.column as usize)
    }

    pub fn key(self) -> &'a str {
        self.outline.slice(&self.mark.key)
    }

    pub fn key_start(self) -> usize {
        self.mark.key.start as usize
    }

    /// A string as written, escapes and all. Empty for other values.
    pub fn text(self) -> &'a str {
        self.outline.slice(&self.mark.text)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let within =
            move |index: usize| if index < self.mark.next as usize { self.outline.cursor(index) } else { None };
        std::iter::successors(within(self.index + 1), move |child| within(child.mark.next as usize))
    }

    /// By key in any letter case, or by position in a list.
    pub fn child(self, name: &str) -> Option<Self> {
        match name.parse() {
            Ok(position) if self.children().next()?.key().is_empty() => self.children().nth(position),
            _ => self.children().find(|child| child.key().eq_ignore_ascii_case(name)),
        }
    }

    /// `path` is names and positions with dots between them.
    pub fn find(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::child)
    }

    /// As far along `path` as there are values.
    pub fn nearest(self, path: &str) -> Self {
        let mut cursor = self;
        for name in path.split('.') {
            let Some(child) = cursor.child(name) else { break };
            cursor = child;
        }
        cursor
    }

    /// As `find`, with `*` for every child.
    pub fn select(self, pattern: &str) -> Vec<Self> {
        pattern.split('.').fold(vec![self], |found, name| match name {
            "*" => found.into_iter().flat_map(Self::children).collect(),
            _ => found.into_iter().filter_map(|cursor| cursor.child(name)).collect(),
        })
    }
}
