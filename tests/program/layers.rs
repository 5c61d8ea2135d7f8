//! Groups share a defaults document, and each overrides what it must.

use nodeboot_testkit::{Agent, Aws, INSTANCE_ID};

use crate::{HEADER, agent, boot};

const DEFAULTS: &str = "
cluster:
  endpoint: https://127.0.0.1:6443
  caFile: /etc/ca.crt
  auth: {type: bootstrapToken, tokenFile: /etc/token}
files:
  - {path: /etc/ca.crt, content: ca}
  - {path: /etc/token, content: token}
  - {path: /etc/motd, content: default, mode: 600}
kubelet:
  labels: {tier: base, spot: 'no', version: 1.10}
  taints: [{key: new, effect: NoSchedule}, {key: new, effect: NoExecute}]
  flags: {v: 2, max-pods: 50}
hooks:
  pre:
    - {name: first, run: echo default-first >> log}
    - {name: second, run: echo default-second >> log}
  post:
    - {name: announce, run: echo default-post >> log}
";

/// Boots a group that lays `overrides` over the defaults. Returns the node and kubelet's flags.
fn boot_group(overrides: &str) -> (Agent, String) {
    let aws = Aws::start();
    aws.put_object("s3://nodes/defaults.yaml", format!("{HEADER}{DEFAULTS}"));
    aws.put_object("s3://nodes/groups/g.yaml", format!("{HEADER}include: [{{source: ../defaults.yaml}}]\n{overrides}"));
    let agent = agent(&aws);
    boot(&aws, &agent, "include: [{source: s3://nodes/groups/g.yaml}]").succeeds();
    let flags = agent.root.read("/etc/eks/kubelet/environment");
    (agent, flags)
}

#[test]
fn two_groups_override_hooks_and_flags() {
    let (web, flags) = boot_group(
        "kubelet: {flags: {v: 4}, labels: {tier: web, spot: null, id: '{{ instance.id }}'}}
hooks:
  pre: [{name: third, run: echo web-third >> log}, {name: first, run: echo web-first >> log}]",
    );
    assert_eq!(web.root.read("/log"), "web-first\ndefault-second\nweb-third\ndefault-post\n");
    assert!(flags.contains("--v=4") && flags.contains("--max-pods=50") && !flags.contains("--v=2"), "{flags}");
    assert!(flags.contains(&format!("--node-labels=tier=web,version=1.10,id={INSTANCE_ID}")), "{flags}");

    let (batch, flags) = boot_group(
        "kubelet: {flags: {--max-pods: null}, taints: [{key: new, effect: NoSchedule, skip: true}]}
files: [{path: /etc/motd, content: batch}]
hooks:
  pre: [{name: second, skip: true}]
  post: [{name: announce, run: echo batch-post >> log}]",
    );
    assert_eq!(batch.root.read("/log"), "default-first\nbatch-post\n");
    assert!(flags.contains("--v=2") && !flags.contains("--max-pods"), "{flags}");
    assert!(flags.contains("new:NoExecute") && !flags.contains("new:NoSchedule"), "{flags}");
    assert_eq!((batch.root.read("/etc/motd").as_str(), batch.root.mode("/etc/motd")), ("batch", 0o644));
}

#[test]
fn includes_merge_in_order_however_their_replies_arrive() {
    let aws = Aws::start();
    let layer =
        |name: &str| format!("{HEADER}files: [{{path: /last, content: {name}}}, {{path: /{name}, content: x}}]");
    for name in ["slow", "quick"] {
        aws.put_object(&format!("s3://nodes/{name}"), layer(name));
    }
    aws.intercept(|request, next| {
        let delay = if request.path().ends_with("slow") { 200 } else { 0 };
        next().delay(std::time::Duration::from_millis(delay))
    });
    let agent = agent(&aws);
    boot(&aws, &agent, "include: [{source: s3://nodes/slow}, {source: s3://nodes/quick}]").succeeds();
    assert_eq!(agent.root.read("/last"), "quick");
    assert!(agent.root.exists("/slow"));
}

#[test]
fn json_anchors_and_windows_line_ends_mean_the_same() {
    let yaml = format!("{HEADER}files:\n- &a {{path: /a, content: \"é😀\\n\", mode: 0640}}\n- {{<<: *a, path: /b}}\n");
    let json = "{\n\t\"apiVersion\": \"nodeboot/v1\", \"kind\": \"Node\", \"files\": [\n\
                \t{\"path\": \"\\/a\", \"content\": \"\\u00e9\\ud83d\\ude00\\n\", \"mode\": 640},\n\
                \t{\"path\":\"/b\",\"content\":\"é😀\\n\",\"mode\":\"0640\"}]}";
    for user_data in [yaml.clone(), format!("\u{feff}\r\n{}", yaml.replace('\n', "\r\n")), json.into()] {
        let aws = Aws::start();
        let agent = agent(&aws);
        aws.set_user_data(user_data);
        agent.run(&["run"]).succeeds();
        for path in ["/a", "/b"] {
            assert_eq!((agent.root.read(path).as_str(), agent.root.mode(path)), ("é😀\n", 0o640));
        }
    }
}
