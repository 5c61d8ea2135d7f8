//! `run`: a boot, from the call to its verdict, and the tries that follow a failure outside the node.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::entry::cloud_init;
use super::entry::coordinator::Waited;
use super::entry::request::{self, Given, Request};
use super::machine::Target;
use super::order::{ORDER, StepAction};
use super::prepare::{self, Prepared};
use super::report::{LastBoot, Step, launch};
use super::run::Run;
use super::state::{Attempts, Phase, Session, State, Verdict, once, read_manifest};
use super::steps::warm_pool;
use super::steps::{authority, images, reboot};
use super::verdict::{self, Ending};
use super::{apply, resume};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::desired::given::DocumentLocation;
use crate::desired::model::Startup;
use crate::host::Store;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// The exit status. What went wrong in a step has been reported; an `Err` is from before the first.
pub fn boot(request: &Request, target: &Target, force: bool) -> Result<u8> {
    let _alive = Store::open(&target.root)?.share(paths::ALIVE_LOCK)?;
    // With jitter, since a fleet that failed together must not come back together.
    let policy = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).with_jitter();
    let mut pauses = policy.without_max_times().build();
    let mut verdict = attempt(request, target, force, Try::First)?;
    while verdict.is_retried && *request == Request::Unit {
        let pause = pauses.next().unwrap_or(LONGEST_PAUSE);
        tracing::info!("trying again in {} s", pause.as_secs());
        std::thread::sleep(pause);
        verdict = attempt(request, target, false, Try::Later)?;
    }
    Ok(verdict.exit_status)
}

#[derive(PartialEq)]
enum Try {
    First,
    /// After a pause, in the same process.
    Later,
}

/// One try at a boot.
struct BootAttempt<'a> {
    run: Run,
    request: &'a Request,
    target: &'a Target,
    /// This boot's failure has been reported, and this is one more try.
    is_retry: bool,
}

/// What comes of a pass through `ORDER`.
enum PassOutcome {
    Ended(Ending),
    /// cloud-init's scripts have added to the configuration, or have run the agent themselves.
    Outdated,
}

fn attempt(request: &Request, target: &Target, force: bool, which: Try) -> Result<Verdict> {
    let mut boot = BootAttempt { run: Run::new(target, *request == Request::Unit)?, request, target, is_retry: false };
    boot.run.coordinator.begin(request.is_user_data(), which == Try::Later)?;
    let ending = boot.steps(force);
    let verdict = verdict::of_boot(&mut boot.run, ending, boot.is_retry);
    if !boot.run.is_change && !reboot::is_due(&boot.run.records) {
        boot.after_the_verdict(&verdict).or_warn();
        if verdict.exit_status == 0 {
            let Run { machine, coordinator, progress, pulls, .. } = &mut boot.run;
            images::finish_after_verdict(pulls, machine, coordinator, progress).or_warn();
        }
    }
    Ok(verdict)
}

