//! Who asks for a boot, and the documents that it is about.

use std::time::Duration;

use super::machine::Target;
use super::run::Run;
use crate::base::error::Result;
use crate::base::parallel::both;
use crate::base::paths;
use crate::boot::report::Step;
use crate::boot::state::{Base, Session, Verdict, base_of};
use crate::config::spec::{Facts, InstanceFacts, Scheme, Source};
use crate::desired::given::{Documents, call};
use crate::remote::aws::Aws;
use crate::remote::load::{Config, Input};

/// A metadata service that has been silent for this long is taken not to exist.
const AWAY_FROM_EC2: Duration = Duration::from_secs(3);

#[derive(PartialEq)]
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

pub(super) struct Given {
    pub config: Config,
    pub base: Base,
    /// A verdict that another process has reached for the same documents is this one's too.
    pub joins: bool,
}

impl Request {
    pub(super) fn is_user_data(&self) -> bool {
        matches!(self, Self::Unit | Self::UserData | Self::Bootstrap(_))
    }

    pub(super) fn is_from_a_script(&self) -> bool {
        matches!(self, Self::Script(_) | Self::Bootstrap(_))
    }
}

impl Given {
    pub fn documents(&self, request: &Request, run: &Run) -> Result<Documents> {
        let (root, instance) = (&run.machine.root, run.machine.instance.id.as_deref());
        match request {
            Request::Bootstrap(call) => Documents::new(&self.config, Some(Input::of_call(call.clone())), root),
            _ if self.base == Base::UserData => Documents::of_user_data(&self.config, root, instance),
            _ => Documents::new(&self.config, None, root),
        }
    }
}

/// Takes the lock, unless the inner error says that the run is another process's.
pub(super) fn gather(run: &mut Run, request: &Request, target: &Target) -> Result<Result<Given, Verdict>> {
    let from_script = match request {
        Request::Script(path) => match for_script(run, path, target)? {
            Ok(given) => Some(given),
            elsewhere => return Ok(elsewhere),
        },
        _ => None,
    };
    let joins = run.coordinator.lock(&mut run.records.session)? || from_script.is_some();
    let is_reported = run.records.session.verdict.as_ref().is_some_and(|verdict| verdict.is_retried);
    run.is_retry = is_reported && *request == Request::Unit;
    // Nothing empties a folder's /run, so there each run stands for a boot of its own.
    if !run.machine.has_services() && !joins && !run.is_retry {
        run.records.session = Session::default();
    }
    if run.records.session.is_new() && !run.is_retry {
        run.progress.publish();
    }
    run.progress.begin(Step::Load);
    let given = match (from_script, request) {
        (Some(given), _) => given,
        (_, Request::Config(uri)) => Given { config: open_config(run, uri, target)?, base: base_of(uri), joins },
        (_, Request::Bootstrap(_)) if target.facts.is_some() => {
            identify(run, run.machine.aws.identity()?);
            Given { config: Config::default(), base: Base::UserData, joins }
        }
        _ => {
            let aws = &run.machine.aws;
            aws.prefetch_credentials();
            let (config, identity) = both(|| Config::user_data(aws), || aws.identity());
            identify(run, identity?);
            Given { config: config?, base: Base::UserData, joins }
        }
    };
    run.coordinator.is_from_a_script = request.is_from_a_script() && given.base == Base::UserData;
    run.has_scripts = given.config.scripts().next().is_some();
    record_call(run, request, false)?;
    Ok(Ok(given))
}

/// Makes a call of bootstrap.sh part of this instance's configuration, for the unit and for later boots.
/// A second call takes the place of the first only once it has been `written`.
pub(super) fn record_call(run: &Run, request: &Request, written: bool) -> Result<()> {
    let path = paths::call(run.machine.instance.id.as_deref());
    match request {
        Request::Bootstrap(call) if written == run.machine.root.exists(&path) => {
            run.machine.store.put_durably(&path, call.as_bytes())
        }
        _ => Ok(()),
    }
}

fn open_config(run: &mut Run, uri: &str, target: &Target) -> Result<Config> {
    if Source::new(uri).has_scheme(&[Scheme::S3, Scheme::Ssm, Scheme::SecretsManager]) {
        run.machine.aws.prefetch_credentials();
    }
    let config = Config::open(uri, &run.machine.aws)?;
    if !config.for_cloud_init.is_empty() {
        tracing::warn!("{} has parts for cloud-init, which the agent does not run", Source::new(uri));
    } else if config.inputs.is_empty() {
        tracing::warn!("{} is empty", Source::new(uri));
    }
    identify_if_possible(run, target)?;
    Ok(config)
}

fn for_script(run: &mut Run, path: &str, target: &Target) -> Result<Result<Given, Verdict>> {
    let script = Config::open(path, &run.machine.aws);
    identify_if_possible(run, target)?;
    let (root, aws) = (&run.machine.root, &run.machine.aws);
    let bytes = if aws.given_facts().is_none() { aws.user_data()? } else { None };
    let user_data = bytes.and_then(|bytes| Config::unpack(&bytes, "user data", None).ok()).unwrap_or_default();
    let own = script.as_ref().ok().and_then(|script| script.inputs.first()).map(|input| &input.digest);
    let Some(position) = user_data.inputs.iter().rposition(|input| Some(&input.digest) == own) else {
        return Ok(Ok(Given { config: script?, base: base_of(path), joins: false }));
    };
    let has_later_stub = user_data.inputs.iter().skip(position + 1).any(|later| later.document.text.starts_with("#!"));
    if has_later_stub || call::is_awaited(&user_data, root, run.machine.instance.id.as_deref()) {
        return Ok(Err(Verdict::success("the boot goes on at the last stub in the user data, or at bootstrap.sh")));
    }
    run.coordinator.await_unit()?;
    // The unit's next try may have the lock for long, and cloud-init is not to wait for it.
    let reported = Session::read(root).verdict.filter(|verdict| verdict.is_retried);
    Ok(reported.map_or(Ok(Given { config: user_data, base: Base::UserData, joins: true }), Err))
}

/// A run into a folder may well be away from EC2, and then goes on as with `--facts` of `{}`.
pub(super) fn identify_if_possible(run: &mut Run, target: &Target) -> Result<()> {
    let aws = &mut run.machine.aws;
    let identity = match target.root.is_live() {
        true => aws.identity()?,
        false => aws.within(AWAY_FROM_EC2).identity().or_else(|error| {
            tracing::warn!("going on without facts (--facts gives them): {error}");
            *aws = Aws::on_node(Some(Facts::default()), target.fetch_timeout);
            Result::<_>::Ok(InstanceFacts::default())
        })?,
    };
    identify(run, identity);
    Ok(())
}

fn identify(run: &mut Run, instance: InstanceFacts) {
    let (status, InstanceFacts { id, r#type, zone, image, .. }) = (&mut run.progress.status, instance.clone());
    (status.instance_id, status.instance_type, status.zone, status.image) = (id, r#type, zone, image);
    run.machine.instance = instance;
}
