//! Does what a boot needs besides its files.

use std::process::Command;

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::config::spec::Timeout;
use crate::desired::model::Startup;
use crate::desired::task::{Stage, Task, Work};
use crate::host::mounts::Mounts;
use crate::host::process;

/// Formatting large disks is the slowest of the commands.
const TIMEOUT: Timeout = Timeout::minutes(15);

pub fn run(stage: Stage, tasks: &[Task], startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    if !machine.has_services() {
        return Ok(());
    }
    for task in tasks.iter().filter(|task| task.stage == stage) {
        let mut run = |words: &[&str]| {
            let Some((program, arguments)) = words.split_first() else { return Ok(()) };
            progress.say(&format!("running {}", task.work));
            let mut command = Command::new(program);
            command.args(arguments).envs(startup.environment.clone());
            progress.waiting(|| process::output(command, &[], TIMEOUT)).map(drop)
        };
        let outcome = match &task.work {
            Work::Run(words) => run(&words.iter().map(String::as_str).collect::<Vec<_>>()),
            Work::Mark(path) => machine.store.put_public(path, b""),
            Work::MountBpf if Mounts::read()?.has_kind("bpf") => Ok(()),
            Work::MountBpf => {
                run(&["mount", "-t", "bpf", "-o", "nosuid,nodev,noexec,mode=700", "bpffs", "/sys/fs/bpf"])
            }
        };
        match outcome {
            Err(error) if task.may_fail => tracing::warn!("going on, although {error}"),
            outcome => outcome?,
        }
    }
    Ok(())
}
