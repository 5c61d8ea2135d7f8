//! What the instance knows of itself.

use std::time::SystemTime;

use serde_json::Value;

use super::{Aws, hardware};
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::config::spec::{Fact, FactSource, Facts, InstanceFacts};
use crate::remote::net::{Deadline, Fault};

const TAGS: &str = "tags/instance";

impl Aws {
    /// What `--facts` gave.
    pub fn given_facts(&self) -> Option<&Facts> {
        self.known.facts.as_ref()
    }

    /// The facts of the identity document, or the given ones.
    pub fn identity(&self) -> Result<InstanceFacts> {
        self.http.persist("cannot learn which instance this is", |deadline| self.try_identity(deadline))
    }

    /// Whether the metadata service answers at the first attempt.
    pub fn is_instance(&self) -> bool {
        self.try_identity(self.http.deadline()).is_ok()
    }

    /// When EC2 was asked to launch the instance, or last to start it. It makes no request.
    pub fn pending_since(&self) -> Option<SystemTime> {
        self.known.pending_since.get().copied()
    }

    pub fn region(&self) -> Result<String> {
        self.http.persist("cannot learn the AWS region", |deadline| self.try_region(deadline))
    }

    pub(super) fn try_identity(&self, deadline: Deadline) -> Result<InstanceFacts, Fault> {
        if let Some(given) = self.given_facts() {
            return Ok(given.instance.clone());
        }
        let attempt = || {
            let document = self.try_metadata("dynamic/instance-identity/document", deadline)?;
            let document: Value = serde_json::from_slice(&document.unwrap_or_default()).unwrap_or_default();
            let pending_since = document.get("pendingTime").and_then(Value::as_str).map(humantime::parse_rfc3339);
            if let Some(Ok(time)) = pending_since {
                self.known.pending_since.get_or_init(|| time);
            }
            let facts = parse_identity(&document);
            facts.ok_or_else(|| Fault::transient("the instance metadata service gave no identity document"))
        };
        self.known.identity.get(|_| true, attempt)
    }

    pub(super) fn try_region(&self, deadline: Deadline) -> Result<String, Fault> {
        if let Some(region) = self.settings.get("AWS_REGION").or_else(|| self.settings.get("AWS_DEFAULT_REGION")) {
            return Ok(region);
        }
        let (region, other_way) = match self.profile()? {
            Some(profile) => (profile.region().map(ToString::to_string), "`region` in the AWS profile"),
            None => (self.try_identity(deadline)?.region, "instance.region in --facts"),
        };
        region.ok_or_else(|| Fault::permanent(format!("no AWS region is set; set AWS_REGION, or {other_way}")))
    }

    /// Whether the identity document has been read, and shows no IPv4 address.
    pub(super) fn is_ipv6_only(&self) -> bool {
        let has_ipv4 = |facts: &InstanceFacts| facts.private_ip.as_ref().is_some_and(|ip| !ip.contains(':'));
        self.known.identity.known().is_some_and(|facts| !has_ipv4(&facts))
    }

    /// A tag, if the metadata service has it. That takes only names of these characters.
    pub(super) fn served_tag(&self, name: &str) -> Result<Option<String>> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "+-=.,_:@".contains(c));
        if is_plain && !matches!(name, "." | "..") { self.cached_metadata(&format!("{TAGS}/{name}")) } else { Ok(None) }
    }

    /// EC2 lets no instance whose tags have a `/` in a name serve them, so most nodes must ask EC2 itself.
    fn tag(&self, name: &str) -> Result<Option<String>> {
        let served = self.served_tag(name)?;
        if served.is_some() || self.cached_metadata(TAGS)?.is_some() {
            return Ok(served);
        }
        let id = self.identity()?.id.unwrap_or_default();
        let mut tags = lock(&self.known.tags);
        if tags.is_none() {
            *tags = Some(self.instance_tags(&id)?);
        }
        Ok(tags.as_ref().and_then(|tags| tags.get(name)).cloned())
    }

    fn first_word(&self, path: &str) -> Result<Option<String>> {
        Ok(self.cached_metadata(path)?.and_then(|item| item.split_whitespace().next().map(Into::into)))
    }

    fn cached_metadata(&self, path: &str) -> Result<Option<String>> {
        // Held while asking, so that many templates make one request.
        let mut items = lock(&self.known.metadata_items);
        if !items.contains_key(path) {
            items.insert(path.into(), self.metadata(path)?);
        }
        Ok(items.get(path).cloned().flatten())
    }
}

impl FactSource for Aws {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        match (self.given_facts(), fact) {
            (Some(given), _) => given.instance.fact(fact),
            (None, Fact::Lifecycle) => self.cached_metadata("instance-life-cycle"),
            // Under a DHCP option set with several domains, it is a list.
            (None, Fact::Hostname) => self.first_word("local-hostname"),
            (None, Fact::ZoneId) => self.first_word("placement/availability-zone-id"),
            (None, Fact::PartitionNumber) => self.first_word("placement/partition-number"),
            (None, Fact::Ipv6) => self.first_word("ipv6"),
            (None, Fact::Vcpus) => Ok(Some(hardware::local_vcpus().to_string())),
            (None, Fact::MemoryMib) => Ok(Some(hardware::local_memory_mib().to_string())),
            (None, Fact::Tag(name)) => self.tag(name),
            (None, Fact::PrivateIp) => match self.identity()?.private_ip {
                None => self.cached_metadata("ipv6"),
                address => Ok(address),
            },
            (None, _) => self.identity()?.fact(fact),
        }
    }
}

fn parse_identity(document: &Value) -> Option<InstanceFacts> {
    let text = |name: &str| document.get(name)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    Some(InstanceFacts {
        id: Some(text("instanceId")?),
        r#type: text("instanceType"),
        region: Some(text("region")?),
        zone: text("availabilityZone"),
        account: text("accountId"),
        image: text("imageId"),
        arch: text("architecture"),
        private_ip: text("privateIp"),
        ..InstanceFacts::default()
    })
}
