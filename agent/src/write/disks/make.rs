//! The only code that writes to a device. It does what `disks::decide` says of the device as it is at that moment.

use std::fs;
use std::path::Path;

use super::devices::Block;
use super::tool;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Disk, Filesystem, ImageUse};
use crate::desired::disks::decide::{self, ArrayAction, Device, FilesystemAction};

/// The EKS image's setup-local-disks makes its array anew unless it finds this record.
const EKS_RECORD: &str = "/.aws/mdadm.conf";

/// Refuses what `array` or `filesystem` would, and changes nothing.
pub fn check(disk: &Disk, blocks: &[Block]) -> Result<()> {
    let devices = describe(blocks)?;
    let checked = match disk.level() {
        Some(_) => decide::array(disk, &devices).map(drop),
        None => devices.iter().try_for_each(|device| decide::filesystem(disk, device).map(drop)),
    };
    checked.map_err(Error::failed)
}

/// Whether it had to be made.
pub fn filesystem(disk: &Disk, block: &Block) -> Result<bool> {
    let device = block.describe()?;
    if decide::filesystem(disk, &device).map_err(Error::failed)? == FilesystemAction::Reuse {
        return Ok(false);
    }
    tracing::info!("formatting {block}, which is blank, as {}", disk.format);
    // EC2 hands over its disks trimmed, and trimming terabytes again takes minutes.
    let mut arguments = match disk.format {
        Filesystem::Xfs => vec!["-q", "-K"],
        Filesystem::Ext4 => vec!["-q", "-E", "nodiscard"],
    };
    arguments.extend(disk.label.iter().flat_map(|label| ["-L", label]));
    arguments.push(&device.path);
    tool::run(&format!("mkfs.{}", disk.format), &arguments)?;
    Ok(true)
}

/// The running array.
pub fn array(disk: &Disk, blocks: &[Block]) -> Result<Block> {
    let decide = || decide::array(disk, &describe(blocks)?).map_err(Error::failed);
    let path = format!("/dev/md/{}", disk.name);
    let mdadm = |options: &str, members: &[String]| {
        let words: Vec<&str> = options.split(' ').chain(members.iter().map(String::as_str)).collect();
        tool::run("mdadm", &words)
    };
    match decide()? {
        ArrayAction::Reuse(running) => return Ok(Block::at(&running)),
        ArrayAction::Assemble { members, stop } => {
            if let Some(half_assembled) = &stop {
                tool::run("mdadm", &["--stop", half_assembled])?;
            }
            mdadm(&format!("--assemble {path} --run"), &members)?;
        }
        ArrayAction::Create => {
            let name = &disk.name;
            let level = disk.level().unwrap_or_default();
            let count = blocks.len();
            tracing::info!("making the {level} array {path} of {count} blank disks");
            // --force allows an array of one disk. Blank mirrors need no first sync. With `any`, the name outlasts the host's.
            let options = format!(
                "--create {path} --run --force --assume-clean --homehost=any --name={name} --level={level} --raid-devices={count}"
            );
            mdadm(&options, &blocks.iter().map(Block::to_string).collect::<Vec<_>>())?;
            record_for_eks(name)?;
        }
    }
    match decide()? {
        ArrayAction::Reuse(running) => Ok(Block::at(&running)),
        _ => Err(Error::failed(format!("mdadm did not start {path}; see /proc/mdstat"))),
    }
}

fn record_for_eks(name: &str) -> Result<()> {
    if name != ImageUse::DISK {
        return Ok(());
    }
    let Some(folder) = Path::new(EKS_RECORD).parent() else { return Ok(()) };
    let (_, arrays) = tool::ask("mdadm", &["--detail", "--scan"])?;
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(EKS_RECORD, arrays));
    // Some images have a read-only `/`, and none of those has the script.
    if let Err(error) = written.context(|| format!("cannot write {EKS_RECORD}")) {
        tracing::info!("{error}");
    }
    Ok(())
}

fn describe(blocks: &[Block]) -> Result<Vec<Device>> {
    blocks.iter().map(Block::describe).collect()
}
