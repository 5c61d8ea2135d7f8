//! Prepares and mounts the data disks of the running system. What is already in place is left alone.

mod copy;
mod devices;
mod make;
mod tool;
mod users;

use crate::base::paths::VOLUMES;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use self::devices::Block;
pub use self::users::InUse;
use self::users::PausedServices;
use crate::base::error::{Context, Error, Result};
use crate::base::warn::OrWarn;
use crate::config::spec::{Disk, InstanceStore, last_name};
use crate::desired::disks::Filesystems;
use crate::desired::disks::units::{self, LINKS, LIST};
use crate::host::mounts::Mounts;
use crate::host::store::{Lock, replace_file};
use crate::host::{Root, Store, if_present, selinux};

/// The disks that the node was configured with.
pub fn stored(root: &Root) -> Result<Vec<Disk>> {
    let Some(list) = root.read(LIST)? else { return Ok(Vec::new()) };
    let advice = || format!("{LIST} is damaged; move it away, and `nodeboot apply` writes it again");
    let disks: Vec<Disk> = serde_json::from_slice(&list).context(advice)?;
    disks.iter().try_for_each(Disk::check).context(advice)?;
    Ok(disks)
}

/// Does nothing under `--root`.
pub fn mount_all(root: &Root, disks: &[Disk], in_use: InUse) -> Result<Filesystems> {
    if disks.is_empty() || !root.is_live() {
        return Ok(Filesystems::new());
    }
    // The boot and the disks' own service may both be here.
    let folder = fs::create_dir_all(LINKS).and_then(|()| File::open(LINKS));
    let _lock = Lock::take(folder.context(|| format!("cannot create {LINKS}"))?, LINKS, File::try_lock)?;
    let failure = |disk: &Disk| format!("the disk `{}`", disk.name);
    // All are found first, so that a mistake about one changes none.
    let found: Vec<_> = disks.iter().map(|disk| find(root, disk).context(|| failure(disk))).collect::<Result<_>>()?;
    let mut taken = std::collections::HashMap::new();
    for (disk, blocks) in disks.iter().zip(&found) {
        for block in blocks {
            if let Some(other) = taken.insert(block, &disk.name) {
                return Err(Error::failed(format!(
                    "the disks `{other}` and `{}` are both {block}; keep one",
                    disk.name
                )));
            }
        }
    }
    let mut mounter = Mounter { root, paused: PausedServices::new(in_use), mounted: Filesystems::new() };
    for (disk, blocks) in disks.iter().zip(&found) {
        mounter.mount(disk, blocks).context(|| failure(disk))?;
    }
    Ok(mounter.mounted)
}

/// The disk's devices, once each is known to be fit for it.
fn find(root: &Root, disk: &Disk) -> Result<Vec<Block>> {
    let blocks = devices::find(disk)?;
    if blocks.is_empty() {
        tracing::info!("the disk `{}` is left out: this instance type has no instance store", disk.name);
        return Ok(blocks);
    }
    for folder in disk.folders() {
        let real = root.resolve(folder.as_str())?;
        if real != Path::new(folder.as_str()) {
            let real = real.display();
            return Err(Error::failed(format!(
                "{folder} leads through a link, which systemd cannot mount on; write {real}"
            )));
        }
    }
    make::check(disk, &blocks)?;
    Ok(blocks)
}

struct Mounter<'a> {
    root: &'a Root,
    paused: PausedServices,
    mounted: Filesystems,
}

