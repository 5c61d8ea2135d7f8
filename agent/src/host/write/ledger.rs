//! What the agent has put on this disk. It is recorded before the fact, so that a run that follows an
//! interrupted one can tell the agent's own work from what the image had.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Ledger {
    /// Paths that had to be free, and are now the agent's to replace.
    pub claimed: BTreeSet<String>,
    /// Files that hold a secret.
    pub secrets: BTreeSet<String>,
    /// For each file that was appended to: the last addition, and the one before it, since either may be there.
    appended: BTreeMap<String, Vec<Addition>>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Addition {
    offset: usize,
    length: usize,
    sha256: String,
}

impl Addition {
    fn new(offset: usize, bytes: &[u8]) -> Self {
        Self { offset, length: bytes.len(), sha256: hex::encode(digest(&SHA256, bytes)) }
    }

    /// What comes before and after it, if it is in `contents`.
    fn split<'a>(&self, contents: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let (before, rest) = contents.split_at_checked(self.offset)?;
        let (own, after) = rest.split_at_checked(self.length)?;
        (Self::new(self.offset, own).sha256 == self.sha256).then_some((before, after))
    }
}

impl Ledger {
    /// `contents` with `addition` at the end, or else in the place of the agent's earlier addition.
    pub fn append(&mut self, path: &str, contents: &[u8], addition: &[u8]) -> Vec<u8> {
        let known = self.appended.remove(path).unwrap_or_default();
        let present =
            known.into_iter().filter(|earlier| earlier.split(contents).is_some()).max_by_key(|earlier| earlier.length);
        let (before, after) = present.as_ref().and_then(|earlier| earlier.split(contents)).unwrap_or((contents, &[]));
        self.appended.insert(path.into(), [Addition::new(before.len(), addition)].into_iter().chain(present).collect());
        [before, addition, after].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_addition_stands_once_wherever_a_run_was_cut_short() {
        let mut ledger = Ledger::default();
        assert_eq!(ledger.append("/f", b"base\n", b"one\n"), b"base\none\n");
        assert_eq!(ledger.append("/f", b"base\n", b"one\n"), b"base\none\n");
        assert_eq!(ledger.append("/f", b"base\none\nlater\n", b"one\n"), b"base\none\nlater\n");
        assert_eq!(ledger.append("/f", b"base\none\nlater\n", b"two!\n"), b"base\ntwo!\nlater\n");
        assert_eq!(ledger.append("/f", b"base\none\nlater\n", b"two!\n"), b"base\ntwo!\nlater\n");
    }
}
