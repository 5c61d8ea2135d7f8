//! `images`, from a real registry into a real containerd, and from there into pods.

use nodeboot_testkit::{base64, wait_until};
use serde_json::{Value, json};

use crate::rig::{HEADER, Link, MIRROR, REGISTRY, Registry, Rig, pki};

/// As long as ECR's passwords, so that its length takes more than one byte to encode.
fn password() -> String {
    "p:\"é".repeat(500)
}

fn images_step(status: &Value) -> Value {
    status["steps"].as_array().unwrap().iter().find(|step| step["name"] == "images").unwrap().clone()
}

#[track_caller]
fn has_image(rig: &Rig, name: &str) -> bool {
    rig.sh("ctr --namespace k8s.io images list --quiet").succeeds().stdout.lines().any(|line| line == name)
}

#[test]
fn a_pull_runs_beside_the_hooks_resumes_after_a_restart_and_holds_kubelet() {
    let rig = Rig::new();
    rig.bake_pods();
    let registry = Registry::start();
    let link = Link::new(100);
    registry.push("team/app", 0);
    registry.push("model", 30);
    registry.push("added", 0);
    let _mirror = registry.mirror("team/app", "svc", &password());
    let model = link.image("model");
    let document = format!(
        r#"{HEADER}{}
containerd:
  registries:
    registry.example: {{mirrors: ["https://{MIRROR}"], ca: {}, username: svc, password: '{}'}}
hooks:
  pre:
    - name: edit
      run: |
        systemctl show -P InvocationID containerd >/run/before-edit
        until test -e /root/go; do sleep 0.1; done
        sed -i s,/pause:1,/added:1, /etc/containerd/config.toml
        note edit
    - {{name: first, before: containerd, run: 'note first, with containerd $(systemctl show -P ActiveState containerd),'}}
vars: {{team: team}}
images:
  - {{name: "{REGISTRY}/missing:{{{{ instance.goarch }}}}"}}
  - {{name: "registry.example/{{{{ vars.team }}}}/app:1"}}
  - {{name: "{model}", wait: true}}
"#,
        rig.bake_cluster(),
        base64(pki("ca.crt")),
        password(),
    );
    link.hold_at(20);
    rig.create_pod("model", &model);
    rig.aws.set_user_data(document.clone());
    rig.power_on();

    rig.wait_for("test -s /run/before-edit");
    wait_until("the pull beside the hook", || link.megabytes_sent() >= 20);
    rig.wait_for("ctr --namespace k8s.io content active | grep -E '\\s2[01][.0-9]*Mi?B'");
    rig.wait_for("ctr --namespace k8s.io images list --quiet | grep registry.example/team/app:1");
    rig.sh("touch /root/go").succeeds();
    rig.wait_for("nodeboot status | grep 'waiting for 1 image'");
    assert_ne!(rig.unit("containerd", "InvocationID"), rig.read("/run/before-edit").trim());
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
    let restarted = rig.unit("containerd", "InvocationID");
    link.open();
    rig.settle();

    rig.joined();
    rig.wait_for_pod("model");
    assert_eq!(rig.notes(), ["first, with containerd inactive, before kubelet", "edit before kubelet"]);
    assert_eq!(rig.unit("containerd", "InvocationID"), restarted);
    assert!(has_image(&rig, &format!("{REGISTRY}/added:1")), "the hook's sandbox image is in force");
    // containerd may collect the first 20 MB as it starts again, before the pull has claimed them.
    assert!((30..55).contains(&link.megabytes_sent()), "{} MB were sent", link.megabytes_sent());
    let status = rig.status();
    assert_eq!(images_step(&status)["detail"], "2 of 3 there");
    let [warning] = &status["warnings"].as_array().unwrap()[..] else { panic!("{status:#}") };
    assert!(warning.as_str().unwrap().contains("missing:amd64: not found"), "{warning}");

    // `apply` pulls what is new, and fails for an image with `wait`.
    let added = link.image("added");
    rig.aws
        .set_user_data(format!("{document}  - {{name: '{added}'}}\n  - {{name: '{REGISTRY}/late:1', wait: true}}\n"));
    rig.sh("nodeboot plan --check").exits(3).prints(&added).never_shows(&format!("* image {model}"));
    rig.sh("nodeboot apply").exits(1).says("failed in the images step").says("late:1 was not pulled");
    assert!(has_image(&rig, &added));
    assert_eq!(rig.unit("containerd", "InvocationID"), restarted);

    // A boot fails too, until that image is pushed. With the link stalled, it must not ask for images that it has.
    link.hold_at(0);
    rig.reboot();
    let error = rig.sh("nodeboot status --json").exits(1).json()["error"].clone();
    assert_eq!(error["step"], "images");
    assert_eq!(error["retrying"], true);
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
    registry.push("late", 0);
    rig.wait_for("nodeboot status");
    rig.ready_node();
    assert_eq!(images_step(&rig.status())["detail"], "4 of 5 there");
}

