//! The binary that is measured, and the earlier release in `NODEBOOT_BASELINE` that can take its place.
//!
//! Rows are given a link. So each row that compares anything is also run with the baseline, with no code of its own.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// No row may take more than this share of the baseline's time, or of its memory.
pub const TARGET: f64 = 1.15;

fn link() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("measured")
}

fn point_to(binary: &Path) {
    let _ = std::fs::remove_file(link());
    symlink(binary.canonicalize().unwrap(), link()).unwrap();
}

/// Gives the path to run `binary` by.
pub fn measure(binary: &Path) -> PathBuf {
    point_to(binary);
    link()
}

/// Does `work` with the link pointing to the baseline. `None` without a baseline.
pub fn in_its_place<T>(work: impl FnOnce() -> T) -> Option<T> {
    let baseline = std::env::var_os("NODEBOOT_BASELINE")?;
    let own = link().read_link().unwrap();
    point_to(Path::new(&baseline));
    let outcome = work();
    point_to(&own);
    Some(outcome)
}
