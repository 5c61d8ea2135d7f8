//! The one way to run the agent: away from the real metadata service, AWS and `/`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Aws, DEADLINE, Instance, KillSwitch, Outcome, Running, Tree};

const IMDS: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
const ENDPOINT: &str = "AWS_ENDPOINT_URL";

/// Commands that never touch the machine, and so take no `--root`.
const ROOTLESS: &[&str] =
    &["validate", "show", "pack", "rollout", "seal", "unseal", "token", "schema", "completions", "man", "help"];

const REPORTING: &[&str] = &["run", "apply", "rollback", "bootstrap"];

/// The agent, with a temporary root and working directory that last as long as it does.
pub struct Agent {
    binary: PathBuf,
    /// Stands for the node's `/`.
    pub root: Tree,
    /// The working directory and `HOME`.
    pub work: Tree,
    environment: BTreeMap<String, OsString>,
    wrapper: Vec<String>,
    deadline: Duration,
    reports: bool,
    _folder: TempDir,
}

impl Agent {
    pub fn new(binary: impl AsRef<Path>, aws: &Aws) -> Self {
        Self::offline(binary).env(IMDS, aws.url()).env(ENDPOINT, aws.url())
    }

    /// With endpoints where nothing listens.
    pub fn offline(binary: impl AsRef<Path>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let tree = |name: &str| {
            let path = folder.path().join(name);
            fs::create_dir(&path).expect("a new folder");
            Tree::at(path)
        };
        let (root, work) = (tree("root"), tree("work"));
        let home = work.path("");
        let agent = Self {
            binary: binary.as_ref().into(),
            root,
            work,
            environment: BTreeMap::new(),
            wrapper: Vec::new(),
            deadline: DEADLINE,
            reports: false,
            _folder: folder,
        };
        agent
            .env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", home)
            .env(IMDS, "http://127.0.0.1:1")
            .env(ENDPOINT, "http://127.0.0.1:1")
    }

    /// Sets a variable. An endpoint must be on loopback.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        let value = value.into();
        if name == IMDS || name.starts_with(ENDPOINT) {
            let url = value.to_string_lossy();
            let host = url.split_once("://").unwrap_or_default().1;
            let loopback = ["127.0.0.1:", "[::1]:", "localhost:"];
            let local = loopback.iter().any(|start| host.starts_with(start));
            assert!(local, "{name}={url} is not on loopback");
        }
        self.environment.insert(name.into(), value);
        self
    }

    /// Gives credentials and a region in the environment, as on a workstation.
    pub fn with_credentials(self) -> Self {
        let instance = Instance::default();
        self.env("AWS_ACCESS_KEY_ID", "AKIAWORKSTATION00001")
            .env("AWS_SECRET_ACCESS_KEY", instance.secret_key)
            .env("AWS_REGION", instance.region)
    }

    /// For a denial or a missing object, which a node would otherwise ask for again for a minute.
    pub fn impatient(self) -> Self {
        self.env("NODEBOOT_FETCH_TIMEOUT", "4s")
    }

    /// Adds `--with-reports` to each command that takes it.
    pub fn with_reports(mut self) -> Self {
        self.reports = true;
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Runs the agent under another program, such as `["strace", "-f"]`.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.wrapper = wrapper.iter().map(|&word| word.into()).collect();
        self
    }

    /// The prepared command. `--root` is added to every subcommand that can touch the machine.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut words: Vec<OsString> = self.wrapper.iter().map(Into::into).collect();
        words.push(self.binary.clone().into());
        words.extend(args.iter().map(Into::into));
        let rooted = |first: &&str| !first.starts_with('-') && !ROOTLESS.contains(first);
        if args.first().is_some_and(rooted) {
            words.extend(["--root".into(), self.root.path("").into()]);
        }
        let reports = |first: &&str| REPORTING.contains(first) || (rooted(first) && first.contains('/'));
        if self.reports && args.first().is_some_and(reports) {
            words.push("--with-reports".into());
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.work.path(""));
        command.env_clear().envs(&self.environment);
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(args), b"", self.deadline)
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).wait()
    }

    /// As `run`, but the agent is killed just before its rename number `rename`, if it makes so many.
    pub fn run_until(&self, args: &[&str], switch: &KillSwitch, rename: usize) -> Outcome {
        let mut command = self.command(args);
        switch.arm(&mut command, rename);
        Running::start(command, b"", self.deadline).wait()
    }

    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        Running::start(self.command(args), input.as_ref(), self.deadline).wait()
    }

    /// Runs a script in which `nodeboot` is this agent, with its root and its hooks.
    pub fn shell(&self, script: &str) -> Outcome {
        let binary = self.binary.canonicalize().expect("the agent");
        let root = self.root.path("");
        let wrapper =
            format!("#!/bin/sh\nexec '{}' \"$@\" --root '{}' --with-hooks\n", binary.display(), root.display());
        // Written by the shell: a file that this process has open for writing may be inherited, and then cannot be run.
        let install =
            r#"mkdir -p bin; printf %s "$0" >bin/nodeboot; chmod +x bin/nodeboot; PATH=$PWD/bin:$PATH; eval "$1""#;
        let mut command = Command::new("sh");
        command.args(["-c", install, &wrapper, script]).current_dir(self.work.path(""));
        command.env_clear().envs(&self.environment);
        Running::start(command, b"", self.deadline).wait()
    }

    /// The root's `status.json`.
    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        self.root.json("/var/lib/nodeboot/status.json")
    }
}
