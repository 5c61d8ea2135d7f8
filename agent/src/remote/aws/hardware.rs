//! The running machine's processors and memory, which the metadata service does not tell.

/// `item` gives the text of a file in sysfs, or none.
pub fn vcpus(item: &dyn Fn(&str) -> String) -> u32 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    item("/sys/devices/system/cpu/online").split(',').filter_map(count).sum::<u32>().max(1)
}

pub const MEMORY_BLOCKS: &str = "/sys/devices/system/memory";

/// All that is installed. `MemTotal` leaves out what the kernel keeps, and serves where there are no blocks.
pub fn memory_mib(item: &dyn Fn(&str) -> String, blocks: Vec<String>) -> u64 {
    let Ok(block_size) = u64::from_str_radix(&item(&format!("{MEMORY_BLOCKS}/block_size_bytes")), 16) else {
        let total = item("/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse::<u64>().ok());
        return total.unwrap_or_default() >> 10;
    };
    let online = blocks.iter().filter(|block| item(&format!("{MEMORY_BLOCKS}/{block}/online")) == "1");
    block_size.saturating_mul(online.count() as u64) >> 20
}

pub(super) fn own_vcpus() -> u32 {
    vcpus(&own_item)
}

pub(super) fn own_memory_mib() -> u64 {
    let blocks = std::fs::read_dir(MEMORY_BLOCKS).into_iter().flatten().flatten();
    memory_mib(&own_item, blocks.map(|block| block.file_name().to_string_lossy().into()).collect())
}

fn own_item(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().into()
}
