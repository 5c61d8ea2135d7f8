//! Processors, memory and GPUs, as sysfs shows them.

use crate::base::error::Result;
use crate::host::Root;
use crate::remote::aws::hardware;

const NVIDIA: &str = "0x10de";

pub fn vcpus(root: &Root) -> Result<u32> {
    let root = with_sysfs(root)?;
    Ok(hardware::vcpus(&|path| read_trimmed(&root, path)))
}

pub fn memory_mib(root: &Root) -> Result<u64> {
    let root = with_sysfs(root)?;
    Ok(hardware::memory_mib(&|path| read_trimmed(&root, path), root.list(hardware::MEMORY_BLOCKS)?))
}

pub fn has_nvidia_device(root: &Root) -> Result<bool> {
    const DEVICES: &str = "/sys/bus/pci/devices";
    Ok(root.list(DEVICES)?.iter().any(|device| read_trimmed(root, &format!("{DEVICES}/{device}/vendor")) == NVIDIA))
}

/// A folder has no processors of its own, so the running machine's stand in.
fn with_sysfs(root: &Root) -> Result<Root> {
    if root.exists("/sys/devices") { Ok(root.clone()) } else { Root::new(None) }
}

fn read_trimmed(root: &Root, path: &str) -> String {
    root.text(path).unwrap_or_default().trim().into()
}
