//! The pre, post and failure hooks, and any other command of the user's.

use std::time::Duration;

use super::reboot;
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::base::quote::Quote;
use crate::base::waiting::Waiting;
use crate::base::warn::OrWarn;
use crate::boot::machine::Machine;
use crate::boot::report::journal::id;
use crate::boot::report::progress::{Progress, count};
use crate::boot::report::{HookStatus, Outcome, Step};
use crate::boot::state::{Records, once, this_boot};
use crate::config::spec::{FactSource, NAMED_FACTS};
use crate::desired::model::{Audience, Command, Startup};
use crate::desired::resolve::environment_of;
use crate::host::{process, process_tree};
use crate::write::undo::{Undo, UndoEntry};

/// Between two attempts.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const WITHHELD: &str = "it holds a secret, and its document could not be read again";
const BEFORE_OUTPUT: &str = ". Its last lines:";

/// Makes sure that whatever this boot's commands print can be masked.
pub fn prepare(startup: &Startup, machine: &mut Machine, records: &Records) {
    let joins = startup.wait.iter().chain(&startup.kubelet.run).any(|command| !command.script.is_empty());
    let waits = joins && !records.is_done(once::JOINED) && machine.skips(Step::Pre).is_none();
    if waits || are_any_due(startup, machine, records) {
        learn_secrets(machine, records);
    }
}

pub fn learn_secrets(machine: &mut Machine, records: &Records) {
    machine.secrets.recall_moved(&machine.root, &machine.aws, records.session.has(this_boot::FILES));
}

pub fn are_any_due(startup: &Startup, machine: &Machine, records: &Records) -> bool {
    [Step::Pre, Step::Post].into_iter().any(|step| !due(step, startup, machine, records).is_empty())
}

/// Notes in a change's undo log that what the step's hooks are about to do has no way back.
pub fn note_due(step: Step, startup: &Startup, machine: &Machine, records: &Records, undo: &mut Undo) -> Result<()> {
    let names = due(step, startup, machine, records);
    if names.is_empty() {
        return Ok(());
    }
    undo.note([UndoEntry::Stays(format!("whatever the {step} hooks did (`{}`)", names.join("`, `")))])
}

/// The names of the step's hooks that have yet to run.
pub fn due<'a>(step: Step, startup: &'a Startup, machine: &Machine, records: &Records) -> Vec<&'a str> {
    if machine.skips(step).is_some() {
        return Vec::new();
    }
    let hooks = if step == Step::Pre { &startup.pre } else { &startup.post };
    hooks.iter().filter(|hook| !records.is_done(&hook.key(step))).map(|hook| hook.name.as_str()).collect()
}

