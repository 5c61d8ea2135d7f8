//! Where each service is, in every partition.

use super::settings::{DUAL_STACK, FIPS};
use super::{Aws, AwsService};
use crate::remote::net::Fault;

struct Partition {
    /// How the names of its regions start.
    region_prefix: &'static str,
    name: &'static str,
    dns_suffix: &'static str,
    dual_stack_suffix: &'static str,
}

impl Partition {
    const fn new(
        region_prefix: &'static str,
        name: &'static str,
        dns_suffix: &'static str,
        dual_stack_suffix: &'static str,
    ) -> Self {
        Self { region_prefix, name, dns_suffix, dual_stack_suffix }
    }
}

const COMMERCIAL: Partition = Partition::new("", "aws", "amazonaws.com", "api.aws");
const OTHERS: [Partition; 7] = [
    Partition::new("us-gov-", "aws-us-gov", "amazonaws.com", "api.aws"),
    Partition::new("cn-", "aws-cn", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    Partition::new("eusc-", "aws-eusc", "amazonaws.eu", "api.amazonwebservices.eu"),
    Partition::new("us-iso-", "aws-iso", "c2s.ic.gov", "api.aws.ic.gov"),
    Partition::new("us-isob-", "aws-iso-b", "sc2s.sgov.gov", "api.aws.scloud"),
    Partition::new("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    Partition::new("us-isof-", "aws-iso-f", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
];

fn partition(region: &str) -> Partition {
    OTHERS.into_iter().find(|partition| region.starts_with(partition.region_prefix)).unwrap_or(COMMERCIAL)
}

/// `aws`, `aws-cn` and so on.
pub fn partition_of(region: &str) -> &'static str {
    partition(region).name
}

pub fn dns_suffix(region: &str) -> &'static str {
    partition(region).dns_suffix
}

/// `None` for what is not an ARN, or names no region.
pub fn arn_region(name: &str) -> Option<&str> {
    name.strip_prefix("arn:")?.split(':').nth(2).filter(|region| !region.is_empty())
}

/// Whether it can stand between two dots of a host name.
pub(super) fn is_label(name: &str) -> bool {
    (1..64).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

pub(super) enum ServiceEndpoint {
    /// The user's URL, with no final slash.
    Given(String),
    Host(String),
}

impl Aws {
    /// The service's URL, with no final slash.
    pub fn endpoint_url(&self, service: AwsService, region: &str) -> Result<String, Fault> {
        Ok(match self.endpoint(service, region)? {
            ServiceEndpoint::Given(url) => url,
            ServiceEndpoint::Host(host) => format!("https://{host}"),
        })
    }

    pub(super) fn endpoint(&self, service: AwsService, region: &str) -> Result<ServiceEndpoint, Fault> {
        check_region(region)?;
        let profile = self.profile()?;
        let given = self
            .settings
            .get(&format!("AWS_ENDPOINT_URL_{}", service.variable()))
            .or_else(|| self.settings.get("AWS_ENDPOINT_URL"))
            .or_else(|| profile?.endpoint_url().map(Into::into));
        let is_ignored = || self.settings.switch("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") == Some(true);
        if let Some(url) = given
            && !is_ignored()
        {
            return given_endpoint(&url);
        }
        let (fips, dual_stack) = self.fips_and_dual_stack(profile);
        host(service, region, fips, dual_stack).map(ServiceEndpoint::Host)
    }

    /// For a request that EKS makes in the node's name. It accepts no private endpoint.
    pub(super) fn public_sts_host(&self, region: &str) -> Result<String, Fault> {
        check_region(region)?;
        let (fips, _) = self.fips_and_dual_stack(None);
        host(AwsService::Sts, region, fips, false)
    }

    fn fips_and_dual_stack(&self, profile: Option<&aws_config::SdkConfig>) -> (bool, bool) {
        let fips = self.settings.switch(FIPS).or_else(|| profile?.use_fips());
        let dual_stack = self.settings.switch(DUAL_STACK);
        let dual_stack = dual_stack.or_else(|| profile?.use_dual_stack()).unwrap_or_else(|| self.is_ipv6_only());
        (fips.unwrap_or(false), dual_stack)
    }
}

fn check_region(region: &str) -> Result<(), Fault> {
    if !is_label(region) {
        return Err(Fault::permanent(format!("`{}` is not the name of an AWS region", region.escape_debug())));
    }
    Ok(())
}

fn given_endpoint(url: &str) -> Result<ServiceEndpoint, Fault> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(Fault::permanent(format!("the AWS endpoint `{url}` must start with https:// or http://")));
    }
    Ok(ServiceEndpoint::Given(url.trim_end_matches('/').into()))
}

