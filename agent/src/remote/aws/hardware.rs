//! The running machine's processors and memory, which the metadata service does not tell.

/// `read_file` gives the text of a file in sysfs, which is empty if there is no such file.
pub fn vcpus(read_file: &dyn Fn(&str) -> String) -> u32 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    read_file("/sys/devices/system/cpu/online").split(',').filter_map(count).sum::<u32>().max(1)
}

pub const MEMORY_BLOCKS: &str = "/sys/devices/system/memory";

/// All that is installed. `MemTotal` leaves out what the kernel keeps, and serves where there are no blocks.
pub fn memory_mib(read_file: &dyn Fn(&str) -> String, blocks: Vec<String>) -> u64 {
    let Ok(block_size) = u64::from_str_radix(&read_file(&format!("{MEMORY_BLOCKS}/block_size_bytes")), 16) else {
        let total = read_file("/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse::<u64>().ok());
        return total.unwrap_or_default() >> 10;
    };
    let online = blocks.iter().filter(|block| read_file(&format!("{MEMORY_BLOCKS}/{block}/online")) == "1");
    block_size.saturating_mul(online.count() as u64) >> 20
}

pub(super) fn local_vcpus() -> u32 {
    vcpus(&read_local_file)
}

pub(super) fn local_memory_mib() -> u64 {
    let blocks = std::fs::read_dir(MEMORY_BLOCKS).into_iter().flatten().flatten();
    memory_mib(&read_local_file, blocks.map(|block| block.file_name().to_string_lossy().into()).collect())
}

fn read_local_file(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().into()
}
