//! The load, fetch and write steps, or as little of them as an earlier run has left to do.

use super::fetch::Delivery;
use super::input::{Gathered, Request};
use super::startup::Startup;
use super::state::{Session, State};
use super::{Boot, Ending};
use crate::error::Result;
use crate::host::{Staging, paths};
use crate::load::{Input, Loaded, Loader};
use crate::node;
use crate::report::Step;
use crate::spec::Spec;

pub(super) enum Prepared {
    Node(Box<State>),
    Ended(Ending),
}

impl Boot {
    pub(super) fn prepare(&mut self, gathered: &mut Gathered) -> Result<Prepared> {
        self.store.make_directory(paths::STATE_DIRECTORY)?;
        let inputs = self.inputs(gathered)?;
        let digest = Gathered::digest(&inputs);
        self.is_before_call = gathered.is_user_data && self.awaits_call(&gathered.config);
        let force = std::mem::take(&mut self.options.force);
        let is_same_work = self.session.is_about(&digest) && !force;
        // In a warm pool the work is not over, and the unit is the one to see it through.
        let was_warm = std::mem::take(&mut self.session.is_warm);
        let is_over = is_same_work && !(was_warm && matches!(self.options.request, Request::Unit | Request::UserData));
        let adopted = |verdict: &super::state::Verdict| is_over && (gathered.joins || verdict.exit_status == 0);
        if let Some(verdict) = self.session.verdict.take().filter(adopted) {
            return Ok(Prepared::Ended(Ending::Joined(verdict)));
        }
        let continues_this_boot = is_same_work || was_warm || self.session.is_new();
        if !is_same_work {
            self.session = Session::about(digest.clone());
        }
        self.session.save(&self.store)?;
        self.progress.publish();

        let earlier = match State::read(&self.root) {
            Err(_) if force => None,
            read => read?.filter(|state| state.instance_id == self.instance.id),
        };
        let user_data = if gathered.is_user_data {
            digest.clone()
        } else {
            earlier.as_ref().and_then(|state| state.user_data.clone())
        };
        // What was applied by hand stands across reboots, for as long as the user data does not change.
        let stands = |state: &State| {
            gathered.is_user_data && continues_this_boot && state.user_data == digest && state.startup.is_some()
        };
        let earlier = earlier.filter(|state| !force && (Some(&state.input) == digest.as_ref() || stands(state)));
        let state = match (earlier, digest) {
            (Some(state), _) => self.resume(state, inputs)?,
            (None, Some(digest)) => {
                gathered.config.warnings.drain(..).for_each(|warning| tracing::warn!("{}", warning.text()));
                self.apply(State::new(self.instance.id.clone(), digest, user_data), inputs)?
            }
            (None, None) => {
                self.progress.end("no configuration for nodeboot");
                self.release_kubelet()?;
                self.announce_written();
                return Ok(Prepared::Ended(Ending::Done));
            }
        };
        self.learn_secrets()?;
        Ok(Prepared::Node(state.into()))
    }

    fn apply(&mut self, mut state: State, inputs: Vec<Input>) -> Result<State> {
        let (spec, is_secret) = self.load(inputs)?;
        state.config_digest = self.progress.status.config_digest.clone().unwrap_or_default();
        let staging = Staging::new(&self.root)?;
        let delivery = self.fetch(spec, &staging)?;
        state.startup = (!is_secret && !self.startup.volatile.holds_a_secret()).then(|| self.startup.clone());
        self.write(delivery, &staging, &state)?;
        Ok(state)
    }

    /// After a reboot or a failure: only what lived under /run can be missing.
    fn resume(&mut self, state: State, inputs: Vec<Input>) -> Result<State> {
        const APPLIED: &str = "already applied (--force applies it afresh)";
        self.progress.status.config_digest = Some(state.config_digest.clone());
        let staging = Staging::new(&self.root)?;
        let delivery = match &state.startup {
            Some(startup) => {
                self.startup = startup.clone();
                self.aws = self.aws.with(&startup.network)?;
                self.progress.end(APPLIED);
                if self.session.has_files || startup.volatile.is_empty() {
                    [Step::Fetch, Step::Write].into_iter().for_each(|step| self.progress.skip(step, APPLIED));
                    return Ok(state);
                }
                self.progress.begin(Step::Fetch);
                Delivery::restoring(&startup.volatile, &self.aws, &self.root, &staging)?
            }
            None => {
                let (mut spec, _) = self.load(inputs)?;
                spec.files.retain(|file| file.path.is_volatile());
                self.fetch(spec, &staging)?
            }
        };
        self.restore(delivery, &staging)?;
        Ok(state)
    }

    /// The spec, and whether any of it came from a secret store.
    fn load(&mut self, inputs: Vec<Input>) -> Result<(Spec, bool)> {
        self.progress.begin(Step::Load);
        let aws = self.aws.clone();
        let loader = Loader::new(&aws, &aws);
        let read = loader.read(inputs)?;
        self.startup = Startup::from_stub(&read);
        let mut loaded = loader.follow(read)?;
        self.progress.status.config_digest = Some(loaded.digest());
        let detail = count(loaded.layers.len(), "document");
        let mut merged = Loaded::merge(loaded.layers);
        self.startup.report = merged.report.clone().or_default();
        let extent = self.settle_cluster(&mut merged)?;
        let spec = Spec::new(merged, extent, &aws, &mut loaded.problems)?;
        loaded.problems.iter().for_each(|warning| tracing::warn!("{}", warning.text()));
        self.aws = aws.with(&spec.network)?;
        self.startup = Startup::new(&spec);
        self.progress.end(detail);
        Ok((spec, loaded.is_secret))
    }

    fn fetch(&mut self, mut spec: Spec, staging: &Staging) -> Result<Delivery> {
        self.progress.begin(Step::Fetch);
        let (aws, root) = (&self.aws, &self.root);
        let deliver = || Delivery::of(&spec, aws, root, staging);
        let configure = || node::configure(&spec, &node::discover(&spec, aws)?, root);
        // Without a cluster there is nothing to look up, and so nothing to overlap.
        let (delivery, configured) =
            if spec.cluster.is_some() { crate::parallel::both(deliver, configure) } else { (deliver(), configure()) };
        let (mut delivery, configured) = (delivery?, configured?);
        delivery.add_generated(configured.files);
        self.startup.kubelet.health_url = configured.health_url;
        self.startup.membership = configured.membership;
        self.startup.volatile = std::mem::take(&mut delivery.volatile);
        spec.files = Vec::new();
        delivery.spec = Some(spec);
        Ok(delivery)
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
