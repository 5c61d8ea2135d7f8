//! Keeps the order of user data's parts: scripts before the stub run before kubelet.

use std::time::Duration;

use super::input::{Gathered, Request};
use super::poll::{self, Every};
use super::state::{State, Verdict, once};
use super::{Boot, Ending};
use crate::error::{Error, Result};
use crate::host::{Root, paths, systemd};
use crate::spec::Timeout;

const TIMEOUT: Timeout = Timeout::minutes(60);

impl Boot {
    /// The lock is not held meanwhile. Says whether the scripts changed anything, so that the node must be prepared again.
    pub(super) fn wait_for_cloud_init(&mut self, gathered: &mut Gathered, state: &mut State) -> Result<bool> {
        let is_wanted = matches!(self.options.request, Request::Unit) && !gathered.config.for_cloud_init.is_empty();
        if !is_wanted || state.done.contains(once::CLOUD_INIT) {
            return Ok(false);
        }
        self.progress.say("waiting for cloud-init's scripts");
        self.lock = None;
        let root = &self.root;
        let mut ask_systemd = Every::new(Duration::from_secs(2));
        let waited = self.progress.waiting(|| {
            poll::until(TIMEOUT, || {
                // Without its unit cloud-init will never say that it has finished.
                let is_over = is_past_scripts(root)
                    || (root.is_live()
                        && ask_systemd.is_due()
                        && !systemd::show_one("cloud-final.service")?.is_pending());
                Ok(if is_over { Ok(()) } else { Err(String::new()) })
            })
        });
        self.take_lock()?;
        if waited?.is_err() {
            return Err(Error::failed(format!(
                "cloud-init's scripts have not ended after {TIMEOUT}; see /var/log/cloud-init-output.log. \
                 A script that waits for kubelet must come after the stub, or be a post hook"
            )));
        }
        gathered.config.for_cloud_init.clear();
        gathered.joins = true;
        let digest = Gathered::digest(&self.inputs(gathered)?);
        let unchanged =
            State::read(&self.root)?.filter(|now| Some(&now.input) == digest.as_ref() && now.input == state.input);
        let Some(now) = unchanged.filter(|_| self.session.is_about(&digest) && self.session.verdict.is_none()) else {
            return Ok(true);
        };
        *state = now;
        state.record(once::CLOUD_INIT, &self.store)?;
        Ok(false)
    }
}

fn is_past_scripts(root: &Root) -> bool {
    says_it_is_idle(root) || root.exists(paths::STUB_REACHED)
}

/// With all of its scripts, those after the stub too.
pub(super) fn has_finished(root: &Root) -> bool {
    let is_to_come = || systemd::show_one("cloud-final.service").is_ok_and(|unit| unit.is_pending());
    says_it_is_idle(root) || !root.is_live() || !is_to_come()
}

fn says_it_is_idle(root: &Root) -> bool {
    let is_running = root.exists("/run/cloud-init/status.json") || root.exists("/run/cloud-init/enabled");
    !is_running || root.exists("/run/cloud-init/result.json")
}

pub(super) fn not_the_last_stub() -> Ending {
    Ending::Joined(Verdict {
        exit_status: 0,
        text: "the boot goes on at the last stub in the user data, or at bootstrap.sh".into(),
    })
}
