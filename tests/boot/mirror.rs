//! A pod's image comes through a mirror, with TLS and a token login.

use nodeboot_testkit::mime;

use crate::eks;
use crate::rig::{HEADER, MIRROR, REGISTRY, Registry, Rig, pki};

const PASSWORD: &str = r#"p"a\s's:{{ word"#;
const ODD: &str = "a b;'\"\\ %H $HOME é\nExecStart=/bin/false";
const UNIT: &str = r#"
units:
  - name: odd.service
    template: true
    start: true
    content: |
      [Service]
      Type=oneshot
      Environment=ODD={{ vars.odd }}
      ExecStart=/bin/sh -c 'printf "%%s|" "$$ODD" "$$@" >/run/odd' sh {{ vars.odd }} \
        "{{ vars.odd }}" '{{ vars.odd }}'
"#;

fn pulls_through_the_mirror(rig: Rig) {
    let registry = Registry::start();
    registry.push("team/app", 0);
    let mirror = registry.mirror("team/app", "svc", PASSWORD);
    rig.aws.put_secret("mirror", serde_json::json!({"password": PASSWORD}).to_string());
    let document = format!(
        r#"
vars: {{mirror: "{MIRROR}", password: {{source: "secretsmanager://mirror", key: password}}, odd: {ODD:?}}}
trust: [{{name: rig, content: {:?}}}]
containerd:
  registries:
    registry.example:
      mirrors: ["https://{{{{ vars.mirror }}}}"]
      username: svc
      password: "{{{{ vars.password }}}}"
{UNIT}"#,
        pki("ca.crt")
    );
    rig.create_pod("app", "registry.example/team/app:1");
    rig.boot(format!("{HEADER}{}{document}", rig.bake_cluster()));
    rig.joined();
    rig.wait_for_pod("app");
    assert!(mirror.tokens.log().iter().any(|exchange| exchange.status == 200));
    assert!(registry.log().contains("http.request.method=GET"), "the pause image comes from the registry itself");
    rig.sh("stat -c %a /etc/containerd/config.toml").prints("600");
    assert_eq!(rig.read("/run/odd"), format!("{ODD}|").repeat(4), "systemd takes a var's value as text");
}

#[test]
fn containerd_1_pulls_through_a_mirror_with_a_token_login() {
    let rig = Rig::new();
    rig.bake_pods();
    pulls_through_the_mirror(rig);
}

#[test]
fn containerd_2_pulls_through_a_mirror_with_a_token_login() {
    let rig = Rig::new();
    rig.bake_pods_on_containerd_2();
    pulls_through_the_mirror(rig);
}

/// With the agent's settings for EKS, and `more` of containerd's. Gives containerd's log.
fn pulls_on_eks(rig: Rig, more: &str, with_login: bool) -> String {
    let (rig, _webhook) = eks::eks_image(rig, "rig");
    // EKS's settings name runc by its path, and the rig's pods need the wrapper.
    rig.bake("mv /usr/sbin/runc /usr/sbin/runc.real; sed s/sbin.runc/\\&.real/ /usr/local/sbin/runc >/usr/sbin/runc");
    rig.bake("chmod +x /usr/sbin/runc; rm /usr/local/sbin/runc; mkdir -p /opt/cni; ln -s /usr/lib/cni /opt/cni/bin");
    let registry = Registry::start();
    registry.push("team/app", 0);
    let mirror = registry.mirror("team/app", "svc", PASSWORD);
    rig.aws.put_secret("mirror", PASSWORD);
    let login = "username: svc, password: '{{ vars.password }}'";
    let settings = if with_login {
        format!("mirrors: ['https://{MIRROR}'], ca: {:?}, {login}", pki("ca.crt"))
    } else {
        format!("mirrors: ['http://{REGISTRY}']")
    };
    let document = format!(
        r#"{HEADER}vars: {{password: {{source: "secretsmanager://mirror"}}}}
containerd:
  config: {more:?}
  baseRuntimeSpec: {{process: {{rlimits: []}}}}
  registries:
    registry.example: {{{settings}}}
"#
    );
    rig.create_pod_on(eks::NAME, "app", "registry.example/team/app:1");

    rig.boot(mime(&[(eks::NODE_CONFIG, &eks::node_config("")), (eks::NODE_CONFIG, &document)]));

    eks::joined(&rig);
    rig.wait_for_pod("app");
    assert_eq!(mirror.tokens.log().iter().any(|exchange| exchange.status == 200), with_login);
    rig.sh("journalctl --unit=containerd").stdout
}

#[test]
fn containerd_1_pulls_through_a_mirror_with_the_settings_of_eks() {
    let rig = Rig::new();
    rig.bake_pods();
    pulls_on_eks(rig, &format!("plugins.cri.sandbox_image = '{REGISTRY}/pause:1'"), true);
}

/// containerd 2 pulls through its transfer service, unless EKS's `discard_unpacked_layers` or a login is set.
/// Either makes it fall back to CRI's own pull.
#[test]
fn containerd_2_pulls_through_a_mirror_with_the_settings_of_eks_and_through_its_transfer_service() {
    let keeps_layers = "discard_unpacked_layers = false";
    for (more, with_login) in [("", true), (keeps_layers, true), (keeps_layers, false)] {
        let rig = Rig::new();
        rig.bake_pods_on_containerd_2();
        let images = format!("[plugins.'io.containerd.cri.v1.images']\npinned_images.sandbox = '{REGISTRY}/pause:1'");

        let log = pulls_on_eks(rig, &format!("{images}\n{more}"), with_login);

        assert_eq!(log.contains("Falling back to local image pull"), with_login, "{log}");
    }
}
