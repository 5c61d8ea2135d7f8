//! A boot: the steps in order.

mod cloud_init;
mod cluster;
mod eks;
mod eks_input;
mod fetch;
mod forget;
mod hooks;
mod input;
mod kubelet;
mod poll;
mod prepare;
mod progress;
mod registration;
mod reports;
mod startup;
mod state;
mod units;
mod verdict;
mod volatile;
mod warm_pool;
mod write;

pub use forget::forget;
pub use input::Request;

use self::prepare::Prepared;
use self::progress::Progress;
use self::startup::Startup;
use self::state::Session;
use crate::aws::Aws;
use crate::error::Result;
use crate::host::store::Lock;
use crate::host::{Root, Store, paths, systemd};
use crate::report::{Redactor, Step};
use crate::spec::{Facts, InstanceFacts, Timeout};

pub struct Options {
    pub request: Request,
    pub root: Root,
    pub facts: Option<Facts>,
    pub fetch_timeout: Option<Timeout>,
    pub force: bool,
    pub with_hooks: bool,
}

struct Boot {
    options: Options,
    root: Root,
    store: Store,
    /// `None` only while waiting for cloud-init, or in a warm pool.
    lock: Option<Lock>,
    unit_lock: Option<Lock>,
    aws: Aws,
    instance: InstanceFacts,
    progress: Progress,
    session: Session,
    /// As much as is known so far, so that even a failure to load can be acted on.
    startup: Startup,
    redactor: Redactor,
    /// A script in the user data has yet to call bootstrap.sh.
    is_before_call: bool,
}

/// The exit status. What went wrong in a step has been reported; an `Err` is from before the first.
pub fn run(options: Options) -> Result<u8> {
    let root = options.root.clone();
    let store = Store::open(&root)?;
    if options.request.is_user_data() && !root.exists(paths::SESSION) {
        store.put(paths::HOLD, b"")?;
    }
    let unit_lock = matches!(options.request, Request::Unit).then(|| store.lock(paths::UNIT_LOCK)).transpose()?;
    let mut boot = Boot {
        aws: Aws::on_node(options.facts.clone(), options.fetch_timeout)?,
        lock: None,
        unit_lock,
        instance: InstanceFacts::default(),
        progress: Progress::new(&store, matches!(options.request, Request::Unit)),
        session: Session::default(),
        startup: Startup::default(),
        redactor: Redactor::default(),
        is_before_call: false,
        options,
        root,
        store,
    };
    let ending = boot.steps();
    Ok(boot.report(ending))
}

/// How the steps ended, short of failing.
enum Ending {
    Done,
    /// Another process has done this work, with this exit status and verdict.
    Joined(state::Verdict),
}

impl Boot {
    fn steps(&mut self) -> Result<Ending> {
        let Some(mut gathered) = self.gather()? else { return Ok(cloud_init::not_the_last_stub()) };
        let mut state = loop {
            let mut state = match self.prepare(&mut gathered).inspect_err(|_| self.salvage_reporters(&gathered))? {
                Prepared::Node(state) => state,
                Prepared::Ended(ending) => return Ok(ending),
            };
            self.record_call(true)?;
            self.restart_resolver();
            self.announce_written();
            self.progress.begin(Step::Pre);
            self.start_units(&mut state)?;
            // Its scripts may add to the configuration, or run the agent themselves.
            if !self.wait_for_cloud_init(&mut gathered, &mut state)? {
                break state;
            }
        };
        self.run_hooks(Step::Pre, &mut state)?;
        if let Some(ending) = self.wait_in_pool(&mut state)? {
            return Ok(ending);
        }
        self.wait_for_cluster()?;
        let kubelet = self.start_kubelet(&mut state)?;
        self.progress.begin(Step::Post);
        self.run_hooks(Step::Post, &mut state)?;
        kubelet.map_or(Ok(()), |kubelet| self.confirm_kubelet(&kubelet))?;
        Ok(Ending::Done)
    }

    /// Lets cloud-init's scripts begin, now that they will find the files in place.
    fn announce_written(&self) {
        if matches!(self.options.request, Request::Unit) {
            systemd::notify_ready();
        }
    }

    fn hold_kubelet(&self) -> Result<()> {
        self.store.put(paths::HOLD, b"").map(drop)
    }

    fn release_kubelet(&self) -> Result<()> {
        self.store.remove(paths::HOLD).map(drop)
    }
}
