//! MIME headers and multiparts.
//!
//! The library reads header values and quoted-printable. The framing is done here, because a mail
//! reader makes the best of a broken message in silence, and a node must not boot on half of one.

use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{HeaderName, MessageParser, MimeHeaders};

use super::encoding;
use super::span::{Span, is_blank, lines};
use crate::base::limits;
use crate::base::problem::Problem;

/// A message or one of its parts.
pub struct Entity<'a> {
    /// In lower case, without parameters. Empty if not given.
    pub content_type: String,
    boundary: Option<String>,
    pub file_name: Option<String>,
    /// It tells cloud-init how to merge a cloud-config.
    pub has_merge_type: bool,
    /// It had a transfer encoding.
    pub is_encoded: bool,
    /// With its transfer encoding undone.
    pub body: Span<'a>,
}

pub struct Multipart<'a> {
    /// Each with its headers.
    pub parts: Vec<Span<'a>>,
    /// Without a closing boundary, the last part is whatever follows the last boundary.
    pub is_closed: bool,
}

/// The name in lower case, if the line is a header.
/// A YAML key such as `apiVersion` has the form of a header too, but not its capital.
fn header_name(line: &[u8]) -> Option<String> {
    let length = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    let (name, rest) = line.split_at(length);
    let is_header = name.first().is_some_and(u8::is_ascii_alphabetic)
        && (name.first().is_some_and(u8::is_ascii_uppercase) || name.contains(&b'-'))
        && rest.starts_with(b":");
    is_header.then(|| String::from_utf8_lossy(name).to_ascii_lowercase())
}

/// The lines of the headers. Python's mail library may put an mbox `From` line before them.
fn header_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_header = |index: usize, line: &[u8]| match index {
        0 => header_name(line).is_some() || line.starts_with(b"From "),
        _ => header_name(line).is_some() || (matches!(line, [b' ' | b'\t', ..]) && !is_blank(line)),
    };
    lines(bytes).enumerate().take_while(move |(index, line)| is_header(*index, line)).map(|(_, line)| line)
}

pub fn has_headers(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(u8::is_ascii_alphabetic)
        && header_lines(bytes).filter_map(header_name).any(|name| name == "content-type" || name == "mime-version")
}

impl<'a> Entity<'a> {
    pub fn read(span: &'a Span<'_>, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
        let (count, length) = header_lines(&span.bytes).fold((0, 0), |(n, length), line| (n + 1, length + line.len()));
        let (headers, rest) = span.bytes.split_at(length);
        let headers = [headers.trim_ascii_end(), b"\n\n"].concat();
        let message = MessageParser::new().with_mime_headers().default_header_ignore().parse_headers(&headers);
        // eksctl writes two Content-Type headers, and cloud-init takes the first.
        let declared = message.iter().flat_map(|message| message.header_values(HeaderName::ContentType)).next();
        let declared = declared.and_then(|value| value.as_content_type());
        let content_type =
            declared.map(|t| format!("{}/{}", t.ctype(), t.subtype().unwrap_or_default()).to_lowercase());
        let boundary = declared.and_then(|t| t.attribute("boundary")).filter(|b| !b.is_empty()).map(String::from);

        let next = lines(rest).next().unwrap_or_default();
        let is_boundary = boundary.as_ref().is_some_and(|boundary| delimiter(next, boundary).is_some());
        let body = if is_blank(next) {
            span.slice(length + next.len()..span.bytes.len(), count + 1)
        } else if is_boundary || next.starts_with(b"#!") || next.starts_with(b"#cloud-") {
            let message = "a blank line is missing after the MIME headers; the body was taken to start here";
            warnings.push(Problem::warning(&span.place_of(count, 0), message));
            span.slice(length..span.bytes.len(), count)
        } else {
            let message = "broken MIME: this line is not a header; put a blank line between the headers and the body";
            return Err(Problem::error(&span.place_of(count, 0), message));
        };
        let transfer = message.as_ref().and_then(|message| message.content_transfer_encoding());
        let transfer = transfer.unwrap_or_default().trim().to_lowercase();
        Ok(Self {
            content_type: content_type.unwrap_or_default(),
            boundary,
            file_name: message.as_ref().and_then(|message| message.attachment_name()).map(String::from),
            has_merge_type: header_lines(&span.bytes).filter_map(header_name).any(|name| name.ends_with("merge-type")),
            is_encoded: ["base64", "quoted-printable"].contains(&transfer.as_str()),
            body: undo_transfer(body, &transfer)?,
        })
    }

