//! Creates, changes and deletes groups and users, with the image's own `useradd` and its fellows.
//!
//! Each call states the wanted result, so a resumed run may repeat it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use nix::unistd::geteuid;

use super::{Root, process, sync};
use crate::error::{Context, Error, Result};
use crate::spec::{Group, Located, Opaque, Timeout, User};

/// The account tables, as they are started in a folder that has none.
const TABLES: [(&str, &str, u32); 4] = [
    ("/etc/shadow", "root:*:::::::\n", 0o600),
    ("/etc/gshadow", "root:*::\n", 0o600),
    ("/etc/group", "root:x:0:\n", 0o644),
    ("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n", 0o644),
];
/// No password matches it.
const NO_PASSWORD: &str = "*";

/// Groups first, so that users can join them.
pub fn apply(root: &Root, groups: &[Located<Group>], users: &[Located<User>]) -> Result<()> {
    let tools = Tools::new(root)?;
    for group in groups {
        tools.group(group).context(|| format!("{}: cannot set up the group {}", group.place, group.name))?;
    }
    for user in users {
        tools.user(user).context(|| format!("{}: cannot set up the user {}", user.place, user.name))?;
    }
    sync::one(&root.resolve("/etc")?)
}

/// The fields of a name's line in /etc/passwd or /etc/group.
pub(super) fn entry(root: &Root, table: &str, name: &str) -> Result<Option<Vec<String>>> {
    let text = String::from_utf8_lossy(&root.read(table)?.unwrap_or_default()).into_owned();
    let line = text.lines().find(|line| line.split(':').next() == Some(name));
    Ok(line.map(|line| line.split(':').map(String::from).collect()))
}

struct Tools<'a> {
    root: &'a Root,
    /// With `--root` the tools chroot, which takes root. Anyone else gets `--prefix`, under which they
    /// would follow links out of the folder, and so they are asked only to edit the tables.
    is_privileged: bool,
}

/// `NAME=VALUE` for each option that has a value: a value that starts with `-` then stays a value.
fn options<const N: usize>(values: [(&str, Option<String>); N]) -> Vec<String> {
    values.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect()
}

fn switches<const N: usize>(wanted: [(&str, bool); N]) -> Vec<String> {
    wanted.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.into()).collect()
}

impl<'a> Tools<'a> {
    fn new(root: &'a Root) -> Result<Self> {
        let tools = Self { root, is_privileged: root.is_live() || geteuid().is_root() };
        if !tools.is_privileged {
            tools.refuse_links()?;
        }
        if !root.is_live() && !root.exists("/etc/passwd") {
            fs::create_dir_all(root.resolve("/etc")?).context(|| "cannot create /etc".into())?;
            for (path, text, mode) in TABLES.into_iter().filter(|(path, ..)| !root.exists(path)) {
                let file = File::options().write(true).create_new(true).mode(mode).open(root.resolve(path)?);
                file.and_then(|mut file| file.write_all(text.as_bytes()))
                    .context(|| format!("cannot create {path}"))?;
            }
        }
        Ok(tools)
    }

    /// In the tables, their locks and their backups.
    fn refuse_links(&self) -> Result<()> {
        let is_table = |name: &String| {
            ["passwd", "group", "shadow", "gshadow", "subuid", "subgid"].iter().any(|table| name.starts_with(table))
        };
        let tables = self.root.list("/etc")?.into_iter().filter(is_table).map(|name| format!("etc/{name}"));
        match tables.chain(["etc".into()]).find(|path| self.root.path().join(path).is_symlink()) {
            Some(path) => Err(Error::failed(format!("/{path} is a link; run as root to set up users in this folder"))),
            None => Ok(()),
        }
    }

    fn group(&self, group: &Group) -> Result<()> {
        let name = &group.name;
        let id = options([("--gid", group.gid.map(|gid| gid.to_string()))]);
        match (entry(self.root, "/etc/group", name)?.is_some(), group.should_exist.unwrap_or(true)) {
            (false, false) => return Ok(()),
            (true, false) => return self.run("groupdel", Vec::new(), name),
            (true, true) if id.is_empty() => {}
            (true, true) => self.run("groupmod", id, name)?,
            (false, true) => {
                let locked = options([("--password", Some(NO_PASSWORD.into()))]);
                self.run("groupadd", [id, locked, switches([("--system", group.system)])].concat(), name)?;
            }
        }
        self.set_password("chgpasswd", name, group.password_hash.as_ref())
    }

    fn user(&self, user: &User) -> Result<()> {
        let (name, is_privileged) = (&user.name, self.is_privileged);
        let exists = entry(self.root, "/etc/passwd", name)?.is_some();
        let fields = options([
            ("--uid", user.uid.map(|uid| uid.to_string())),
            ("--comment", user.gecos.clone()),
            (if exists { "--home" } else { "--home-dir" }, user.home_dir.clone()),
            ("--shell", user.shell.clone()),
            ("--gid", user.primary_group.clone()),
            ("--groups", Some(user.groups.join(",")).filter(|groups| !groups.is_empty())),
        ]);
        match (exists, user.should_exist.unwrap_or(true)) {
            (false, false) => return Ok(()),
            (true, false) => return self.run("userdel", switches([("--remove", is_privileged)]), name),
            (true, true) if fields.is_empty() => {}
            (true, true) => {
                let moving = switches([("--move-home", is_privileged && user.home_dir.is_some())]);
                self.run("usermod", [fields, moving].concat(), name)?;
            }
            (false, true) => {
                let has_home = is_privileged && !user.no_create_home;
                let may_have_group = !user.no_user_group && user.primary_group.is_none();
                let creation = switches([
                    (if has_home { "--create-home" } else { "--no-create-home" }, true),
                    ("--system", user.system),
                    ("--no-user-group", user.no_user_group),
                    // The image says whether users get a group of their own. A bare folder does as images do.
                    ("--user-group", may_have_group && !self.root.exists("/etc/login.defs")),
                    ("--no-log-init", user.no_log_init || !is_privileged),
                ]);
                let locked = options([("--password", Some(NO_PASSWORD.into()))]);
                self.run("useradd", [fields, creation, locked].concat(), name)?;
            }
        }
        self.set_password("chpasswd", name, user.password_hash.as_ref())
    }

    /// On standard input, since every user can read a command line.
    fn set_password(&self, program: &str, name: &str, hash: Option<&Opaque>) -> Result<()> {
        let Some(hash) = hash.map(Opaque::expose) else { return Ok(()) };
        if !self.is_privileged {
            tracing::warn!("the password of {name} is not set in this folder, because that takes root");
            return Ok(());
        }
        let line = [name.as_bytes(), b":", if hash.is_empty() { NO_PASSWORD.as_bytes() } else { hash }, b"\n"].concat();
        let mut command = self.command(program);
        command.arg("--encrypted");
        process::output(command, &line, Timeout::minutes(5)).map(drop)
    }

    fn run(&self, program: &str, options: Vec<String>, name: &str) -> Result<()> {
        let mut command = self.command(program);
        command.args(options).args(["--", name]);
        process::output(command, &[], Timeout::minutes(5)).map(drop)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or("/usr/bin:/bin".into())));
        if !self.root.is_live() {
            command.arg(if self.is_privileged { "--root" } else { "--prefix" }).arg(self.root.path());
        }
        command
    }
}
