//! An Ignition config that has outgrown user data, in S3 behind a stub.

use nodeboot_testkit::{base64, sha256};
use serde_json::{Value, json};

use crate::rig::{HEADER, Rig, cluster_section, pki};

const SSL: &str = "/etc/kubernetes/ssl";
const CHECK: &str = "[Unit]\nBefore=kubelet.service\n\n\
    [Service]\nType=oneshot\nRemainAfterExit=yes\n\
    ExecStart=/bin/sh -ec 'test -s /etc/kubernetes/ssl/node-key.pem; note assets'\n\n\
    [Install]\nRequiredBy=kubelet.service\n";
const HELPER: &str = "[Service]\nUser=core\nExecStart=/bin/sleep infinity\n\n[Install]\nWantedBy=multi-user.target\n";

/// As Terraform's Ignition provider wrote it.
fn file(path: String, content: String) -> Value {
    let source = format!("data:text/plain;charset=utf-8;base64,{}", base64(content));
    json!({"filesystem": "root", "group": {}, "path": path, "user": {}, "contents": {"source": source, "verification": {}}, "mode": 420})
}

#[test]
fn a_spec_2_1_config_with_encrypted_keys_reaches_ready() {
    let rig = Rig::new();
    let pems = [("ca.pem", "ca.crt"), ("node.pem", "node.crt"), ("node-key.pem", "node.key")];
    let mut files = Vec::new();
    for (name, pem) in pems {
        let ciphertext = base64(rig.aws.encrypt(pki(pem)));
        files.push(file(format!("{SSL}/{name}.enc"), ciphertext));
    }
    files.push(file("/etc/kubernetes/bundle.crt".into(), pki("ca.crt").repeat(20)));
    let config = json!({
        "ignition": {"config": {}, "timeouts": {}, "version": "2.1.0"},
        "networkd": {},
        "passwd": {"users": [{"name": "core", "passwordHash": "$6$salt$hash", "sshAuthorizedKeys": ["ssh-ed25519 AAAA core"]}]},
        "storage": {"files": files},
        "systemd": {"units": [
            {"name": "check-assets.service", "enabled": true, "contents": CHECK},
            {"name": "helper.service", "enable": true, "contents": HELPER},
        ]},
    })
    .to_string();
    assert!(config.len() > 16_384);
    rig.aws.put_object("s3://nodes/worker.ign", config.clone());
    rig.bake("systemctl enable kubelet");

    let cluster =
        cluster_section(&format!("{{type: clientCertificate, certFile: {SSL}/node.pem, keyFile: {SSL}/node-key.pem}}"));
    let pin = sha256(&config);
    rig.boot(format!(
        "{HEADER}include:\n  - source: s3://nodes/worker.ign\n    sha256: {pin}\ndecrypt: [{SSL}/*.pem.enc]\n{cluster}"
    ));

    rig.joined();
    for (name, pem) in pems {
        assert_eq!(rig.read(&format!("{SSL}/{name}")), pki(pem));
        rig.sh(&format!("stat -c %a {SSL}/{name}")).prints("600");
    }
    assert_eq!(rig.notes(), ["assets before kubelet"]);
    assert_eq!([rig.unit("helper", "UnitFileState"), rig.unit("helper", "ActiveState")], ["enabled", "active"]);
    rig.sh("runuser -u core cat /home/core/.ssh/authorized_keys").prints("ssh-ed25519 AAAA core");
    rig.sh("getent shadow core").prints("core:$6$salt$hash:");
}
