//! `apply`: a live node takes its configuration as it is now.

use std::collections::BTreeSet;

use super::interruption::Listeners;
use super::machine::Target;
use super::progress::count;
use super::request::identify_if_possible;
use super::run::Run;
use super::{activations, cloud_init, cluster, configure, discovery, hooks, images, kubelet, tasks, units, verdict};
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::boot::report::Step;
use crate::boot::state::{Base, State, StoredStartup, Text, Verdict};
use crate::config::spec::Merge;
use crate::desired::activation::Activations;
use crate::desired::given::Documents;
use crate::desired::model::Startup;
use crate::desired::task::Stage;
use crate::host::systemd;
use crate::write::changes::{Action, Changes, Rules};
use crate::write::commit::Placed;
use crate::write::disks::InUse;

pub struct Update {
    pub config: Option<String>,
    pub prune: bool,
    pub force: bool,
}

/// The exit status. What went wrong in a step has been reported; an `Err` is from before the first.
pub fn apply(update: &Update, target: &Target) -> Result<u8> {
    let mut run = Run::new(target, false)?;
    let _alive = run.machine.store.share(paths::ALIVE_LOCK)?;
    run.coordinator.lock(&mut run.records.session)?;
    identify_if_possible(&mut run, target)?;
    let state = State::read(&run.machine.root)?.filter(|state| state.instance_id == run.machine.instance.id);
    let state = state.ok_or_else(|| {
        Error::failed("this node has not been configured, so there is nothing to update; use `nodeboot run`")
    })?;
    let earlier =
        if let StoredStartup::Plain(startup) = &state.startup { *startup.clone() } else { Startup::default() };
    run.progress.publish();
    run.progress.begin(Step::Load);
    run.startup = earlier.clone();
    Listeners::new(&run.machine, &earlier, Vec::new()).register();
    let outcome = steps(&mut run, state, update, &earlier);
    if outcome.is_err() {
        run.startup.report.merge(earlier.report);
    }
    if run.records.session.awaits_reboot {
        tracing::warn!("a hook asks for a reboot, which `apply` leaves to you; the hooks after it run on that boot");
    }
    let exit_status = verdict::of_apply(&mut run, outcome);
    cloud_init::settle(&run).or_warn();
    Ok(exit_status)
}

/// How far `up_to_kubelet` has come.
enum Reached {
    /// `None` if it was not restarted.
    Kubelet(Option<kubelet::Started>),
    /// The rest is for a boot that is still under way.
    UnfinishedBoot,
}

fn steps(run: &mut Run, mut state: State, update: &Update, earlier: &Startup) -> Result<()> {
    let (root, rules) = (run.machine.root.clone(), Rules::of_apply(update.prune, update.force));
    let documents = Documents::of_node(&state, update.config.as_deref(), &run.machine.aws, &root)?;
    let resolved = configure::resolve(run, &documents, &mut state, rules, InUse::Refuse)?;
    let has_new_user_data = state.base == Base::UserData && state.user_data != documents.digest();
    state.input = documents.digest().unwrap_or_default();
    state.layer = documents.layer.iter().map(Text::from).collect();
    if has_new_user_data {
        state.user_data = documents.digest();
    }
    let news = configure::describe(run, &mut state, &resolved, &[])?;
    let changes = Changes::new(&root, &resolved.desired, &resolved.manifest, rules)?;
    changes.refuse_conflicts()?;
    let (changed, activations, is_held) = (log(&changes), changes.activations(false), run.coordinator.is_holding());
    if !is_held {
        let written = changes.written().map(String::from).collect();
        run.startup.tasks.retain(|task| task.is_due(&news, &written));
    }

    // Noted first, so that if this run is cut short the next one still restarts them.
    run.records.session.stale_units.extend(changes.stale_units());
    run.records.session.done.retain(|key| !news.contains(key));
    run.records.save_session()?;
    let placed = configure::place(run, changes, &state, &resolved.staging, false)
        .inspect_err(|_| forget_stale(run, resolved.manifest.is_unfinished))?;
    run.progress.end(count(changed, "change"));
    (run.records.state, run.records.session.has_files) = (state, true);
    if has_new_user_data {
        run.records.session.turn_to(documents.digest());
    }

    let reached = if kubelet::has_new_files(&run.records.session) && !is_held && run.machine.has_services() {
        try_kubelet(run, placed, &news, &activations, earlier)?
    } else {
        placed.finish(&run.machine.store, &run.startup)?;
        up_to_kubelet(run, &news, is_held)?
    };
    if let Reached::Kubelet(started) = reached {
        after_kubelet(run, started, is_held)?;
    }
    run.records.save_session()
}

