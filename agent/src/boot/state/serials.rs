//! The highest serials that the node has seen. They are kept apart from the state, which a failed change leaves alone.

use super::State;
use crate::base::paths;
use crate::host::Root;
use crate::remote::load::Serials;

/// If the file is damaged or gone, the revisions still know the serials at which they were taken.
pub fn read(root: &Root, state: &State) -> Serials {
    let mut serials = stored(root);
    for followed in state.revisions().filter_map(|revision| revision.channel.as_ref()) {
        serials.raise(&followed.section.source, followed.serial);
    }
    serials
}

#[cfg(target_os = "linux")]
pub fn note(
    channel: &crate::remote::channel::Channel,
    root: &Root,
    store: &crate::host::Store,
) -> crate::base::error::Result<()> {
    let mut serials = stored(root);
    if serials.raise(&channel.url, channel.serial) {
        store.put_durably(paths::SERIALS, &crate::host::store::to_json(&serials)?)?;
    }
    Ok(())
}

fn stored(root: &Root) -> Serials {
    let bytes = root.read(paths::SERIALS).ok().flatten();
    bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
