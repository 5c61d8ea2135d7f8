//! The pre, post and failure hooks, and any other command of the user's.

use std::collections::VecDeque;
use std::process::Command;
use std::time::Duration;

use super::Boot;
use super::prepare::count;
use super::state::State;
use crate::error::{Context, Error, Result};
use crate::host::{paths, process};
use crate::report::journal::id;
use crate::report::{HookStatus, Outcome, Step};
use crate::spec::{Fact, FactSource, Hook, NAMED_FACTS, OnFailure, When};

/// How much of a failed command's output goes into the error.
const QUOTED_LINES: usize = 15;
const QUOTED_LINE_CHARACTERS: usize = 400;

impl Boot {
    pub(super) fn may_run_commands(&self) -> bool {
        self.root.is_live() || self.options.with_hooks
    }

    pub(super) fn run_hooks(&mut self, step: Step, state: &mut State) -> Result<()> {
        let hooks = if step == Step::Pre { &self.startup.hooks.pre } else { &self.startup.hooks.post };
        let hooks = hooks.entries().to_vec();
        if !self.may_run_commands() {
            self.progress.skip(step, "hooks run in a folder only with --with-hooks");
            return Ok(());
        }
        let mut ran = 0;
        for hook in &hooks {
            let key = format!("{step}/{}", hook.name);
            if state.done.contains(&key) || self.session.done.contains(&key) {
                self.add_hook(hook, Outcome::Skipped, self.progress.now_ms(), "already done".into());
                continue;
            }
            match self.run_hook(hook, &step.to_string(), &[]) {
                Err(error) if hook.on_failure == OnFailure::Continue => tracing::warn!("going on, although {error}"),
                outcome => outcome?,
            }
            ran += 1;
            if hook.when == When::Once {
                state.record(&key, &self.store)?;
            } else {
                self.session.done.insert(key);
                self.session.save(&self.store)?;
            }
        }
        self.progress.end(count(ran, "hook"));
        Ok(())
    }

    /// Each runs whatever became of the others, and none can change the verdict.
    pub(super) fn run_failure_hooks(&mut self, failed: Step, message: &str) {
        let message: String = message.chars().filter(|c| *c != '\0').take(16 * 1024).collect();
        let variables = [("NODEBOOT_FAILED_STEP", failed.to_string()), ("NODEBOOT_ERROR", message)];
        for hook in
            self.startup.hooks.failure.entries().to_vec().iter().filter(|_| self.may_run_commands()).collect::<Vec<_>>()
        {
            self.run_hook(hook, "failure", &variables).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    fn run_hook(&mut self, hook: &Hook, kind: &str, variables: &[(&str, String)]) -> Result<()> {
        let (name, started) = (&hook.name, self.progress.now_ms());
        self.progress.say(&format!("running the hook {name}"));
        let what = format!("the {kind} hook `{name}`");
        let mut outcome = self.run_command(hook, &what, variables);
        for attempt in 1..=hook.retries {
            let Err(error) = &outcome else { break };
            tracing::info!("trying again ({attempt} of {}): {}", hook.retries, first_line(error));
            std::thread::sleep(Duration::from_secs(attempt.min(10).into()));
            outcome = self.run_command(hook, &what, variables);
        }
        match &outcome {
            Ok(()) => self.add_hook(hook, Outcome::Succeeded, started, String::new()),
            Err(error) => self.add_hook(hook, Outcome::Failed, started, first_line(error)),
        }
        outcome
    }

    fn add_hook(&mut self, hook: &Hook, state: Outcome, start_ms: u64, detail: String) {
        let (name, duration_ms) = (hook.name.clone(), self.progress.now_ms() - start_ms);
        tracing::info!(message_id = id::HOOK_ENDED, hook = name, state = %state, duration_ms, "hook {name}: {state}");
        self.progress.add_hook(HookStatus { name, state, start_ms, duration_ms, detail });
    }

    /// One attempt. `what` names the command in an error.
    pub(super) fn run_command(&self, hook: &Hook, what: &str, variables: &[(&str, String)]) -> Result<()> {
        let mut command = self.command(hook)?;
        command.envs(variables.iter().cloned());
        let program = command.get_program().to_string_lossy().into_owned();
        let (name, mut last_lines) = (hook.name.as_str(), VecDeque::new());
        let ending = process::stream(command, &[], hook.timeout(), &mut |line| {
            let line = self.redactor.clean(line);
            tracing::info!(message_id = id::HOOK_OUTPUT, hook = name, syslog_identifier = name, "[{name}] {line}");
            last_lines.push_back(format!("\n  {}", line.chars().take(QUOTED_LINE_CHARACTERS).collect::<String>()));
            last_lines.drain(..last_lines.len().saturating_sub(QUOTED_LINES));
        });
        self.store.remove(paths::SCRIPT)?;
        match ending.context(|| format!("{what} could not be started; check that the image has {program}"))? {
            ending if ending.is_success() => Ok(()),
            ending if last_lines.is_empty() => Err(Error::failed(format!("{what} {ending}, and printed nothing"))),
            ending => Err(Error::failed(format!("{what} {ending}. Its last lines:{}", String::from_iter(last_lines)))),
        }
    }

    /// Facts reach a command only through its environment, so that no value is ever taken for code.
    fn command(&self, hook: &Hook) -> Result<Command> {
        let text = hook.run.replace("\r\n", "\n");
        let (words, last) = match &hook.interpreter {
            Some(words) => (words.iter().map(String::as_str).collect(), text.clone().into()),
            None => {
                (interpreter_of(&text), self.store.put(paths::SCRIPT, text.trim_start().as_bytes())?.into_os_string())
            }
        };
        let mut command = Command::new(words.first().copied().unwrap_or_default());
        command.args(words.iter().skip(1)).arg(last).current_dir(self.root.path());
        command.envs(self.startup.environment.iter().cloned()).env("NODEBOOT_ROOT", self.root.path());
        for (fact, _, variable, _) in &NAMED_FACTS {
            // It alone is not in the identity document, and takes a request of its own.
            let facts: &dyn FactSource =
                if *fact == Fact::Lifecycle && self.instance.id.is_some() { &self.aws } else { &self.instance };
            command.envs(facts.fact(fact)?.map(|value| (variable, value)));
        }
        command.envs(self.startup.membership.as_ref().map(|cluster| ("ENDPOINT", &cluster.endpoint)));
        // systemd gives a service none, and many tools will not work without.
        if self.root.is_live() && std::env::var_os("HOME").is_none() {
            command.env("HOME", "/root");
        }
        Ok(command)
    }
}

/// Reads the `#!` line as the kernel would. The script is not executed itself, because /run may be `noexec`.
fn interpreter_of(script: &str) -> Vec<&str> {
    let line = script.trim_start().strip_prefix("#!").and_then(|rest| rest.lines().next()).map(str::trim);
    match line.filter(|line| !line.is_empty()) {
        Some(line) => line.splitn(2, [' ', '\t']).map(str::trim).collect(),
        None => vec!["bash", "-e"],
    }
}

fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_end_matches(". Its last lines:").into()
}
