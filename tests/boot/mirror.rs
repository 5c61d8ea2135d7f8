//! A pod's image comes through a mirror, with TLS and a token login.

use crate::rig::{HEADER, MIRROR, Registry, Rig, pki};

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
