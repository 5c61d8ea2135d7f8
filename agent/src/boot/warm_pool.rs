//! The pool step: a prepared node keeps kubelet down until Auto Scaling takes it into service.

use std::time::Duration;

use super::input::Request;
use super::state::{State, Verdict, once};
use super::{Boot, Ending, cloud_init};
use crate::error::Result;
use crate::host::systemd;
use crate::report::journal::id;
use crate::report::{Step, reporters};
use crate::spec::ReporterType;

const UNIT: &str = "nodeboot.service";
const PAUSE: Duration = Duration::from_millis(500);
const WAITING: &str = "prepared; kubelet is held until the instance leaves the warm pool";

impl Boot {
    /// `None` once the boot is to go on in this process.
    pub(super) fn wait_in_pool(&mut self, state: &mut State) -> Result<Option<Ending>> {
        self.progress.blame(Step::Cluster);
        if self.is_warm(state)? {
            self.hold_kubelet()?;
            state.record(once::WARM, &self.store)?;
            self.progress.add(Step::Pool);
            self.progress.begin(Step::Pool);
            self.progress.say(WAITING);
            tracing::info!(message_id = id::BOOT_WARM, "{WAITING}");
            crate::host::console::print(&self.root, WAITING);

            // With this verdict and the locks, cloud-init's call of the stub can end, and the machine's boot with it.
            (self.session.is_warm, self.session.verdict) = (true, Some(waiting()));
            self.session.save(&self.store)?;
            (self.lock, self.unit_lock) = (None, None);
            if self.hand_over_to_unit()? {
                return Ok(Some(Ending::Joined(waiting())));
            }
            self.await_service();
            if let Some(verdict) = self.take_over(state)? {
                return Ok(Some(Ending::Joined(verdict)));
            }
            self.progress.end("left the warm pool");
        }
        if state.done.contains(once::WARM) {
            state.unrecord(once::WARM, &self.store)?;
        }
        Ok(None)
    }

    fn is_warm(&self, state: &State) -> Result<bool> {
        let has_hook = self.startup.report.iter().any(|reporter| reporter.r#type == ReporterType::LifecycleHook);
        // In a folder there is no kubelet to hold, so only a lifecycle hook makes the pool matter.
        let matters = (self.root.is_live() || has_hook) && self.options.facts.is_none();
        let Some(instance) = self.instance.id.as_ref().filter(|_| matters) else { return Ok(false) };
        Ok(match self.aws.target_lifecycle_state()? {
            Some(target) => target.starts_with("Warmed:"),
            // No target is what an instance outside any group sees, but also one whose target is not yet set.
            None if state.done.contains(once::WARM) => true,
            None if has_hook => {
                let state = self.aws.within(Duration::from_secs(20)).lifecycle_state(instance);
                state.is_ok_and(|state| state.is_some_and(|state| state.starts_with("Warmed:")))
            }
            None => false,
        })
    }

    /// A script must not wait: cloud-init's later scripts would never run.
    fn hand_over_to_unit(&self) -> Result<bool> {
        if !self.root.is_live() || matches!(self.options.request, Request::Unit) {
            return Ok(false);
        }
        let unit = systemd::show_one(UNIT)?;
        let is_usable = unit.get("LoadState") == "loaded";
        if is_usable && !matches!(unit.get("SubState"), "start" | "running") {
            systemd::queue("restart", &[UNIT])?;
        }
        Ok(is_usable)
    }

    /// The one wait with no deadline: the group decides how long an instance stays in its pool.
    fn await_service(&mut self) {
        let mut has_reported = false;
        loop {
            match self.aws.target_lifecycle_state() {
                Ok(Some(target)) if matches!(target.as_str(), "InService" | "Standby" | "Detached") => return,
                Ok(_) => {}
                Err(error) => tracing::warn!("{error}"),
            }
            // Completing the hook gets the instance stopped, and cloud-init does not run a script twice.
            if !has_reported && cloud_init::has_finished(&self.root) {
                self.send_reports(reporters::Event::Warm);
                has_reported = true;
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Takes the work up again as it now stands, or gives the verdict of a run that has finished it meanwhile.
    fn take_over(&mut self, state: &mut State) -> Result<Option<Verdict>> {
        self.take_lock()?;
        let Some(now) = State::read(&self.root)?.filter(|_| self.session.is_warm) else {
            let text = "another run, or `nodeboot clean`, has ended the wait in the warm pool".into();
            return Ok(Some(self.session.verdict.take().unwrap_or(Verdict { exit_status: 0, text })));
        };
        if let Some(startup) = &now.startup {
            self.startup = startup.clone();
        }
        *state = now;
        (self.session.is_warm, self.session.verdict) = (false, None);
        self.session.save(&self.store)?;
        Ok(None)
    }
}

fn waiting() -> Verdict {
    Verdict { exit_status: 0, text: WAITING.into() }
}
