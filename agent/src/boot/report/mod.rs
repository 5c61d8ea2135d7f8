//! Says how a boot went: the status document, the journal, and the reporters.

#[cfg(target_os = "linux")]
pub mod bulletin;
#[cfg(target_os = "linux")]
pub mod interruption;
pub mod journal;
mod last_boot;
#[cfg(target_os = "linux")]
pub mod launch;
#[cfg(target_os = "linux")]
pub mod listeners;
#[cfg(target_os = "linux")]
pub mod log;
mod printable;
#[cfg(target_os = "linux")]
pub mod progress;
mod redact;
pub mod reporters;
mod status;
mod timeline;

pub use last_boot::LastBoot;
pub use printable::printable;
pub use redact::Redactor;
pub use status::*;
pub use timeline::timeline;
