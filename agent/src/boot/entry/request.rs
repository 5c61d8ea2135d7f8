//! Who asks for a boot, and the documents that it is about.

use std::time::Duration;

use super::coordinator::Coordinator;
use crate::base::error::Result;
use crate::base::parallel::both;
use crate::base::paths;
use crate::boot::machine::{Machine, Target};
use crate::boot::report::progress::Progress;
use crate::boot::state::{Session, Verdict};
use crate::config::spec::{Facts, InstanceFacts, Scheme, Source};
use crate::desired::given::{DocumentLocation, Documents, call};
use crate::remote::aws::Aws;
use crate::remote::load::{Input, ParsedUserData};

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

pub struct Given {
    pub config: ParsedUserData,
    pub location: DocumentLocation,
    /// A verdict that another process has reached for the same documents is this one's too.
    pub joins: bool,
}

impl Request {
    pub fn is_user_data(&self) -> bool {
        matches!(self, Self::Unit | Self::UserData | Self::Bootstrap(_))
    }

    pub fn is_from_a_script(&self) -> bool {
        matches!(self, Self::Script(_) | Self::Bootstrap(_))
    }

    /// Makes a call of bootstrap.sh part of this instance's configuration, for the unit and for later boots.
    /// A second call takes the place of the first only once it has been `written`.
    pub fn record_call(&self, machine: &Machine, written: bool) -> Result<()> {
        let path = paths::call(machine.instance.id.as_deref());
        match self {
            Self::Bootstrap(call) if written == machine.root.exists(&path) => {
                machine.store.put_durably(&path, call.as_bytes())
            }
            _ => Ok(()),
        }
    }
}

impl Given {
    pub fn documents(&self, request: &Request, machine: &Machine) -> Result<Documents> {
        let Self { config, location, .. } = self;
        match request {
            Request::Bootstrap(call) => {
                Documents::new(config, location, Some(Input::of_call(call.clone())), &machine.root)
            }
            _ if *location == DocumentLocation::UserData => {
                Documents::of_user_data(config, &machine.root, machine.instance.id.as_deref())
            }
            _ => Documents::new(config, location, None, &machine.root),
        }
    }
}

/// For any request but a script's. The machine and the status learn which instance this is.
pub fn read(request: &Request, target: &Target, machine: &mut Machine, progress: &mut Progress) -> Result<Given> {
    let config = match request {
        Request::Config(uri) => return for_config(uri, target, machine, progress),
        Request::Bootstrap(_) if target.facts.is_some() => {
            identify(machine.aws.identity()?, machine, progress);
            ParsedUserData::default()
        }
        _ => {
            let aws = &machine.aws;
            aws.prefetch_credentials();
            let (config, identity) = both(|| ParsedUserData::user_data(aws), || aws.identity());
            identify(identity?, machine, progress);
            config?
        }
    };
    Ok(Given { config, location: DocumentLocation::UserData, joins: false })
}

pub fn for_config(uri: &str, target: &Target, machine: &mut Machine, progress: &mut Progress) -> Result<Given> {
    if Source::new(uri).has_scheme(&[Scheme::S3, Scheme::Ssm, Scheme::SecretsManager]) {
        machine.aws.prefetch_credentials();
    }
    let config = ParsedUserData::open(uri, &machine.aws);
    // On a node that may be configured, even a failure depends on whose state that is.
    if config.is_ok() || machine.root.exists(paths::STATE) {
        identify_if_possible(target, machine, progress)?;
    }
    let config = config?;
    if !config.for_cloud_init.is_empty() {
        tracing::warn!("{} has parts for cloud-init, which the agent does not run", Source::new(uri));
    } else if config.inputs.is_empty() {
        tracing::warn!("{} is empty", Source::new(uri));
    }
    Ok(Given { config, location: DocumentLocation::of(uri), joins: false })
}

/// The inner error says that the run is another process's.
pub fn for_script(
    path: &str,
    target: &Target,
    machine: &mut Machine,
    coordinator: &Coordinator,
    progress: &mut Progress,
) -> Result<Result<Given, Verdict>> {
    let script = ParsedUserData::open(path, &machine.aws);
    identify_if_possible(target, machine, progress)?;
    let Machine { root, aws, instance, .. } = machine;
    let bytes = if aws.given_facts().is_none() { aws.user_data()? } else { None };
    let user_data = bytes.and_then(|bytes| ParsedUserData::unpack(&bytes, "user data", None).ok()).unwrap_or_default();
    let script_digest = script.as_ref().ok().and_then(|script| script.inputs.first()).map(|input| &input.digest);
    let Some(position) = user_data.inputs.iter().rposition(|input| Some(&input.digest) == script_digest) else {
        return Ok(Ok(Given { config: script?, location: DocumentLocation::of(path), joins: false }));
    };
    let has_later_stub = user_data.inputs.iter().skip(position + 1).any(|later| later.document.text.starts_with("#!"));
    if has_later_stub || call::is_awaited(&user_data, root, instance.id.as_deref()) {
        return Ok(Err(Verdict::success("the boot goes on at the last stub in the user data, or at bootstrap.sh")));
    }
    coordinator.await_unit()?;
    // The unit's next try may have the lock for long, and cloud-init is not to wait for it.
    if let Some(failure) = Session::read(root).retried_failure() {
        return Ok(Err(failure));
    }
    Ok(Ok(Given { config: user_data, location: DocumentLocation::UserData, joins: true }))
}

/// A run into a folder may well be away from EC2, and then goes on as with `--facts` of `{}`.
pub fn identify_if_possible(target: &Target, machine: &mut Machine, progress: &mut Progress) -> Result<()> {
    let aws = &mut machine.aws;
    let identity = if target.root.is_live() {
        aws.identity()?
    } else {
        aws.within(AWAY_FROM_EC2).identity().or_else(|error| {
            tracing::warn!("going on without facts (--facts gives them): {error}");
            *aws = Aws::on_node(Some(Facts::default()), target.fetch_timeout);
            Result::<_>::Ok(InstanceFacts::default())
        })?
    };
    identify(identity, machine, progress);
    Ok(())
}

fn identify(instance: InstanceFacts, machine: &mut Machine, progress: &mut Progress) {
    let status = &mut progress.status;
    status.instance_id.clone_from(&instance.id);
    status.instance_type.clone_from(&instance.r#type);
    status.zone.clone_from(&instance.zone);
    status.image.clone_from(&instance.image);
    machine.instance = instance;
}
