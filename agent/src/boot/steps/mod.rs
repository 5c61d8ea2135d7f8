//! A boot, and `apply`: their steps in order.

mod activations;
mod apply;
mod authority;
mod cloud_init;
mod cluster;
mod configure;
mod coordinator;
mod daemons;
mod decide;
pub mod deliver;
mod discovery;
mod disks;
mod forget;
mod hooks;
mod images;
mod interruption;
mod kubelet;
mod machine;
mod poll;
mod prepare;
mod progress;
mod pulls;
mod reboot;
mod records;
mod registration;
mod request;
mod required;
mod resume;
mod run;
mod secrets;
mod tasks;
mod units;
mod verdict;
mod warm_pool;
mod write;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

pub use apply::{Update, apply};
pub use forget::forget;
pub use machine::Target;
pub use request::Request;

use self::run::{Ending, Run};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::boot::report::Step;
use crate::boot::state::Verdict;
use crate::desired::task::Stage;
use crate::host::Store;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// The exit status. What went wrong in a step has been reported; an `Err` is from before the first.
pub fn boot(request: &Request, target: &Target, mut force: bool) -> Result<u8> {
    let _alive = Store::open(&target.root)?.share(paths::ALIVE_LOCK)?;
    // With jitter, since a fleet that failed together must not come back together.
    let policy = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).with_jitter();
    let (mut pauses, mut is_retry) = (policy.without_max_times().build(), false);
    loop {
        let verdict = attempt(request, target, std::mem::take(&mut force), std::mem::replace(&mut is_retry, true))?;
        if !verdict.is_retried || *request != Request::Unit {
            return Ok(verdict.exit_status);
        }
        let pause = pauses.next().unwrap_or(LONGEST_PAUSE);
        tracing::info!("trying again in {} s", pause.as_secs());
        std::thread::sleep(pause);
    }
}

fn attempt(request: &Request, target: &Target, force: bool, is_retry: bool) -> Result<Verdict> {
    let mut run = Run::new(target, *request == Request::Unit)?;
    run.coordinator.begin(request.is_user_data(), is_retry)?;
    let ending = steps(&mut run, request, target, force);
    let verdict = verdict::of_boot(&mut run, ending);
    if !run.records.session.awaits_reboot {
        cloud_init::see_out(&mut run, request, &verdict).or_warn();
    }
    if verdict.exit_status == 0 && !run.records.session.awaits_reboot {
        images::see_out(&mut run).or_warn();
    }
    Ok(verdict)
}

fn steps(run: &mut Run, request: &Request, target: &Target, mut force: bool) -> Result<Ending> {
    let mut given = match request::gather(run, request, target)? {
        Ok(given) => given,
        Err(verdict) => return Ok(Ending::Joined(verdict)),
    };
    loop {
        if let Some(ending) = prepare::prepare(run, request, &given, std::mem::take(&mut force))? {
            return Ok(ending);
        }
        verdict::tell_of_start(run);
        let Run { machine, coordinator, progress, records, startup, .. } = run;
        tasks::run(Stage::Written, startup, machine, progress)?;
        coordinator.announce_written();
        progress.begin(Step::Pre);
        units::start_early(&startup.units, machine, records, progress)?;
        // Its scripts may add to the configuration, or run the agent themselves.
        if !cloud_init::await_scripts(run, request, &mut given)? {
            break;
        }
    }
    hooks::prepare(run);
    images::pull_beside_hooks(run)?;
    if let Some(verdict) = reboot::if_due(run)? {
        return Ok(Ending::Joined(verdict));
    }
    if let Some(verdict) = warm_pool::wait(run)? {
        return Ok(Ending::Joined(verdict));
    }
    authority::renew_if_refused(run);
    units::await_early(&run.startup, &run.machine, &mut run.progress)?;
    cluster::wait(&run.startup, &run.machine, &run.records, &mut run.progress)?;
    images::hold_kubelet(run)?;
    let Run { machine, coordinator, progress, records, startup, pulls, .. } = run;
    let kubelet = kubelet::start(pulls, startup, machine, coordinator, records, progress)?;
    progress.begin(Step::Post);
    hooks::run(Step::Post, startup, machine, records, progress)?;
    if let Some(verdict) = reboot::if_due(run)? {
        return Ok(Ending::Joined(verdict));
    }
    kubelet::confirm(kubelet, &run.startup, &mut run.progress)?;
    units::confirm(&run.startup, &run.machine, &mut run.progress)?;
    images::warn_of_failures(run);
    Ok(Ending::Done)
}
