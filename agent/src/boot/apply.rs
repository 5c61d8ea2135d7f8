//! `apply` and `rollback`: a configured node takes another revision, wholly or not at all.

use std::collections::BTreeSet;

use super::candidate::Candidate;
use super::entry::request::identify_if_possible;
use super::machine::Target;
use super::order::{ORDER, StepAction};
use super::perform::WrittenChange;
use super::reach::Reach;
use super::report::LastBoot;
use super::report::Step;
use super::report::progress::count;
use super::run::Run;
use super::state::{Asked, Phase, Proposal, Revision, State, Verdict, once, read_manifest, this_boot};
use super::steps::write::{self, Effects};
use super::steps::{going_back, hooks, kubelet, pods, reboot, warm_pool};
use super::terms::{Fetches, Terms};
use super::{resume, verdict};
use crate::base::digest::measure;
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::config::spec::{Merge, effect};
use crate::desired::given::{DocumentLocation, agents};
use crate::desired::kube::KUBELET_UNIT;
use crate::desired::model::{Audience, Startup};
use crate::host::store::Lock;
use crate::remote::load::ParsedUserData;
use crate::write::changes::{self, Changes, Removes, Rules};
use crate::write::commit::{self, Staged};
use crate::write::manifest::Manifest;
use crate::write::undo::UndoEntry;

pub struct Update {
    pub user_data: Option<String>,
    pub config: Option<String>,
    pub prune: bool,
    pub force: bool,
    /// A boot that leaves a warm pool has started this `apply`, and that boot does the reporting.
    pub is_leaving_pool: bool,
}

/// Where the node's boot stands as a change comes to it.
#[derive(Clone, Copy, PartialEq)]
enum BootProgress {
    Booted,
    /// It has failed or was killed, or there has been none, so the change finishes it.
    Down,
    /// Another process is at it, and will run the hooks and start kubelet.
    UnderWay,
    /// It waits in a warm pool, and will start kubelet and run the post hooks.
    Warm,
}

/// The exit status. What went wrong in a step has been reported; an `Err` is from before the first.
pub fn apply(update: &Update, target: &Target) -> Result<u8> {
    let (mut run, _alive) = begin(target)?;
    if update.is_leaving_pool {
        run.machine.with_reports = false;
    }
    Ok(change(&mut run, |run| {
        let Some(uri) = update.user_data.as_ref().or(update.config.as_ref()) else {
            return propose(run, &Asked::Again, Rules::of_apply(update.prune, update.force));
        };
        let config = ParsedUserData::open(uri, &run.machine.aws)?;
        warn_of_another_agent(&config);
        let asked = if update.user_data.is_some() { Asked::Stub(&config, uri) } else { Asked::Layer(&config, uri) };
        propose(run, &asked, Rules::of_apply(update.prune || asked.replaces_the_stub(), update.force))
    }))
}

/// Without a `number`, the revision before the current one.
pub fn rollback(number: Option<u32>, force: bool, target: &Target) -> Result<u8> {
    let (mut run, _alive) = begin(target)?;
    let revision = choose_revision(&run.records.state, number)?.clone();
    Ok(return_to(&mut run, &revision, force))
}

/// Makes an earlier `revision` the current one again, and gives the exit status.
pub(super) fn return_to(run: &mut Run, revision: &Revision, force: bool) -> u8 {
    change(run, |run| {
        tracing::info!("going back to revision {}", revision.number);
        revision.name_in(&mut run.progress.status);
        let proposal = Proposal::of_revision(&run.records.state, revision, &run.machine.aws, &run.machine.root)?;
        Ok((proposal, Terms { rules: Rules::of_apply(true, force), is_exact: true, fetches: Fetches::Everything }))
    })
}

/// `run --config` on a configured node, by a run that has the lock. `config` is what `uri` holds.
pub fn run_config(run: &mut Run, config: Result<ParsedUserData>, uri: &str, force: bool) -> u8 {
    run.records.state = State::read(&run.machine.root).ok().flatten().unwrap_or_default();
    tracing::info!("this node is configured, so this is a `nodeboot apply` that removes nothing");
    change(run, |run| {
        propose(run, &Asked::Run(&config?, uri), Rules { removes: Removes::Nothing, ..Rules::of_apply(false, force) })
    })
}

