//! The kubeconfig and the cluster's CA. Keys and tokens are named by path, never copied.

use super::NodeInputs;
use crate::config::spec::{Auth, Authority, CA_PATH, File, NodePath};

pub const PATH: &str = "/var/lib/kubelet/kubeconfig";
pub const BOOTSTRAP_PATH: &str = "/var/lib/kubelet/bootstrap-kubeconfig";

pub(super) fn ca_file(node: &NodeInputs) -> NodePath {
    match &node.found.authority {
        Authority::Inline(_) => NodePath::trusted(CA_PATH),
        Authority::File(path) => path.clone(),
        Authority::Pinned(_) => NodePath::trusted(crate::base::paths::CLUSTER_CA),
    }
}

/// Whether kubelet uses these credentials only to obtain a certificate, and then writes its own kubeconfig.
pub(super) fn is_for_bootstrap(node: &NodeInputs) -> bool {
    matches!(node.cluster.auth, Auth::BootstrapToken { .. })
        || node.found.eks.as_ref().is_some_and(|eks| eks.outpost.is_some())
}

pub(super) fn files(node: &NodeInputs) -> Vec<File> {
    let text = format!(
        "\
apiVersion: v1
kind: Config
clusters:
  - name: kubernetes
    cluster:
      certificate-authority: {}
      server: {}
current-context: kubelet
contexts:
  - name: kubelet
    context:
      cluster: kubernetes
      user: kubelet
users:
  - name: kubelet
    user:
{}",
        scalar(ca_file(node).as_str()),
        scalar(&node.found.endpoint.to_string()),
        user(node).iter().map(|line| format!("      {line}\n")).collect::<String>(),
    );
    let mut files = vec![File::generated(if is_for_bootstrap(node) { BOOTSTRAP_PATH } else { PATH }, text)];
    if let Authority::Inline(certificate) = &node.found.authority {
        files.push(File::generated(CA_PATH, &certificate.0));
    }
    files
}

fn user(node: &NodeInputs) -> Vec<String> {
    match (&node.cluster.auth, &node.found.eks) {
        (Auth::BootstrapToken { token_file }, _) => vec![format!("tokenFile: {}", scalar(token_file.as_str()))],
        (Auth::ClientCertificate { cert_file, key_file }, _) => vec![
            format!("client-certificate: {}", scalar(cert_file.as_str())),
            format!("client-key: {}", scalar(key_file.as_str())),
        ],
        (Auth::Command, _) => Vec::new(),
        (Auth::Eks, eks) => {
            let args = eks.iter().flat_map(|eks| ["token", "--cluster", &eks.cluster, "--region", &eks.region]);
            let mut lines = vec![
                "exec:".into(),
                "  apiVersion: client.authentication.k8s.io/v1beta1".into(),
                format!("  command: {}", scalar(&node.image.agent_path)),
                "  args:".into(),
            ];
            lines.extend(args.map(|arg| format!("    - {}", scalar(arg))));
            if node.spec.network.fetch.get().is_some_and(|fetch| fetch.fips.get() == Some(&true)) {
                lines.push(r#"  env: [{name: AWS_USE_FIPS_ENDPOINT, value: "true"}]"#.into());
            }
            lines
        }
    }
}

/// Ordinary paths and URLs stand bare, as the scripts that read this file expect. JSON's quoting is also YAML's.
fn scalar(text: &str) -> String {
    let is_plain = (text.starts_with('/') || text.starts_with("https://"))
        && !text.ends_with(':')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/:.-_".contains(c));
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
