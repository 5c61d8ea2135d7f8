//! The check step: the user's own word on whether the node works.

use std::time::{Duration, Instant};

use super::hooks;
use crate::base::error::Result;
use crate::base::waiting::Waiting;
use crate::boot::machine::Machine;
use crate::boot::report::progress::{Progress, count};
use crate::boot::report::{Outcome, Step};
use crate::boot::state::Records;
use crate::config::spec::Timeout;
use crate::desired::model::{Command, Startup};

const PAUSE: Duration = Duration::from_secs(1);

/// `is_due` unless it is an `apply` that has changed nothing.
pub fn run(
    is_due: bool,
    startup: &Startup,
    machine: &mut Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<()> {
    if startup.check.is_empty() {
        return Ok(());
    }
    progress.add(Step::Check);
    if let Some(why) = machine.skips(Step::Check) {
        progress.skip(Step::Check, why);
        return Ok(());
    }
    if !is_due {
        progress.skip(Step::Check, "nothing has changed");
        return Ok(());
    }
    progress.begin(Step::Check);
    hooks::learn_secrets(machine, records);
    records.expect_edits()?;
    for check in &startup.check {
        let started = progress.now_ms();
        if check.is_withheld {
            let reason = "it holds a secret, and its document could not be read again; run `nodeboot apply`";
            progress.degrade(format!("the check `{}`", check.name), reason);
            hooks::note(check, Outcome::Skipped, started, reason.into(), progress);
            continue;
        }
        progress.say(&format!("running the check {}", check.name));
        let outcome = run_until_it_passes(check, startup, machine);
        hooks::note_outcome(check, &outcome, started, progress);
        match outcome {
            Err(error) if check.may_fail => tracing::warn!("going on, although {error}"),
            outcome => outcome?,
        }
    }
    progress.end(count(startup.check.len(), "check"));
    Ok(())
}

fn run_until_it_passes(check: &Command, startup: &Startup, machine: &Machine) -> Result<()> {
    let started = Instant::now();
    let variables = startup.variables();
    let time_left = || check.timeout.0.saturating_sub(started.elapsed());
    let what = format!("the check `{}` did not pass within {}: it", check.name, check.timeout);
    let waiting = Waiting::for_hook(&check.name, check.timeout.0);
    let mut outcome = hooks::run_command(check, &what, &variables, machine);
    while let Err(error) = &outcome
        && time_left() > PAUSE
    {
        waiting.note(error.to_string().replacen(&what, "it", 1));
        std::thread::sleep(PAUSE);
        let again =
            hooks::run_command(&Command { timeout: Timeout(time_left()), ..check.clone() }, &what, &variables, machine);
        // An attempt that the deadline has cut short says less than the one before.
        if again.is_ok() || !time_left().is_zero() {
            outcome = again;
        }
    }
    outcome
}
