//! Finds a disk's block devices, and what they hold.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::tool;
use crate::base::error::{Context, Error, Result};
use crate::base::paths::VOLUMES;
use crate::config::spec::Disk;
use crate::desired::disks::decide::{Device, DiskContents, DiskHolder};
use crate::host::mounts::Mounts;

const BLOCKS: &str = "/sys/class/block";
const CONTROLLERS: &str = "/sys/class/nvme";
const INSTANCE_STORE: &str = "Amazon EC2 NVMe Instance Storage";
const EBS: &str = "Amazon Elastic Block Store";
/// Signatures lie this near to either end of a device.
const EDGE_BYTES: u64 = 1 << 20;

/// A block device, by the kernel's name for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Block(String);

/// Waits for the disk's devices. Only an instance store can have none.
pub fn find(disk: &Disk) -> Result<Vec<Block>> {
    let path = disk.device_path();
    let deadline = Instant::now() + disk.timeout().0;
    let what = path.as_deref().unwrap_or("the instance store");
    for attempt in 0.. {
        // udev makes the links to volumes, and assembles the arrays that it finds. An image may do without it.
        let _ = tool::ask("udevadm", &["settle", "--timeout=120"]);
        let found = match &path {
            Some(path) => volume(path)?.map(|block| vec![block]),
            None => instance_store(),
        };
        match found {
            Some(blocks) => return Ok(blocks),
            None if Instant::now() >= deadline => break,
            None if attempt == 0 => tracing::info!("waiting up to {} for {what}", disk.timeout()),
            None => {}
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    let advice = match path {
        Some(_) => {
            "check the block device mapping. To know a mapping's name, the image needs amazon-ec2-utils or nvme-cli"
        }
        None => "see what the kernel says of NVMe in `dmesg`",
    };
    Err(Error::failed(format!("{what} did not appear within {}; {advice}", disk.timeout())))
}

fn volume(path: &str) -> Result<Option<Block>> {
    if let Ok(real) = fs::canonicalize(path) {
        if !fs::metadata(&real).is_ok_and(|found| found.file_type().is_block_device()) {
            return Err(Error::failed(format!("{path} is not a block device; name a volume")));
        }
        return Ok(Some(Block::at(&real.to_string_lossy())));
    }
    let name = path.trim_start_matches("/dev/");
    // Xen's driver calls the mapping's sdf xvdf.
    let on_xen =
        name.strip_prefix("sd").map(|letters| Block(format!("xvd{letters}"))).filter(|block| block.sys("").exists());
    let is_named = |block: &Block| block.mapping_name().is_some_and(|found| found.trim_start_matches("/dev/") == name);
    Ok(on_xen.or_else(|| of_model(EBS).into_iter().find(is_named)))
}

/// In an order that lasts across boots. `None` while the kernel has yet to find them all.
fn instance_store() -> Option<Vec<Block>> {
    let controllers: Vec<_> = names(CONTROLLERS).iter().map(|name| Path::new(CONTROLLERS).join(name)).collect();
    let is_starting =
        |controller: &PathBuf| ["new", "connecting", "resetting"].contains(&&*text(controller.join("state")));
    let expected = controllers.iter().filter(|controller| text(controller.join("model")) == INSTANCE_STORE).count();
    let mut blocks = of_model(INSTANCE_STORE);
    blocks.sort_by_cached_key(|block| text(block.sys("device/serial")));
    let has_all = blocks.len() >= expected && !controllers.iter().any(is_starting);
    has_all.then_some(blocks)
}

fn of_model(model: &str) -> Vec<Block> {
    let blocks = names(BLOCKS).into_iter().map(Block);
    blocks.filter(|block| text(block.sys("device/model")) == model && Path::new(&block.to_string()).exists()).collect()
}

impl Block {
    pub fn at(path: &str) -> Self {
        Self(path.trim_start_matches("/dev/").into())
    }

    /// `MAJOR:MINOR`.
    pub fn number(&self) -> Result<String> {
        let number = fs::read_to_string(self.sys("dev")).context(|| format!("the kernel does not know {self}"))?;
        Ok(number.trim().into())
    }

    pub fn describe(&self) -> Result<Device> {
        let path = self.to_string();
        // blkid takes a device that it cannot read for a blank one.
        read_edges(&path).context(|| format!("cannot read {path}"))?;
        let (status, printed) = tool::ask("blkid", &["-p", "-o", "export", &path])?;
        let partitions = names(self.sys("")).into_iter().filter(|name| name.starts_with(&self.0)).map(Self);
        let numbers: Vec<_> = partitions.chain([self.clone()]).map(|block| block.number()).collect::<Result<_>>()?;
        let mounts = Mounts::read()?;
        Ok(Device {
            contents: DiskContents::from_blkid(status, &printed),
            is_root: ["/", "/sysroot"].iter().filter_map(|top| mounts.at(top)).any(|top| numbers.contains(&top.device)),
            is_partition: self.sys("partition").exists(),
            was_mounted: self.record().is_some_and(|record| Path::new(&record).exists()),
            holder: names(self.sys("holders")).pop().map(|name| Self(name).as_holder()),
            path,
        })
    }

    /// Where it is noted that this volume has been mounted. Only Nitro tells a volume's ID, as its serial number.
    pub fn record(&self) -> Option<String> {
        let id = text(self.sys("device/serial"));
        let is_volume = id.starts_with("vol") && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_volume.then(|| format!("{VOLUMES}/{id}"))
    }

    fn as_holder(&self) -> DiskHolder {
        let is_running = !["", "clear", "inactive"].contains(&&*text(self.sys("md/array_state")));
        DiskHolder { path: self.to_string(), level: is_running.then(|| text(self.sys("md/level"))) }
    }

    /// The volume's name in the block device mapping.
    /// Nitro keeps it in the first 32 of the vendor's bytes, which nvme-cli prints as rows of 16 in hex.
    fn mapping_name(&self) -> Option<String> {
        let (_, printed) = tool::ask("nvme", &["id-ctrl", "--vendor-specific", &self.to_string()]).ok()?;
        let row = |start| printed.lines().find_map(|line| line.strip_prefix(start));
        let digits: String =
            [row("0000:")?, row("0010:")?].iter().flat_map(|row| row.split_whitespace().take(16)).collect();
        Some(String::from_utf8(hex::decode(digits).ok()?).ok()?.trim_matches([' ', '\0']).into())
    }

    fn sys(&self, file: &str) -> PathBuf {
        Path::new(BLOCKS).join(&self.0).join(file)
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/dev/{}", self.0)
    }
}

fn read_edges(path: &str) -> io::Result<()> {
    let mut device = File::open(path)?;
    let size = device.seek(SeekFrom::End(0))?;
    let mut edge = vec![0; EDGE_BYTES as usize];
    for start in [0, size.saturating_sub(EDGE_BYTES)] {
        device.seek(SeekFrom::Start(start))?;
        device.read_exact(&mut edge)?;
    }
    Ok(())
}

/// In sysfs, a missing file only means that the device is of another kind.
fn text(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
