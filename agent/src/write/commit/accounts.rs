//! Creates, changes and deletes groups and users, with the image's own `useradd` and the tools that come with it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Group, Opaque, Timeout, User};
use crate::host::{Accounts, BARE_TABLES, FileAttributes, Root, Staging, is_privileged, process, sync};
use crate::write::changes::{AccountChange, Action, GroupOrUser};
use crate::write::undo::{Undo, UndoEntry, move_tree, restore_attributes};

const TABLES: [&str; 6] = ["passwd", "group", "shadow", "gshadow", "subuid", "subgid"];

pub fn change(root: &Root, changes: &[AccountChange], staging: &Staging, undo: &mut Undo) -> Result<()> {
    let mut tools = AccountTools { root, staging, undo, is_privileged: root.is_live() || is_privileged() };
    tools.prepare()?;
    for AccountChange { account, action } in changes.iter().filter(|change| change.action != Action::Keep) {
        let (place, outcome) = match account {
            GroupOrUser::Group(group) => (&group.place, tools.group(group, *action)),
            GroupOrUser::User(user) => (&user.place, tools.user(user, *action)),
        };
        outcome.context(|| format!("{place}: cannot set up the {} {}", account.kind(), account.name()))?;
    }
    sync::one(&root.resolve("/etc")?)
}

struct AccountTools<'a> {
    root: &'a Root,
    staging: &'a Staging,
    undo: &'a mut Undo,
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

