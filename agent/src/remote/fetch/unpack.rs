//! Undoes `compression`.

use std::fmt::Display;
use std::io::{Read, Write};

use super::pins::Pins;
use super::sink::Sink;
use super::{Blob, Spool};
use crate::base::error::{Context, Error, Result};
use crate::config::spec::Resource;

/// Also checks a hash that covers the unpacked bytes.
pub fn unpack(blob: Blob, resource: &Resource, spool: &dyn Spool) -> Result<Blob> {
    if resource.compression.is_none() {
        return Ok(blob);
    }
    let doing = || format!("cannot unpack {}", resource.source);
    let mut sink = Sink::new(spool);
    let mut pins = Pins::of_unpacked(resource);
    let mut reader = decoder(blob.reader().context(doing)?);
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = reader.read(&mut buffer).map_err(|error| failed(resource, &error))? {
        let bytes = buffer.get(..count).unwrap_or_default();
        pins.update(bytes);
        sink.write_all(bytes).context(doing)?;
    }
    pins.verify()?;
    Ok(sink.finish())
}

pub(super) fn decoder(packed: impl Read) -> impl Read {
    flate2::read::MultiGzDecoder::new(packed)
}

pub(super) fn failed(resource: &Resource, cause: &impl Display) -> Error {
    let source = &resource.source;
    Error::failed(format!(
        "cannot unpack {source} as gzip: {cause}; compress it again, or remove `compression` \
         (an Ignition child inherits its parent's, unless it has `compression: \"\"`)"
    ))
}
