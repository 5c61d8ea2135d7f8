use std::time::Duration;

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::remote::aws::Aws;

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";
/// kubelet makes no request while it waits for this, and asks again after a failure.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Print an EKS token for the instance's role, as a kubeconfig's exec plugin
#[derive(clap::Args)]
pub struct TokenArgs {
    /// The cluster's name, or on an Outpost its ID
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster: String,
    /// The default is AWS_REGION, or else the instance's region
    #[arg(long)]
    region: Option<String>,
}

impl TokenArgs {
    pub fn execute(self) -> Result<()> {
        let token = Aws::on_node(None, None).within(TIMEOUT).cluster_token(&self.cluster, self.region.as_deref())?;
        let caller =
            std::env::var("KUBERNETES_EXEC_INFO").ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let wants_v1 = caller.is_some_and(|caller| caller.get("apiVersion").is_some_and(|version| version == V1));
        let credential = json!({
            "kind": "ExecCredential",
            "apiVersion": if wants_v1 { V1 } else { V1BETA1 },
            "spec": {},
            "status": {
                "expirationTimestamp": humantime::format_rfc3339_seconds(token.expires).to_string(),
                "token": token.bearer,
            },
        });
        super::print(format!("{credential}\n"))
    }
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_name { Ok(text.into()) } else { Err("a cluster's name is letters, digits, - and _") }
}
