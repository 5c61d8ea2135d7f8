//! How two texts differ.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use crate::config::spec::without_passwords;
use crate::remote::fetch::{Blob, SMALL};

/// After this long, the diff is still true but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// `None` unless both are text of a readable size.
pub fn of_blobs(old: Option<&Blob>, new: &Blob) -> Option<String> {
    let shown = |blob: &Blob| {
        let text =
            String::from_utf8(blob.size().is_ok_and(|size| size <= SMALL as u64).then(|| blob.bytes().ok())??).ok()?;
        (!text.contains('\0') && !text.contains("PRIVATE KEY-----")).then_some(text)
    };
    Some(of_texts(&old.map_or(Some(String::new()), shown)?, &shown(new)?))
}

pub fn of_texts(old: &str, new: &str) -> String {
    // `TextDiff` would link all five of the library's algorithms, at 400 KB.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut edits, deadline) = (Replace::new(Capture::new()), Some(Instant::now() + DIFF_TIME));
    let Ok(()) = myers::diff_deadline_raw(&mut edits, &old, 0..old.len(), &new, 0..new.len(), deadline);
    let mut diff = String::new();
    for hunk in similar::group_diff_ops(edits.into_inner().into_ops(), 3) {
        diff += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let ending = if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            diff += &format!("{}{}{ending}", line.tag(), line.value());
        }
    }
    without_passwords(&diff)
}
