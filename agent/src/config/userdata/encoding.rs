//! gzip, base64 and the encodings of text.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::bufread::GzDecoder;

use super::span::{Span, lines};
use crate::base::limits::{self, Allowance};
use crate::base::problem::Problem;

/// Takes base64 with or without its padding.
pub const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);
/// How much is unpacked before it is counted.
const STEP: u64 = 64 << 10;

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

pub fn too_large(span: &Span<'_>) -> Problem {
    let limit = limits::DOCUMENT_BYTES >> 20;
    span.error(format!(
        "this, with any other documents, is past the limit of {limit} MiB, once unpacked; give large files a `source` of their own"
    ))
}

/// All members, as far as there is `room`. Padding may follow them, as it does in a MIME part.
pub fn gunzip(span: &Span<'_>, room: &Allowance) -> Result<Vec<u8>, Problem> {
    let broken = |cause: &str| span.error(format!("the gzip data is {cause}; compress the document again"));
    let mut rest: &[u8] = &span.bytes;
    let mut unpacked = Vec::new();
    while is_gzip(rest) {
        let mut member = GzDecoder::new(&mut rest);
        loop {
            match member.by_ref().take(STEP).read_to_end(&mut unpacked) {
                Ok(0) => break,
                Ok(count) if room.take(count) => {}
                Ok(_) => return Err(too_large(span)),
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Err(broken("cut short")),
                Err(error) => return Err(broken(&format!("damaged ({error})"))),
            }
        }
    }
    let is_padding = rest.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace());
    if is_padding { Ok(unpacked) } else { Err(broken("followed by something else")) }
}

pub fn is_base64_alphabet(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || byte.is_ascii_whitespace() || b"+/=".contains(byte))
}

/// Lines may be of any length.
pub fn decode_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    LENIENT_BASE64.decode(lines(bytes).flat_map(<[u8]>::trim_ascii).copied().collect::<Vec<u8>>()).ok()
}

/// A word or a path can be valid base64 too, so it counts only if what comes out could be user data.
pub fn undo_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    if !is_base64_alphabet(bytes) {
        return None;
    }
    let decoded = decode_base64(bytes)?;
    let is_text = |text: &str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    let is_marked =
        [&b"#!"[..], b"#cloud", b"Content-", b"MIME-", b"apiVersion"].iter().any(|m| decoded.starts_with(m));
    let is_meant =
        is_marked || is_gzip(&decoded) || is_wide(&decoded) || std::str::from_utf8(&decoded).is_ok_and(is_text);
    (is_meant && !decoded.is_empty()).then_some(decoded)
}

fn is_wide(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [0, 0, 0xfe, 0xff, ..]
            | [1..=127, 0, 1..=127, 0, ..]
            | [0, 1..=127, 0, 1..=127, ..]
    )
}

pub fn refuse_wide_text(span: &Span<'_>) -> Result<(), Problem> {
    let name = match &*span.bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32",
        bytes if is_wide(bytes) => "UTF-16",
        _ => return Ok(()),
    };
    Err(span.error(format!("the text is {name}; save it as UTF-8 (in PowerShell, with Set-Content -Encoding utf8)")))
}

pub fn require_utf8(span: &Span<'_>) -> Result<(), Problem> {
    let Err(error) = std::str::from_utf8(&span.bytes) else { return Ok(()) };
    let valid = String::from_utf8_lossy(span.bytes.split_at(error.valid_up_to()).0);
    let column = valid.rsplit('\n').next().unwrap_or_default().chars().count();
    let place = span.place_of(valid.matches('\n').count(), column);
    Err(Problem::error(&place, "this character is not UTF-8; save the document as UTF-8"))
}
