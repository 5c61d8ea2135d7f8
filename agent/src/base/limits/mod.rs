//! The sizes and counts past which input is refused. docs/document.md states them.

mod budget;

pub use budget::{Allowance, Budget};

/// The user data, once unpacked; and all included documents together.
pub const DOCUMENT_BYTES: usize = 64 << 20;
/// All of a node's templates together, once they are filled in.
pub const TEMPLATE_BYTES: usize = 128 << 20;
/// User data before base64. EC2 takes one byte more, but a launch configuration does not.
pub const USER_DATA_BYTES: usize = 16_383;
/// Maps and lists inside each other.
pub const NESTING: usize = 64;
/// Keys and values in all documents together, with aliases expanded.
pub const VALUES: usize = 500_000;
/// Documents that include each other in a chain.
pub const INCLUDE_DEPTH: usize = 10;
/// Documents in one configuration.
pub const DOCUMENTS: usize = 100;
/// Problems reported for one document; the rest wait for the next run.
pub const PROBLEMS: usize = 50;
/// Layers of gzip, base64 and MIME around one document.
pub const WRAPPINGS: usize = 10;
/// MIME parts in one piece of user data.
pub const PARTS: usize = 1000;
/// One entry of `trust`. The bundle of every public authority takes a quarter of it.
pub const TRUST_BYTES: u64 = 1 << 20;
/// Different `if` expressions in one configuration. `validate` checks it once for each.
pub const CONDITIONS: usize = 250;
/// Entries of `images`.
pub const IMAGES: usize = 100;
/// One archive, as unpacked.
pub const ARCHIVE_BYTES: u64 = 16 << 30;
/// The paths that one archive makes.
pub const ARCHIVE_MEMBERS: usize = 100_000;
/// Disks and bound folders in one configuration.
pub const MOUNTS: usize = 100;
/// A channel's object.
pub const CHANNEL_BYTES: usize = 128 << 10;
