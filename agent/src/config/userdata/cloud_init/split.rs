//! How cloud-init takes user data apart: gzip once, MIME, and gzip once more in a part that declares it.

use super::part::{CloudInitPart, Leaf, PartAction};
use crate::base::limits;
use crate::config::userdata::encoding;
use crate::config::userdata::mime::{self, Entity};
use crate::config::userdata::span::Span;

/// cloud-init looks this far for `MIME-Version`.
const MIME_WINDOW: usize = 4096;
const GZIP_TYPES: [&str; 8] =
    ["gzip", "gzip-compressed", "gzipped", "x-compress", "x-compressed", "x-gunzip", "x-gzip", "x-gzip-compressed"];

/// In the order written. If cloud-init gives up on the whole, that is the one part.
pub fn parts(whole: Span<'_>) -> Vec<CloudInitPart> {
    let place = whole.place();
    let mut parts = Vec::new();
    if let Err(why) = split(whole, &mut parts) {
        return vec![CloudInitPart::skipped(place, format!("see its parts, because {why}"))];
    }
    // A part handler is Python, and may take any type.
    if parts.iter().any(|part| matches!(part.action, PartAction::Handle)) {
        parts.retain(|part| !part.has_unknown_type);
    }
    parts
}

fn split(mut whole: Span<'_>, parts: &mut Vec<CloudInitPart>) -> Result<(), String> {
    if let Some(unpacked) = gunzip(&whole) {
        whole = whole.decoded(unpacked);
    }
    let window = whole.bytes.get(..MIME_WINDOW).unwrap_or(&whole.bytes).to_ascii_lowercase();
    let is_mail = window.windows(13).any(|text| text == b"mime-version:");
    if is_mail && std::str::from_utf8(&whole.bytes).is_err() {
        return Err("it is not all UTF-8; give each binary part `Content-Transfer-Encoding: base64`".into());
    } else if whole.bytes.contains(&b'\r') && !whole.bytes.contains(&b'\n') {
        return Err("the lines end in a bare CR; save it with LF".into());
    } else if mime::has_headers(&whole.bytes) {
        let missing = "no `MIME-Version: 1.0` header is in the first 4,096 bytes; make that the first line";
        return if is_mail { walk(&whole, parts) } else { Err(missing.into()) };
    }
    let mut tidied = whole.slice(0..whole.bytes.len(), 0);
    if tidied.tidy() && mime::has_headers(&tidied.bytes) {
        return Err("the MIME headers are not the very first bytes; remove the blank lines, indentation or \
                    byte order mark before them"
            .into());
    }
    parts.push(CloudInitPart::new(&Leaf { body: &whole, content_type: "", name: "part-001", is_mail, merges: false }));
    Ok(())
}

fn walk(span: &Span<'_>, parts: &mut Vec<CloudInitPart>) -> Result<(), String> {
    // The first reading has refused what is broken, and has warned of the rest.
    let Ok(entity) = Entity::read(span, &mut Vec::new()) else { return Ok(()) };
    if entity.is_multipart() && entity.is_encoded {
        let why =
            "see its parts, because a multipart cannot have a Content-Transfer-Encoding; encode each part instead";
        parts.push(CloudInitPart::skipped(span.place(), why.into()));
        return Ok(());
    } else if entity.is_multipart() {
        let inside = entity.parts(limits::PARTS).map(|inside| inside.parts).unwrap_or_default();
        return inside.iter().try_for_each(|part| walk(part, parts));
    }
    let name = entity.file_name.clone().unwrap_or_else(|| format!("part-{:03}", parts.len() + 1));
    let (content_type, merges) = (entity.content_type.as_str(), entity.has_merge_type);
    if !content_type.strip_prefix("application/").is_some_and(|subtype| GZIP_TYPES.contains(&subtype)) {
        let is_mail = !entity.is_encoded;
        parts.push(CloudInitPart::new(&Leaf { body: &entity.body, content_type, name: &name, is_mail, merges }));
        return Ok(());
    }
    let unpacked = gunzip(&entity.body).filter(|text| std::str::from_utf8(text).is_ok()).ok_or_else(|| {
        format!("it stops at {}, which has a gzip type and is not gzipped UTF-8 text; correct that", span.origin)
    })?;
    let body = &entity.body.decoded(unpacked);
    parts.push(CloudInitPart::new(&Leaf { body, content_type: "", name: &name, is_mail: true, merges: false }));
    Ok(())
}

fn gunzip(span: &Span<'_>) -> Option<Vec<u8>> {
    if !encoding::is_gzip(&span.bytes) {
        return None;
    }
    encoding::gunzip(span, &limits::Allowance::of(limits::DOCUMENT_BYTES)).ok()
}
