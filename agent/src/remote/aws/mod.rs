//! The metadata service, credentials, signing, and one small client for each service.

mod autoscaling;
mod call;
mod credentials;
mod ec2;
mod eks;
mod endpoint;
pub mod hardware;
mod imds;
mod instance;
mod instances;
mod kms;
mod kms_signing;
mod refusal;
pub mod run_command;
mod s3;
mod s3_object;
mod sdk;
mod service;
mod settings;
mod shared;
mod sign;
mod stores;
mod token;
pub mod xml;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

pub use call::Call;
pub use eks::ClusterDescription;
pub use endpoint::{arn_region, dns_suffix, partition_of};
pub use instances::{Life, Selection, Tag};
pub use kms::{DataKey, EncryptionContext};
pub use kms_signing::SigningKey;
pub use s3::{PutIf, Tagged, Upload};
pub use s3_object::Object;
pub use service::AwsService;

use crate::base::error::Result;
use crate::config::spec::{Facts, Field, InstanceFacts, Network, Timeout};
use crate::remote::net::{Http, Timeouts};
use settings::AwsSettings;
use shared::Shared;

const ON_NODE: Timeouts =
    Timeouts { total: Duration::from_secs(300), stall: Duration::from_secs(10), spares_transfers: false };
/// Somebody is watching, and may be on a slow line.
const ON_WORKSTATION: Timeouts =
    Timeouts { total: Duration::from_secs(20), stall: Duration::from_secs(15), spares_transfers: true };

/// The way to AWS. Clones share credentials, caches and connections. Nothing is dialled until it is asked for.
#[derive(Clone)]
pub struct Aws {
    http: Http,
    settings: AwsSettings,
    known: Arc<Known>,
}

/// What the clones of an `Aws` share: the command line's choices, and the answers so far.
#[derive(Default)]
struct Known {
    facts: Option<Facts>,
    /// From the command line, which wins over any document.
    timeout: Option<Duration>,
    /// Present on a workstation: the AWS CLI's configuration.
    profile: Option<OnceLock<Result<aws_config::SdkConfig, crate::remote::net::Fault>>>,
    /// From `--profile`, which wins over credentials in the environment.
    profile_name: Option<String>,
    imds_session: Shared<imds::TokenSession>,
    identity: Shared<InstanceFacts>,
    /// When EC2 was asked to launch or start the instance, once the identity document has been read.
    pending_since: OnceLock<SystemTime>,
    credentials: Shared<credentials::CachedCredentials>,
    /// Tags and the like, by their path in the metadata service.
    metadata_items: Mutex<HashMap<String, Option<String>>>,
    /// As EC2 gave them, where the metadata service has none.
    tags: Mutex<Option<BTreeMap<String, String>>>,
    bucket_regions: Mutex<HashMap<String, String>>,
    data_keys: Mutex<kms::DataKeys>,
    /// How many seconds AWS's clock is ahead of this machine's.
    skew: AtomicI64,
}

impl Aws {
    /// `facts` stands in for the metadata service's facts. `timeout` wins over `fetch.timeout`.
    pub fn on_node(facts: Option<Facts>, timeout: Option<Timeout>) -> Self {
        let timeout = timeout.map(|timeout| timeout.0);
        Self::new(Known { facts, timeout, ..Known::default() })
    }

    /// With the standard chain of credentials: the environment, profiles, SSO and `credential_process`.
    pub fn on_workstation(profile_name: Option<String>, facts: Option<Facts>) -> Self {
        Self::new(Known { facts, profile: Some(OnceLock::new()), profile_name, ..Known::default() })
    }

    fn new(known: Known) -> Self {
        let http = Http::new(known.timeouts(&Network::default()));
        Self { http, settings: AwsSettings::default(), known: known.into() }
    }

    /// The same, under a document's `proxy` and `fetch` sections.
    pub fn with(&self, network: &Network) -> Result<Self> {
        // A workstation that only plays the node cannot reach the node's proxy.
        let direct = Network { proxy: Field::Unset, ..network.clone() };
        let plays_the_node = self.known.profile.is_some() && self.known.facts.is_some();
        let network = if plays_the_node { &direct } else { network };
        let http = self.http.with(network, self.known.timeouts(network))?;
        Ok(Self { http, settings: AwsSettings::of(network), known: self.known.clone() })
    }

    /// The same, with at most `time` for each call.
    pub fn within(&self, time: Duration) -> Self {
        let mut aws = self.clone();
        aws.http.timeouts.total = time.min(self.http.timeouts.total);
        aws
    }

    /// As `within`, and with no retries.
    pub fn once_within(&self, time: Duration) -> Self {
        let mut aws = self.within(time);
        aws.http.tries_once = true;
        aws
    }

    pub fn http(&self) -> &Http {
        &self.http
    }
}

impl Known {
    fn timeouts(&self, network: &Network) -> Timeouts {
        let usual = if self.profile.is_some() { ON_WORKSTATION } else { ON_NODE };
        let fetch = network.fetch.get();
        let written = fetch.and_then(|fetch| fetch.timeout.get()).map(|timeout| timeout.0);
        let stall = fetch.and_then(|fetch| fetch.stall_timeout.get()).map_or(usual.stall, |timeout| timeout.0);
        Timeouts { total: self.timeout.or(written).unwrap_or(usual.total), stall, ..usual }
    }
}
