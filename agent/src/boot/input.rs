//! Finds the documents that a run is about, and whether it is to join another run.

use std::time::Duration;

use super::Boot;
use super::state::Session;
use crate::aws::Aws;
use crate::error::Result;
use crate::host::paths;
use crate::load::{Config, Input, digest};
use crate::report::Step;
use crate::spec::{Facts, InstanceFacts, Scheme, Source};

/// A metadata service that has been silent for this long is taken not to exist.
const AWAY_FROM_EC2: Duration = Duration::from_secs(3);

/// Who asks for the run, and for what.
pub enum Request {
    /// nodeboot.service, for the user data.
    Unit,
    UserData,
    Config(String),
    /// cloud-init's call, with its copy of the stub.
    Script(String),
    /// bootstrap.sh, with the document that records its arguments.
    Bootstrap(String),
}

impl Request {
    pub(super) fn is_user_data(&self) -> bool {
        matches!(self, Self::Unit | Self::UserData | Self::Bootstrap(_))
    }
}

pub(super) struct Gathered {
    pub config: Config,
    pub is_user_data: bool,
    /// A verdict that another process has reached for the same documents is this one's too.
    pub joins: bool,
}

impl Gathered {
    /// Identifies the documents, whatever their wrapping. `None` if there are none.
    pub fn digest(inputs: &[Input]) -> Option<String> {
        (!inputs.is_empty()).then(|| digest(inputs.iter().map(|input| &input.digest)))
    }
}

impl Boot {
    /// Takes the lock. `None` for a stub that leaves the run to a later one.
    pub(super) fn gather(&mut self) -> Result<Option<Gathered>> {
        let mut gathered = match &self.options.request {
            Request::Script(path) => self.gather_for_script(&path.clone())?,
            _ => None,
        };
        if matches!(self.options.request, Request::Script(_)) && gathered.is_none() {
            return Ok(None);
        }
        let was_contended = self.take_lock()?;
        // Nothing empties a folder's /run, so there each run stands for a boot of its own.
        let joins = was_contended || gathered.is_some();
        if !self.root.is_live() && !joins {
            self.session = Session::default();
        }
        if self.session.is_new() {
            self.progress.publish();
        }
        self.progress.begin(Step::Load);
        if gathered.is_none() {
            gathered = Some(match &self.options.request {
                Request::Config(uri) => {
                    Gathered { config: self.open_config(&uri.clone())?, is_user_data: false, joins }
                }
                Request::Bootstrap(_) if self.options.facts.is_some() => {
                    self.identify(self.aws.identity()?);
                    Gathered { config: Config::default(), is_user_data: true, joins }
                }
                _ => Gathered { config: self.user_data()?, is_user_data: true, joins },
            });
        }
        self.record_call(false)?;
        Ok(gathered)
    }

    /// Says whether another process had it. Whatever that one did is read afresh.
    pub(super) fn take_lock(&mut self) -> Result<bool> {
        let was_contended = self.lock.insert(self.store.lock(paths::WORK_LOCK)?).was_contended;
        self.session = Session::read(&self.root)?;
        Ok(was_contended)
    }

    fn user_data(&mut self) -> Result<Config> {
        self.aws.prefetch_credentials();
        let aws = &self.aws;
        let (bytes, identity) = crate::parallel::both(|| aws.user_data(), || aws.identity());
        self.identify(identity?);
        bytes?.map_or(Ok(Config::default()), |bytes| Config::unpack(&bytes, "user data", None))
    }

    fn open_config(&mut self, uri: &str) -> Result<Config> {
        if Source::new(uri).has_scheme(&[Scheme::S3, Scheme::Ssm, Scheme::SecretsManager]) {
            self.aws.prefetch_credentials();
        }
        let config = Config::open(uri, &self.aws)?;
        if !config.for_cloud_init.is_empty() {
            tracing::warn!("{} has parts for cloud-init, which the agent does not run", Source::new(uri));
        } else if config.inputs.is_empty() {
            tracing::warn!("{} is empty", Source::new(uri));
        }
        let identity = self.identity_if_any()?;
        self.identify(identity);
        Ok(config)
    }

    fn gather_for_script(&mut self, path: &str) -> Result<Option<Gathered>> {
        let script = Config::open(path, &self.aws);
        let identity = self.identity_if_any()?;
        let has_user_data = self.options.facts.is_none();
        self.identify(identity);
        let bytes = if has_user_data { self.aws.user_data()? } else { None };
        let user_data = bytes.and_then(|bytes| Config::unpack(&bytes, "user data", None).ok()).unwrap_or_default();
        let own = script.as_ref().ok().and_then(|script| script.inputs.first()).map(|input| &input.digest);
        let position = user_data.inputs.iter().rposition(|input| Some(&input.digest) == own);
        let Some(position) = position else {
            return Ok(Some(Gathered { config: script?, is_user_data: false, joins: false }));
        };
        let has_later_stub =
            user_data.inputs.iter().skip(position + 1).any(|later| later.document.text.starts_with("#!"));
        if has_later_stub || self.awaits_call(&user_data) {
            return Ok(None);
        }
        self.store.put(paths::STUB_REACHED, b"")?;
        // The unit does the work if it is there, so that hooks run in its environment and log to its journal.
        drop(self.store.lock(paths::UNIT_LOCK)?);
        Ok(Some(Gathered { config: user_data, is_user_data: true, joins: true }))
    }

    /// A run of a given file into a folder may well be away from EC2, and then goes on as with `--facts` of `{}`.
    fn identity_if_any(&mut self) -> Result<InstanceFacts> {
        if self.root.is_live() {
            return self.aws.identity();
        }
        self.aws.within(AWAY_FROM_EC2).identity().or_else(|error| {
            tracing::warn!("going on without facts (--facts gives them): {error}");
            self.options.facts = Some(Facts::default());
            self.aws = Aws::on_node(self.options.facts.clone(), self.options.fetch_timeout)?;
            Ok(InstanceFacts::default())
        })
    }

    fn identify(&mut self, instance: InstanceFacts) {
        self.progress.status.instance_id.clone_from(&instance.id);
        self.instance = instance;
    }
}
