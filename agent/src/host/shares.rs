//! Splits a list of system calls between threads.

use std::thread;

use crate::error::{Context, Error, Result};

/// Each thread takes an equal share, and stops at its first failure. The calling thread is one of them.
pub fn for_each<T: Send>(items: &mut [T], threads: usize, work: impl Fn(&mut T) -> Result<()> + Sync) -> Result<()> {
    let mut shares = items.chunks_mut(items.len().div_ceil(threads.max(1)).max(1));
    let work = |share: &mut [T]| share.iter_mut().try_for_each(&work);
    thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others = shares.map(|share| thread::Builder::new().spawn_scoped(scope, || work(share)));
        let others = others.collect::<Result<Vec<_>, _>>().context(|| "cannot start a thread".into())?;
        work(own)?;
        others.into_iter().try_for_each(|other| other.join().map_err(|_| Error::failed("a thread died"))?)
    })
}
