//! What is known of the instance, and the templates that name it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::problem::suggest;

/// The format of `--facts`. Every key is optional.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub instance: InstanceFacts,
    pub kubelet_version: Option<String>,
    pub containerd_version: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstanceFacts {
    pub id: Option<String>,
    pub r#type: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub account: Option<String>,
    pub image: Option<String>,
    pub arch: Option<String>,
    pub private_ip: Option<String>,
    pub lifecycle: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub ipv6: Option<String>,
    pub private_dns_name: Option<String>,
    pub hostname: Option<String>,
    pub zone_id: Option<String>,
    pub partition_number: Option<u32>,
    pub mac: Option<String>,
    pub vcpus: Option<u32>,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Option<u64>,
}

/// Of an instance type's default network card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EniLimits {
    pub interfaces: u16,
    pub addresses_each: u16,
}

/// A name that may stand in `{{ … }}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    Id,
    Type,
    Region,
    Zone,
    Account,
    Image,
    Arch,
    PrivateIp,
    Lifecycle,
    GoArch,
    Hostname,
    ZoneId,
    PartitionNumber,
    Ipv6,
    Vcpus,
    MemoryMib,
    Tag(String),
}

/// Each fact but the tags: its name in templates, its name in a command's environment, and a typical value.
pub const NAMED_FACTS: [(Fact, &str, &str, &str); 16] = [
    (Fact::Id, "instance.id", "NODEBOOT_INSTANCE_ID", "i-0123456789abcdef0"),
    (Fact::Type, "instance.type", "NODEBOOT_INSTANCE_TYPE", "m5.large"),
    (Fact::Region, "instance.region", "NODEBOOT_INSTANCE_REGION", "eu-west-1"),
    (Fact::Zone, "instance.zone", "NODEBOOT_INSTANCE_ZONE", "eu-west-1a"),
    (Fact::Account, "instance.account", "NODEBOOT_INSTANCE_ACCOUNT", "111122223333"),
    (Fact::Image, "instance.image", "NODEBOOT_INSTANCE_IMAGE", "ami-0123456789abcdef0"),
    (Fact::Arch, "instance.arch", "NODEBOOT_INSTANCE_ARCH", "arm64"),
    (Fact::PrivateIp, "instance.privateIp", "NODEBOOT_INSTANCE_PRIVATE_IP", "10.0.0.5"),
    (Fact::Lifecycle, "instance.lifecycle", "NODEBOOT_INSTANCE_LIFECYCLE", "on-demand"),
    (Fact::GoArch, "instance.goarch", "NODEBOOT_INSTANCE_GOARCH", "arm64"),
    (Fact::Hostname, "instance.hostname", "NODEBOOT_INSTANCE_HOSTNAME", "ip-10-0-0-5.eu-west-1.compute.internal"),
    (Fact::ZoneId, "instance.zoneId", "NODEBOOT_INSTANCE_ZONE_ID", "euw1-az1"),
    (Fact::PartitionNumber, "instance.partitionNumber", "NODEBOOT_INSTANCE_PARTITION_NUMBER", "1"),
    (Fact::Ipv6, "instance.ipv6", "NODEBOOT_INSTANCE_IPV6", "2001:db8::5"),
    (Fact::Vcpus, "instance.vcpus", "NODEBOOT_INSTANCE_VCPUS", "2"),
    (Fact::MemoryMib, "instance.memoryMiB", "NODEBOOT_INSTANCE_MEMORY_MIB", "8192"),
];

impl Fact {
    pub fn is_number(&self) -> bool {
        matches!(self, Self::PartitionNumber | Self::Vcpus | Self::MemoryMib)
    }
}

impl FromStr for Fact {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_tag =
            |tag: &&str| !tag.is_empty() && tag.chars().all(|c| c.is_alphanumeric() || "+-=.,_:@/".contains(c));
        if let Some(tag) = name.strip_prefix("instance.tags.").filter(is_tag) {
            return Ok(Self::Tag(tag.into()));
        }
        if let Some((fact, ..)) = NAMED_FACTS.into_iter().find(|(_, known, ..)| *known == name) {
            return Ok(fact);
        }
        let named = NAMED_FACTS.iter().map(|(_, known, ..)| *known);
        let known: Vec<_> = named.chain(["instance.tags.NAME", "vars.NAME"]).collect();
        let name: String = name.chars().take(60).collect();
        Err(format!("unknown fact `{name}`; {}", suggest(&name, &known)))
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(name) => write!(f, "instance.tags.{name}"),
            _ => {
                let row = NAMED_FACTS.iter().find(|(fact, ..)| fact == self);
                f.write_str(row.map_or("", |(_, name, ..)| name))
            }
        }
    }
}

/// Answers for facts, asked only when a template or a command needs one.
pub trait FactSource: Sync {
    /// `None` when the instance has no such value.
    fn fact(&self, fact: &Fact) -> Result<Option<String>>;

    /// The error says why it cannot be had.
    fn var(&self, name: &str) -> Result<String, String> {
        Err(format!("the var `{name}` cannot be filled in here"))
    }

    /// Whether it is certain that no layer gives this var.
    fn lacks_var(&self, _name: &str) -> bool {
        false
    }

    /// Whether the values are only examples.
    fn is_typical(&self) -> bool {
        false
    }
}

impl FactSource for InstanceFacts {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        Ok(match fact {
            Fact::Id => self.id.clone(),
            Fact::Type => self.r#type.clone(),
            Fact::Region => self.region.clone(),
            Fact::Zone => self.zone.clone(),
            Fact::Account => self.account.clone(),
            Fact::Image => self.image.clone(),
            Fact::Arch => self.arch.clone(),
            Fact::PrivateIp => self.private_ip.clone(),
            Fact::Lifecycle => self.lifecycle.clone(),
            Fact::GoArch => self.arch.as_deref().map(|arch| if arch == "x86_64" { "amd64" } else { arch }.into()),
            Fact::Hostname => self.hostname.clone().or_else(|| self.private_dns_name.clone()),
            Fact::ZoneId => self.zone_id.clone(),
            Fact::PartitionNumber => self.partition_number.map(|number| number.to_string()),
            Fact::Ipv6 => self.ipv6.clone(),
            Fact::Vcpus => self.vcpus.map(|count| count.to_string()),
            Fact::MemoryMib => self.memory_mib.map(|size| size.to_string()),
            Fact::Tag(name) => self.tags.get(name).cloned(),
        })
    }
}

/// Typical values, so that templates can be checked away from any instance.
pub struct TypicalFacts;

impl FactSource for TypicalFacts {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        let row = NAMED_FACTS.iter().find(|(known, ..)| known == fact);
        Ok(Some(row.map_or("tag", |(.., typical)| typical).into()))
    }

    fn is_typical(&self) -> bool {
        true
    }
}
