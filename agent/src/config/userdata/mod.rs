//! Bytes → documents: gzip, base64 and MIME come off, and each part goes to whoever it is for.

mod cloud_init;
pub mod delivery;
mod diagnose;
mod eks_scripts;
mod encoding;
mod mime;
mod owner;
mod span;
#[cfg(test)]
mod tests;

use crate::base::document::Document;
use crate::base::limits::{self, Allowance};
use crate::base::problem::{Place, Problem};
pub use cloud_init::NO_SHEBANG;
pub use encoding::{LENIENT_BASE64, is_gzip};
pub use owner::first_content;
use owner::{Label, UserDataOwner};
use span::Span;

#[derive(Default)]
pub struct UserData {
    /// Native, NodeConfig and Ignition documents, in order.
    pub documents: Vec<Document>,
    /// Scripts, `#cloud-config` and the like.
    pub for_cloud_init: Vec<Document>,
    pub warnings: Vec<Problem>,
    /// A script that cloud-init runs once the stub has ended.
    pub after_stub: Option<Place>,
}

/// Fails if a wrapping is broken, or if a part is neither nodeboot's nor cloud-init's.
pub fn unpack(bytes: &[u8], origin: &str) -> Result<UserData, Problem> {
    let Some(room) = limits::DOCUMENT_BYTES.checked_sub(bytes.len()) else {
        return Err(encoding::too_large(&Span::new(bytes, origin)));
    };
    unpack_within(bytes, origin, &Allowance::of(room))
}

/// `bytes` have been taken from `room` already. What gzip gives is taken too.
pub fn unpack_within(bytes: &[u8], origin: &str, room: &Allowance) -> Result<UserData, Problem> {
    if encoding::is_gzip(bytes) {
        room.give_back(bytes.len());
    }
    let mut unpacker = Unpacker { found: UserData::default(), room, parts: 0 };
    unpacker.open(Span::new(bytes, origin), Label::Neutral, 0)?;
    let mut found = unpacker.found;
    cloud_init::review(Span::new(bytes, origin), &mut found);
    found.warnings.extend(eks_scripts::warnings(&found));
    Ok(found)
}

struct Unpacker<'a> {
    found: UserData,
    /// The bytes that gzip may still give, over all parts.
    room: &'a Allowance,
    parts: usize,
}

impl Unpacker<'_> {
    fn open(&mut self, mut span: Span<'_>, label: Label, depth: usize) -> Result<(), Problem> {
        if depth > limits::WRAPPINGS {
            let limit = limits::WRAPPINGS;
            return Err(span.error(format!(
                "gzip, base64 and MIME are nested past the limit of {limit} layers; wrap the document fewer times"
            )));
        }
        if encoding::is_gzip(&span.bytes) {
            let unpacked = encoding::gunzip(&span, self.room)?;
            return self.open(span.decoded(unpacked), label, depth + 1);
        }
        encoding::refuse_wide_text(&span)?;
        span.tidy();
        if let Some(decoded) = encoding::undo_base64(&span.bytes) {
            return self.open(span.decoded(decoded), label, depth + 1);
        }
        if !mime::has_headers(&span.bytes) {
            return self.give_to_owner(&span, label);
        }
        self.open_entity(&span, depth)
    }

    /// Headers and a body, which may be more of the same.
    fn open_entity(&mut self, span: &Span<'_>, depth: usize) -> Result<(), Problem> {
        let entity = mime::Entity::read(span, &mut self.found.warnings)?;
        if !entity.is_multipart() || depth > limits::WRAPPINGS {
            return self.open(entity.body, Label::of(&entity.content_type), depth + 1);
        }
        let mime::Multipart { mut parts, is_closed } = entity.parts(limits::PARTS.saturating_sub(self.parts))?;
        let count = parts.len();
        let unclosed = if is_closed { None } else { parts.pop() };
        for part in parts {
            self.parts += 1;
            self.open_entity(&part, depth + 1)?;
        }
        let Some(last) = unclosed else { return Ok(()) };
        // An unclosed last part passes only if it is cloud-init's. One of the agent's could be half a document.
        let is_empty = span::is_blank(&last.bytes);
        let message = entity.unclosed(count - usize::from(is_empty));
        if !is_empty && !self.opens_as_cloud_inits(&last, depth + 1) {
            return Err(span.error(format!("broken MIME: {message}")));
        }
        self.found.warnings.push(Problem::warning(&span.place(), message));
        Ok(())
    }

    /// Opens a part, and says whether all that it held was for cloud-init.
    fn opens_as_cloud_inits(&mut self, part: &Span<'_>, depth: usize) -> bool {
        let ours_before = self.found.documents.len();
        let theirs_before = self.found.for_cloud_init.len();
        self.parts += 1;
        let is_read = self.open_entity(part, depth).is_ok();
        is_read && self.found.documents.len() == ours_before && self.found.for_cloud_init.len() > theirs_before
    }

    fn give_to_owner(&mut self, span: &Span<'_>, label: Label) -> Result<(), Problem> {
        let document = span.to_document();
        match (owner::of(&document.text, label), label) {
            (UserDataOwner::Empty, _) => {}
            (UserDataOwner::Nodeboot, _) => {
                encoding::require_utf8(span)?;
                self.found.documents.push(document);
            }
            (UserDataOwner::CloudInit, _) => self.found.for_cloud_init.push(document),
            (UserDataOwner::Nobody, Label::Neutral) => return Err(diagnose::explain(&document, &span.bytes)),
            (UserDataOwner::Nobody, Label::Foreign) => {
                self.found.warnings.extend(diagnose::template_path_warning(&document));
                self.found.for_cloud_init.push(document);
            }
        }
        Ok(())
    }
}