    pub fn is_multipart(&self) -> bool {
        self.content_type.starts_with("multipart/")
    }

    /// Fails if there are more than `room` parts.
    pub fn parts(&self, room: usize) -> Result<Multipart<'_>, Problem> {
        let body = &self.body;
        let boundary = self.boundary.as_deref().ok_or_else(|| {
            body.error("broken MIME: the multipart Content-Type names no boundary; add `; boundary=\"…\"` to it")
        })?;
        let part = |range, lines_before, number: usize| {
            let mut part = body.slice(range, lines_before);
            part.origin = format!("{}, part {number}", body.origin).into();
            part
        };
        let mut parts = Vec::new();
        let mut open: Option<(usize, usize)> = None;
        let mut offset = 0;
        for (index, line) in lines(&body.bytes).enumerate() {
            let before = body.bytes.split_at(offset).0;
            offset += line.len();
            let Some(delimiter) = delimiter(line, boundary) else { continue };
            if let Some((start, lines_before)) = open.replace((offset, index + 1)) {
                // The line end before a boundary belongs to the boundary.
                let before = before.strip_suffix(b"\r\n").or(before.strip_suffix(b"\n")).unwrap_or(before);
                parts.push(part(start..before.len().max(start), lines_before, parts.len() + 1));
            }
            if parts.len() > room {
                let limit = limits::PARTS;
                return Err(body.error(format!("there are more than the limit of {limit} MIME parts; join some")));
            }
            if delimiter == Delimiter::Last {
                return Ok(Multipart { parts, is_closed: true });
            }
        }
        let (start, lines_before) = open.ok_or_else(|| {
            let boundary = boundary.escape_debug();
            body.error(format!(
                "broken MIME: no line is the boundary `--{boundary}`; start each part with exactly that"
            ))
        })?;
        parts.push(part(start..body.bytes.len(), lines_before, parts.len() + 1));
        Ok(Multipart { parts, is_closed: false })
    }

    pub fn unclosed(&self, parts: usize) -> String {
        format!(
            "the closing boundary is missing after part {parts}, so the data may be cut short; \
             end it with exactly the line `--{}--`",
            self.boundary.as_deref().unwrap_or_default().escape_debug()
        )
    }
}

#[derive(PartialEq)]
enum Delimiter {
    Next,
    Last,
}

fn delimiter(line: &[u8], boundary: &str) -> Option<Delimiter> {
    match line.strip_prefix(b"--")?.strip_prefix(boundary.as_bytes())?.trim_ascii_end() {
        b"" => Some(Delimiter::Next),
        b"--" => Some(Delimiter::Last),
        _ => None,
    }
}

fn undo_transfer<'a>(body: Span<'a>, transfer: &str) -> Result<Span<'a>, Problem> {
    let decoded = match transfer {
        "" | "7bit" | "8bit" | "binary" => return Ok(body),
        "base64" => encoding::decode_base64(&body.bytes),
        "quoted-printable" => quoted_printable_decode(&body.bytes),
        _ => {
            return Err(body.error(format!(
                "broken MIME: the Content-Transfer-Encoding `{}` is unknown; use 7bit, 8bit, base64 or quoted-printable",
                transfer.escape_debug()
            )));
        }
    };
    match decoded {
        Some(decoded) => Ok(body.decoded(decoded)),
        None => Err(body.error(format!(
            "broken MIME: the body is not valid {transfer}; encode it again, or correct its Content-Transfer-Encoding"
        ))),
    }
}
