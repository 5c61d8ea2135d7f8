//! The only code that changes the machine. `Root` alone also works away from Linux, and only reads.

#[cfg(target_os = "linux")]
mod family;
#[cfg(target_os = "linux")]
pub mod process;
mod root;

pub use root::{Root, if_present};
