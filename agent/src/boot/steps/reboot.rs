//! A hook's `reboot`. The hook is durably done before the machine goes down, so it cannot make a loop.

use crate::base::error::{Error, Result};
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::boot::state::{Phase, Records, Verdict, this_boot};
use crate::host::console;

/// Before the hook runs: something has to take the boot up again.
pub fn check_unit(hook: &str, machine: &Machine) -> Result<()> {
    match machine.systemd.show_one("nodeboot.service")?.get("UnitFileState") {
        "enabled" => Ok(()),
        _ => Err(Error::failed(format!(
            "nothing would go on after the reboot of the hook `{hook}`; enable nodeboot.service, as `nodeboot install` does"
        ))),
    }
}

pub fn is_due(records: &Records) -> bool {
    records.session.has(this_boot::REBOOT_DUE)
}

/// No reporter is told: the boot has neither failed nor ended.
pub fn begin(machine: &Machine, records: &mut Records, progress: &mut Progress) -> Result<Verdict> {
    progress.status.rebooting = true;
    progress.publish();
    progress.say(Verdict::REBOOTING);
    console::print(&machine.root, Verdict::REBOOTING);
    // For cloud-init's call of the stub, which joins this run.
    records.session.phase = Phase::Rebooting;
    let begun = records.save_session().and_then(|()| machine.systemd.reboot());
    progress.status.rebooting = begun.is_ok();
    begun.map(|()| Verdict::success(Verdict::REBOOTING))
}