impl BootAttempt<'_> {
    fn steps(&mut self, mut force: bool) -> Result<Ending> {
        let run = &mut self.run;
        let request = self.request;
        let target = self.target;
        let mut named = None;
        if let Request::Script(path) = request {
            match request::for_script(path, target, &mut run.machine, &run.coordinator, &mut run.progress)? {
                Ok(given) => named = Some(Ok(given)),
                Err(verdict) => return Ok(Ending::Joined(verdict)),
            }
        }
        let joins = run.coordinator.lock(&mut run.records.session)? || named.is_some();
        // Its failure is told later, once the reporters are known.
        let mut recovered = run.recover();
        if let Request::Config(uri) = request
            && run.machine.root.exists(paths::STATE)
        {
            named = Some(request::for_config(uri, target, &mut run.machine, &mut run.progress));
        }
        if let Request::Config(uri) | Request::Script(uri) = request
            && let Some(given) = named.take_if(|given| prepare::is_a_change(given, force, &run.machine))
        {
            let config = recovered.and(given).map(|given| given.config);
            return Ok(Ending::Changed(apply::run_config(run, config, uri, force)));
        }

        self.is_retry = *request == Request::Unit && run.records.session.retried_failure().is_some();
        // Nothing empties a folder's /run, so there each run stands for a boot of its own.
        if !run.machine.has_services() && !joins && !self.is_retry {
            run.records.session = Session::default();
        }
        let earlier =
            if run.machine.has_services() { LastBoot::as_written(&run.machine.root).ok().flatten() } else { None };
        if run.records.session.is_new() && !self.is_retry {
            run.progress.publish();
        }
        run.progress.begin(Step::Load);
        let read = || request::read(request, target, &mut run.machine, &mut run.progress);
        let given = named.unwrap_or_else(read);
        if run.machine.has_services() {
            let status = &mut run.progress.status;
            let earlier = earlier.map(|boot| boot.status);
            status.launch = launch::stretches(&run.machine.root, status, earlier, run.machine.aws.pending_since());
        }
        let mut given = given?;
        given.joins |= joins && !matches!(request, Request::Script(_));
        run.coordinator.is_from_a_script = request.is_from_a_script() && given.location == DocumentLocation::UserData;
        run.has_scripts = given.config.scripts().next().is_some();
        request.record_call(&run.machine, false)?;
        loop {
            let prepared = prepare::prepare(&mut self.run, request, &given, recovered, force, self.is_retry);
            // Both count only for the first pass.
            recovered = Ok(());
            force = false;
            let startup = match prepared? {
                Prepared::Ended(ending) => return Ok(ending),
                Prepared::Node(startup) => *startup,
            };
            if !self.is_retry {
                verdict::tell_of_start(&mut self.run);
            }
            if let PassOutcome::Ended(ending) = self.pass(startup, &mut given)? {
                return Ok(ending);
            }
        }
    }

    fn pass(&mut self, mut startup: Startup, given: &mut Given) -> Result<PassOutcome> {
        let joined = |verdict| Ok(PassOutcome::Ended(Ending::Joined(verdict)));
        for action in ORDER {
            self.run.perform(action, &startup, None)?;
            if action == StepAction::Scripts && self.await_scripts(given)? {
                return Ok(PassOutcome::Outdated);
            }
            let Run { machine, coordinator, progress, records, pulls, .. } = &mut self.run;
            let revised = match action {
                StepAction::PreHooks | StepAction::PostHooks if reboot::is_due(records) => {
                    return joined(reboot::begin(machine, records, progress)?);
                }
                StepAction::Pool => match warm_pool::wait(&startup, pulls, machine, coordinator, records, progress)? {
                    Waited::Not => None,
                    Waited::Here => Some(self.take_up_again()?),
                    Waited::Elsewhere(verdict) => return joined(verdict),
                },
                StepAction::CloudInit if !startup.check.is_empty() => match self.await_cloud_init()? {
                    Waited::Not => None,
                    Waited::Here => Some(self.take_up_again()?),
                    Waited::Elsewhere(verdict) => return joined(verdict),
                },
                StepAction::Authority if authority::is_outdated(&startup, machine) => {
                    resume::renew(&mut self.run, "the cluster's CA was not looked up again")
                }
                _ => None,
            };
            if let Some(revised) = revised {
                startup = revised;
            }
        }
        Ok(PassOutcome::Ended(Ending::Done))
    }

    /// The commands of a packed cloud-config come after the stub, so that has to end before they can.
    fn await_cloud_init(&mut self) -> Result<Waited> {
        let Run { machine, coordinator, progress, records, has_deliveries, .. } = &mut self.run;
        if !*has_deliveries || cloud_init::has_finished(machine) {
            return Ok(Waited::Not);
        }
        if !coordinator.has_unit() {
            tracing::warn!("without nodeboot.service, the checks cannot wait for cloud-init's commands");
            return Ok(Waited::Not);
        }
        progress.add(Step::Check);
        progress.begin(Step::Check);
        progress.say("waiting for cloud-init's commands");
        records.session.phase = Phase::AwaitingChecks;
        records.save_session()?;
        coordinator.release_locks();
        if coordinator.hand_over_to_unit()? {
            return Ok(Waited::Elsewhere(Verdict::success(Verdict::AWAITING_CHECKS)));
        }
        let waited = progress.waiting(|| cloud_init::await_end(machine));
        let taken = coordinator.take_over(Phase::AwaitingChecks, records)?;
        waited.map(|()| taken)
    }

    /// After a wait without the lock, in which an `apply` may have succeeded, failed or been killed.
    fn take_up_again(&mut self) -> Result<Startup> {
        let run = &mut self.run;
        run.recover()?;
        let root = &run.machine.root;
        let instance = run.machine.instance.id.as_deref();
        run.records.state = State::of_instance(root, instance)?.unwrap_or_default();
        run.progress.status.last_apply = Attempts::read(root, instance).last;
        warm_pool::leave(&mut run.records)?;
        let startup = resume::current_startup(run)?;
        run.machine.secrets.learn(&run.machine.root, &read_manifest(&run.machine.root)?, startup.secrets());
        Ok(startup)
    }

    /// The lock is not held meanwhile. Says whether the scripts changed anything, so that the node must be prepared again.
    fn await_scripts(&mut self, given: &mut Given) -> Result<bool> {
        let run = &mut self.run;
        let request = self.request;
        if *request == Request::Unit
            && given.config.scripts().next().is_some()
            && !run.records.is_done(once::CLOUD_INIT)
        {
            let Run { machine, coordinator, progress, records, .. } = run;
            cloud_init::await_scripts(given, request, machine, coordinator, &mut records.session, progress)?;
            run.recover()?;
            given.config.for_cloud_init.clear();
            given.joins = true;

            let input = given.documents(request, &run.machine)?.digest;
            let session = &run.records.session;
            let is_open = session.is_about(input.as_deref())
                && session.verdict().is_none_or(|verdict| self.is_retry && verdict.is_retried);
            let is_same = |now: &State| {
                Some(&now.input) == input.as_ref()
                    && now.current.number == run.records.state.current.number
                    && !now.done.contains(once::AWAITS_CALL)
            };
            match State::read(&run.machine.root)? {
                Some(now) if is_open && is_same(&now) => run.records.state = now,
                _ => return Ok(true),
            }
            run.records.record(once::CLOUD_INIT)?;
        }
        cloud_init::refuse_failed_scripts(&run.machine, &mut run.records)?;
        Ok(false)
    }

    /// Leaves the next try to the unit, and records the edits of the hooks and of the scripts that come after the stub.
    fn after_the_verdict(&mut self, verdict: &Verdict) -> Result<()> {
        let Run { machine, coordinator, records, has_scripts, .. } = &mut self.run;
        if verdict.is_retried {
            if self.request.is_from_a_script() {
                cloud_init::note_failed_call(machine)?;
                coordinator.release_locks();
                coordinator.hand_over_to_unit()?;
            }
            coordinator.announce_written();
        }
        if !records.expects_edits() || !coordinator.has_lock() {
            return Ok(());
        }
        if *has_scripts && !cloud_init::has_finished(machine) {
            // Only the unit waits for the scripts. Otherwise the next command that reads the manifest records
            // their edits.
            if *self.request != Request::Unit || verdict.exit_status != 0 {
                return Ok(());
            }
            coordinator.release_locks();
            cloud_init::await_end(machine)?;
            coordinator.lock(&mut records.session)?;
        }
        // An `apply` that was killed meanwhile has left files that are nobody's edits.
        if !machine.root.exists(paths::STATE) || machine.root.exists(paths::UNDO) {
            return Ok(());
        }
        records.record_edits(&mut read_manifest(&machine.root)?)
    }
}