#[test]
fn kubelets_logins_are_used_and_the_verdict_does_not_wait_for_a_pull() {
    let rig = Rig::new();
    rig.bake_pods_on_containerd_2();
    let registry = Registry::start();
    let link = Link::new(100);
    registry.push("team/app", 0);
    let _mirror = registry.mirror("team/app", "svc", &password());
    // One image's login comes from a credential provider, and another's is stored in kubelet's config.json.
    let provided = format!("{MIRROR}/team/app:1");
    let stored = "127.0.0.1:1/team/app:1";
    let slow = link.image("pause");
    let login = |password: &str| json!({"username": "svc", "password": password});
    let answer = json!({
        "kind": "CredentialProviderResponse",
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "cacheKeyType": "Registry",
        "auth": {format!("{MIRROR}/team"): login("outdated"), MIRROR: login(&password())},
    });
    let provider =
        format!("#!/bin/sh\necho chatter >&2; echo \"$1 $WHO $(cat)\" >>/run/asked; cat <<'END'\n{answer}\nEND\n");
    rig.bake_file("/opt/providers/own", provider);
    let auth = base64(format!("svc:{}", password()));
    rig.bake_file("/opt/config.json", json!({"auths": {"127.0.0.1:1": {"auth": auth}}}).to_string());
    let cluster = rig.bake_cluster();
    let ca = base64(pki("ca.crt"));
    let document = format!(
        r#"{HEADER}{cluster}
containerd:
  registries:
    "{MIRROR}": {{ca: {ca}}}
    "127.0.0.1:1": {{mirrors: ["https://{MIRROR}"], ca: {ca}}}
kubelet:
  flags: {{image-credential-provider-config: /etc/providers.yaml, image-credential-provider-bin-dir: /opt/providers}}
files:
  - path: /etc/providers.yaml
    content: |
      apiVersion: kubelet.config.k8s.io/v1
      kind: CredentialProviderConfig
      providers:
        - name: own
          apiVersion: credentialprovider.kubelet.k8s.io/v1
          matchImages: ["127.0.*.1:5443"]
          defaultCacheDuration: 1h
          args: [get]
          env: [{{name: WHO, value: me}}]
hooks:
  pre: [{{name: login, run: "systemctl show -P InvocationID containerd >/run/in-hook; install -Dt /var/lib/kubelet /opt/config.json"}}]
images:
  - {{name: "{provided}", wait: true}}
  - {{name: "{stored}", wait: true}}
  - {{name: "{slow}"}}
  - {{name: "{}"}}
  - {{name: "{}", timeout: 1s}}
"#,
        link.image("missing"),
        link.image("stalled"),
    );
    link.hold_at(0);
    rig.create_pod("app", &provided);
    rig.aws.set_user_data(document);
    rig.power_on();
    rig.wait_for("test -e /run/cloud-init/result.json && systemctl is-system-running");

    rig.joined();
    rig.wait_for_pod("app");
    assert!(has_image(&rig, stored) && !has_image(&rig, &slow));
    assert_eq!(rig.unit("containerd", "InvocationID"), rig.read("/run/in-hook").trim());
    let asked = rig.read("/run/asked");
    let request: Value = asked.lines().next().unwrap().strip_prefix("get me ").unwrap().parse().unwrap();
    assert_eq!(request["image"], format!("{MIRROR}/team/app"));
    assert!(images_step(&rig.status())["detail"].as_str().unwrap().ends_with("on the way"));
    rig.sh("nodeboot run; nodeboot status --wait").succeeds();

    link.open();
    rig.settle();
    let status = rig.status();
    assert_eq!(status["state"], "succeeded");
    assert_eq!(images_step(&status)["detail"], "3 of 5 there");
    assert!(has_image(&rig, &slow));
    rig.sh("nodeboot status").prints("stalled:1 was not pulled: it timed out after 1s").prints("missing:1: not found");
    let records = rig.sh("journalctl --unit=nodeboot; cat /var/lib/nodeboot/*.json").succeeds();
    records.never_shows("ép:").never_shows(&auth);
}

#[test]
fn a_warm_pool_gets_the_instance_only_with_its_images() {
    let rig = Rig::new();
    let _registry = Registry::start();
    let link = Link::new(100);
    let cluster = rig.bake_cluster();
    let image = link.image("pause");
    link.hold_at(0);
    rig.aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Running"));
    let report = "report: [{type: lifecycleHook, hook: launch}]";
    rig.aws.set_user_data(format!("{HEADER}{cluster}{report}\nimages: [{{name: '{image}'}}]"));
    rig.power_on();

    rig.wait_for("nodeboot status | grep 'pulling the images'");
    assert_eq!(rig.aws.lifecycle_state().unwrap(), "Warmed:Pending:Wait");
    link.open();
    wait_until("the hook", || rig.aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    assert!(has_image(&rig, &image));

    rig.aws.set_lifecycle("Pending:Wait", Some("InService"));
    rig.settle();
    rig.joined();
    assert_eq!(images_step(&rig.status())["detail"], "1 of 1 there");
}
