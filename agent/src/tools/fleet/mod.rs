//! Sums up the status documents that the `s3` reporter has stored.

mod boot;
mod summary;
mod text;

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use boot::Since;
pub use summary::{Fleet, Question};

use crate::base::error::{Error, Result};
use crate::base::parallel::at_once;
use crate::base::problem::Place;
use crate::config::spec::Source;
use crate::remote::aws::{Aws, Object};

/// A larger object is something else, and is not downloaded.
const STATUS_BYTES: u64 = 1 << 20;
const PROGRESS_STEP: usize = 50;

/// `url` is `s3://BUCKET/PREFIX`.
pub fn read(url: &str, question: &Question, aws: &Aws) -> Result<Fleet> {
    let shown = Place::whole(Source::new(url).to_string());
    let wrong = || Error::config(&shown, "this is not a place for reports; write s3://BUCKET/PREFIX/");
    let is_bucket = |name: &str| Source::new(format!("s3://{name}/key")).locate().is_ok();
    let (_, rest) = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3")).ok_or_else(wrong)?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    if !is_bucket(bucket) {
        return Err(wrong());
    }
    let prefix = percent_encoding::percent_decode_str(prefix).decode_utf8().map_err(|_| wrong())?;

    let mut keys = aws.s3_list(bucket, &prefix)?;
    keys.retain(|(key, _)| !key.ends_with('/') && !key.ends_with(".log.gz"));
    let started = AtomicUsize::new(0);
    let is_terminal = stderr().is_terminal();
    let show_progress = |text: &str| {
        if is_terminal {
            let _ = stderr().write_all(format!("{text:40}\r").as_bytes());
        }
    };
    let boots = at_once(&keys, |(key, size)| {
        let count = started.fetch_add(1, Ordering::Relaxed) + 1;
        if count.is_multiple_of(PROGRESS_STEP) {
            show_progress(&format!("reading {count} of {} reports", keys.len()));
        }
        let document = if *size <= STATUS_BYTES { aws.s3_get(&Object::new(bucket, key))? } else { None };
        Ok(document.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    });
    show_progress("");
    let fleet = Fleet::of(keys.into_iter().map(|(key, _)| key).zip(boots?), question);
    if let Some(first) = fleet.misplaced.first() {
        tracing::warn!(
            "ignoring {} under another instance's key, such as {}; a node may have written another's",
            if fleet.misplaced.len() == 1 { "a report".into() } else { format!("{} reports", fleet.misplaced.len()) },
            first.escape_debug()
        );
    }
    if let Some(name) = &question.name
        && fleet.nodes == 0
        && fleet.earlier == 0
    {
        return Err(Error::failed(format!(
            "no node under {url} has the name {name}; leave out --name to see them all"
        )));
    }
    if fleet.nodes + fleet.rehearsals + fleet.earlier == 0 {
        return Err(Error::failed(format!(
            "no status document lies under {url}; compare it with the s3 reporter's url"
        )));
    }
    Ok(fleet)
}
