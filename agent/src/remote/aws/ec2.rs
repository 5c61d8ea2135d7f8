//! What EC2 knows of an instance and its type.

use std::collections::BTreeMap;

use super::{Aws, AwsService, Call, xml};
use crate::base::error::Result;
use crate::config::spec::EniLimits;
use crate::remote::net::Fault;

impl Aws {
    /// The name that EKS knows the node by.
    pub fn private_dns_name(&self, instance_id: &str) -> Result<String> {
        self.describe_instance(&format!("cannot learn the PrivateDnsName of {instance_id}"), instance_id, |reply| {
            let name = xml::text(reply, "instancesSet/item/privateDnsName").filter(|name| !name.is_empty());
            name.ok_or_else(|| Fault::transient("EC2 has given it none yet"))
        })
    }

    pub(super) fn instance_tags(&self, instance_id: &str) -> Result<BTreeMap<String, String>> {
        let what = format!("cannot learn the tags of {instance_id}, which has InstanceMetadataTags off");
        self.describe_instance(&what, instance_id, |reply| {
            xml::text(reply, "instancesSet/item").ok_or_else(|| Fault::transient("EC2 does not list it yet"))?;
            let of_tags = |name: &str| xml::texts(reply, &format!("instancesSet/item/tagSet/item/{name}"));
            Ok(of_tags("key").into_iter().zip(of_tags("value")).collect())
        })
    }

    /// How many hops the metadata service's token may travel.
    pub fn hop_limit(&self, instance_id: &str) -> Result<Option<u8>> {
        self.describe_instance(&format!("cannot learn the hop limit of {instance_id}"), instance_id, |reply| {
            Ok(xml::text(reply, "metadataOptions/httpPutResponseHopLimit").and_then(|limit| limit.parse().ok()))
        })
    }

    /// EC2 learns of a new instance only after a while.
    fn describe_instance<T>(&self, what: &str, id: &str, read: impl Fn(&[u8]) -> Result<T, Fault>) -> Result<T> {
        let call = Call::query(AwsService::Ec2, "DescribeInstances", &[("InstanceId.1", id)]);
        self.call_judged(what, &call, |reply| match reply {
            Err(fault) if fault.code == "InvalidInstanceID.NotFound" => Err(fault.retried()),
            reply => read(&reply?),
        })
    }

    pub fn eni_limits(&self, instance_type: &str) -> Result<EniLimits> {
        let call = Call::query(AwsService::Ec2, "DescribeInstanceTypes", &[("InstanceType.1", instance_type)]);
        self.call_judged(&format!("cannot learn the network limits of {instance_type}"), &call, |reply| {
            read_limits(&reply?).ok_or_else(|| Fault::permanent("the reply holds none"))
        })
    }
}

fn read_limits(reply: &[u8]) -> Option<EniLimits> {
    let field = |name: &str| xml::text(reply, &format!("networkInfo/{name}"));
    let of_cards = |name: &str| xml::texts(reply, &format!("networkCards/item/{name}"));
    let default_card = field("defaultNetworkCardIndex").unwrap_or_else(|| "0".into());
    let mut cards = of_cards("networkCardIndex").into_iter().zip(of_cards("maximumNetworkInterfaces"));
    let interfaces = cards.find(|(index, _)| *index == default_card).map(|(_, interfaces)| interfaces);
    Some(EniLimits {
        interfaces: interfaces.or_else(|| field("maximumNetworkInterfaces"))?.parse().ok()?,
        addresses_each: field("ipv4AddressesPerInterface")?.parse().ok()?,
    })
}
