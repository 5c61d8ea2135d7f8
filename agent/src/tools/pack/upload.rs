//! Uploads what is not there yet.

use std::collections::BTreeMap;
use std::io::Read;

use super::Destination;
use super::artifact::Artifact;
use super::progress::{PackProgress, size};
use crate::base::error::Result;
use crate::base::parallel::at_once;
use crate::remote::aws::{Aws, PutIf, Upload};

/// The document goes last, so that it is never there without what it names.
pub fn upload(
    aws: &Aws,
    to: &Destination,
    artifacts: &[Artifact],
    document: &Artifact,
    is_dry_run: bool,
) -> Result<()> {
    let distinct: BTreeMap<_, _> = artifacts.iter().map(|artifact| (&artifact.sha256.0, artifact)).collect();
    let all: Vec<&Artifact> = distinct.into_values().chain([document]).collect();
    let lacking = at_once(&all, |artifact| {
        let is_there = aws.s3_head(&to.content(&artifact.sha256))? == Some(artifact.length);
        Ok(if is_there { None } else { Some(*artifact) })
    })?;
    let lacking: Vec<&Artifact> = lacking.into_iter().flatten().collect();
    let bytes = lacking.iter().map(|artifact| artifact.length).sum();

    let sent = lacking.len();
    let kept = all.len() - lacking.len();
    if is_dry_run {
        for artifact in lacking {
            tracing::info!("would upload {} ({})", to.content(&artifact.sha256), size(artifact.length));
        }
        tracing::info!("{to}: {sent} to upload ({}), {kept} already there; nothing was changed", size(bytes));
        return Ok(());
    }

    let progress = PackProgress::new(bytes);
    let (last, first): (Vec<&Artifact>, Vec<&Artifact>) =
        lacking.iter().partition(|artifact| artifact.sha256 == document.sha256);
    for batch in [first, last] {
        at_once(&batch, |artifact| put(aws, to, artifact, &progress))?;
    }
    drop(progress);
    tracing::info!("{to}: {sent} uploaded ({}), {kept} already there", size(bytes));
    Ok(())
}

fn put(aws: &Aws, to: &Destination, artifact: &Artifact, progress: &PackProgress) -> Result<()> {
    let counted = progress.share();
    let open = || Ok(Box::new(counted.restart(artifact.open()?)) as Box<dyn Read>);
    let upload = Upload {
        open: &open,
        length: artifact.length,
        sha256: *artifact.sha256.0,
        content_type: "application/octet-stream",
        condition: PutIf::Always,
    };
    aws.s3_put(&to.content(&artifact.sha256), &upload).map(drop)
}
