//! What runs on the node: containerd, kubelet, and the agent itself.

use std::process::Command;
use std::time::Duration;

use super::patient::{CheckResult, NotPassed, Patient, REQUEST_TIMEOUT, failed, skipped};
use crate::base::paths;
use crate::boot::report::{LastBoot, Outcome, Status, Step};
use crate::boot::steps::cri::Cri;
use crate::config::spec::{Network, Timeout};
use crate::desired::kube::{KUBELET_UNIT, PullSettings, RUNTIME_UNIT};
use crate::host::systemd::{Systemctl, Systemd};
use crate::host::{self, process, services};
use crate::remote::net::Probe;

/// A boot whose step has lasted this long is what keeps the node out.
const SLOW: Duration = Duration::from_secs(10);

pub fn containerd(patient: &Patient) -> CheckResult {
    let socket = socket_of_running_runtime(patient)?;
    match (Cri { socket: &socket }).condition("RuntimeReady")? {
        Some(ready) if ready.is_met => Ok(format!("it answers at {socket}")),
        other => Err(failed(format!(
            "it is not ready: {}; see `journalctl -u containerd`",
            other.map(|condition| condition.message).unwrap_or_default()
        ))),
    }
}

/// The image that holds each pod's sandbox open. To pull it would be a change, so only kubelet's attempts count.
pub fn sandbox_image(patient: &Patient) -> CheckResult {
    let socket = socket_of_running_runtime(patient)?;
    let image = name_of_sandbox_image().ok_or_else(|| skipped("`containerd config dump` does not name it"))?;
    if (Cri { socket: &socket }).has(&image)?.map_err(failed)? {
        return Ok(format!("{image} is there"));
    }
    patient.require_kubelet_released()?;
    let remedy = "import it, or name one that the node can pull in containerd.config";
    let log = Systemctl.last_lines(KUBELET_UNIT, 2000);
    match log.lines().rev().find_map(|line| line.split_once("failed to get sandbox image")) {
        Some((_, why)) => {
            Err(failed(format!("the sandbox image {image} is missing, so no pod starts; {remedy}:{why:.400}")))
        }
        None if image.starts_with("localhost/") => {
            Err(failed(format!("the sandbox image {image} is missing, and no registry has it; {remedy}")))
        }
        None => Err(skipped(format!("{image} is not there yet, and no pod has failed for want of it"))),
    }
}

pub fn cni(patient: &Patient) -> CheckResult {
    let socket = socket_of_running_runtime(patient)?;
    match (Cri { socket: &socket }).condition("NetworkReady")? {
        Some(ready) if ready.is_met => Ok("containerd has a network for pods".into()),
        Some(ready) => {
            patient.require_kubelet_released()?;
            // Its configuration comes from a pod.
            if !Systemctl.show_one(KUBELET_UNIT)?.is_active() {
                return Err(skipped("kubelet is not running, so the CNI plugin's pod cannot"));
            }
            Err(failed(format!("{}; look at the CNI plugin's pod on this node, and at /etc/cni/net.d", ready.message)))
        }
        None => Err(skipped("containerd does not say")),
    }
}

pub fn kubelet(patient: &Patient) -> CheckResult {
    patient.require_kubelet_released()?;
    let unit = Systemctl.show_one(KUBELET_UNIT)?;
    let orders = &patient.startup.kubelet;
    if unit.is_dead() {
        return Err(Systemctl.with_log("it has died; mend what it names, and run `nodeboot run`", KUBELET_UNIT).into());
    }
    if unit.exists() && !unit.is_running() {
        if orders.start.unwrap_or(unit.is_enabled()) {
            return Err(failed("it is not running; start it with `nodeboot run`, and see `systemctl status kubelet`"));
        }
        return Err(skipped("nothing asks for kubelet to be started"));
    }
    let Some(url) = &orders.health_url else {
        return if unit.is_active() {
            Ok("it is running".into())
        } else {
            Err(skipped("its health check is not known"))
        };
    };
    match Probe::new(None, None, &Network::default())?.get(url, None) {
        Ok((200, _)) => Ok(format!("it is healthy at {url}")),
        _ if !unit.exists() && orders.start != Some(true) => Err(skipped("the image has no kubelet.service")),
        _ if !unit.exists() => {
            Err(failed("there is no kubelet.service; bake one into the image, or deliver it in `units`"))
        }
        _ => Err(Systemctl.with_log(&format!("its health check at {url} does not pass"), KUBELET_UNIT).into()),
    }
}