/// Takes the locks, takes back any change that was cut short, and reads the state.
pub(super) fn begin(target: &Target) -> Result<(Run, Lock)> {
    let mut run = Run::new(target, false)?;
    let alive = run.machine.store.share(paths::ALIVE_LOCK)?;
    run.coordinator.lock(&mut run.records.session)?;
    run.recover()?;
    identify_if_possible(target, &mut run.machine, &mut run.progress)?;
    let state = State::of_instance(&run.machine.root, run.machine.instance.id.as_deref())?;
    run.records.state = state.ok_or_else(|| {
        Error::failed("this node has not been configured, so there is nothing to update; use `nodeboot run`")
    })?;
    Ok((run, alive))
}

fn choose_revision(state: &State, number: Option<u32>) -> Result<&Revision> {
    let Some(number) = number else {
        let none = || Error::failed("this node has had only one revision, so there is none to go back to");
        return state.earlier.last().ok_or_else(none);
    };
    state.revisions().find(|revision| revision.number == number).ok_or_else(|| {
        let known = Vec::from_iter(state.revisions().map(|revision| revision.number.to_string())).join(", ");
        Error::failed(format!("this node has no revision {number}, only {known}; see `nodeboot history`"))
    })
}

pub(super) fn propose(run: &Run, asked: &Asked, rules: Rules) -> Result<(Proposal, Terms)> {
    let proposal = Proposal::of_change(&run.records.state, asked, &run.machine.aws, &run.machine.root)?;
    Ok((proposal, Terms { rules, is_exact: false, fetches: Fetches::Everything }))
}

fn warn_of_another_agent(config: &ParsedUserData) {
    let pinned = agents::pinned(config).into_iter().find(|agent| agent.architecture == std::env::consts::ARCH);
    let Some(pinned) = pinned else { return };
    let running_hash = std::fs::File::open("/proc/self/exe").and_then(measure).map(|(_, hash)| hex::encode(hash));
    if running_hash.is_ok_and(|hash| hash != pinned.sha256) {
        tracing::warn!(
            "the loader pins another agent ({:.12}), and `apply` never changes the agent; replace the node to get that one",
            pinned.sha256
        );
    }
}

/// Takes what `propose` gives, goes back if anything fails, and gives the exit status.
pub(super) fn change(run: &mut Run, propose: impl FnOnce(&mut Run) -> Result<(Proposal, Terms)>) -> u8 {
    run.is_change = true;
    let earlier = run.records.state.applied.startup.as_ref().map(Audience::from).unwrap_or_default();
    run.audience = earlier.clone();
    Run::set_listeners(run.listeners());
    verdict::begin_apply(run);
    run.progress.begin(Step::Load);
    let outcome = run.machine.aws.with(&earlier.network).and_then(|aws| {
        run.machine.aws = aws;
        let (proposal, terms) = propose(run)?;
        take_proposal(run, proposal, terms)
    });
    let outcome = outcome.map_err(|error| {
        run.progress.say("going back");
        let aftermath = match run.go_back() {
            Ok(went) => went.unwrap_or_default().describe(),
            Err(stuck) => format!("\n{stuck}"),
        };
        run.audience.reporters.merge(earlier.reporters);
        error.followed_by(&aftermath)
    });
    if reboot::is_due(&run.records) {
        tracing::warn!("a hook asks for a reboot, which `apply` leaves to you; the hooks after it run on that boot");
    }
    verdict::of_apply(run, outcome)
}

