//! A stand-in for a fleet: EC2's list of instances, and Systems Manager's Run Command, which carries scripts to them.
//!
//! As many invocations are in progress as Run Command would have, but one thread runs them in turn.

mod command;
mod ec2;
mod ssm;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use crate::{Agent, Aws, Outcome, lock};
use command::Command;

/// Every instance has this tag, unless it is given another.
pub const TAG: &str = "karpenter.sh/nodepool=general";

type Shell = Arc<dyn Fn(&str) -> Outcome + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Online,
    /// It is listed as online, but no command arrives.
    Silent,
    /// It is listed as `ConnectionLost`.
    Offline,
    /// It has no SSM Agent, so only EC2 knows of it.
    Unmanaged,
    Stopped,
    Terminated,
}

struct Member {
    tag: String,
    condition: Condition,
    launched: SystemTime,
    shell: Shell,
}

#[derive(Default)]
struct State {
    members: BTreeMap<String, Member>,
    commands: Vec<Command>,
    calls: usize,
    /// AWS does not document whether a node that is out of reach counts against `MaxConcurrency`.
    absent_nodes_hold_their_turn: bool,
}

#[derive(Clone)]
pub struct Fleet(Arc<Mutex<State>>);

/// The IDs sort in the order of their numbers.
pub fn instance_id(number: usize) -> String {
    format!("i-{number:017}")
}

/// A document that says `word`, in /etc/app/word and in a line of /had. Its check fails if the word is `bad`, or the
/// node has the file /rejects-WORD.
pub fn document(word: &str) -> String {
    format!(
        r#"apiVersion: nodeboot/v1
kind: Node
metadata: {{name: workers, revision: {word}}}
files: [{{path: /etc/app/word, content: {word}}}, {{path: /etc/app/only-{word}, content: a-made-up-secret, secret: true}}]
hooks:
  pre: [{{name: note, run: 'echo {word} >>"$NODEBOOT_ROOT/had"'}}]
  check: [{{name: works, timeout: 5s, run: 'if [ {word} = bad -o -e "$NODEBOOT_ROOT/rejects-{word}" ]; then echo the app is down; exit 1; fi'}}]
"#
    )
}

impl Fleet {
    /// Answers those of `aws`'s calls that are about a fleet.
    pub fn behind(aws: &Aws) -> Self {
        let fleet = Self(Arc::default());
        let for_requests = Arc::downgrade(&fleet.0);
        let for_work = Arc::downgrade(&fleet.0);
        aws.intercept(move |request, next| {
            let Some(fleet) = for_requests.upgrade() else { return next() };
            match (request.service(), request.operation().as_str()) {
                ("ec2", "DescribeInstances") if request.form("Filter.1.Name").is_some() => {
                    lock(&fleet).describe(request)
                }
                ("ssm", operation) if operation != "GetParameter" => lock(&fleet).answer(operation, &request.json()),
                _ => next(),
            }
        });
        std::thread::spawn(move || {
            while let Some(has_worked) = for_work.upgrade().map(|state| Self(state).run_one()) {
                if !has_worked {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        });
        fleet
    }

    /// An instance that has been running for long, on which `shell` runs the scripts.
    pub fn add(&self, number: usize, shell: impl Fn(&str) -> Outcome + Send + Sync + 'static) {
        let member = Member {
            tag: TAG.into(),
            condition: Condition::Online,
            launched: SystemTime::UNIX_EPOCH,
            shell: Arc::new(shell),
        };
        self.state().members.insert(instance_id(number), member);
    }

    /// As [`Self::add`], with `node`'s shell running the scripts.
    pub fn add_node(&self, number: usize, node: &Arc<Agent>) {
        let node = Arc::clone(node);
        self.add(number, move |script| node.shell(script));
    }

    pub fn set(&self, number: usize, condition: Condition) {
        self.edit(number, |member| member.condition = condition);
    }

    /// `tag` is `KEY=VALUE`.
    pub fn retag(&self, number: usize, tag: &str) {
        self.edit(number, |member| member.tag = tag.into());
    }

    pub fn launch_now(&self, number: usize) {
        self.edit(number, |member| member.launched = SystemTime::now());
    }

    /// The next time that a script comes to this instance, `event` happens first.
    pub fn before_next_script(&self, number: usize, event: impl FnOnce(&Self) + Send + 'static) {
        let fleet = Arc::downgrade(&self.0);
        let event = Mutex::new(Some(event));
        self.edit(number, |member| {
            let shell = member.shell.clone();
            member.shell = Arc::new(move |script| {
                if let (Some(event), Some(fleet)) = (lock(&event).take(), fleet.upgrade()) {
                    event(&Self(fleet));
                }
                shell(script)
            });
        });
    }

    pub fn let_absent_nodes_hold_their_turn(&self) {
        self.state().absent_nodes_hold_their_turn = true;
    }

    /// The most nodes that any command has had in progress.
    pub fn most_at_once(&self) -> usize {
        self.state().commands.iter().map(|command| command.most_at_once).max().unwrap_or_default()
    }

    pub fn is_idle(&self) -> bool {
        self.state().commands.iter().all(Command::has_ended)
    }

    fn edit(&self, number: usize, edit: impl FnOnce(&mut Member)) {
        edit(self.state().members.get_mut(&instance_id(number)).expect("an instance"));
    }

    /// Says whether there was an invocation to run.
    fn run_one(&self) -> bool {
        let next = {
            let State { members, commands, absent_nodes_hold_their_turn, .. } = &mut *self.state();
            commands.iter_mut().enumerate().find_map(|(index, command)| {
                let id = command.next(members, *absent_nodes_hold_their_turn)?;
                Some((index, command.script.clone(), members[&id].shell.clone(), id))
            })
        };
        let Some((index, script, shell, id)) = next else { return false };
        let outcome = shell(&script);
        let state = &mut *self.state();
        state.commands[index].finish(&id, &outcome, state.members[&id].condition);
        true
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}