/// The loader, and the agent's own last boot.
pub fn boot(patient: &Patient) -> CheckResult {
    let root = &patient.root;
    if root.exists(paths::LOADING) {
        let cause = root.text(paths::LOADING)?;
        return Err(failed(format!(
            "the loader has not installed the agent: {}; see `journalctl -u nodeboot-loader`",
            cause.trim()
        )));
    }
    if LastBoot::as_written(root)?.is_none() {
        return Err(skipped("there is no status; see `systemctl status nodeboot`"));
    }
    let status = LastBoot::read(root)?.status;
    if root.is_live() && status.boot_id != host::boot_id() {
        return Err(failed("nodeboot has not run in this boot; see `systemctl status nodeboot`"));
    }
    match status.state {
        _ if status.error.is_some() || !status.degraded.is_empty() => {
            let verdict = status.verdict();
            Err(failed(format!("{}; see `nodeboot status`", verdict.lines().next().unwrap_or_default())))
        }
        Outcome::Running => under_way(&status),
        _ => Ok(status.verdict()),
    }
}

fn under_way(status: &Status) -> CheckResult {
    let running = status.steps.iter().rfind(|step| step.state == Outcome::Running && step.name != Step::Pool);
    let age = humantime::parse_rfc3339(&status.started_at).ok().and_then(|began| began.elapsed().ok());
    match (running, age) {
        (Some(step), Some(age)) if age >= SLOW + Duration::from_millis(step.start_ms) => Err(failed(format!(
            "it has been in the {} step for {} s ({}); see `journalctl -u nodeboot`",
            step.name,
            age.as_secs() - step.start_ms / 1000,
            if step.detail.is_empty() { "waiting" } else { &step.detail }
        ))),
        _ => Err(skipped("it is under way, or waits in a warm pool")),
    }
}

fn socket_of_running_runtime(patient: &Patient) -> Result<String, NotPassed> {
    patient.require_live()?;
    let unit = Systemctl.show_one(RUNTIME_UNIT)?;
    if !unit.exists() {
        return Err(skipped("the image has no containerd.service"));
    }
    if unit.is_dead() {
        return Err(Systemctl.with_log("it has died; mend what it names, and run `nodeboot run`", RUNTIME_UNIT).into());
    }
    if !unit.is_active() {
        patient.require_kubelet_released()?;
        patient.cluster()?;
        return Err(failed("it is not running; see `systemctl status containerd`"));
    }
    let usual = PullSettings::default().socket;
    Ok(if patient.root.exists(&usual) { usual } else { patient.startup.pull_settings.socket.clone() })
}

/// As the running containerd has it, whichever file that reads.
fn name_of_sandbox_image() -> Option<String> {
    let running = services::started().ok()?.into_iter().find(|service| service.name == RUNTIME_UNIT)?;
    let (program, arguments) = running.arguments.split_first()?;
    let mut dump = Command::new(program);
    dump.args(arguments).args(["config", "dump"]);
    let printed = process::ask(dump, &[], Timeout(REQUEST_TIMEOUT)).ok()?.answer;
    let plugins = toml::from_slice::<toml::Table>(&printed).ok()?.remove("plugins")?;
    let of_version_1 = || plugins.get("io.containerd.grpc.v1.cri")?.get("sandbox_image");
    let of_version_2 = || plugins.get("io.containerd.cri.v1.images")?.get("pinned_images")?.get("sandbox");
    of_version_2().or_else(of_version_1)?.as_str().map(String::from)
}
