//! What is left of the limits that the documents of one configuration share.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{DOCUMENT_BYTES, VALUES};

/// Documents draw on it while they are read, so those that are read side by side cannot outgrow it.
pub struct Budget {
    /// The documents' bytes, once unpacked.
    pub bytes: Allowance,
    /// The bytes of YAML's keys and values, with aliases expanded.
    pub text: Allowance,
    pub values: Allowance,
}

pub struct Allowance(AtomicUsize);

impl Default for Budget {
    fn default() -> Self {
        Self {
            bytes: Allowance::of(DOCUMENT_BYTES),
            text: Allowance::of(DOCUMENT_BYTES),
            values: Allowance::of(VALUES),
        }
    }
}

impl Allowance {
    pub fn of(limit: usize) -> Self {
        Self(limit.into())
    }

    /// Whether so much was left. If not, nothing is taken.
    pub fn take(&self, amount: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
    }

    pub fn give_back(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }
}
