//! A program and all that it started, so that they can be stopped together.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::base::parallel::lock;

/// Inherited by a process that leaves both its group and its parent, as a daemon does.
pub const MARK: &str = "NODEBOOT_PROCESS";
const GRACE: Duration = Duration::from_secs(2);

/// What to stop if the agent itself is told to end.
static RUNNING: Mutex<Vec<MemberCriteria>> = Mutex::new(Vec::new());

static LAST_WORDS: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// Set on the thread that handles a signal. It keeps `RUNNING` locked so that no other thread starts a program,
    /// and so must not lock it again when `LAST_WORDS` runs one.
    static IS_ENDING: Cell<bool> = const { Cell::new(false) };
}

fn running() -> Option<MutexGuard<'static, Vec<MemberCriteria>>> {
    if IS_ENDING.get() { None } else { Some(lock(&RUNNING)) }
}

#[derive(Clone, PartialEq)]
struct MemberCriteria {
    group: Option<i32>,
    mark: String,
}

pub struct ProcessTree(MemberCriteria);

impl ProcessTree {
    /// The command must be set to lead a process group.
    pub fn start(mut command: Command) -> io::Result<(Child, Self)> {
        watch_signals();
        let given =
            command.get_envs().find(|(name, _)| *name == MARK).and_then(|(_, mark)| Some(mark?.to_str()?.to_owned()));
        let mark = given.unwrap_or_else(new_mark);
        let running = running();
        let child = command.env(MARK, &mark).spawn()?;
        let members = MemberCriteria { group: Some(child.id().cast_signed()), mark: format!("{MARK}={mark}") };
        if let Some(mut running) = running {
            running.push(members.clone());
        }
        Ok((child, Self(members)))
    }

    pub fn stop(&self) {
        self.0.stop();
    }
}

pub fn new_mark() -> String {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{}.{}.{now}", std::process::id(), STARTED.fetch_add(1, Ordering::Relaxed))
}

/// Stops what is left of a program whose agent was killed. It goes by the mark, as the group's ID may have been reused.
pub fn stop_marked(mark: &str) {
    MemberCriteria { group: None, mark: format!("{MARK}={mark}") }.stop();
}

/// `last_words` is called if the agent is told to end, once its programs have been stopped.
pub fn when_told_to_end(last_words: fn()) {
    LAST_WORDS.get_or_init(|| last_words);
    watch_signals();
}

fn watch_signals() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(stop_with_the_agent);
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if let Some(mut running) = running() {
            running.retain(|members| *members != self.0);
        }
    }
}

impl MemberCriteria {
    fn stop(&self) {
        let mut known = HashSet::new();
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let deadline = Instant::now() + GRACE;
            let mut signalled = HashSet::new();
            while Instant::now() < deadline {
                known = self.living(&known);
                if known.is_empty() {
                    return;
                }
                for pid in known.iter().filter(|pid| signalled.insert(**pid)) {
                    // It fails only for a process that has just ended.
                    let _ = kill(Pid::from_raw(*pid), signal);
                }
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    /// Those in the group, those with the mark, those known already, and the descendants of all three.
    fn living(&self, known: &HashSet<i32>) -> HashSet<i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        let mut pending = Vec::new();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let Some((parent, group)) = parent_and_group(pid) else { continue };
            children.entry(parent).or_default().push(pid);
            if Some(group) == self.group || known.contains(&pid) || self.is_marked(pid) {
                pending.push(pid);
            }
        }
        let mut members = HashSet::new();
        while let Some(pid) = pending.pop() {
            members.insert(pid);
            pending.extend(children.remove(&pid).unwrap_or_default());
        }
        members
    }

    fn is_marked(&self, pid: i32) -> bool {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|variable| variable == self.mark.as_bytes())
    }
}

/// `None` for a process that has ended.
fn parent_and_group(pid: i32) -> Option<(i32, i32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let is_zombie = fields.next()? == "Z";
    if is_zombie {
        return None;
    }
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// A program in its own group would outlive the agent, and still be running when the boot is resumed.
fn stop_with_the_agent() {
    let (ready, is_ready) = std::sync::mpsc::channel::<()>();
    // The handlers are set inside the thread, so that signals still end the agent if no thread can be started.
    let _ = thread::Builder::new().spawn(move || {
        let signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP]);
        drop(ready);
        if let Some(signal) = signals.ok().and_then(|mut signals| signals.forever().next()) {
            // Held to the end, so that the boot does not take the stopped program for one that failed.
            let running = lock(&RUNNING);
            IS_ENDING.set(true);
            running.iter().for_each(MemberCriteria::stop);
            if let Some(last_words) = LAST_WORDS.get() {
                last_words();
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    let _ = is_ready.recv();
}
