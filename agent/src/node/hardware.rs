//! Processors, memory and GPUs, as sysfs shows them.

use crate::error::Result;
use crate::host::Root;

const NVIDIA: &str = "0x10de";

pub fn vcpus(root: &Root) -> Result<u32> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    Ok(item(&with_sysfs(root)?, "/sys/devices/system/cpu/online").split(',').filter_map(count).sum::<u32>().max(1))
}

/// All that is installed. `MemTotal` leaves out what the kernel keeps, and serves where there are no blocks.
pub fn memory_mib(root: &Root) -> Result<u64> {
    const BLOCKS: &str = "/sys/devices/system/memory";
    let root = with_sysfs(root)?;
    let Ok(block_size) = u64::from_str_radix(&item(&root, &format!("{BLOCKS}/block_size_bytes")), 16) else {
        let total = item(&root, "/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse::<u64>().ok());
        return Ok(total.unwrap_or_default() >> 10);
    };
    let online = root.list(BLOCKS)?.into_iter().filter(|block| item(&root, &format!("{BLOCKS}/{block}/online")) == "1");
    Ok(block_size.saturating_mul(online.count() as u64) >> 20)
}

pub fn has_nvidia_device(root: &Root) -> Result<bool> {
    const DEVICES: &str = "/sys/bus/pci/devices";
    Ok(root.list(DEVICES)?.iter().any(|device| item(root, &format!("{DEVICES}/{device}/vendor")) == NVIDIA))
}

/// A folder has no processors of its own, so the running machine's stand in.
fn with_sysfs(root: &Root) -> Result<Root> {
    if root.exists("/sys/devices") { Ok(root.clone()) } else { Root::new(None) }
}

fn item(root: &Root, path: &str) -> String {
    String::from_utf8_lossy(&root.read(path).ok().flatten().unwrap_or_default()).trim().into()
}
