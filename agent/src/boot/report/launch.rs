//! The time before the agent: EC2's, the kernel's, systemd's and the loader's. Finding it takes no request and no process.

use std::time::{Duration, SystemTime};

use super::status::{Status, Stretch, milliseconds};
use crate::base::paths;
use crate::host::Root;

/// The unit of a process's start time in /proc, on every architecture that EC2 has.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Each is a time since the kernel's start.
struct Moments {
    systemd: Duration,
    loader: Option<Duration>,
    agent: Duration,
}

/// `earlier` is the status that was on the disk as this run began, and `pending_since` when EC2 was asked for the instance.
pub fn stretches(
    root: &Root,
    current: &Status,
    earlier: Option<Status>,
    pending_since: Option<SystemTime>,
) -> Vec<Stretch> {
    let earlier_start = match earlier {
        Some(earlier) if earlier.boot_id == current.boot_id && !earlier.launch.is_empty() => return earlier.launch,
        Some(earlier) => humantime::parse_rfc3339(&earlier.started_at).ok(),
        None => None,
    };
    let (Some(moments), Some(uptime)) = (Moments::read(root), uptime_in(root, "/proc/uptime")) else {
        return Vec::new();
    };
    // A reboot leaves EC2's time as it was, from before the earlier boot.
    let asked = pending_since.filter(|asked| earlier_start.is_none_or(|earlier| earlier < *asked));
    let ec2 = asked.and_then(|asked| asked.elapsed().ok()?.checked_sub(uptime));
    let all = [
        ("ec2", ec2),
        ("kernel", Some(moments.systemd)),
        ("systemd", moments.loader.unwrap_or(moments.agent).checked_sub(moments.systemd)),
        ("loader", moments.loader.and_then(|loader| moments.agent.checked_sub(loader))),
    ];
    let stretch =
        |(name, time): (&str, Option<Duration>)| Some(Stretch { name: name.into(), duration_ms: milliseconds(time?) });
    all.into_iter().filter_map(stretch).collect()
}

impl Moments {
    fn read(root: &Root) -> Option<Self> {
        Some(Self { systemd: start_of("1")?, loader: uptime_in(root, paths::LOADER_BEGAN), agent: start_of("self")? })
    }
}

fn uptime_in(root: &Root, path: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(root.text(path).ok()?.split(' ').next()?.parse().ok()?).ok()
}

fn start_of(process: &str) -> Option<Duration> {
    /// Counted from the field after the program's name, which may have spaces of its own.
    const START_TIME: usize = 19;
    let fields = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let ticks: u32 = fields.rsplit_once(") ")?.1.split(' ').nth(START_TIME)?.parse().ok()?;
    Some(CLOCK_TICK * ticks)
}
