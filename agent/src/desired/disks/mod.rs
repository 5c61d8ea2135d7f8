//! What is done with a data disk, and the units that bring it back on each boot. `write::disks` does the work.

pub mod decide;
pub mod units;

/// The UUID of each mounted filesystem, by the name of its disk.
pub type Filesystems = std::collections::BTreeMap<String, String>;