fn host(service: AwsService, region: &str, fips: bool, dual_stack: bool) -> Result<String, Fault> {
    let Partition { name: partition, dns_suffix: suffix, dual_stack_suffix: dual_suffix, .. } = partition(region);
    let name = service.name();
    let mark = if fips { "-fips" } else { "" };
    Ok(match (service, partition, fips, dual_stack) {
        (AwsService::S3, "aws-cn", true, _) => return Err(Fault::permanent("S3 has no FIPS endpoint in China")),
        (AwsService::S3, _, _, true) => format!("s3{mark}.dualstack.{region}.{suffix}"),
        (AwsService::SecretsManager, "aws" | "aws-us-gov" | "aws-cn", ..)
        | (AwsService::S3 | AwsService::Kms, _, _, false) => {
            format!("{name}{mark}.{region}.{suffix}")
        }
        (_, _, _, true) => format!("{name}{mark}.{region}.{dual_suffix}"),
        (AwsService::Eks, "aws", true, _) => format!("fips.eks.{region}.{suffix}"),
        (_, "aws-us-gov", ..) => format!("{name}.{region}.{suffix}"),
        _ => format!("{name}{mark}.{region}.{suffix}"),
    })
}

#[cfg(test)]
mod tests {
    use super::AwsService::*;
    use super::*;

    #[test]
    fn hosts_follow_the_partition_and_the_switches() {
        for (service, region, fips, dual_stack, expected) in [
            (S3, "eu-west-1", false, false, "s3.eu-west-1.amazonaws.com"),
            (S3, "us-gov-west-1", true, true, "s3-fips.dualstack.us-gov-west-1.amazonaws.com"),
            (S3, "cn-north-1", false, true, "s3.dualstack.cn-north-1.amazonaws.com.cn"),
            (Kms, "cn-north-1", false, true, "kms.cn-north-1.api.amazonwebservices.com.cn"),
            (Kms, "us-gov-west-1", true, false, "kms-fips.us-gov-west-1.amazonaws.com"),
            (Kms, "eusc-de-east-1", false, false, "kms.eusc-de-east-1.amazonaws.eu"),
            (Ssm, "us-isob-east-1", false, false, "ssm.us-isob-east-1.sc2s.sgov.gov"),
            (Ssm, "us-gov-west-1", true, false, "ssm.us-gov-west-1.amazonaws.com"),
            (Ec2, "us-iso-east-1", true, false, "ec2-fips.us-iso-east-1.c2s.ic.gov"),
            (Sts, "us-east-2", true, true, "sts-fips.us-east-2.api.aws"),
            (Eks, "us-east-2", true, false, "fips.eks.us-east-2.amazonaws.com"),
            (SecretsManager, "us-east-2", false, true, "secretsmanager.us-east-2.amazonaws.com"),
        ] {
            assert_eq!(host(service, region, fips, dual_stack).unwrap(), expected);
        }
        assert!(host(S3, "cn-north-1", true, false).is_err());
    }

    #[test]
    fn a_region_cannot_change_the_host() {
        let aws = Aws::on_node(None, None);
        assert!(aws.endpoint_url(Kms, "x.example/").unwrap_err().message.contains("not the name of an AWS region"));
    }

    #[test]
    fn an_instance_without_ipv4_uses_dual_stack_unless_told_not_to() {
        for (address, written, expected) in
            [(None, None, true), (Some("10.0.0.5"), None, false), (None, Some(false), false)]
        {
            let aws = Aws::on_node(None, None);
            let facts =
                crate::config::spec::InstanceFacts { private_ip: address.map(Into::into), ..Default::default() };
            aws.known.identity.get(|_| true, || Ok(facts)).unwrap();
            let fetch = serde_json::from_value(serde_json::json!({"fips": true, "dualStack": written})).unwrap();
            let aws = aws.with(&crate::config::spec::Network { fetch, ..Default::default() }).unwrap();
            assert_eq!(aws.fips_and_dual_stack(None), (true, expected));
        }
    }
}