/// Says whether the change has finished a boot. After an error, the undo log has all that was done.
fn take_proposal(run: &mut Run, proposal: Proposal, terms: Terms) -> Result<bool> {
    let mut boot = boot_progress(run);
    let mut state = State { base: proposal.base.clone(), ..run.records.state.clone() };
    state.input = proposal.documents.digest.clone().unwrap_or_default();
    if state.base == DocumentLocation::UserData {
        state.user_data = Some(state.input.clone());
    }
    let candidate = run.resolve(proposal, terms)?;
    let (manifest, change) = write_tentatively(run, &candidate, state, boot)?;
    let startup = &candidate.desired.startup;
    let mut has_run_all_actions = true;
    for action in ORDER {
        if action == StepAction::Pool
            && boot == BootProgress::Down
            && warm_pool::is_warm(startup, &run.machine, &run.records)?
        {
            warm_pool::enter(&run.coordinator, &mut run.records)?;
            boot = BootProgress::Warm;
        }
        let leaves_the_rest_to_a_boot = match (action, boot) {
            (StepAction::Scripts, BootProgress::UnderWay) | (StepAction::Pool, BootProgress::Warm) => true,
            (StepAction::Pool, BootProgress::Down) => reboot::is_due(&run.records),
            _ => false,
        };
        if leaves_the_rest_to_a_boot {
            has_run_all_actions = false;
            run.touched.confirm(startup.kubelet.timeout, run.machine.systemd)?;
            break;
        }
        run.perform(action, startup, Some(&change))?;
    }
    let finishes_boot = has_run_all_actions && boot == BootProgress::Down;
    if finishes_boot {
        run.records.session.phase = Phase::Ended(Verdict::success("`nodeboot apply` has finished the boot"));
    }
    keep_degraded_files(run, &change.paths);
    make_current(run, &candidate, &manifest)?;
    if matches!(boot, BootProgress::UnderWay | BootProgress::Warm) {
        tracing::warn!(
            "this node's boot has not ended, so kubelet and the post hooks are left to it; see `systemctl status nodeboot`"
        );
    }
    if boot == BootProgress::Warm {
        run.coordinator.hand_over_to_unit().map(drop).or_warn();
    }
    Ok(finishes_boot)
}

fn boot_progress(Run { coordinator, records, .. }: &Run) -> BootProgress {
    match &records.session.phase {
        Phase::Warm => BootProgress::Warm,
        Phase::AwaitingChecks => BootProgress::Booted,
        Phase::Rebooting => BootProgress::UnderWay,
        Phase::NotBegun | Phase::Working if coordinator.is_unit_at_work() => BootProgress::UnderWay,
        Phase::Ended(verdict) if verdict.exit_status == 0 && !coordinator.is_holding() => BootProgress::Booted,
        _ => BootProgress::Down,
    }
}

/// The write step. From here on `run.records` are the candidate's, and the disk's are still the current revision's.
fn write_tentatively(
    run: &mut Run,
    candidate: &Candidate,
    mut state: State,
    boot: BootProgress,
) -> Result<(Manifest, WrittenChange)> {
    let Run { machine, coordinator, progress, records, undo, .. } = run;
    let root = machine.root.clone();
    let startup = &candidate.desired.startup;
    let mut changes = Changes::new(&root, &candidate.desired, &candidate.manifest, candidate.rules)?;
    changes.refuse_conflicts()?;
    let reach = Reach::of(&changes, &records.state, &machine.aws)?;
    reach.refuse()?;
    for (field, effect) in effect::changed(&records.state.applied.deferred, &candidate.applied.deferred) {
        tracing::warn!("{field} has changed, which takes effect {effect}");
    }
    let mut new_keys = candidate.enter_into(&mut state, &changes);
    new_keys.extend(reach.hooks.keys().cloned());
    state.done.retain(|key| !reach.hooks.contains_key(key));
    let changed = log_changes(&changes);
    let stale = BTreeSet::from_iter(reach.restarts.keys().cloned());
    for (unit, cause) in &reach.restarts {
        tracing::info!("{unit} reads {cause}");
    }
    let paths = changes.written().map(String::from).collect();
    let is_empty = changed == 0 && new_keys.is_empty();

    let mut was_at_level = false;
    let mut pods = Vec::new();
    if machine.has_services() && (!is_empty || boot != BootProgress::Booted) {
        let touched = units_to_touch(startup, &new_keys, &stale, boot).chain(reach.reloads.keys().map(String::as_str));
        undo.note(going_back::units_before(touched, machine.systemd)?)?;
        if boot == BootProgress::Booted {
            let restarts_any = !stale.is_empty()
                || !reach.reloads.is_empty()
                || !reach.pods.is_empty()
                || new_keys.iter().any(|key| key.starts_with("unit/"));
            if restarts_any
                && !stale.contains(KUBELET_UNIT)
                && let Some(earlier) = &records.state.applied.startup
            {
                was_at_level = kubelet::is_at_level(earlier, machine);
            }
            if !reach.pods.is_empty() && machine.systemd.show_one(KUBELET_UNIT)?.is_active() {
                pods = pods::prepare(&reach.pods, undo)?;
            }
        }
    }
    undo.note(coordinator.is_holding().then_some(UndoEntry::Held))?;
    records.is_tentative = true;
    if records.state.input != state.input || records.session.is_new() {
        records.session.turn_to(Some(state.input.clone()));
    }
    records.state = state;
    records.session.stale_units.extend(stale);
    records.session.done.retain(|key| !new_keys.contains(key));
    records.session.mark(this_boot::FILES);
    if hooks::are_any_due(startup, machine, records) {
        records.expect_edits_to(&mut changes.manifest);
    }

    let effects = Effects::of(&changes, false);
    let (staged, manifest) = commit::stage(changes, &candidate.staging, undo)?;
    staged.flush(undo)?.place()?;
    effects.put_in_force(machine, Some(undo), progress)?;
    machine.secrets.learn(&root, &manifest, startup.secrets());
    progress.end(count(changed, "change"));

    let tasks = startup.tasks.iter().filter(|task| task.is_due(&new_keys, &paths)).cloned().collect();
    let has_to_join = machine.has_services() && kubelet::due_command(startup, records).is_some();
    let starts_kubelet = boot == BootProgress::Down || (boot == BootProgress::Booted && has_to_join);
    Ok((manifest, WrittenChange { new_keys, paths, tasks, reach, pods, is_empty, starts_kubelet, was_at_level }))
}

