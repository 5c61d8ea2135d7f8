//! What a run has done towards its `images`: the containerd that it has started, and the pulls.

mod fingerprint;
mod logins;
mod pull;
mod queue;

pub use logins::RegistryKeyring;
pub use pull::check_exists;
pub use queue::Queue;

use self::fingerprint::Fingerprint;
use super::daemons::Daemons;
use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::boot::state::Session;
use crate::desired::kube::RUNTIME_UNIT;
use crate::desired::model::Startup;

#[derive(Default)]
pub struct Pulls {
    pub queue: Option<Queue>,
    /// The tasks that come before containerd have been run.
    pub has_run_tasks: bool,
    /// If `apply` has restarted containerd while kubelet was running: systemd's count of kubelet's restarts then.
    pub kubelet_restarts: Option<u32>,
    /// Of the files that containerd is known to be running with.
    files: Option<Fingerprint>,
}

impl Pulls {
    /// Whether the kubelet step can take containerd as it is.
    pub fn has_prepared_runtime(&self) -> bool {
        self.has_run_tasks && self.files.is_some()
    }

    /// From now on, only a change to its files is a reason to restart it.
    pub fn accept_runtime(&mut self) {
        self.files = Some(Fingerprint::take());
    }

    /// Has containerd run with its files as they now are, and the pulls go on.
    pub fn start(
        &mut self,
        startup: &Startup,
        machine: &Machine,
        session: &Session,
        progress: &mut Progress,
    ) -> Result<()> {
        let daemons = progress.waiting(|| Daemons::now(machine.systemd))?;
        let is_stale = match self.files.take() {
            Some(files) => files != Fingerprint::take(),
            None => session.is_stale(RUNTIME_UNIT),
        };
        if is_stale || !daemons.runtime.is_active() {
            progress.say("starting containerd");
            progress.waiting(|| daemons.restart_runtime(startup.kubelet.timeout, machine.systemd))?;
        }
        self.accept_runtime();
        let new_queue = || Queue::new(&startup.images, RegistryKeyring::new(startup, &machine.root));
        self.queue.get_or_insert_with(new_queue).start_or_retry()
    }
}
