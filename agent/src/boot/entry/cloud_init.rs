//! Keeps the order of user data's parts: scripts before the stub run before kubelet.

use std::time::Duration;

use super::coordinator::Coordinator;
use super::request::{Given, Request};
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::boot::state::{Records, Session, once, this_boot};
use crate::config::spec::Timeout;
use crate::desired::kube;
use crate::desired::task::Task;
use crate::host::Root;
use crate::host::poll::{self, Every};
use crate::remote::load::ParsedUserData;

const TIMEOUT: Timeout = Timeout::minutes(60);
const RESULT: &str = "/run/cloud-init/result.json";

/// Waits until cloud-init has come to the stub. The lock is not held meanwhile, since the scripts may run the agent.
pub fn await_scripts(
    given: &Given,
    request: &Request,
    machine: &Machine,
    coordinator: &mut Coordinator,
    session: &mut Session,
    progress: &mut Progress,
) -> Result<()> {
    progress.say("waiting for cloud-init's scripts");
    coordinator.unlock();
    let root = &machine.root;
    let were_early = session.has(this_boot::EARLY_SCRIPTS);
    // nodeadm leaves its marker, and then waits without end for the kubelet that is being held.
    let runs_nodeadm = mentions(&given.config, "nodeadm");
    let is_far_enough =
        || (!were_early && root.exists(paths::STUB_REACHED)) || (runs_nodeadm && root.exists(Task::NODEADM_MARKER));
    let waited = progress.waiting(|| wait(machine, is_far_enough));
    coordinator.lock(session)?;
    waited?;
    if says_it_is_idle(root) && given.documents(request, machine)?.awaits_call {
        tracing::warn!("the scripts have ended without calling bootstrap.sh; see /var/log/cloud-init-output.log");
    }
    Ok(())
}

/// Scripts edit this file before they call bootstrap.sh, and only Amazon Linux 2 ships it.
pub fn offer_kubelet_config(user_data: &ParsedUserData, machine: &Machine) -> Result<()> {
    let path = kube::path::AL2_KUBELET_CONFIG;
    if !mentions(user_data, "kubelet-config.json") || machine.root.exists(path) {
        return Ok(());
    }
    machine.store.put_public(path, kube::bare_kubelet_config().as_bytes())
}

fn mentions(user_data: &ParsedUserData, name: &str) -> bool {
    user_data.for_cloud_init.iter().any(|part| part.text.contains(name))
}

/// cloud-init runs a script only once, so one that failed for want of its files has left the node half made.
pub fn refuse_failed_scripts(machine: &Machine, records: &mut Records) -> Result<()> {
    if records.session.has(this_boot::EARLY_SCRIPTS) {
        let result = machine.root.text(RESULT)?;
        let failed_scripts = count_failed_scripts(&result);
        let failed_agent_calls = machine.root.text(paths::FAILED_CALLS)?.lines().count();
        if failed_scripts.is_some_and(|failed| failed > failed_agent_calls) {
            records.record(once::SCRIPT_FAILED)?;
        }
    }
    if records.is_done(once::SCRIPT_FAILED) {
        return Err(Error::failed(
            "cloud-init's scripts ran during the outage, before the node's files were written, and one of them failed; \
             see /var/log/cloud-init-output.log. Replace the node, or do what the script left undone and run `nodeboot run --force`",
        ));
    }
    Ok(())
}

/// `result` is cloud-init's result.json, which says for example `Runparts: 2 failures`.
fn count_failed_scripts(result: &str) -> Option<usize> {
    let (_, rest) = result.split_once("Runparts: ")?;
    rest.split(' ').next()?.parse().ok()
}

/// cloud-init counts a failed call of the agent among its failed scripts, which `refuse_failed_scripts` must not.
pub fn note_failed_call(machine: &Machine) -> Result<()> {
    let line_per_call = machine.root.text(paths::FAILED_CALLS)? + "\n";
    machine.store.put(paths::FAILED_CALLS, line_per_call.as_bytes()).map(drop)
}

pub fn await_end(machine: &Machine) -> Result<()> {
    wait(machine, || false)
}

/// Until cloud-init has finished, or has come far enough.
fn wait(machine: &Machine, is_far_enough: impl Fn() -> bool) -> Result<()> {
    let root = &machine.root;
    let mut ask_systemd = Every::new(Duration::from_secs(2));
    let waited = poll::until(TIMEOUT, || {
        // Without its unit cloud-init will never say that it has finished.
        let is_over = says_it_is_idle(root)
            || is_far_enough()
            || (root.is_live() && ask_systemd.is_due() && has_finished(machine));
        Ok(if is_over { Ok(()) } else { Err(String::new()) })
    });
    waited?.map_err(|_| {
        Error::failed(format!(
            "cloud-init's scripts have not ended after {TIMEOUT}; see /var/log/cloud-init-output.log. \
             A script that waits for kubelet must come after the stub, or be a post hook"
        ))
    })
}

/// Whether cloud-init has run all of its scripts, those after the stub too.
pub fn has_finished(Machine { root, systemd, .. }: &Machine) -> bool {
    let is_to_come = || systemd.show_one("cloud-final.service").is_ok_and(|unit| unit.is_pending());
    says_it_is_idle(root) || !root.is_live() || !is_to_come()
}

fn says_it_is_idle(root: &Root) -> bool {
    let is_running = root.exists("/run/cloud-init/status.json") || root.exists("/run/cloud-init/enabled");
    !is_running || root.exists(RESULT)
}
