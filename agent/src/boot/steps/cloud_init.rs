//! Keeps the order of user data's parts: scripts before the stub run before kubelet.

use std::time::Duration;

use super::poll::{self, Every};
use super::request::{Given, Request};
use super::run::Run;
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::boot::state::{State, Verdict, once};
use crate::config::spec::Timeout;
use crate::desired::kube;
use crate::desired::task::Task;
use crate::host::{Root, systemd};
use crate::write::commit;
use crate::write::manifest::Manifest;

const TIMEOUT: Timeout = Timeout::minutes(60);
const RESULT: &str = "/run/cloud-init/result.json";

/// The lock is not held meanwhile. Says whether the scripts changed anything, so that the node must be prepared again.
pub fn await_scripts(run: &mut Run, request: &Request, given: &mut Given) -> Result<bool> {
    let is_wanted = *request == Request::Unit && given.config.scripts().next().is_some();
    if !is_wanted || run.records.is_done(once::CLOUD_INIT) {
        return refuse_failed_scripts(run).map(|()| false);
    }
    run.progress.say("waiting for cloud-init's scripts");
    run.coordinator.unlock();
    let (root, were_early) = (&run.machine.root, run.records.session.has_early_scripts);
    // nodeadm leaves its marker, and then waits without end for the kubelet that is being held.
    let runs_nodeadm = mentions(given, "nodeadm");
    let is_far_enough =
        || (!were_early && root.exists(paths::STUB_REACHED)) || (runs_nodeadm && root.exists(Task::NODEADM_MARKER));
    let waited = run.progress.waiting(|| wait(root, is_far_enough));
    run.coordinator.lock(&mut run.records.session)?;
    waited?;
    if says_it_is_idle(root) && given.documents(request, run)?.awaits_call {
        tracing::warn!("the scripts have ended without calling bootstrap.sh; see /var/log/cloud-init-output.log");
    }
    given.config.for_cloud_init.clear();
    given.joins = true;
    let (digest, session, own) = (given.documents(request, run)?.digest(), &run.records.session, &run.records.state);
    let is_same = |now: &State| {
        Some(&now.input) == digest.as_ref()
            && now.config_digest == own.config_digest
            && !now.done.contains(once::AWAITS_CALL)
    };
    let is_open = session.is_about(digest.as_deref())
        && session.verdict.as_ref().is_none_or(|verdict| run.is_retry && verdict.is_retried);
    let Some(now) = State::read(&run.machine.root)?.filter(|now| is_open && is_same(now)) else { return Ok(true) };
    run.records.state = now;
    run.records.record(once::CLOUD_INIT)?;
    refuse_failed_scripts(run).map(|()| false)
}

/// Scripts edit this file before they call bootstrap.sh, and only Amazon Linux 2 ships it.
pub fn offer_kubelet_config(Run { machine, .. }: &Run, given: &Given) -> Result<()> {
    let path = kube::path::AL2_KUBELET_CONFIG;
    if !mentions(given, "kubelet-config.json") || machine.root.exists(path) {
        return Ok(());
    }
    machine.store.put_public(path, kube::bare_kubelet_config().as_bytes())
}

fn mentions(given: &Given, name: &str) -> bool {
    given.config.for_cloud_init.iter().any(|part| part.text.contains(name))
}

/// cloud-init runs a script only once, so one that failed for want of its files has left the node half made.
fn refuse_failed_scripts(Run { machine, records, .. }: &mut Run) -> Result<()> {
    if records.session.has_early_scripts {
        let result = machine.root.text(RESULT)?;
        let failed =
            result.split_once("Runparts: ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<usize>().ok());
        let own_calls = machine.root.text(paths::FAILED_CALLS)?.lines().count();
        if failed.is_some_and(|failed| failed > own_calls) {
            records.record(once::SCRIPT_FAILED)?;
        }
    }
    match records.is_done(once::SCRIPT_FAILED) {
        false => Ok(()),
        true => Err(Error::failed(
            "cloud-init's scripts ran during the outage, before the node's files were written, and one of them failed; \
             see /var/log/cloud-init-output.log. Replace the node, or do what the script left undone and run `nodeboot run --force`",
        )),
    }
}

/// What follows the verdict: the next try, and the edits of the scripts that come after the stub.
pub fn see_out(run: &mut Run, request: &Request, verdict: &Verdict) -> Result<()> {
    let root = run.machine.root.clone();
    if request.is_from_a_script() && verdict.is_retried {
        run.machine.store.put(paths::FAILED_CALLS, (root.text(paths::FAILED_CALLS)? + "\n").as_bytes())?;
        run.coordinator.stand_aside();
        run.coordinator.hand_over_to_unit()?;
    }
    if verdict.is_retried {
        run.coordinator.announce_written();
    }
    if run.records.unsettled_since.is_none() || !run.coordinator.has_lock() {
        return Ok(());
    }
    if run.has_scripts && !has_finished(&root) {
        // Anyone but the unit leaves them to whichever command next looks at the manifest.
        if *request != Request::Unit || verdict.exit_status != 0 {
            return Ok(());
        }
        run.coordinator.stand_aside();
        wait(&root, || false)?;
        run.coordinator.lock(&mut run.records.session)?;
    }
    settle(run)
}

pub fn settle(Run { machine, records, .. }: &Run) -> Result<()> {
    if records.unsettled_since.is_none() || !machine.root.exists(paths::STATE) {
        return Ok(());
    }
    let mut manifest = Manifest::read(&machine.root)?;
    manifest.unsettled_since = manifest.unsettled_since.or(records.unsettled_since);
    commit::settle(&machine.root, &machine.store, &mut manifest)
}

/// Until cloud-init has finished, or has come far enough.
fn wait(root: &Root, is_far_enough: impl Fn() -> bool) -> Result<()> {
    let mut ask_systemd = Every::new(Duration::from_secs(2));
    let waited = poll::until(TIMEOUT, || {
        // Without its unit cloud-init will never say that it has finished.
        let is_over =
            says_it_is_idle(root) || is_far_enough() || (root.is_live() && ask_systemd.is_due() && has_finished(root));
        Ok(if is_over { Ok(()) } else { Err(String::new()) })
    });
    waited?.map_err(|_| {
        Error::failed(format!(
            "cloud-init's scripts have not ended after {TIMEOUT}; see /var/log/cloud-init-output.log. \
             A script that waits for kubelet must come after the stub, or be a post hook"
        ))
    })
}

/// With all of its scripts, those after the stub too.
pub fn has_finished(root: &Root) -> bool {
    let is_to_come = || systemd::show_one("cloud-final.service").is_ok_and(|unit| unit.is_pending());
    says_it_is_idle(root) || !root.is_live() || !is_to_come()
}

fn says_it_is_idle(root: &Root) -> bool {
    let is_running = root.exists("/run/cloud-init/status.json") || root.exists("/run/cloud-init/enabled");
    !is_running || root.exists(RESULT)
}
