//! Some bytes of the user data, and where they stood.

use std::borrow::Cow;
use std::sync::Arc;

use memchr::memchr;

use crate::base::document::Document;
use crate::base::problem::{Place, Problem};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Span<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub origin: Arc<str>,
    lines_before: u32,
    indent: u32,
}

pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

pub fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

fn saturating_u32(number: usize) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}

impl<'a> Span<'a> {
    pub fn new(bytes: &'a [u8], origin: &str) -> Self {
        Self { bytes: bytes.into(), origin: origin.into(), lines_before: 0, indent: 0 }
    }

    /// What an encoding held. Its lines count from its own start.
    pub fn decoded(self, bytes: Vec<u8>) -> Span<'static> {
        Span { bytes: bytes.into(), origin: self.origin, lines_before: 0, indent: 0 }
    }

    /// The bytes in `range`, which starts after `lines` lines.
    pub fn slice(&self, range: std::ops::Range<usize>, lines: usize) -> Span<'_> {
        Span {
            bytes: self.bytes.get(range).unwrap_or_default().into(),
            origin: self.origin.clone(),
            lines_before: self.lines_before.saturating_add(saturating_u32(lines)),
            indent: self.indent,
        }
    }

    pub fn place(&self) -> Place {
        Place::whole(self.origin.clone())
    }

    /// Both count from 0.
    pub fn place_of(&self, line: usize, column: usize) -> Place {
        let (line, column) = (saturating_u32(line + 1), saturating_u32(column + 1));
        Place::at(self.origin.clone(), line.saturating_add(self.lines_before), column.saturating_add(self.indent))
    }

    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem::error(&self.place(), message)
    }

    /// Takes off a byte order mark, leading blank lines and heredoc indentation. Says whether there were any.
    /// Lines that all end in a bare CR get LF.
    pub fn tidy(&mut self) -> bool {
        if memchr(b'\r', &self.bytes).is_some() && memchr(b'\n', &self.bytes).is_none() {
            self.bytes = self.bytes.iter().map(|byte| if *byte == b'\r' { b'\n' } else { *byte }).collect();
        }
        let length = self.bytes.len();
        let after_mark = self.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.bytes);
        let (space, _) = after_mark.split_at(after_mark.len() - after_mark.trim_ascii_start().len());
        let blank = space.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let skipped = space.iter().filter(|byte| **byte == b'\n').count();
        let mut start = length - after_mark.len() + blank;
        // A heredoc that opens with a blank line may go on with a file that has a mark of its own.
        if self.bytes.get(start..).is_some_and(|rest| rest.starts_with(BYTE_ORDER_MARK)) {
            start += BYTE_ORDER_MARK.len();
        }
        match &mut self.bytes {
            Cow::Borrowed(bytes) => *bytes = bytes.get(start..).unwrap_or_default(),
            Cow::Owned(bytes) => {
                bytes.drain(..start);
            }
        }
        self.lines_before = self.lines_before.saturating_add(saturating_u32(skipped));
        self.dedent();
        self.bytes.len() != length
    }

    fn dedent(&mut self) {
        fn margin(line: &[u8]) -> &[u8] {
            line.split_at(line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()).0
        }
        fn shared(a: &[u8], b: &[u8]) -> usize {
            a.iter().zip(b).take_while(|(a, b)| a == b).count()
        }
        let first = margin(&self.bytes);
        if first.is_empty() {
            return;
        }
        let width = lines(&self.bytes).filter(|line| !is_blank(line)).map(|line| shared(first, line)).min();
        let (common, _) = first.split_at(width.unwrap_or(0));
        let dedented = lines(&self.bytes).map(|line| line.split_at(shared(common, line)).1);
        self.indent = self.indent.saturating_add(saturating_u32(common.len()));
        self.bytes = dedented.flatten().copied().collect();
    }

    /// The text always ends in a line break. MIME counts the last one as part of the boundary, and without it a YAML
    /// block would have another value.
    pub fn to_document(&self) -> Document {
        let lossy = std::str::from_utf8(&self.bytes).map_or_else(|_| String::from_utf8_lossy(&self.bytes), Cow::from);
        let mut text = String::with_capacity(lossy.len() + 1);
        for (index, run) in lossy.split('\r').enumerate() {
            if index > 0 && !run.starts_with('\n') {
                text.push('\n');
            }
            text.push_str(run);
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Document { origin: self.origin.clone(), text, lines_before: self.lines_before, indent: self.indent }
    }
}
