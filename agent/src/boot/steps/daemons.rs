//! kubelet and containerd, as systemd has them.

use crate::base::error::{Error, Result};
use crate::config::spec::Timeout;
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::host::systemd::{Systemd, UnitState};

pub const UNITS: [&str; 2] = [KUBELET_UNIT, RUNTIME_UNIT];

pub struct Daemons {
    pub kubelet: UnitState,
    pub runtime: UnitState,
}

impl Daemons {
    pub fn now(systemd: &dyn Systemd) -> Result<Self> {
        let mut units = systemd.show(&UNITS)?.into_iter();
        Ok(Self { kubelet: units.next().unwrap_or_default(), runtime: units.next().unwrap_or_default() })
    }

    /// For an image that starts containerd at boot. The units that require it keep running, as they do if it crashes.
    pub fn stop_runtime(&self, timeout: Timeout, systemd: &dyn Systemd) -> Result<()> {
        // A pending start is awaited, since cancelling it would cancel the start of those units too.
        let is_running = self.runtime.is_active()
            || (self.runtime.is_pending() && systemd.act("start", RUNTIME_UNIT, timeout).is_ok());
        if is_running {
            systemd.act_alone("stop", RUNTIME_UNIT, timeout)?;
            // Told to stop just after its start, it exits with an error. That is no failure for a hook to find.
            systemd.forget_failures(&[RUNTIME_UNIT]);
        }
        Ok(())
    }

    /// For `images`, and so perhaps beside a kubelet that is to go on.
    pub fn restart_runtime(&self, timeout: Timeout, systemd: &dyn Systemd) -> Result<()> {
        if self.runtime.needs_reload() || !self.runtime.exists() {
            systemd.reload()?;
        }
        if !self.runtime.exists() && !systemd.show_one(RUNTIME_UNIT)?.exists() {
            return Err(Error::failed(format!(
                "there is no {RUNTIME_UNIT}; install containerd, or leave out `images`"
            )));
        }
        let restarted = if self.kubelet.is_active() {
            systemd.act_alone("restart", RUNTIME_UNIT, timeout)
        } else {
            systemd.act("restart", RUNTIME_UNIT, timeout)
        };
        restarted.map_err(|error| with_runtime_log(&error, systemd))
    }
}

pub fn with_runtime_log(error: &Error, systemd: &dyn Systemd) -> Error {
    systemd.with_log(&error.to_string(), RUNTIME_UNIT)
}
