//! Keeps status.json, the journal and `systemctl status` up with the steps.

use std::time::{Instant, SystemTime};

use super::bulletin;
use super::journal::{self, QUIET, id};
use super::status::{Degraded, HookStatus, Outcome, Status, Step, StepStatus, duration, milliseconds};
use crate::base::error::Result;
use crate::base::paths;
use crate::host::store::to_json;
use crate::host::{self, Store, systemd};

/// A draft is saved for each hook, so with all the earlier ones in it the cost would be quadratic.
const DRAFTED_HOOKS: usize = 50;

pub struct Progress {
    pub status: Status,
    store: Store,
    started: Instant,
    current: Step,
    notifies: bool,
    /// Until this run is known to have work of its own, status.json is another's.
    is_published: bool,
}

impl Progress {
    pub fn new(store: &Store, notifies: bool) -> Self {
        let status = Status::new(humantime::format_rfc3339_millis(SystemTime::now()).to_string(), host::boot_id());
        Self {
            status,
            store: store.clone(),
            started: Instant::now(),
            current: Step::Load,
            notifies,
            is_published: false,
        }
    }

    pub fn publish(&mut self) {
        self.is_published = true;
    }

    pub fn is_published(&self) -> bool {
        self.is_published
    }

    pub fn current(&self) -> Step {
        self.current
    }

    pub fn now_ms(&self) -> u64 {
        milliseconds(self.started.elapsed())
    }

    /// For a step that most boots do not have.
    pub fn add(&mut self, step: Step) {
        self.status.steps.retain(|entry| entry.name != step);
        self.status.steps.push(StepStatus::pending(step));
        self.status.steps.sort_by_key(|entry| entry.name);
    }

    pub fn begin(&mut self, step: Step) {
        self.current = step;
        let now = self.now_ms();
        let Some(entry) = self.entry(step).filter(|entry| entry.state != Outcome::Running) else { return };
        entry.state = Outcome::Running;
        entry.start_ms = now;
        tracing::info!(target: QUIET, message_id = id::STEP_STARTED, step = %step, "{step}: started");
        self.tell_systemd(&format!("{step}: running"));
        // These are often empty. When they are not, they `say` so.
        if matches!(step, Step::Pre | Step::Post | Step::Report) {
            self.post();
        } else {
            self.save_draft();
        }
    }

    /// What the current step is doing or waiting for.
    pub fn say(&mut self, doing: &str) {
        let step = self.current;
        self.tell_systemd(&format!("{step}: {doing}"));
        self.edit(|entry| entry.detail = doing.into());
        let older_hooks = Vec::from_iter(self.status.steps.iter_mut().map(take_older_hooks));
        self.save_draft();
        for (step, older) in self.status.steps.iter_mut().zip(older_hooks) {
            step.hooks.splice(..0, older);
        }
    }

    pub fn end(&mut self, detail: impl Into<String>) {
        self.close(Outcome::Succeeded, detail.into());
    }

    pub fn skip(&mut self, step: Step, why: &str) {
        self.current = step;
        let now = self.now_ms();
        self.edit(|entry| entry.start_ms = now);
        self.close(Outcome::Skipped, why.into());
    }

    /// Makes a step that has ended the one that fails.
    pub fn blame(&mut self, step: Step) {
        self.current = step;
    }

    pub fn fail(&mut self) {
        self.close(Outcome::Failed, String::new());
    }

    pub fn skip_the_rest(&mut self) {
        let now = self.now_ms();
        let unfinished = |entry: &&mut StepStatus| matches!(entry.state, Outcome::Pending | Outcome::Running);
        for entry in self.status.steps.iter_mut().filter(unfinished).filter(|entry| entry.name != Step::Report) {
            entry.state = Outcome::Skipped;
            entry.start_ms = now;
        }
    }

    /// Counts the time of `wait` as spent on another program.
    pub fn waiting<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let before = self.now_ms();
        let outcome = wait();
        let waited = self.now_ms() - before;
        self.edit(|entry| entry.waited_ms += waited);
        outcome
    }

    pub fn degrade(&mut self, name: impl ToString, reason: impl ToString) {
        let entry = Degraded::new(name, reason);
        self.status.degraded.retain(|other| other.name != entry.name);
        self.status.degraded.push(entry);
    }

    pub fn add_hook(&mut self, hook: HookStatus) {
        self.edit(|entry| entry.hooks.push(hook));
    }

    pub fn tell_systemd(&self, text: &str) {
        if self.notifies {
            systemd::notify_status(text);
        }
    }

    /// Brings the times and the warnings up to now.
    pub fn refresh(&mut self) {
        self.status.advance_to(self.now_ms());
        self.status.warnings = journal::warnings();
    }

    pub fn save_final(&mut self) -> Result<()> {
        self.save(Store::put_durably)
    }

    /// A full disk shows itself in the step, with a better message than this could give.
    fn save_draft(&mut self) {
        if self.is_published {
            let _ = self.save(|store, path, json| store.put(path, json).map(drop));
        }
        self.post();
    }

    /// For the reports of a boot that is under way.
    pub fn post(&self) {
        if self.is_published && self.status.state == Outcome::Running {
            bulletin::post(&self.status, self.current, self.started);
        }
    }

    fn save(&mut self, put: fn(&Store, &str, &[u8]) -> Result<()>) -> Result<()> {
        self.refresh();
        save_status(&self.status, &self.store, put)
    }

    fn close(&mut self, state: Outcome, detail: String) {
        self.refresh();
        let step = self.current;
        let Some(entry) = self.entry(step) else { return };
        let duration_ms = entry.duration_ms;
        let took = if state == Outcome::Skipped { String::new() } else { format!(" in {}", duration(duration_ms)) };
        let shown = if detail.is_empty() { String::new() } else { format!(": {detail}") };
        let text = format!("{step}: {state}{took}{shown}");
        // A step with nothing to say would only push the verdict off the last line.
        if detail.is_empty() {
            tracing::info!(target: QUIET, message_id = id::STEP_ENDED, step = %step, state = %state, duration_ms, "{text}");
        } else {
            tracing::info!(message_id = id::STEP_ENDED, step = %step, state = %state, duration_ms, "{text}");
        }
        entry.state = state;
        entry.detail = detail;
    }

    fn edit(&mut self, change: impl FnOnce(&mut StepStatus)) {
        if let Some(entry) = self.entry(self.current) {
            change(entry);
        }
    }

    fn entry(&mut self, step: Step) -> Option<&mut StepStatus> {
        self.status.steps.iter_mut().find(|entry| entry.name == step)
    }
}

/// Leaves the step only the hooks that a draft lists.
fn take_older_hooks(step: &mut StepStatus) -> Vec<HookStatus> {
    let older = step.hooks.len().saturating_sub(DRAFTED_HOOKS);
    step.hooks.drain(..older).collect()
}

pub fn save_status(status: &Status, store: &Store, put: fn(&Store, &str, &[u8]) -> Result<()>) -> Result<()> {
    let json = to_json(status)?;
    let _guard = super::interruption::lock_status();
    let saved = put(store, paths::STATUS, &json);
    if saved.is_ok() {
        let _ = store.remove(paths::SPARE_STATUS);
    } else {
        // An earlier run's success must not stand for this one.
        let _ = store.remove(paths::STATUS);
        let _ = store.put(paths::SPARE_STATUS, &json);
    }
    saved
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
