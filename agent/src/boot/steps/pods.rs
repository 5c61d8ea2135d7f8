//! Has kubelet start static pods afresh, and sees that they run. It asks CRI, since such a pod may be the API server.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use super::cri::{Container, Cri};
use super::pulls::{self, RegistryKeyring};
use crate::base::error::{Context, Error, Result};
use crate::base::quote::Quote;
use crate::boot::machine::Machine;
use crate::boot::reach::ReachedPod;
use crate::boot::report::progress::Progress;
use crate::config::spec::Timeout;
use crate::desired::model::Startup;
use crate::desired::static_pod::StaticPod;
use crate::host::poll::{self, Check};
use crate::write::undo::{Undo, UndoEntry};

const SETTLING: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);
/// One death may only mean that another pod, which it needs, was not up yet.
const DEATHS: usize = 2;
const SEARCHED_BYTES: u64 = 256 << 10;

/// A pod that is to be replaced.
pub struct Replacement {
    pod: StaticPod,
    /// The sandboxes that it has had so far, and whether each is ready.
    earlier: Vec<(String, bool)>,
}

/// Before the files are written, since kubelet acts on a manifest at once.
pub fn prepare(reached: &[ReachedPod], undo: &mut Undo) -> Result<Vec<Replacement>> {
    let prepare = |reached: &ReachedPod| {
        if reached.has_new_manifest
            && let Some(before) = &reached.before
            && Replacement::of(before)?.is_ready()
        {
            undo.note([UndoEntry::Pod(before.clone())])?;
        }
        Replacement::of(&reached.pod)
    };
    reached.iter().map(prepare).collect()
}

/// `replacements` are what `prepare` gave for `reached`.
pub fn stop(
    reached: &[ReachedPod],
    replacements: &[Replacement],
    startup: &Startup,
    machine: &Machine,
    undo: &mut Undo,
    progress: &mut Progress,
) -> Result<()> {
    let keyring = RegistryKeyring::new(startup, &machine.root);
    for (ReachedPod { pod, cause, has_new_manifest, .. }, replacement) in reached.iter().zip(replacements) {
        let doing = format!("starting the static pod {} afresh, for {cause}", pod.name);
        tracing::info!("{doing}");
        progress.say(&doing);
        let pulled =
            pod.images.iter().try_for_each(|image| pulls::check_exists(image, startup.kubelet.timeout, &keyring));
        pulled.context(|| format!("the static pod {} cannot run", pod.name))?;
        if !has_new_manifest && replacement.is_ready() {
            undo.note([UndoEntry::Pod(pod.clone())])?;
        }
        replacement.stop()?;
    }
    Ok(())
}

impl Replacement {
    pub fn of(pod: &StaticPod) -> Result<Self> {
        let sandboxes = Cri { socket: &pod.socket }.sandboxes()?;
        let of_this_pod = sandboxes.iter().filter(|sandbox| sandbox.is_of(&pod.namespace, &pod.name));
        let earlier = of_this_pod.map(|sandbox| (sandbox.id.clone(), sandbox.is_ready())).collect();
        Ok(Self { pod: pod.clone(), earlier })
    }

    fn is_ready(&self) -> bool {
        self.earlier.iter().any(|(_, is_ready)| *is_ready)
    }

    fn is_earlier(&self, sandbox: &str) -> bool {
        self.earlier.iter().any(|(id, _)| id == sandbox)
    }

    /// kubelet then starts the pod with a new sandbox and new mounts. Nothing of the old one is left, since kubelet
    /// takes any stopped container for a crash, and waits up to five minutes before it starts another.
    pub fn stop(&self) -> Result<()> {
        let cri = Cri { socket: &self.pod.socket };
        for container in &cri.containers()? {
            if container.is_running() && self.is_earlier(&container.sandbox) {
                cri.stop_container(container, self.pod.grace_seconds)?;
            }
        }
        self.earlier.iter().try_for_each(|(id, _)| cri.remove_sandbox(id))
    }

    /// Until all its containers run in a new sandbox, and have done so for a moment.
    pub fn await_running(&self, timeout: Timeout) -> Result<()> {
        let cri = Cri { socket: &self.pod.socket };
        let StaticPod { name, namespace, containers: names, .. } = &self.pod;
        let mut dead = BTreeSet::new();
        let mut running = BTreeSet::new();
        let mut since = Instant::now();
        let waited = poll::until(timeout, || -> Result<Check> {
            std::thread::sleep(PAUSE);
            let mut sandboxes = cri.sandboxes()?;
            sandboxes.retain(|sandbox| sandbox.is_of(namespace, name) && !self.is_earlier(&sandbox.id));
            let mut containers = cri.containers()?;
            containers.retain(|container| sandboxes.iter().any(|sandbox| sandbox.id == container.sandbox));
            for container in containers.iter().filter(|container| container.has_exited()) {
                let is_a_death =
                    names.iter().any(|name| name == container.name()) || cri.ending_of(container)?.exit_code != 0;
                if is_a_death {
                    dead.insert((container.name().to_owned(), container.id.clone()));
                }
                if dead.iter().filter(|(dead_name, _)| dead_name == container.name()).count() >= DEATHS {
                    return Err(death_of(container, name, &cri)?);
                }
            }
            containers.retain(Container::is_running);
            let now = BTreeSet::from_iter(containers.iter().map(|container| container.id.clone()));
            if now != running {
                running = now;
                since = Instant::now();
            }
            Ok(match names.iter().find(|name| containers.iter().all(|container| container.name() != *name)) {
                _ if sandboxes.is_empty() => Err("kubelet has not started it".into()),
                Some(missing) => Err(format!("its container {missing} has not started")),
                None if since.elapsed() < SETTLING => Err("it has only just started".into()),
                None => Ok(()),
            })
        })?;
        waited.map_err(|why| {
            Error::failed(format!(
                "the static pod {name} was not running within {timeout}: {why}; see `journalctl -u kubelet`"
            ))
        })
    }
}

fn death_of(container: &Container, pod: &str, cri: &Cri) -> Result<Error> {
    let ending = cri.ending_of(container)?;
    let log = end_of(&ending.log_path).unwrap_or_default();
    // Each line begins with a time, a stream and a mark.
    let lines = ending.message.lines().chain(log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)));
    let mut quote = Quote::default();
    lines.for_each(|line| quote.push(line));
    Ok(Error::failed(format!(
        "the container {} of the static pod {pod} keeps dying, with status {}. Its last lines:{quote}",
        container.name(),
        ending.exit_code,
    )))
}

/// Whole lines only, since half of a secret would not be masked.
fn end_of(path: &str) -> std::io::Result<String> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED_BYTES)))?;
    file.take(SEARCHED_BYTES).read_to_end(&mut bytes)?;
    let cut_lines = if start > 0 { 1 } else { 0 };
    Ok(String::from_utf8_lossy(&bytes).split_inclusive('\n').skip(cut_lines).collect())
}
