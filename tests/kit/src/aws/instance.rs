//! The instance that the metadata service describes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_seconds;
use serde_json::json;

pub const ACCOUNT: &str = "111122223333";
pub const REGION: &str = "eu-west-1";
pub const INSTANCE_ID: &str = "i-0123456789abcdef0";
pub const ACCESS_KEY: &str = "ASIANODEBOOTEXAMPLE1";

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub region: String,
    pub zone: String,
    pub zone_id: String,
    /// In a partition placement group.
    pub partition_number: Option<String>,
    pub partition: String,
    pub domain: String,
    pub account: String,
    pub image: String,
    pub architecture: String,
    pub private_ip: Option<String>,
    pub ipv6: Option<String>,
    pub hostname: String,
    pub mac: String,
    /// `on-demand` or `spot`.
    pub lifecycle: String,
    pub target_lifecycle_state: Option<String>,
    /// The metadata service has them only if no name holds a `/`, as on EC2.
    pub tags: BTreeMap<String, String>,
    pub role: Option<String>,
    pub access_key: String,
    pub secret_key: String,
    pub session_token: String,
    pub user_data: Option<Vec<u8>>,
}

impl Default for Instance {
    fn default() -> Self {
        Self {
            id: INSTANCE_ID.into(),
            instance_type: "m5.large".into(),
            region: REGION.into(),
            zone: "eu-west-1a".into(),
            zone_id: "euw1-az2".into(),
            partition_number: None,
            partition: "aws".into(),
            domain: "amazonaws.com".into(),
            account: ACCOUNT.into(),
            image: "ami-0123456789abcdef0".into(),
            architecture: "x86_64".into(),
            private_ip: Some("10.0.1.23".into()),
            ipv6: None,
            hostname: "ip-10-0-1-23.eu-west-1.compute.internal".into(),
            mac: "02:00:00:00:01:23".into(),
            lifecycle: "on-demand".into(),
            target_lifecycle_state: None,
            tags: BTreeMap::new(),
            role: Some("node".into()),
            access_key: ACCESS_KEY.into(),
            secret_key: "nodeboot/Example+Secret/Key0000000000000".into(),
            session_token: "example/session+token==".into(),
            user_data: None,
        }
    }
}

impl Instance {
    /// Every leaf but the user data, by its path under `/latest/`.
    pub(super) fn tree(&self) -> BTreeMap<String, String> {
        let card = |leaf: &str| format!("network/interfaces/macs/{}/{leaf}", self.mac);
        let zero = "0".to_owned();
        let credentials = self.credentials();
        let mut leaves = vec![
            ("ami-id".into(), Some(&self.image)),
            ("hostname".into(), Some(&self.hostname)),
            ("instance-id".into(), Some(&self.id)),
            ("instance-life-cycle".into(), Some(&self.lifecycle)),
            ("instance-type".into(), Some(&self.instance_type)),
            ("ipv6".into(), self.ipv6.as_ref()),
            ("local-hostname".into(), Some(&self.hostname)),
            ("local-ipv4".into(), self.private_ip.as_ref()),
            ("mac".into(), Some(&self.mac)),
            ("placement/availability-zone".into(), Some(&self.zone)),
            ("placement/availability-zone-id".into(), Some(&self.zone_id)),
            ("placement/partition-number".into(), self.partition_number.as_ref()),
            ("placement/region".into(), Some(&self.region)),
            ("services/domain".into(), Some(&self.domain)),
            ("services/partition".into(), Some(&self.partition)),
            ("autoscaling/target-lifecycle-state".into(), self.target_lifecycle_state.as_ref()),
            (card("device-number"), Some(&zero)),
            (card("ipv6s"), self.ipv6.as_ref()),
            (card("local-ipv4s"), self.private_ip.as_ref()),
            (card("mac"), Some(&self.mac)),
        ];
        let serves_tags = !self.tags.keys().any(|key| key.contains('/'));
        if serves_tags {
            leaves.extend(self.tags.iter().map(|(key, value)| (format!("tags/instance/{key}"), Some(value))));
        }
        if let Some(role) = &self.role {
            leaves.push((format!("iam/security-credentials/{role}"), Some(&credentials)));
        }
        leaves
            .into_iter()
            .filter_map(|(path, value)| Some((format!("meta-data/{path}"), value?.clone())))
            .chain([("dynamic/instance-identity/document".into(), self.identity())])
            .collect()
    }

    /// The reply to DescribeInstances.
    pub(super) fn description(&self) -> String {
        let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
        let tag = |(key, value): (&String, &String)| {
            format!("<item><key>{}</key><value>{}</value></item>", escape(key), escape(value))
        };
        let tags: String = self.tags.iter().map(tag).collect();
        let options = "<metadataOptions><httpPutResponseHopLimit>1</httpPutResponseHopLimit></metadataOptions>";
        let item =
            format!("<item><privateDnsName>{}</privateDnsName>{options}<tagSet>{tags}</tagSet></item>", self.hostname);
        format!("<DescribeInstancesResponse><instancesSet>{item}</instancesSet></DescribeInstancesResponse>")
    }

    fn identity(&self) -> String {
        let document = json!({
            "accountId": self.account,
            "architecture": self.architecture,
            "availabilityZone": self.zone,
            "billingProducts": null,
            "devpayProductCodes": null,
            "marketplaceProductCodes": null,
            "imageId": self.image,
            "instanceId": self.id,
            "instanceType": self.instance_type,
            "kernelId": null,
            "pendingTime": "2026-01-02T03:04:05Z",
            "privateIp": self.private_ip,
            "ramdiskId": null,
            "region": self.region,
            "version": "2017-09-30",
        });
        format!("{document:#}")
    }

    fn credentials(&self) -> String {
        let now = SystemTime::now();
        let document = json!({
            "Code": "Success",
            "LastUpdated": format_rfc3339_seconds(now).to_string(),
            "Type": "AWS-HMAC",
            "AccessKeyId": self.access_key,
            "SecretAccessKey": self.secret_key,
            "Token": self.session_token,
            "Expiration": format_rfc3339_seconds(now + Duration::from_secs(6 * 3600)).to_string(),
        });
        format!("{document:#}")
    }
}
