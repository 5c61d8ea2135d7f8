//! A pod's image comes through a mirror, with TLS and a token login.

use crate::rig::{HEADER, MIRROR, Registry, Rig, pki};

const PASSWORD: &str = r#"p"a\s's:{{ word"#;

fn pulls_through_the_mirror(rig: Rig, plugin: &str) {
    let registry = Registry::start();
    registry.push("team/app", 0);
    let mirror = registry.mirror("team/app", "svc", PASSWORD);
    rig.bake_file("/etc/containerd/certs.d/ca.crt", pki("ca.crt"));
    let hosts = format!("[host.'https://{MIRROR}']\nca = '/etc/containerd/certs.d/ca.crt'\n");
    rig.bake_file("/etc/containerd/certs.d/registry.example/hosts.toml", hosts);
    let config = format!(
        "[plugins.'{plugin}'.registry]\nconfig_path = '/etc/containerd/certs.d'\n\
         configs.'{MIRROR}'.auth = {{username = 'svc', password = {PASSWORD:?}}}"
    );
    rig.create_pod("app", "registry.example/team/app:1");
    rig.boot(format!("{HEADER}{}containerd: {{config: {config:?}}}", rig.bake_cluster()));
    rig.joined();
    rig.wait_for_pod("app");
    assert!(mirror.tokens.log().iter().any(|exchange| exchange.status == 200));
    assert!(registry.log().contains("http.request.method=GET"), "the pause image comes from the registry itself");
}

#[test]
fn containerd_1_pulls_through_a_mirror_with_a_token_login() {
    let rig = Rig::new();
    rig.bake_pods();
    pulls_through_the_mirror(rig, "io.containerd.grpc.v1.cri");
}

#[test]
fn containerd_2_pulls_through_a_mirror_with_a_token_login() {
    let rig = Rig::new();
    rig.bake_pods_on_containerd_2();
    pulls_through_the_mirror(rig, "io.containerd.cri.v1.images");
}
