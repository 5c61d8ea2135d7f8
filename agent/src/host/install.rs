//! Puts the agent and its units in place. packaging/build fills the deb and the rpm this way too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::sys::stat::{Mode, umask};

use super::store::{Lock, replace_file};
use super::systemd::{Systemctl, Systemd};
use super::{Root, selinux};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::base::warn::OrWarn;

pub const USUAL_PREFIX: &str = "/usr";
const SERVICE: &str = "nodeboot.service";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/nodeboot.service";
const BOOTSTRAP_SH: &str = "/etc/eks/bootstrap.sh";
const BOOTSTRAP_SCRIPT: &str = include_str!("../../../packaging/bootstrap.sh");

macro_rules! units {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../units/", $name)))),*] };
}

const UNITS: &[(&str, &str)] = units![
    "cloud-init-network.service.d/10-nodeboot.conf",
    "cloud-init.service.d/10-nodeboot.conf",
    "kubelet.service.d/10-nodeboot-hold.conf",
    "nodeadm-config.service.d/10-nodeboot.conf",
    "nodeadm-run.service.d/10-nodeboot.conf",
    "nodeboot.service",
];

/// `manuals` are files for `PREFIX/share`. Gives the paths that it changed.
pub fn install(root: &Root, prefix: &str, manuals: Vec<(&str, Vec<u8>)>) -> Result<Vec<String>> {
    umask(Mode::from_bits_truncate(0o022));
    // The loader and a package may install at the same time, and would write the same temporary files.
    let top = root.path();
    let shown = top.display().to_string();
    let folder = fs::create_dir_all(top).and_then(|()| File::open(top)).context(|| format!("cannot open {shown}"))?;
    let _lock = Lock::take(folder, &shown, File::try_lock)?;
    let units = if prefix == USUAL_PREFIX { "/usr/lib/systemd/system" } else { "/etc/systemd/system" };
    let agent = format!("{prefix}/bin/nodeboot");
    let script_path = format!("{prefix}/share/nodeboot/bootstrap.sh");
    let with_agent_path = |text: &str| text.replace("/usr/bin/nodeboot", &agent).into_bytes();
    let service = format!("{units}/{SERVICE}");
    // An upgrade leaves a disabled unit disabled.
    let is_first = !root.exists(&service) || !root.exists(&agent);
    let binary =
        read_this_program().context(|| "cannot read this program; call it by its whole path, or mount /proc".into())?;

    let mut files: Vec<_> =
        UNITS.iter().map(|(name, text)| (format!("{units}/{name}"), with_agent_path(text), 0o644)).collect();
    let script = BOOTSTRAP_SCRIPT.replace(":/usr/bin", &format!(":{prefix}/bin"));
    files.push((script_path.clone(), script.into_bytes(), 0o755));
    files.extend(manuals.into_iter().map(|(path, bytes)| (format!("{prefix}/share/{path}"), bytes, 0o644)));

    let mut installer = Installer { root, changed: Vec::new() };
    files.iter().try_for_each(|(path, bytes, mode)| installer.file(path, bytes, *mode))?;
    if is_first {
        installer.link(ENABLED, &service)?;
        installer.link(BOOTSTRAP_SH, &script_path)?;
    }
    // The loader takes the binary as the sign that all else is there, so it comes last.
    installer.file(&agent, &binary, 0o755)?;
    // A new bin/ has the label of the folder above it, and systemd may not run what is in it.
    let binary = root.resolve(&agent)?;
    selinux::relabel(root, binary.ancestors().take(2)).or_warn();
    if prefix != USUAL_PREFIX {
        selinux::label_as_program(root, &binary).or_warn();
    }
    // The loader's own drop-ins serve for that boot, and systemd finds a unit that it has never heard of by itself.
    let can_skip_reload = is_first && prefix == USUAL_PREFIX && root.exists(paths::LOADING);
    if root.is_live() && root.exists("/run/systemd/system") && !can_skip_reload {
        Systemctl.reload()?;
    }
    Ok(installer.changed)
}

struct Installer<'a> {
    root: &'a Root,
    changed: Vec<String>,
}

impl Installer<'_> {
    /// By a rename, so that a running agent, or another install, never sees half of it.
    fn file(&mut self, path: &str, bytes: &[u8], mode: u32) -> Result<()> {
        let target = self.root.resolve_entry(path)?;
        let is_masked = fs::read_link(&target).is_ok_and(|to| to == Path::new("/dev/null"));
        let is_alike = |found: fs::Metadata| found.is_file() && found.permissions().mode() & 0o7777 == mode;
        let is_there =
            self.root.inspect(&target)?.is_some_and(is_alike) && fs::read(&target).is_ok_and(|old| old == bytes);
        if is_masked || is_there {
            return Ok(());
        }
        self.change(path, target, |target| replace_file(target, bytes, mode, File::sync_all))
    }

    /// Whatever is there already stays.
    fn link(&mut self, path: &str, to: &str) -> Result<()> {
        let target = self.root.resolve_entry(path)?;
        if self.root.inspect(&target)?.is_some() {
            return Ok(());
        }
        self.change(path, target, |target| match symlink(to, target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        })
    }

    fn change(&mut self, path: &str, target: PathBuf, make: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
        let folder = target.parent().unwrap_or(&target);
        let made = fs::create_dir_all(folder).and_then(|()| make(&target));
        made.and_then(|()| File::open(folder)?.sync_all())
            .context(|| format!("cannot write {path} (run as root; where /usr is read-only, with --prefix /opt)"))?;
        self.changed.push(path.into());
        Ok(())
    }
}

/// /proc has the running program even after it has been replaced. The chroot of an image build may have no /proc.
fn read_this_program() -> std::io::Result<Vec<u8>> {
    fs::read("/proc/self/exe").or_else(|error| {
        let called = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
        if called.components().count() > 1 {
            return fs::read(called);
        }
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&folders).map(|folder| folder.join(&called)).find(|path| path.is_file());
        fs::read(found.ok_or(error)?)
    })
}
