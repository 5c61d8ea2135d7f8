//! The pulls of one run, a few at a time, in threads of their own.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::logins::RegistryKeyring;
use super::pull::{Pulled, pull};
use crate::base::error::{Context, Error, Result};
use crate::base::parallel::{Cancel, lock};
use crate::desired::model::ImageOrder;

/// More would only take bandwidth from those that kubelet waits for.
const AT_ONCE: usize = 4;

/// Dropping it ends the pulls. containerd keeps the layers that are whole.
pub struct Queue {
    shared: Arc<SharedWithWorkers>,
    group: Cancel,
    threads: Vec<JoinHandle<()>>,
}

struct SharedWithWorkers {
    keyring: RegistryKeyring,
    jobs: Mutex<Jobs>,
    changed: Condvar,
}

struct Jobs {
    images: Vec<(ImageOrder, PullState)>,
    workers: usize,
}

enum PullState {
    Due,
    Running,
    /// Running since before `start_or_retry`, so that its failure would say nothing of the node as it now is.
    Outdated,
    Ended(Pulled),
    Reported,
}

impl Queue {
    pub fn new(images: &[ImageOrder], keyring: RegistryKeyring) -> Self {
        let mut images = Vec::from_iter(images.iter().map(|image| (image.clone(), PullState::Due)));
        images.sort_by_key(|(image, _)| !image.wait);
        let shared =
            SharedWithWorkers { keyring, jobs: Mutex::new(Jobs { images, workers: 0 }), changed: Condvar::new() };
        Self { shared: shared.into(), group: Cancel::group(), threads: Vec::new() }
    }

    /// Starts the pulls, and gives those that have failed a new chance.
    pub fn start_or_retry(&mut self) -> Result<()> {
        let mut jobs = lock(&self.shared.jobs);
        for (_, state) in &mut jobs.images {
            match state {
                PullState::Running => *state = PullState::Outdated,
                PullState::Ended(Pulled::Failed(_)) => *state = PullState::Due,
                _ => {}
            }
        }
        let due = jobs.images.iter().filter(|(_, state)| matches!(state, PullState::Due)).count();
        for _ in 0..due.min(AT_ONCE - jobs.workers) {
            let shared = self.shared.clone();
            let group = self.group.clone();
            let thread = thread::Builder::new().spawn(move || group.within(|| shared.work()));
            self.threads.push(thread.context(|| "cannot start a thread to pull images".into())?);
            jobs.workers += 1;
        }
        Ok(())
    }

    /// Until each of those has ended, as it must by its own deadlines.
    pub fn wait_for(&self, is_awaited: impl Fn(&ImageOrder) -> bool) {
        let is_open = |jobs: &mut Jobs| {
            jobs.workers > 0 && jobs.images.iter().any(|(image, state)| is_awaited(image) && state.is_open())
        };
        drop(self.shared.changed.wait_while(lock(&self.shared.jobs), is_open).unwrap_or_else(PoisonError::into_inner));
    }

    /// The failures since the last call, each with its image's `wait`.
    pub fn take_failures(&self) -> Vec<(bool, Error)> {
        let take = |(image, state): &mut (ImageOrder, PullState)| {
            let PullState::Ended(Pulled::Failed(error) | Pulled::TimedOut(error)) = state else { return None };
            let failure = (image.wait, error.clone());
            *state = PullState::Reported;
            Some(failure)
        };
        lock(&self.shared.jobs).images.iter_mut().filter_map(take).collect()
    }

    pub fn summary(&self) -> String {
        let images = &lock(&self.shared.jobs).images;
        let there = images.iter().filter(|(_, state)| matches!(state, PullState::Ended(Pulled::There))).count();
        match images.iter().filter(|(_, state)| state.is_open()).count() {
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

impl PullState {
    fn is_open(&self) -> bool {
        matches!(self, Self::Due | Self::Running | Self::Outdated)
    }
}

impl SharedWithWorkers {
    fn work(&self) {
        while let Some((index, image)) = self.claim_next() {
            let pulled = pull(&image, &self.keyring);
            if matches!(pulled, Pulled::There) {
                tracing::info!("the image {} is there", image.name);
            }
            if let Some((_, state)) = lock(&self.jobs).images.get_mut(index) {
                *state = match (&state, pulled) {
                    (PullState::Outdated, Pulled::Failed(_)) => PullState::Due,
                    (_, pulled) => PullState::Ended(pulled),
                };
            }
            self.changed.notify_all();
        }
        self.changed.notify_all();
    }

    /// The next image to pull. With `None`, the caller is no longer counted as a worker, and must end.
    fn claim_next(&self) -> Option<(usize, ImageOrder)> {
        let mut jobs = lock(&self.jobs);
        let due = jobs.images.iter_mut().enumerate().find(|(_, (_, state))| matches!(state, PullState::Due));
        if let Some((index, (image, state))) = due
            && Cancel::check().is_ok()
        {
            *state = PullState::Running;
            return Some((index, image.clone()));
        }
        jobs.workers -= 1;
        None
    }
}
