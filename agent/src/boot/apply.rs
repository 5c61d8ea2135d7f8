//! `apply`: a live node takes its configuration as it is now.

use std::collections::BTreeSet;

use super::interruption::Listeners;
use super::machine::Target;
use super::progress::count;
use super::request::identify_if_possible;
use super::run::Run;
use super::{
    activations, cloud_init, cluster, configure, discovery, disks, hooks, images, kubelet, tasks, units, verdict,
};
use crate::changes::{Action, Changes, Rules};
use crate::desired::Startup;
use crate::error::{Error, Result};
use crate::host::disks::InUse;
use crate::host::{Staging, systemd};
use crate::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::paths;
use crate::report::Step;
use crate::resolve::Documents;
use crate::spec::Merge;
use crate::state::{Base, State, StoredStartup, Text, Verdict};
use crate::task::{Stage, Task};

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
    cloud_init::settle(&run).unwrap_or_else(|error| tracing::warn!("{error}"));
    Ok(exit_status)
}

fn steps(run: &mut Run, mut state: State, update: &Update, earlier: &Startup) -> Result<()> {
    let (root, rules) = (run.machine.root.clone(), Rules::of_apply(update.prune, update.force));
    let documents = Documents::of_node(&state, update.config.as_deref(), &run.machine.aws, &root)?;
    let configuration = configure::load(run, &documents)?;
    state.filesystems.extend(disks::mount(run, &configuration.spec.disks(), InUse::Refuse)?);
    let (manifest, staging) = (configure::manifest(run)?, Staging::new(&root)?);
    let desired = configure::fetch(run, &configuration, &staging, &rules.image(&root, &manifest))?;
    let was_about = state.user_data.clone();
    (state.input, state.layer) =
        (documents.digest().unwrap_or_default(), documents.layer.iter().map(Text::from).collect());
    state.user_data = if state.base == Base::UserData { documents.digest() } else { state.user_data };
    let news = configure::describe(run, &mut state, &configuration, &desired, &[])?;
    let changes = Changes::new(&root, &desired, &manifest, rules)?;
    changes.refuse_conflicts()?;
    let (changed, stale, activations) = (log(&changes), changes.stale_units(), changes.activations(false));
    let (is_held, written): (_, BTreeSet<_>) =
        (run.coordinator.is_holding(), changes.written().map(String::from).collect());
    if !is_held {
        run.startup.tasks.clear();
    }
    let is_due =
        |task: &&Task| !is_held && (news.contains(&task.key()) || task.reads.iter().any(|path| written.contains(path)));
    let due: Vec<_> = desired.startup.tasks.iter().filter(is_due).cloned().collect();
    run.startup.tasks.extend(due);

    // Noted first, so that if this run is cut short the next one still restarts them.
    let session = &mut run.records.session;
    session.stale_units.extend(stale);
    session.done.retain(|key| !news.contains(key));
    let (stale, is_at_stake) = (
        session.stale_units.clone(),
        [KUBELET_UNIT, RUNTIME_UNIT].iter().any(|unit| session.stale_units.contains(*unit)),
    );
    run.records.save_session()?;
    let placed = configure::place(run, changes, &state, &staging, false)
        .inspect_err(|_| forget_stale(run, manifest.is_unfinished))?;
    run.progress.end(count(changed, "change"));
    run.records.state = state;
    run.records.session.has_files = true;
    if run.records.state.user_data != was_about {
        run.records.session.turn_to(documents.digest());
    }

    // kubelet's new files stay only once it has come up with them.
    let kubelet = if is_at_stake && !is_held && run.machine.has_services() {
        run.records.is_tentative = true;
        match up_to_kubelet(run, &news, is_held) {
            Ok(kubelet) => {
                placed.finish(&run.machine.store, &desired.startup)?;
                run.records.is_tentative = false;
                run.records.save_state().map(|()| kubelet)?
            }
            Err(error) => {
                drop(placed);
                activations::undo(&activations, &run.machine, &mut run.progress);
                return Err(roll_back(run, earlier, stale, &error));
            }
        }
    } else {
        placed.finish(&run.machine.store, &desired.startup)?;
        up_to_kubelet(run, &news, is_held)?
    };
    if let Some(kubelet) = kubelet {
        images::update(run)?;
        let Run { machine, progress, records, startup, .. } = run;
        progress.begin(Step::Post);
        hooks::run(Step::Post, startup, machine, records, progress)?;
        kubelet::confirm(kubelet, startup, progress)?;
        units::confirm(startup, machine, progress)?;
        if is_held {
            records.session.verdict = Some(Verdict::success("`nodeboot apply` has finished the boot"));
        }
    }
    run.records.save_session()
}

/// `None` if the rest is for a boot that is still under way.
fn up_to_kubelet(run: &mut Run, news: &BTreeSet<String>, is_held: bool) -> Result<Option<Option<kubelet::Started>>> {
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
        return Ok(None);
    }
    if is_held && records.session.awaits_reboot {
        return Ok(None);
    }
    if is_held || kubelet::due_command(startup, records).is_some() {
        units::start_early(&startup.units, machine, records, progress)?;
        units::await_early(startup, machine, progress)?;
        cluster::wait(startup, machine, records, progress)?;
        if is_held {
            images::hold_kubelet(run)?;
        }
        let Run { machine, coordinator, progress, records, startup, pulls, .. } = run;
        return kubelet::start(pulls, startup, machine, coordinator, records, progress).map(Some);
    }
    discovery::discover(startup, machine)?;
    progress.skip(Step::Cluster, "the node has booted");
    kubelet::restart(startup, machine, records, progress).map(Some)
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
        run.records.save_session().unwrap_or_else(|error| tracing::warn!("{error}"));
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
