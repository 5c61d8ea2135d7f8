//! Uploads what is not there yet.

use std::collections::BTreeMap;
use std::io::Read;

use super::Destination;
use super::parcel::Parcel;
use super::progress::{Progress, size};
use crate::aws::{Aws, Upload};
use crate::error::Result;
use crate::fetch::Fetcher;

/// The document goes last, so that it is never there without what it names.
pub fn upload(aws: &Aws, to: &Destination, parcels: &[Parcel], document: &Parcel) -> Result<()> {
    let distinct: BTreeMap<_, _> = parcels.iter().map(|parcel| (&parcel.sha256.0, parcel)).collect();
    let all: Vec<&Parcel> = distinct.into_values().chain([document]).collect();
    let pool = Fetcher::new(aws);
    let lacking = pool.at_once(&all, |parcel| {
        Ok((aws.s3_head(&to.content(&parcel.sha256))? != Some(parcel.length)).then_some(*parcel))
    })?;
    let lacking: Vec<&Parcel> = lacking.into_iter().flatten().collect();
    let bytes = lacking.iter().map(|parcel| parcel.length).sum();

    let progress = Progress::new(bytes);
    let (last, first): (Vec<&Parcel>, Vec<&Parcel>) =
        lacking.iter().partition(|parcel| parcel.sha256 == document.sha256);
    for batch in [first, last] {
        pool.at_once(&batch, |parcel| put(aws, to, parcel, &progress))?;
    }
    drop(progress);
    let (sent, kept) = (lacking.len(), all.len() - lacking.len());
    tracing::info!("{to}: {sent} uploaded ({}), {kept} already there", size(bytes));
    Ok(())
}

fn put(aws: &Aws, to: &Destination, parcel: &Parcel, progress: &Progress) -> Result<()> {
    let counted = progress.part();
    let open = || Ok(Box::new(counted.restart(parcel.open()?)) as Box<dyn Read>);
    let upload = Upload {
        open: &open,
        length: parcel.length,
        sha256: *parcel.sha256.0,
        content_type: "application/octet-stream",
        only_if_absent: false,
    };
    aws.s3_put(&to.content(&parcel.sha256), &upload).map(drop)
}
