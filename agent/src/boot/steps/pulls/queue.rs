//! The pulls of one run, a few at a time, in threads of their own.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::logins::Keyring;
use super::pull::{Pulled, pull};
use crate::base::error::{Context, Error, Result};
use crate::base::parallel::{Cancel, lock};
use crate::desired::model::ImageOrder;

/// More would only take bandwidth from those that kubelet waits for.
const AT_ONCE: usize = 4;

/// Dropping it ends the pulls. containerd keeps the layers that are whole.
pub struct Queue {
    shared: Arc<Shared>,
    group: Cancel,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    keyring: Keyring,
    board: Mutex<Board>,
    changed: Condvar,
}

struct Board {
    images: Vec<(ImageOrder, Phase)>,
    workers: usize,
}

enum Phase {
    Due,
    Running,
    /// Running since before `go`, so that its failure would say nothing of the node as it now is.
    Outdated,
    Ended(Pulled),
    Reported,
}

impl Queue {
    pub fn new(images: &[ImageOrder], keyring: Keyring) -> Self {
        let mut images = Vec::from_iter(images.iter().map(|image| (image.clone(), Phase::Due)));
        images.sort_by_key(|(image, _)| !image.wait);
        let shared = Shared { keyring, board: Mutex::new(Board { images, workers: 0 }), changed: Condvar::new() };
        Self { shared: shared.into(), group: Cancel::group(), threads: Vec::new() }
    }

    /// Starts the pulls, and gives those that have failed a new chance.
    pub fn go(&mut self) -> Result<()> {
        let mut board = lock(&self.shared.board);
        for (_, phase) in &mut board.images {
            match phase {
                Phase::Running => *phase = Phase::Outdated,
                Phase::Ended(Pulled::Failed(_)) => *phase = Phase::Due,
                _ => {}
            }
        }
        let due = board.images.iter().filter(|(_, phase)| matches!(phase, Phase::Due)).count();
        for _ in 0..due.min(AT_ONCE - board.workers) {
            let (shared, group) = (self.shared.clone(), self.group.clone());
            let thread = thread::Builder::new().spawn(move || group.within(|| shared.work()));
            self.threads.push(thread.context(|| "cannot start a thread to pull images".into())?);
            board.workers += 1;
        }
        Ok(())
    }

    /// Until each of those has ended, as it must by its own deadlines.
    pub fn wait_for(&self, is_awaited: impl Fn(&ImageOrder) -> bool) {
        let is_open = |board: &mut Board| {
            board.workers > 0 && board.images.iter().any(|(image, phase)| is_awaited(image) && phase.is_open())
        };
        drop(self.shared.changed.wait_while(lock(&self.shared.board), is_open).unwrap_or_else(PoisonError::into_inner));
    }

    /// Those since the last call, each with its image's `wait`.
    pub fn take_failures(&self) -> Vec<(bool, Error)> {
        let take = |(image, phase): &mut (ImageOrder, Phase)| {
            let Phase::Ended(Pulled::Failed(error) | Pulled::TimedOut(error)) = phase else { return None };
            let failure = (image.wait, error.clone());
            *phase = Phase::Reported;
            Some(failure)
        };
        lock(&self.shared.board).images.iter_mut().filter_map(take).collect()
    }

    pub fn summary(&self) -> String {
        let images = &lock(&self.shared.board).images;
        let there = images.iter().filter(|(_, phase)| matches!(phase, Phase::Ended(Pulled::There))).count();
        match images.iter().filter(|(_, phase)| phase.is_open()).count() {
            0 => format!("{there} of {} there", images.len()),
            open => format!("{there} of {} there, and {open} on the way", images.len()),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.group.cancel();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Phase {
    fn is_open(&self) -> bool {
        matches!(self, Self::Due | Self::Running | Self::Outdated)
    }
}

impl Shared {
    fn work(&self) {
        while let Some((index, image)) = self.next() {
            let pulled = pull(&image, &self.keyring);
            if matches!(pulled, Pulled::There) {
                tracing::info!("the image {} is there", image.name);
            }
            if let Some((_, phase)) = lock(&self.board).images.get_mut(index) {
                *phase = match (&phase, pulled) {
                    (Phase::Outdated, Pulled::Failed(_)) => Phase::Due,
                    (_, pulled) => Phase::Ended(pulled),
                };
            }
            self.changed.notify_all();
        }
        self.changed.notify_all();
    }

    /// With `None` the caller is a worker no more.
    fn next(&self) -> Option<(usize, ImageOrder)> {
        let mut board = lock(&self.board);
        let due = board.images.iter_mut().enumerate().find(|(_, (_, phase))| matches!(phase, Phase::Due));
        let Some((index, (image, phase))) = due.filter(|_| Cancel::check().is_ok()) else {
            board.workers -= 1;
            return None;
        };
        *phase = Phase::Running;
        Some((index, image.clone()))
    }
}
