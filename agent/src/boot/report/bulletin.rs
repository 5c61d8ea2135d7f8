//! The reports of a boot that is under way: one once its files are written, and more if it is slow.
//!
//! A node that does not join is often gone before its verdict, so the cause must leave it early. A thread of its own
//! stores them, and the boot never waits for it, except that no other report may go while one of these is on its way.

use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use super::journal;
use super::last_boot::LastBoot;
use super::listeners::Listeners;
use super::reporters::{self, Notice};
use super::status::{Outcome, Status, Step, UnderWay, milliseconds};
use crate::base::parallel::lock;
use crate::base::waiting::Waits;
use crate::config::spec::ReporterType;

/// A step is slow once it has lasted this long, and two reports are at least this far apart.
const INTERVAL: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);
/// Short, since a boot can do without these reports.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
/// When the next report is promised for, if no wait has a deadline of its own.
const USUAL_PROMISE: Duration = Duration::from_secs(120);
const LONGEST_PROMISE: Duration = Duration::from_secs(24 * 3600);
/// What it may take to store the next one, once it is due.
const MARGIN: Duration = Duration::from_secs(15);

static BOARD: Mutex<Board> = Mutex::new(Board { listeners: None, boot: None, has_files: false, watcher: None });
/// Locked while a report is being stored.
static LAST_REPORT: Mutex<Option<StoredReport>> = Mutex::new(None);

/// What the boot tells the thread.
struct Board {
    listeners: Option<Listeners>,
    boot: Option<BootSnapshot>,
    has_files: bool,
    watcher: Option<Thread>,
}

#[derive(Clone)]
struct BootSnapshot {
    status: Status,
    step: Step,
    step_began: Instant,
    run_began: Instant,
}

struct StoredReport {
    at: Instant,
    news: News,
    /// After this long another is due, whatever has happened.
    promise: Duration,
}

#[derive(PartialEq)]
struct News {
    step: Step,
    is_slow: bool,
    hook: Option<String>,
    error: Option<String>,
}

/// Says who gets these reports from now on, in the place of any earlier listeners.
pub fn set_listeners(listeners: Listeners) {
    let has_store = listeners.reporters.iter().any(|reporter| reporter.r#type == ReporterType::S3);
    let mut board = lock(&BOARD);
    board.listeners = None;
    if listeners.with_reports && !listeners.is_change && (has_store || !listeners.unread.is_empty()) {
        board.listeners = Some(listeners);
        if board.watcher.is_none() {
            board.watcher = thread::Builder::new().spawn(watch).ok().map(|handle| handle.thread().clone());
        }
    }
}

/// The boot is at `step` now.
pub fn post(status: &Status, step: Step, run_began: Instant) {
    let mut board = lock(&BOARD);
    let same_step = board.boot.take().filter(|earlier| earlier.step == step);
    let step_began = same_step.map_or_else(Instant::now, |earlier| earlier.step_began);
    // A node waits in a warm pool for as long as it is left there, and has a report of its own for that.
    if step != Step::Pool {
        board.boot = Some(BootSnapshot { status: status.clone(), step, step_began, run_began });
    }
}

/// The first report is due, so that a node which dies before its verdict can be named.
pub fn announce() {
    let mut board = lock(&BOARD);
    board.has_files = true;
    if let Some(watcher) = &board.watcher {
        watcher.unpark();
    }
}

/// Returns once no report is on its way. No other follows until the next `post`.
pub fn stop() {
    lock(&BOARD).boot = None;
    drop(lock(&LAST_REPORT));
}

/// For the thread that ends an interrupted run. The boot's thread may go on posting, so the lock is never released.
pub fn stop_for_good() {
    std::mem::forget(lock(&LAST_REPORT));
}

fn watch() {
    loop {
        thread::park_timeout(TICK);
        store_if_due(&mut lock(&LAST_REPORT));
    }
}

fn store_if_due(last: &mut Option<StoredReport>) {
    let board = lock(&BOARD);
    let (Some(listeners), Some(boot)) = (&board.listeners, &board.boot) else { return };
    let Waits { hook, error, left } = Waits::now();
    let news = News { step: boot.step, is_slow: boot.step_began.elapsed() >= INTERVAL, hook, error };
    let is_due = match last {
        None => board.has_files || news.is_slow,
        Some(last) => {
            let is_outdated = (news.is_slow || last.news.is_slow) && news != last.news;
            last.at.elapsed() >= INTERVAL && (is_outdated || last.at.elapsed() >= last.promise)
        }
    };
    if !is_due {
        return;
    }
    let listeners = listeners.clone();
    let boot = boot.clone();
    drop(board);
    let promise = left.unwrap_or(USUAL_PROMISE).min(LONGEST_PROMISE);
    let is_stored = store(listeners.salvage(), boot, &news, promise);
    *last = Some(StoredReport { at: Instant::now(), news, promise: if is_stored { promise } else { Duration::ZERO } });
}

/// Says whether that has worked. Whatever is wrong with a reporter is told of at the end of the boot.
fn store(listeners: Listeners, boot: BootSnapshot, news: &News, promise: Duration) -> bool {
    let BootSnapshot { mut status, step, run_began, .. } = boot;
    // While the unit waits for cloud-init's scripts, one of them may do the boot, and report on it.
    if let Ok(Some(written)) = LastBoot::as_written(&listeners.root)
        && written.status.started_at != status.started_at
    {
        return true;
    }
    status.advance_to(milliseconds(run_began.elapsed()));
    status.warnings = journal::warnings();
    // A quoted log is masked with the verdict.
    status.degraded.clear();
    if status.error.is_some() {
        status.state = Outcome::Failed;
    }
    status.under_way = Some(UnderWay {
        step,
        hook: news.hook.clone(),
        error: news.error.as_ref().map(|error| (listeners.mask)().redactor.clean(error)),
        deadline: humantime::format_rfc3339_seconds(SystemTime::now() + promise + MARGIN).to_string(),
    });
    reporters::store(&listeners.reporters, &Notice::of(&status), &listeners.aws.once_within(STORE_TIMEOUT))
}
