//! Says how a boot went: the status document, the journal, and the reporters.

pub mod journal;
mod last_boot;
mod redact;
mod status;
mod timeline;

pub use last_boot::LastBoot;
pub use redact::Redactor;
pub use status::*;
pub use timeline::timeline;
