//! Keeps a run in step with the agent's other processes, with kubelet and with systemd: the locks and the hold.

use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::boot::machine::Machine;
use crate::boot::state::{Phase, Records, Session, Verdict};
use crate::host::store::Lock;
use crate::host::systemd::Systemd;
use crate::host::{Root, Store, process_tree, systemd};

const UNIT: &str = "nodeboot.service";

pub struct Coordinator {
    root: Root,
    store: Store,
    systemd: &'static dyn Systemd,
    is_unit: bool,
    /// One of cloud-init's scripts has called the agent for the user data. The unit can take over no other call.
    pub is_from_a_script: bool,
    work_lock: Option<Lock>,
    unit_lock: Option<Lock>,
}

/// How a wait without the lock has ended.
pub enum Waited {
    /// There was nothing to wait for.
    Not,
    /// This run goes on, but `apply` may have changed the node meanwhile.
    Here,
    /// Another process is to go on with the boot, or has done so.
    Elsewhere(Verdict),
}

impl Coordinator {
    pub fn new(machine: &Machine, is_unit: bool) -> Self {
        Self {
            root: machine.root.clone(),
            store: machine.store.clone(),
            systemd: machine.systemd,
            is_unit,
            is_from_a_script: false,
            work_lock: None,
            unit_lock: None,
        }
    }

    /// The first thing that a boot does. From its second try on, the unit keeps nobody waiting for it.
    pub fn begin(&mut self, is_for_user_data: bool, is_retry: bool) -> Result<()> {
        if is_for_user_data && !self.root.exists(paths::SESSION) {
            self.hold_kubelet()?;
        }
        self.unit_lock = if self.is_unit && !is_retry { Some(self.store.lock(paths::UNIT_LOCK)?) } else { None };
        Ok(())
    }

    /// Takes the work lock, clears up after a holder that was killed, and reads `session` afresh.
    /// Says whether another process had the lock.
    pub fn lock(&mut self, session: &mut Session) -> Result<bool> {
        let was_contended = self.work_lock.insert(self.store.lock(paths::WORK_LOCK)?).was_contended;
        if let Some(mark) = self.root.read(paths::HOOK)? {
            tracing::info!("stopping any hook that an earlier run left behind");
            process_tree::stop_marked(&String::from_utf8_lossy(&mark));
            self.store.remove(paths::HOOK)?;
        }
        paths::RECORDS.into_iter().try_for_each(|record| self.store.remove_draft(record)).or_warn();
        *session = Session::read(&self.root);
        Ok(was_contended)
    }

    /// Takes the work up again, if the boot is still in the `phase` that it was left in.
    pub fn take_over(&mut self, phase: Phase, records: &mut Records) -> Result<Waited> {
        self.lock(&mut records.session)?;
        if records.session.phase != phase || !self.root.exists(paths::STATE) {
            let ended = || Verdict::success("another run, or `nodeboot clean`, has ended the wait");
            return Ok(Waited::Elsewhere(records.session.verdict().unwrap_or_else(ended)));
        }
        records.session.phase = Phase::Working;
        records.save_session()?;
        Ok(Waited::Here)
    }

    pub fn has_lock(&self) -> bool {
        self.work_lock.is_some()
    }

    pub fn unlock(&mut self) {
        self.work_lock = None;
    }

    /// Gives up both locks. That lets cloud-init's call of the stub end, and the machine's boot with it.
    pub fn release_locks(&mut self) {
        self.work_lock = None;
        self.unit_lock = None;
    }

    /// The unit does the work if it is there, so that hooks run in its environment and log to its journal.
    pub fn await_unit(&self) -> Result<()> {
        self.store.put(paths::STUB_REACHED, b"")?;
        self.store.lock(paths::UNIT_LOCK).map(drop)
    }

    /// Whether the unit's process is in the middle of a boot, and only waits for this one or for cloud-init.
    pub fn is_unit_at_work(&self) -> bool {
        self.root.is_locked(paths::UNIT_LOCK)
    }

    /// Whether there is a unit to go on trying after this run.
    pub fn has_unit(&self) -> bool {
        let is_loaded = || self.systemd.show_one(UNIT).is_ok_and(|unit| unit.is_loaded());
        self.is_unit || (self.is_from_a_script && self.root.is_live() && is_loaded())
    }

    /// For a wait that a script must not sit through. Says whether there is a unit to take it.
    pub fn hand_over_to_unit(&self) -> Result<bool> {
        if !self.root.is_live() || self.is_unit {
            return Ok(false);
        }
        let unit = self.systemd.show_one(UNIT)?;
        let is_usable = unit.is_loaded();
        if is_usable && !matches!(unit.get("SubState"), "start" | "running") {
            self.systemd.queue("restart", &[UNIT])?;
        }
        Ok(is_usable)
    }

    /// Lets cloud-init's scripts begin.
    pub fn announce_written(&self) {
        if self.is_unit {
            systemd::notify_ready();
        }
    }

    pub fn hold_kubelet(&self) -> Result<()> {
        self.store.put(paths::HOLD, b"").map(drop)
    }

    pub fn release_kubelet(&self) -> Result<()> {
        self.store.remove(paths::HOLD).map(drop)
    }

    pub fn is_holding(&self) -> bool {
        self.root.exists(paths::HOLD)
    }
}
