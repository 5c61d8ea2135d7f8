//! What examples/production names, in the stand-in.

use std::process::Command;

use serde_json::json;

use crate::{Aws, Outcome, Tree, base64};

impl Aws {
    /// Each program is a script that says which build it is. The cluster `prod` is at `endpoint`.
    pub fn stock_for_production(&self, endpoint: &str, authority: &str) {
        let folder = tempfile::tempdir().unwrap();
        let builds = Tree::at(folder.path());
        for (goarch, vendors_name) in [("amd64", "x64"), ("arm64", "aarch64")] {
            let name = format!("node_exporter-1.9.1.linux-{goarch}");
            let program = format!("#!/bin/sh\necho {goarch} \"$@\" >/run/exporter\nexec sleep infinity\n");
            builds.write_executable(&format!("{name}/node_exporter"), program);
            let mut tar = Command::new("tar");
            tar.args(["-czf", "archive", &name]).current_dir(&folder);
            Outcome::of(tar).succeeds();
            self.put_object(&format!("s3://acme-artifacts/{name}.tar.gz"), builds.bytes("archive"));
            self.put_object(
                &format!("s3://acme-artifacts/sensor-{vendors_name}"),
                format!("#!/bin/sh\necho {goarch}\n"),
            );
        }
        self.put_secret("prod/mirror", r#"{"password": "the-mirrors-password"}"#);
        self.set_cluster(json!({
            "name": "prod",
            "status": "ACTIVE",
            "endpoint": endpoint,
            "certificateAuthority": {"data": base64(authority)},
            "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.96.0.0/24", "ipFamily": "ipv4"},
        }));
    }
}
