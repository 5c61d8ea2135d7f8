//! Interleaved runs, their medians, and the check that all contenders made the same thing.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use nodeboot_testkit::tool;

use crate::baseline;

/// What a run made, in a form that can be compared.
pub type Made = BTreeMap<String, String>;

/// One run, set up and not yet started.
pub struct Trial {
    /// Run one after another, and timed together.
    pub commands: Vec<Command>,
    /// Also keeps the run's folders alive.
    pub made: Box<dyn FnMut() -> Made>,
}

pub type Contender<'a> = (&'a str, &'a dyn Fn() -> Trial);

#[derive(Clone, Copy)]
pub struct Figures {
    pub ms: f64,
    pub mib: f64,
}

/// The first contender is nodeboot. `disturb` runs just before each trial.
pub fn compare<const N: usize>(rounds: usize, contenders: [Contender; N], disturb: &dyn Fn()) -> [Figures; N] {
    // Folders go only at the end: a file system that has just freed many inodes is slow to hand out new ones.
    let mut expected = None;
    let mut folders = Vec::new();
    let mut run = |(name, set_up): Contender, measure: &dyn Fn(Vec<Command>) -> f64| {
        let Trial { commands, made: mut inspect } = set_up();
        // Flush first, or this run would be timed writing out the previous one's files.
        crate::shell("sync", &[]);
        disturb();
        let figure = measure(commands);
        let made = inspect();
        folders.push(inspect);
        assert!(!made.is_empty(), "{name} made nothing");
        let expected = expected.get_or_insert_with(|| made.clone());
        let difference = made.iter().chain(&*expected).find(|(key, _)| made.get(*key) != expected.get(*key));
        assert!(difference.is_none(), "{name} differs from nodeboot at {difference:?}");
        figure
    };
    // This round also warms the caches.
    let memory = contenders.map(|contender| run(contender, &peak_mib));
    let baseline_mib = baseline::in_its_place(|| run(contenders[0], &peak_mib));
    let mut times = Vec::new();
    let mut baseline_times = Vec::new();
    for round in 0..rounds {
        // nodeboot and the baseline take turns at coming after the peers, whose files are then still being written out.
        if round % 2 == 0 {
            baseline_times.extend(baseline::in_its_place(|| run(contenders[0], &wall_ms)));
        }
        let own = run(contenders[0], &wall_ms);
        if round % 2 == 1 {
            baseline_times.extend(baseline::in_its_place(|| run(contenders[0], &wall_ms)));
        }
        let mut round_times = vec![own];
        for peer in &contenders[1..] {
            round_times.push(run(*peer, &wall_ms));
        }
        times.push(round_times);
    }
    let figures: [Figures; N] =
        std::array::from_fn(|index| Figures { ms: median(times.iter().map(|round| round[index])), mib: memory[index] });
    for (index, ((name, _), Figures { ms, mib })) in contenders.iter().zip(figures).enumerate() {
        let ratios =
            format!("nodeboot takes {:.3} of its time, {:.2} of its memory", figures[0].ms / ms, figures[0].mib / mib);
        println!("{name:<16} {ms:>9.1} ms {mib:>6.1} MiB   {}", if index == 0 { "" } else { &ratios });
    }
    if let Some(mib) = baseline_mib {
        let ms = median(baseline_times.into_iter());
        println!("{:<16} {ms:>9.1} ms {mib:>6.1} MiB", "the baseline");
        judge("share of the baseline's time", figures[0].ms / ms, baseline::TARGET);
        judge("share of the baseline's memory", figures[0].mib / mib, baseline::TARGET);
    }
    figures
}

/// A hypervisor may take back free memory, and the first use of each page is then far slower than the work itself.
/// A run would be quick or slow according to what the run before had freed.
pub fn warm_free_memory() {
    drop(std::hint::black_box(vec![1_u8; 1 << 30]));
}

pub fn judge(what: &str, figure: f64, target: f64) {
    let verdict = if figure <= target { "met" } else { "MISSED" };
    println!("{what}: {figure:.3}; the target is at most {target}: {verdict}");
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn wall_ms(commands: Vec<Command>) -> f64 {
    let started = Instant::now();
    commands.into_iter().for_each(finish);
    started.elapsed().as_secs_f64() * 1e3
}

/// Through GNU time, because a child of this process would count this process's memory as its own.
fn peak_mib(commands: Vec<Command>) -> f64 {
    let time = tool("time").join("bin/time");
    let report = tempfile::NamedTempFile::new().unwrap();
    let peak = |command: Command| {
        let mut timer = Command::new(&time);
        timer.args(["--format=%M", "--output"]).arg(report.path());
        finish(copy_of(&command, Some(timer)));
        std::fs::read_to_string(report.path()).unwrap().trim().parse::<f64>().unwrap() / 1024.0
    };
    commands.into_iter().map(peak).fold(0.0, f64::max)
}

/// A copy of `command`, to be run by itself or as the last arguments of `wrapper`.
pub fn copy_of(command: &Command, wrapper: Option<Command>) -> Command {
    let mut copy = match wrapper {
        Some(mut wrapper) => {
            wrapper.arg(command.get_program());
            wrapper
        }
        None => Command::new(command.get_program()),
    };
    copy.args(command.get_args()).current_dir(command.get_current_dir().unwrap_or(Path::new("/")));
    copy.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    copy
}

fn finish(mut command: Command) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{:?} failed:\n{printed}", command.get_program());
}