/// A file that the boot could not put in force is tried again only once it is written again.
fn keep_degraded_files(Run { machine, progress, .. }: &mut Run, written: &BTreeSet<String>) {
    let earlier = LastBoot::as_written(&machine.root).ok().flatten().map(|boot| boot.status.degraded);
    for degraded in earlier.into_iter().flatten().filter(|degraded| degraded.name.starts_with('/')) {
        if degraded.name.split(", ").all(|path| !written.contains(path) && machine.root.exists(path)) {
            progress.degrade(degraded.name, degraded.reason);
        }
    }
}

fn units_to_touch<'a>(
    startup: &'a Startup,
    new_keys: &'a BTreeSet<String>,
    stale: &'a BTreeSet<String>,
    boot: BootProgress,
) -> impl Iterator<Item = &'a str> {
    let orders = &startup.units;
    // A change that finishes a boot also gives the orders that have not changed.
    let boot_orders: [&[String]; 3] =
        if boot == BootProgress::Down { [&orders.start, &orders.restart, &orders.stop] } else { [&[]; 3] };
    let ordered = new_keys.iter().filter_map(|key| key.strip_prefix("unit/"));
    ordered.chain(stale.iter().chain(boot_orders.into_iter().flatten()).map(String::as_str))
}

/// Makes the candidate the current revision. Once the undo log is closed, nothing can fail the change.
fn make_current(
    Run { machine, records, undo, .. }: &mut Run,
    candidate: &Candidate,
    manifest: &Manifest,
) -> Result<()> {
    if records.session.phase != Phase::Warm {
        records.state.done.remove(once::WARM);
    }
    let mut staged = Staged::new(&machine.root, &candidate.staging, Vec::new())?;
    write::add_records(&mut staged, &records.state, manifest)?;
    staged.flush(undo)?.place()?;
    undo.close()?;

    records.is_tentative = false;
    records.save_session().or_warn();
    records.collect_garbage(manifest).or_warn();
    if records.expects_edits() {
        read_manifest(&machine.root).and_then(|mut manifest| records.record_edits(&mut manifest)).or_warn();
    }
    resume::warn_of_secrets_that_a_reboot_lacks(&records.state);
    Ok(())
}

/// Logs each account and path that changes, and says how many there are.
fn log_changes(changes: &Changes) -> usize {
    let accounts = changes
        .accounts
        .iter()
        .map(|change| (change.action, format!("the {} {}", change.account.kind(), change.account.name())));
    let paths = changes.paths.iter().filter(|change| change.is_shown() && change.action != changes::Action::Keep);
    let mut count = 0;
    for (action, what) in accounts.chain(paths.map(|change| (change.action, change.path.clone()))) {
        let verb = match action {
            changes::Action::Keep | changes::Action::Unknown => continue,
            changes::Action::Create => "creating",
            changes::Action::Remove => "removing",
            _ => "updating",
        };
        tracing::info!("{verb} {what}");
        count += 1;
    }
    count
}
