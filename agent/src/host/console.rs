//! The serial console, which `aws ec2 get-console-output` shows without a login.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;

use super::Root;

/// Never waits and never fails: a console that is missing or stuck must not change the verdict.
pub fn print(root: &Root, text: &str) {
    let Ok(path) = root.resolve("/dev/console") else { return };
    let flags = (OFlag::O_NOCTTY | OFlag::O_NONBLOCK).bits();
    if let Ok(mut console) = File::options().append(true).custom_flags(flags).open(path) {
        let lines: String =
            text.lines().map(|line| format!("nodeboot: {}\r\n", line.replace(char::is_control, " "))).collect();
        let _ = console.write_all(format!("\r\n{lines}").as_bytes());
    }
}
