//! A source → verified, decrypted bytes.

mod blob;

pub use blob::{Blob, Spool};
