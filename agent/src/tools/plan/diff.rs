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
    let old = match old {
        Some(old) => showable_text(old)?,
        None => String::new(),
    };
    Some(of_texts(&old, &showable_text(new)?))
}

fn showable_text(blob: &Blob) -> Option<String> {
    if blob.size().ok()? > SMALL as u64 {
        return None;
    }
    let text = String::from_utf8(blob.bytes().ok()?).ok()?;
    if text.contains('\0') || text.contains("PRIVATE KEY-----") {
        return None;
    }
    Some(text)
}

pub fn of_texts(old: &str, new: &str) -> String {
    // `TextDiff` would link all five of the library's algorithms, at 400 KB.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut edits = Replace::new(Capture::new());
    let deadline = Some(Instant::now() + DIFF_TIME);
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