impl AccountTools<'_> {
    /// Saves the tables, and starts them in a folder that has none.
    fn prepare(&mut self) -> Result<()> {
        let root = self.root;
        let etc = root.resolve("/etc")?;
        if !self.is_privileged {
            self.refuse_links()?;
        }
        if !etc.exists() {
            self.undo.note([UndoEntry::Absent(root.shown(&etc))])?;
            fs::create_dir_all(&etc).context(|| "cannot create /etc".into())?;
        }
        let mut entries = Vec::new();
        let mut copies = Vec::new();
        let with_backups = TABLES.iter().flat_map(|name| [name.to_string(), format!("{name}-")]);
        for name in with_backups.chain([".pwd.lock".into()]) {
            let table = root.resolve(format!("/etc/{name}"))?;
            let Some(found) = root.inspect(&table)? else {
                entries.push(UndoEntry::Absent(root.shown(&table)));
                continue;
            };
            let copy = self.staging.new_name(&self.staging.area_for(table.parent().unwrap_or(&etc))?);
            let saved = fs::copy(&table, &copy).and_then(|_| restore_attributes(&copy, FileAttributes::of(&found)));
            saved.context(|| format!("cannot keep a copy of /etc/{name}"))?;
            entries.push(UndoEntry::Copied { copy: root.shown(&copy), target: root.shown(&table) });
            copies.push(copy);
        }
        let copies = Vec::from_iter(copies.iter().map(PathBuf::as_path));
        sync::all(&copies, &copies)?;
        self.undo.note_durably(entries)?;
        if !root.is_live() && !root.exists("/etc/passwd") {
            for (path, text, mode) in BARE_TABLES.into_iter().filter(|(path, ..)| !root.exists(path)) {
                let file = File::options().write(true).create_new(true).mode(mode).open(root.resolve(path)?);
                file.and_then(|mut file| file.write_all(text.as_bytes()))
                    .context(|| format!("cannot create {path}"))?;
            }
        }
        Ok(())
    }

    /// In the tables, their locks and their backups.
    fn refuse_links(&self) -> Result<()> {
        let is_table = |name: &String| TABLES.iter().any(|table| name.starts_with(table));
        let tables = self.root.list("/etc")?.into_iter().filter(is_table).map(|name| format!("etc/{name}"));
        match tables.chain(["etc".into()]).find(|path| self.root.path().join(path).is_symlink()) {
            Some(path) => Err(Error::failed(format!("/{path} is a link; run as root to set up users in this folder"))),
            None => Ok(()),
        }
    }

    fn group(&self, group: &Group, action: Action) -> Result<()> {
        let name = &group.name;
        let id = options([("--gid", group.gid.map(|gid| gid.to_string()))]);
        match action {
            Action::Remove => return self.run("groupdel", Vec::new(), name),
            Action::Create => {
                let locked = options([("--password", Some(GroupOrUser::NO_PASSWORD.into()))]);
                self.run("groupadd", [id, locked, switches([("--system", group.system)])].concat(), name)?;
            }
            _ if id.is_empty() => {}
            _ => self.run("groupmod", id, name)?,
        }
        self.set_password("chgpasswd", name, group.password_hash.as_ref())
    }

    fn user(&mut self, user: &User, action: Action) -> Result<()> {
        let name = &user.name;
        let is_privileged = self.is_privileged;
        let known = Accounts::read(self.root)?;
        let may_have_group = action == Action::Create && !user.no_user_group && user.primary_group.is_none();
        // useradd would stop at a group of the user's name.
        let namesake = (may_have_group && known.groups.contains_key(name)).then(|| name.clone());
        let fields = options([
            ("--uid", user.uid.map(|uid| uid.to_string())),
            ("--comment", user.gecos.clone()),
            (if action == Action::Create { "--home-dir" } else { "--home" }, user.home_dir.clone()),
            ("--shell", user.shell.clone()),
            ("--gid", user.primary_group.clone().or(namesake.clone())),
            ("--groups", Some(user.groups.join(",")).filter(|groups| !groups.is_empty())),
        ]);
        match known.users.get(name) {
            _ if action == Action::Remove => return self.delete(name, &known),
            Some(_) if fields.is_empty() => {}
            Some(now) => {
                // usermod would stop at a folder that is already there.
                let is_free = user.home_dir.as_ref().is_some_and(|home| !self.root.exists(home));
                let moving = switches([("--move-home", is_privileged && is_free)]);
                // These three reach into the home, which the tables' copies do not cover.
                let old = options([
                    ("--uid", Some(now.uid.to_string())),
                    ("--gid", Some(now.gid.to_string())),
                    ("--home", Some(now.home.clone())),
                ]);
                let back = self.command_for("usermod", [old, moving.clone()].concat(), name);
                let words = [back.get_program()].into_iter().chain(back.get_args());
                self.undo.note_durably([UndoEntry::Run(words.map(|word| word.to_string_lossy().into()).collect())])?;
                self.run("usermod", [fields, moving].concat(), name)?;
            }
            None => {
                let has_home = is_privileged && !user.no_create_home;
                let home = self.root.resolve(known.home(user)?.0)?;
                let missing = home.ancestors().take_while(|above| above.symlink_metadata().is_err());
                let new = if has_home { missing.last() } else { None };
                self.undo.note_durably(new.map(|new| UndoEntry::AbsentTree(self.root.shown(new))))?;
                let creation = switches([
                    (if has_home { "--create-home" } else { "--no-create-home" }, true),
                    ("--system", user.system),
                    ("--no-user-group", user.no_user_group),
                    // The image says whether users get a group of their own. A bare folder does as images do.
                    ("--user-group", may_have_group && namesake.is_none() && !self.root.exists("/etc/login.defs")),
                    ("--no-log-init", user.no_log_init || !is_privileged),
                ]);
                let locked = options([("--password", Some(GroupOrUser::NO_PASSWORD.into()))]);
                self.run("useradd", [fields, creation, locked].concat(), name)?;
            }
        }
        self.set_password("chpasswd", name, user.password_hash.as_ref())
    }

    /// `userdel --remove` could not be undone. As there, a home goes only if it is this user's alone.
    fn delete(&mut self, name: &str, known: &Accounts) -> Result<()> {
        self.run("userdel", Vec::new(), name)?;
        if !self.is_privileged {
            return Ok(());
        }
        let Some(user) = known.users.get(name) else { return Ok(()) };
        let is_shared =
            known.users.iter().any(|(other, entry)| other != name && Path::new(&entry.home).starts_with(&user.home));
        let mut paths = vec![format!("/var/mail/{name}")];
        if !is_shared {
            paths.push(user.home.clone());
        }
        for path in paths {
            let target = self.root.resolve_entry(&path)?;
            if let Some(parent) = target.parent()
                && self.root.inspect(&target)?.is_some_and(|found| FileAttributes::of(&found).user == user.uid)
            {
                let aside = self.staging.new_name(&self.staging.area_for(parent)?);
                self.undo.note_durably([UndoEntry::MoveAside(self.root.shown(&target), self.root.shown(&aside))])?;
                move_tree(&target, &aside).context(|| format!("cannot remove {path}"))?;
            }
        }
        Ok(())
    }

    /// On standard input, since every user can read a command line.
    fn set_password(&self, program: &str, name: &str, hash: Option<&Opaque>) -> Result<()> {
        let Some(hash) = hash.map(Opaque::expose) else { return Ok(()) };
        if !self.is_privileged {
            tracing::warn!("the password of {name} is not set in this folder, because that takes root");
            return Ok(());
        }
        let hash = if hash.is_empty() { GroupOrUser::NO_PASSWORD.as_bytes() } else { hash };
        let line = [name.as_bytes(), b":", hash, b"\n"].concat();
        let mut command = self.command(program);
        command.arg("--encrypted");
        process::output(command, &line, Timeout::minutes(5)).map(drop)
    }

    fn run(&self, program: &str, options: Vec<String>, name: &str) -> Result<()> {
        process::output(self.command_for(program, options, name), &[], Timeout::minutes(5)).map(drop)
    }

    fn command_for(&self, program: &str, options: Vec<String>, name: &str) -> Command {
        let mut command = self.command(program);
        command.args(options).args(["--", name]);
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = process::system_tool(program);
        if !self.root.is_live() {
            command.arg(if self.is_privileged { "--root" } else { "--prefix" }).arg(self.root.path());
        }
        command
    }
}
