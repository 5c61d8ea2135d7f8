//! The one way to run another program: in its own process group, with a deadline.

use std::fmt;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};

use super::process_tree::ProcessTree;
use crate::base::error::{Context, Error, Result};
use crate::base::parallel::Cancel;
use crate::config::spec::Timeout;

/// A longer line is passed on in pieces.
const LINE_BYTES: usize = 32 * 1024;
const ANSWER_BYTES: u64 = 1 << 20;
const REMARKS: usize = 50;

#[derive(Clone, Copy)]
pub enum Exit {
    Status(ExitStatus),
    TimedOut(Timeout),
}

impl Exit {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Status(status) if status.success())
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(timeout) => write!(f, "timed out after {timeout} and was stopped"),
            Self::Status(status) => match status.code() {
                Some(code) => write!(f, "exited with status {code}"),
                None => write!(f, "was killed by signal {}", status.signal().unwrap_or_default()),
            },
        }
    }
}

/// What a program printed, on both its outputs. Any exit but success is an error that quotes it.
pub fn output(command: Command, input: &[u8], timeout: Timeout) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let mut printed = String::new();
    let exit = stream(command, input, timeout, &mut |line| printed.extend([line, "\n"]));
    match exit.context(|| format!("cannot run `{shown}`"))? {
        exit if exit.is_success() => Ok(printed),
        exit => Err(Error::failed(format!("`{shown}` {exit}: {}", printed.trim()))),
    }
}

pub struct Reply {
    pub exit: Exit,
    /// Its standard output, which may hold a secret.
    pub answer: Vec<u8>,
    /// The last lines of its standard error.
    pub remarks: Vec<String>,
}

impl Reply {
    /// The end of a sentence about the program.
    pub fn failure(&self) -> String {
        let last = self.remarks.iter().rfind(|line| !line.trim().is_empty());
        last.map_or_else(|| self.exit.to_string(), |line| format!("{}: {line}", self.exit))
    }
}

/// Keeps the program's two outputs apart. It is stopped if the calling thread's work is cancelled.
pub fn ask(command: Command, input: &[u8], timeout: Timeout) -> io::Result<Reply> {
    let mut file = File::from(memfd_create("answer", MemfdFlags::CLOEXEC)?);
    let mut remarks = Vec::new();
    let exit = run(command, input, Some(file.try_clone()?), timeout, &mut |line, _| {
        remarks.push(line.to_owned());
        remarks.drain(..remarks.len().saturating_sub(REMARKS));
    })?;
    let mut answer = Vec::new();
    file.rewind()?;
    file.take(ANSWER_BYTES).read_to_end(&mut answer)?;
    Ok(Reply { exit, answer, remarks })
}

/// Passes on each line as it is printed. Unless the program succeeds, all that it started is stopped.
pub fn stream(command: Command, input: &[u8], timeout: Timeout, on_line: &mut dyn FnMut(&str)) -> io::Result<Exit> {
    stream_pieces(command, input, timeout, &mut |line, _| on_line(line))
}

/// Also says of each piece whether its line goes on in the next.
pub fn stream_pieces(
    command: Command,
    input: &[u8],
    timeout: Timeout,
    on_line: &mut dyn FnMut(&str, bool),
) -> io::Result<Exit> {
    run(command, input, None, timeout, on_line)
}

fn run(
    mut command: Command,
    input: &[u8],
    answer: Option<File>,
    timeout: Timeout,
    on_line: &mut dyn FnMut(&str, bool),
) -> io::Result<Exit> {
    let (pipe, writer) = io::pipe()?;
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let may_cancel = answer.is_some();
    let stdout = match answer {
        Some(file) => Stdio::from(file),
        None => Stdio::from(writer.try_clone()?),
    };
    command.stdin(stdin).stdout(stdout).stderr(writer).process_group(0).env_remove("NOTIFY_SOCKET");
    let (mut child, tree) = ProcessTree::start(command)?;
    if let Some(mut stdin) = child.stdin.take() {
        let input = input.to_vec();
        // A program that does not read all of it says so by how it ends.
        std::thread::Builder::new().spawn(move || stdin.write_all(&input))?;
    }
    let mut lines = OutputLines { pipe: Some(pipe), unfinished: Vec::new(), on_line };
    let exit = wait_for_exit(&mut child, &mut lines, timeout, may_cancel);
    if !exit.as_ref().is_ok_and(|exit| exit.is_success()) {
        tree.stop();
        child.try_wait()?;
    }
    lines.finish()?;
    exit
}

fn wait_for_exit(
    child: &mut Child,
    lines: &mut OutputLines<'_>,
    timeout: Timeout,
    may_cancel: bool,
) -> io::Result<Exit> {
    let deadline = Instant::now() + timeout.0;
    let mut pause = Duration::from_micros(100);
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Exit::Status(status));
        }
        if Instant::now() >= deadline {
            return Ok(Exit::TimedOut(timeout));
        }
        if may_cancel {
            Cancel::check().map_err(io::Error::other)?;
        }
        if lines.pipe.is_some() {
            lines.read(10)?;
        } else {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(10));
        }
    }
}

struct OutputLines<'a> {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    unfinished: Vec<u8>,
    on_line: &'a mut dyn FnMut(&str, bool),
}

impl OutputLines<'_> {
    /// Whether there may be more to read at once.
    fn read(&mut self, wait_ms: u8) -> io::Result<bool> {
        let Some(pipe) = &mut self.pipe else { return Ok(false) };
        match poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], wait_ms) {
            Ok(0) => return Ok(false),
            Err(nix::Error::EINTR) => return Ok(true),
            outcome => outcome?,
        };
        let mut buffer = [0; 16 * 1024];
        let count = pipe.read(&mut buffer)?;
        if count == 0 {
            self.pipe = None;
        }
        for piece in buffer.get(..count).unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.pass_on();
            } else if self.unfinished.len() >= LINE_BYTES {
                self.pass_on_piece();
            }
        }
        Ok(count > 0)
    }

    fn pass_on(&mut self) {
        (self.on_line)(String::from_utf8_lossy(&self.unfinished).trim_end_matches(['\n', '\r']), false);
        self.unfinished.clear();
    }

    /// Passes on a line that is too long, except for its last character, which may not be whole yet.
    /// Keeping that back also leaves something for the piece that ends the line.
    fn pass_on_piece(&mut self) {
        let starts_a_character = |byte: &u8| byte & 0xC0 != 0x80;
        let kept = self.unfinished.iter().rev().take(4).position(starts_a_character).unwrap_or(0) + 1;
        let rest = self.unfinished.split_off(self.unfinished.len() - kept);
        let piece = std::mem::replace(&mut self.unfinished, rest);
        (self.on_line)(&String::from_utf8_lossy(&piece), true);
    }

    fn finish(mut self) -> io::Result<()> {
        // Enough to empty the pipe, but not to be kept here by a daemon that never stops printing.
        for _ in 0..8 {
            if !self.read(0)? {
                break;
            }
        }
        if !self.unfinished.is_empty() {
            self.pass_on();
        }
        // A daemon still holds the pipe, and would die of SIGPIPE once the agent is gone.
        if let Some(pipe) = self.pipe {
            Command::new("cat").stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        }
        Ok(())
    }
}

/// A program that may be in sbin, which the path of a user other than root can lack.
pub fn system_tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or("/usr/bin:/bin".into())));
    command
}
