//! EKS as a node meets it: the look-ups, and the webhook that checks its tokens.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{Aws, Instance, Reply, Request, sha256};

const PARAMETERS: [&str; 9] = [
    "Action",
    "Version",
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
];

impl Aws {
    /// Answers DescribeInstances with this name, beside another under the network interface.
    pub fn set_private_dns_name(&self, name: &str) {
        let reply = described_instance(name);
        self.intercept(move |request, next| match request.operation().as_str() {
            "DescribeInstances" => Reply::new(200, reply.clone()),
            _ => next(),
        });
    }

    /// Answers DescribeCluster for `cluster["name"]`.
    pub fn set_cluster(&self, cluster: Value) {
        self.intercept(move |request, next| match request.service() {
            "eks" if request.path().strip_prefix("/clusters/") == cluster["name"].as_str() => {
                Reply::json(200, &json!({"cluster": cluster}))
            }
            "eks" => Reply::json_error(404, "ResourceNotFoundException", "No cluster found"),
            _ => next(),
        });
    }
}

pub fn described_instance(private_dns_name: &str) -> String {
    format!(
        "<DescribeInstancesResponse><reservationSet><item><instancesSet><item>\
         <networkInterfaceSet><item><privateDnsName>other.internal</privateDnsName></item></networkInterfaceSet>\
         <privateDnsName>{private_dns_name}</privateDnsName>\
         </item></instancesSet></item></reservationSet></DescribeInstancesResponse>"
    )
}

/// kube-apiserver's token webhook. It lets `instance` in as the node `name`.
pub fn token_webhook(cluster: &str, instance: Instance, name: &str) -> impl Fn(&Request) -> Reply + use<> {
    let user = json!({"username": format!("system:node:{name}"), "groups": ["system:bootstrappers", "system:nodes"]});
    let cluster = cluster.to_owned();
    move |request| {
        let review = request.json();
        let token = review["spec"]["token"].as_str().unwrap_or_default();
        let status = match verify_token(token, &cluster, &instance) {
            Ok(()) => json!({"authenticated": true, "user": user}),
            Err(why) => json!({"authenticated": false, "error": why}),
        };
        Reply::json(200, &json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status}))
    }
}

/// Checks the presigned request as EKS does, and then its signature as STS does.
pub fn verify_token(token: &str, cluster: &str, instance: &Instance) -> Result<(), &'static str> {
    let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    require(token.len() <= 4096, "too long")?;
    let url = token.strip_prefix("k8s-aws-v1.").and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    let url = url.and_then(|url| String::from_utf8(url).ok()).ok_or("not a token")?;
    let host = format!("sts.{}.{}", instance.region, instance.domain);
    let query = url.strip_prefix(&format!("https://{host}/?")).ok_or("not STS")?;
    let mut encoded: BTreeMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
    require(encoded.keys().eq(&PARAMETERS) && query.split('&').count() == PARAMETERS.len(), "wrong parameters")?;
    let signature = encoded.remove("X-Amz-Signature").unwrap_or_default();
    let value = |name: &str| percent_decode_str(encoded[name]).decode_utf8_lossy();
    require(value("Action") == "GetCallerIdentity", "wrong action")?;
    require(value("X-Amz-SignedHeaders") == "host;x-k8s-aws-id", "the cluster is not signed")?;
    require(value("X-Amz-Expires").parse().is_ok_and(|seconds: u32| seconds <= 900), "wrong lifetime")?;
    require(value("X-Amz-Security-Token") == instance.session_token, "unknown session")?;
    let date = value("X-Amz-Date");
    let now = SystemTime::now();
    let minute = Duration::from_secs(60);
    let stamp = |time| humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "");
    require((stamp(now - 15 * minute)..stamp(now + 5 * minute)).contains(&date.to_string()), "expired")?;
    let scope = format!("{}/{}/sts/aws4_request", &date[..8], instance.region);
    require(value("X-Amz-Credential") == format!("{}/{scope}", instance.access_key), "unknown key")?;

    let query = encoded.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
    let canonical =
        format!("GET\n/\n{query}\nhost:{host}\nx-k8s-aws-id:{cluster}\n\nhost;x-k8s-aws-id\n{}", sha256(""));
    let signed = format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n{}", sha256(canonical));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().into()
    };
    let signing_key: Vec<u8> = scope.split('/').fold(format!("AWS4{}", instance.secret_key).into(), mac);
    let expected = mac(signing_key, &signed);
    require(hex::encode(expected) == signature, "wrong signature")
}