impl Mounter<'_> {
    fn mount(&mut self, disk: &Disk, blocks: &[Block]) -> Result<()> {
        let Some(first) = blocks.first() else { return Ok(()) };
        let Some(mount) = &disk.mount else { return make::filesystem(disk, first).map(drop) };
        if disk.instance_store == Some(InstanceStore::Mount) {
            return self.mount_each(disk, blocks, mount.as_str());
        }
        let block = if disk.level().is_some() { make::array(disk, blocks)? } else { first.clone() };
        self.mount_filesystem(disk, &block, mount.as_str())?;
        for folder in &disk.bind {
            self.bind(&block, mount.as_str(), last_name(folder), folder.as_str())?;
        }
        self.publish(&disk.name, &block).map(drop)
    }

    /// A disk keeps the number that it is mounted at, or whose unit names its filesystem.
    fn mount_each(&mut self, disk: &Disk, blocks: &[Block], parent: &str) -> Result<()> {
        let mounts = Mounts::read()?;
        let mut free: Vec<usize> = (1..=blocks.len()).collect();
        let mut numbered = Vec::new();
        let mut new = Vec::new();
        for block in blocks {
            let device = block.describe()?;
            let number = block.number()?;
            let is_its_own = |index: &usize| {
                let folder = format!("{parent}/{index}");
                let unit = fs::read_to_string(units::unit_path(&folder)).unwrap_or_default();
                match mounts.at(&folder) {
                    Some(mount) => mount.device == number,
                    None => device.contents.uuid().is_some_and(|uuid| unit.contains(uuid)),
                }
            };
            match free.iter().position(is_its_own) {
                Some(position) => numbered.push((free.remove(position), block)),
                None => new.push(block),
            }
        }
        for (index, block) in numbered.into_iter().chain(free.into_iter().zip(new)) {
            let folder = format!("{parent}/{index}");
            let link = format!("{}:{index}", disk.name);
            self.mount_filesystem(disk, block, &folder)?;
            let uuid = self.publish(&link, block)?;
            let description = format!("The disk {link}, UUID={uuid}");
            self.write_unit(&units::unit_path(&folder), &units::filesystem_unit(disk, &description, &link, &folder))?;
        }
        Ok(())
    }

    fn write_unit(&self, path: &str, text: &str) -> Result<()> {
        if self.root.read(path)?.is_some_and(|found| found == text.as_bytes()) {
            return Ok(());
        }
        replace_file(Path::new(path), text.as_bytes(), 0o644, File::sync_all)
            .context(|| format!("cannot write {path}"))?;
        selinux::relabel(self.root, [Path::new(path)].into_iter())
    }

    fn mount_filesystem(&mut self, disk: &Disk, block: &Block, folder: &str) -> Result<()> {
        if Mounts::read()?.has(folder, &block.number()?, "/")? {
            return Ok(());
        }
        self.prepare_mount_point(folder)?;
        let is_new = make::filesystem(disk, block)?;
        let options = units::options(disk);
        let device = block.to_string();
        let mount = |at: &str| tool::run("mount", &["-t", disk.format.name(), "-o", &options, &device, at]);
        let is_writable = !options.split(',').any(|option| option == "ro");
        let mut is_filled = false;
        if is_writable && (is_new || !copy::is_empty(Path::new(folder))?) {
            // Elsewhere first, so that the folder never shows half of its contents.
            let aside = format!("{LINKS}/.filling");
            fs::create_dir_all(&aside).context(|| format!("cannot create {aside}"))?;
            if Mounts::read()?.at(&aside).is_some() {
                tool::run("umount", &[&aside])?;
            }
            // The policy lets mount cover only folders with certain labels.
            if selinux::is_on(self.root) {
                tool::run("chcon", &["--reference", folder, &aside])?;
            }
            mount(&aside)?;
            let filled = copy::into_empty(Path::new(folder), Path::new(&aside));
            tool::run("umount", &[&aside])?;
            is_filled = filled?;
        }
        mount(folder)?;
        tracing::info!("mounted {block} at {folder}");
        selinux::relabel(self.root, is_filled.then_some(Path::new(folder)).into_iter())
    }

    fn bind(&mut self, block: &Block, mount: &str, name: &str, folder: &str) -> Result<()> {
        if Mounts::read()?.has(folder, &block.number()?, &format!("/{name}"))? {
            return Ok(());
        }
        self.prepare_mount_point(folder)?;
        let kept = format!("{mount}/{name}");
        match if_present(fs::symlink_metadata(&kept)).context(|| format!("cannot look at {kept}"))? {
            None => copy::as_new(Path::new(folder), Path::new(&kept))?,
            Some(found) if found.is_dir() && found.dev() == fs::metadata(mount).map_or(0, |top| top.dev()) => {}
            Some(_) => return Err(Error::failed(format!("{kept} is not a folder of this disk; move it away"))),
        }
        tool::run("mount", &["--bind", &kept, folder])?;
        tracing::info!("{folder} is now kept in {kept}");
        Ok(())
    }

    /// Makes sure that a folder is there to mount on, and that nothing would go on writing beneath the mount.
    fn prepare_mount_point(&mut self, folder: &str) -> Result<()> {
        if !Path::new(folder).is_dir() {
            fs::create_dir_all(folder).context(|| format!("cannot create the folder {folder}"))?;
            selinux::relabel(self.root, [Path::new(folder)].into_iter())?;
        }
        self.paused.vacate(folder)
    }

    /// Tells the mount units that a filesystem is ready, and which device it is on. Gives its UUID.
    fn publish(&mut self, name: &str, block: &Block) -> Result<String> {
        let link = format!("{LINKS}/{name}");
        let draft = format!("{LINKS}/.new");
        let made = if_present(fs::remove_file(&draft)).and_then(|_| symlink(block.to_string(), &draft));
        made.and_then(|()| fs::rename(&draft, &link)).context(|| format!("cannot create {link}"))?;
        let uuid = block.describe()?.contents.uuid().unwrap_or_default().to_owned();
        if let Some(record) = block.record().filter(|record| !self.root.exists(record)) {
            // A full root disk is no reason to keep a data disk from its users.
            let note = |store: Store| store.make_directory(VOLUMES).and_then(|()| store.put_durably(&record, b""));
            Store::open(self.root).and_then(note).or_warn();
        }
        self.mounted.insert(name.into(), uuid.clone());
        Ok(uuid)
    }
}
