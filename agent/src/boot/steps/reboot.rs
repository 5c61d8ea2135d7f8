//! A hook's `reboot`. The hook is durably done before the machine goes down, so it cannot make a loop.

use super::run::Run;
use crate::base::error::{Error, Result};
use crate::boot::state::Verdict;
use crate::host::{console, systemd};

const REBOOTING: &str = "rebooting, as a hook asks; the boot then goes on";

/// Before the hook runs: something has to take the boot up again.
pub fn check_unit(hook: &str) -> Result<()> {
    match systemd::show_one("nodeboot.service")?.get("UnitFileState") {
        "enabled" => Ok(()),
        _ => Err(Error::failed(format!(
            "nothing would go on after the reboot of the hook `{hook}`; enable nodeboot.service, as `nodeboot install` does"
        ))),
    }
}

/// `None` if the boot is to go on now. No reporter is told: the boot has neither failed nor ended.
pub fn if_due(Run { machine, progress, records, .. }: &mut Run) -> Result<Option<Verdict>> {
    if !records.session.awaits_reboot {
        return Ok(None);
    }
    progress.status.rebooting = true;
    progress.publish();
    progress.say(REBOOTING);
    console::print(&machine.root, REBOOTING);
    // For cloud-init's call of the stub, which joins this run.
    records.session.verdict = Some(Verdict::success(REBOOTING));
    let begun = records.save_session().and_then(|()| systemd::reboot());
    progress.status.rebooting = begun.is_ok();
    begun.map(|()| records.session.verdict.clone())
}