/// The new files stay only once kubelet has come up with them.
fn try_kubelet(
    run: &mut Run,
    placed: Placed,
    news: &BTreeSet<String>,
    activations: &Activations,
    earlier: &Startup,
) -> Result<Reached> {
    let stale = run.records.session.stale_units.clone();
    run.records.is_tentative = true;
    match up_to_kubelet(run, news, false) {
        Ok(reached) => {
            placed.finish(&run.machine.store, &run.startup)?;
            run.records.is_tentative = false;
            run.records.save_state().map(|()| reached)
        }
        Err(error) => {
            drop(placed);
            activations::undo(activations, &run.machine, &mut run.progress);
            Err(roll_back(run, earlier, stale, &error))
        }
    }
}

fn up_to_kubelet(run: &mut Run, news: &BTreeSet<String>, is_held: bool) -> Result<Reached> {
    let Run { machine, progress, records, startup, .. } = run;
    tasks::run(Stage::Written, startup, machine, progress)?;
    progress.begin(Step::Pre);
    units::update(&startup.units, news, machine, &mut records.session, progress)?;
    records.save_session()?;
    let is_under_way =
        is_held && machine.has_services() && (records.session.verdict.is_none() || records.session.is_warm);
    if !is_under_way || records.session.is_warm {
        hooks::run(Step::Pre, startup, machine, records, progress)?;
    }
    if is_under_way {
        tracing::warn!(
            "this node's boot has not ended, so kubelet and the post hooks are left to it; see `systemctl status nodeboot`"
        );
        return Ok(Reached::UnfinishedBoot);
    }
    if is_held && records.session.awaits_reboot {
        return Ok(Reached::UnfinishedBoot);
    }
    if is_held || kubelet::due_command(startup, records).is_some() {
        units::start_early(&startup.units, machine, records, progress)?;
        units::await_early(startup, machine, progress)?;
        cluster::wait(startup, machine, records, progress)?;
        if is_held {
            images::hold_kubelet(run)?;
        }
        let Run { machine, coordinator, progress, records, startup, pulls, .. } = run;
        return kubelet::start(pulls, startup, machine, coordinator, records, progress).map(Reached::Kubelet);
    }
    discovery::discover(startup, machine)?;
    progress.skip(Step::Cluster, "the node has booted");
    kubelet::restart(startup, machine, records, progress).map(Reached::Kubelet)
}

fn after_kubelet(run: &mut Run, started: Option<kubelet::Started>, was_held: bool) -> Result<()> {
    images::update(run)?;
    let Run { machine, progress, records, startup, .. } = run;
    progress.begin(Step::Post);
    hooks::run(Step::Post, startup, machine, records, progress)?;
    kubelet::confirm(started, startup, progress)?;
    units::confirm(startup, machine, progress)?;
    if was_held {
        records.session.verdict = Some(Verdict::success("`nodeboot apply` has finished the boot"));
    }
    Ok(())
}

/// The files are back by now.
fn roll_back(run: &mut Run, earlier: &Startup, stale: BTreeSet<String>, cause: &Error) -> Error {
    let Run { machine, progress, records, startup, .. } = run;
    let failed = progress.current();
    progress.say("putting the earlier files back");
    (records.session.stale_units, records.unsettled_since) = (stale, None);
    let orders = if earlier.membership.is_some() { &earlier.kubelet } else { &startup.kubelet };
    let returned = systemd::reload()
        .and_then(|()| units::update(&earlier.units, &BTreeSet::new(), machine, &mut records.session, progress))
        .and_then(|()| kubelet::bring_back(orders, &mut records.session))
        .and_then(|()| records.save_session());
    progress.blame(failed);
    Error::failed(match returned {
        Ok(()) => format!("{cause}\nThe earlier files are back, and kubelet is running with them"),
        Err(error) => format!("{cause}\nThe earlier files are back, but {error}"),
    })
}

/// Nothing has changed, unless an earlier run was cut short.
fn forget_stale(run: &mut Run, after_a_cut: bool) {
    run.records.unsettled_since = None;
    if !after_a_cut {
        run.records.session.stale_units.clear();
        run.records.save_session().or_warn();
    }
}

/// Says how many there are.
fn log(changes: &Changes) -> usize {
    let accounts = changes
        .accounts
        .iter()
        .map(|change| (change.action, format!("the {} {}", change.account.kind(), change.account.name())));
    let paths = changes.paths.iter().filter(|change| change.is_shown() && change.action != Action::Keep);
    let all = accounts.chain(paths.map(|change| (change.action, change.path.clone())));
    let verb = |action| match action {
        Action::Create => "creating",
        Action::Remove => "removing",
        _ => "updating",
    };
    all.filter(|(action, _)| *action != Action::Keep)
        .inspect(|(action, what)| tracing::info!("{} {what}", verb(*action)))
        .count()
}