/// Runs the hooks of the pre or the post step that are not done yet.
pub fn run(
    step: Step,
    startup: &Startup,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<()> {
    if let Some(why) = machine.skips(step) {
        progress.skip(step, why);
        return Ok(());
    }
    let ran = if step == Step::Pre {
        run_each(step, startup.first_hooks().chain(startup.later_hooks()), startup, machine, records, progress)?
    } else {
        run_each(step, startup.post.iter(), startup, machine, records, progress)?
    };
    progress.end(count(ran, "hook"));
    Ok(())
}

/// Says how many of them ran.
pub fn run_each<'a>(
    step: Step,
    hooks: impl Iterator<Item = &'a Command>,
    startup: &Startup,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<usize> {
    let mut ran = 0;
    for hook in hooks {
        if reboot::is_due(records) {
            break;
        }
        let key = hook.key(step);
        if records.is_done(&key) {
            note(hook, Outcome::Skipped, progress.now_ms(), "already done".into(), progress);
            continue;
        }
        if hook.is_withheld && hook.every_boot {
            tracing::warn!("the {step} hook `{}` is left out: {WITHHELD}", hook.name);
            note(hook, Outcome::Skipped, progress.now_ms(), WITHHELD.into(), progress);
            continue;
        }
        let mut reboots = hook.reboot && machine.has_services();
        if reboots {
            reboot::check_unit(&hook.name, machine)?;
        }
        records.expect_edits()?;
        match run_hook(hook, &step.to_string(), &startup.variables(), machine, progress) {
            Err(error) if hook.may_fail => {
                tracing::warn!("going on, although {error}");
                reboots = false;
            }
            outcome => outcome?,
        }
        ran += 1;
        if hook.every_boot {
            records.record_for_this_boot(&key)?;
        } else {
            records.record(&key)?;
        }
        if reboots {
            records.record_for_this_boot(this_boot::REBOOT_DUE)?;
        }
    }
    Ok(ran)
}

/// Each runs whatever became of the others, and none can change the verdict.
pub fn run_after_failure(
    failed: Step,
    message: &str,
    audience: &Audience,
    machine: &mut Machine,
    records: &Records,
    progress: &mut Progress,
) {
    if audience.failure_hooks.is_empty() || machine.skips(Step::Report).is_some() {
        return;
    }
    learn_secrets(machine, records);
    let message: String = message.chars().filter(|c| *c != '\0').take(16 * 1024).collect();
    let about_failure = [("NODEBOOT_FAILED_STEP".into(), failed.to_string()), ("NODEBOOT_ERROR".into(), message)];
    let variables = [&audience.variables[..], &about_failure].concat();
    for hook in &audience.failure_hooks {
        run_hook(hook, "failure", &variables, machine, progress).or_warn();
    }
}

fn run_hook(
    hook: &Command,
    kind: &str,
    variables: &[(String, String)],
    machine: &Machine,
    progress: &mut Progress,
) -> Result<()> {
    let name = &hook.name;
    let started = progress.now_ms();
    progress.say(&format!("running the hook {name}"));
    let what = format!("the {kind} hook `{name}`");
    let longest = (hook.timeout.0 + LONGEST_PAUSE).saturating_mul(hook.retries.saturating_add(1));
    let waiting = Waiting::for_hook(name, longest.saturating_sub(LONGEST_PAUSE));
    let mut outcome = run_command(hook, &what, variables, machine);
    for attempt in 1..=hook.retries {
        let Err(error) = &outcome else { break };
        tracing::info!("trying again ({attempt} of {}): {}", hook.retries, first_line(error));
        waiting.note(error);
        std::thread::sleep(Duration::from_secs(attempt.into()).min(LONGEST_PAUSE));
        outcome = run_command(hook, &what, variables, machine);
    }
    note_outcome(hook, &outcome, started, progress);
    outcome
}

pub fn note_outcome(hook: &Command, outcome: &Result<()>, start_ms: u64, progress: &mut Progress) {
    match outcome {
        Ok(()) => note(hook, Outcome::Succeeded, start_ms, String::new(), progress),
        Err(error) => note(hook, Outcome::Failed, start_ms, first_line(error), progress),
    }
}

pub fn note(hook: &Command, state: Outcome, start_ms: u64, detail: String, progress: &mut Progress) {
    let name = hook.name.clone();
    let duration_ms = progress.now_ms() - start_ms;
    tracing::info!(message_id = id::HOOK_ENDED, hook = name, state = %state, duration_ms, "hook {name}: {state}");
    progress.add_hook(HookStatus { name, state, start_ms, duration_ms, detail });
}

/// One attempt. `what` names the command in an error.
pub fn run_command(hook: &Command, what: &str, variables: &[(String, String)], machine: &Machine) -> Result<()> {
    if hook.is_withheld {
        return Err(Error::failed(format!("{what} cannot run: {WITHHELD}; run `nodeboot apply`")));
    }
    if hook.awaited_script.is_some() {
        return Err(Error::failed(format!(
            "{what} cannot run, since its `source` was not fetched; with `run` it needs only its document"
        )));
    }
    let mut command = command(hook, variables, machine)?;
    let (hook_environment, secrets) =
        environment_of(hook, &machine.aws).context(|| format!("{what} could not be given its `env`"))?;
    // On a later boot they have only just been fetched.
    let wider_redactor =
        (hook.opened.is_none() && !secrets.is_empty()).then(|| machine.secrets.redactor.and(secrets.values()));
    let _waiting = Waiting::for_hook(&hook.name, hook.timeout.0);
    let mark = process_tree::new_mark();
    machine.store.put(paths::HOOK, mark.as_bytes())?;
    command.envs(hook_environment).env(process_tree::MARK, mark);
    let program = command.get_program().to_string_lossy().into_owned();
    let name = hook.name.as_str();
    let mut last_lines = Quote::default();
    let mut masker = wider_redactor.as_ref().unwrap_or(&machine.secrets.redactor).stream();
    let exit = process::stream_pieces(command, &[], hook.timeout, &mut |piece, goes_on| {
        let line = match &machine.secrets.withheld {
            None => masker.clean(piece, goes_on),
            Some(why) if last_lines.is_empty() => format!("(output withheld: {why})"),
            Some(_) => return,
        };
        tracing::info!(message_id = id::HOOK_OUTPUT, hook = name, syslog_identifier = name, "[{name}] {line}");
        last_lines.push(&line);
    });
    machine.store.remove(paths::SCRIPT).and(machine.store.remove(paths::HOOK))?;
    match exit.context(|| format!("{what} could not be started; check that the image has {program}"))? {
        exit if exit.is_success() => Ok(()),
        exit if last_lines.is_empty() => Err(Error::failed(format!("{what} {exit}, and printed nothing"))),
        exit => Err(Error::failed(format!("{what} {exit}{BEFORE_OUTPUT}{last_lines}"))),
    }
}

/// Facts reach a command only through its environment, so that no value is ever taken for code.
fn command(hook: &Command, variables: &[(String, String)], machine: &Machine) -> Result<std::process::Command> {
    let Machine { root, store, aws, instance, .. } = machine;
    let text = hook.script.replace("\r\n", "\n");
    let (words, last) = match &hook.interpreter {
        Some(words) => (words.iter().map(String::as_str).collect(), text.clone().into()),
        None => (interpreter_of(&text), store.put(paths::SCRIPT, text.trim_start().as_bytes())?.into_os_string()),
    };
    let mut command = std::process::Command::new(words.first().copied().unwrap_or_default());
    command.args(words.iter().skip(1)).arg(last).current_dir(root.path());
    command.envs(variables.iter().cloned()).env("NODEBOOT_ROOT", root.path());
    for (fact, _, variable, _) in &NAMED_FACTS {
        // Those that are not in the identity document take a request of their own.
        let value = match instance.fact(fact)? {
            None if instance.id.is_some() => aws.fact(fact)?,
            known => known,
        };
        command.envs(value.map(|value| (variable, value)));
    }
    // systemd gives a service none, and many tools will not work without.
    if root.is_live() && std::env::var_os("HOME").is_none() {
        command.env("HOME", "/root");
    }
    Ok(command)
}

/// Reads the `#!` line as the kernel would. The script is not executed itself, because /run may be `noexec`.
fn interpreter_of(script: &str) -> Vec<&str> {
    let line = script.trim_start().strip_prefix("#!").and_then(|rest| rest.lines().next()).map(str::trim);
    match line.filter(|line| !line.is_empty()) {
        Some(line) => line.splitn(2, [' ', '\t']).map(str::trim).collect(),
        None => vec!["bash", "-e", "-o", "pipefail"],
    }
}

/// Without the output that it quotes.
fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_end_matches(BEFORE_OUTPUT).into()
}
