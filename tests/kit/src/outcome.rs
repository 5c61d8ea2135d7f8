//! A program that runs under a deadline, and what it printed.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A running program. Dropping it kills it.
pub struct Running {
    child: Child,
    description: String,
    started: Instant,
    deadline: Duration,
    /// Files rather than pipes, which a daemon left by a hook would hold open.
    streams: TempDir,
}

impl Running {
    pub fn start(mut command: Command, input: &[u8], deadline: Duration) -> Self {
        let streams = tempfile::tempdir().expect("a temporary folder");
        let path = |name: &str| streams.path().join(name);
        fs::write(path("stdin"), input).expect("a file for input");
        command
            .stdin(File::open(path("stdin")).expect("a file for input"))
            .stdout(File::create(path("stdout")).expect("a file for output"))
            .stderr(File::create(path("stderr")).expect("a file for output"));
        let description = format!("{:?} {:?}", command.get_program(), command.get_args());
        let started = Instant::now();
        let child = command.spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {description}: {error}")),
            description,
            started,
            deadline,
            streams,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("a child").is_none()
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Sends SIGKILL.
    pub fn kill(mut self) -> Outcome {
        self.child.kill().expect("a child");
        self.wait()
    }

    pub fn wait(mut self) -> Outcome {
        while self.is_running() {
            let what = &self.description;
            let in_time = self.started.elapsed() < self.deadline;
            assert!(in_time, "{what} ran past its deadline:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(2));
        }
        Outcome {
            code: self.child.wait().expect("a child").code().unwrap_or(-1),
            elapsed: self.started.elapsed(),
            stdout: self.read("stdout"),
            stderr: self.stderr(),
        }
    }

    fn read(&self, stream: &str) -> String {
        let bytes = fs::read(self.streams.path().join(stream)).expect("the output");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    /// Runs any program, a peer for instance, under the usual deadline.
    pub fn of(command: Command) -> Self {
        Running::start(command, b"", crate::DEADLINE).wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "exit status; output:\n{}", self.output());
        self
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let stderr = &self.stderr;
        assert!(stderr.contains(text), "no {text:?} in stderr:\n{stderr}");
        self
    }

    /// Asserts that standard output contains `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let stdout = &self.stdout;
        assert!(stdout.contains(text), "no {text:?} in stdout:\n{stdout}");
        self
    }

    /// Asserts that neither stream contains `text`.
    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        let output = self.output();
        assert!(!output.contains(text), "{text:?} shows in:\n{output}");
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}:\n{}", self.output()))
    }

    fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
