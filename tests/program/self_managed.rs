//! The rules of the fields for self-managed clusters. tests/boot has what they do on a machine.

use nodeboot_testkit::{Agent, Aws, Outcome};

use crate::{BINARY, HEADER, agent};

const PIN: &str = "sha256:5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592";
const TOKEN: &str = "endpoint: 'https://a', auth: {type: bootstrapToken, tokenFile: /token}";

/// Gives the layers to `command` on standard input, with the words `PIN` and `TOKEN` filled in.
fn run_with_layers(command: &[&str], layers: &[&str]) -> Outcome {
    let stream: String = layers.iter().map(|layer| format!("---\n{HEADER}{layer}\n")).collect();
    Agent::offline(BINARY).run_with_input(command, stream.replace("PIN", PIN).replace("TOKEN", TOKEN))
}

#[test]
fn what_cannot_work_together_is_refused() {
    for (document, cause) in [
        ("cluster: {TOKEN, caCertHashes: [5d41]}", "expected sha256: and 64 hex digits"),
        ("cluster: {TOKEN, caCertHashes: []}", "no usable hash"),
        ("cluster: {TOKEN, caCertHashes: ['PIN'], caFile: /ca}", "keep one"),
        ("cluster: {TOKEN, caCertHashes: ['PIN'], wait: false}", "remove `wait: false`"),
        ("cluster: {name: prod, caCertHashes: ['PIN']}", "needs a token"),
        ("cluster: {name: prod, wait: {timeuot: 1m}}", "did you mean `timeout`"),
        ("cluster: {name: prod, wait: never}", "wait: expected a map"),
        ("kubelet: {run: ' '}", "needs `run`"),
        ("kubelet: {run: a, labels: {a: b}}", "cannot apply kubelet.labels"),
        ("kubelet: {run: a, taints: [{key: a, effect: NoSchedule}]}", "cannot apply kubelet.taints"),
        ("kubelet: {run: a, flags: {v: 2}}", "cannot apply kubelet.flags"),
        ("kubelet: {run: a, config: {maxPods: 2}}", "cannot apply kubelet.config"),
        ("kubelet: {run: a, ready: registered}", "needs a `cluster`"),
        ("kubelet: {run: a}\ncluster: {name: prod}", "cluster.endpoint is missing"),
        ("units: [{name: a.service, required: true, mask: true}]", "would not run"),
        ("units: [{name: a.service, required: true, enabled: false}]", "would not run"),
    ] {
        run_with_layers(&["validate", "-"], &[document]).exits(2).says(cause);
    }
}

#[test]
fn a_later_layer_switches_the_wait_and_replaces_the_ca_in_any_form() {
    let plan = |layers: &[&str]| run_with_layers(&["plan", "--config", "-"], layers).succeeds();
    let own = "cluster: {TOKEN, certificateAuthority: Y2E=, wait: {run: my-wait}}";
    plan(&[own, "cluster: {wait: false}"]).prints("not awaited").never_shows("my-wait");
    plan(&[own, "cluster: {wait: true}"]).prints("my-wait");
    plan(&[own, "cluster: {wait: false}", "cluster: {wait: {timeout: 1m}}"]).never_shows("not awaited");
    plan(&[own, "cluster: {caCertHashes: ['PIN']}"]).prints("cluster-ca.crt").never_shows("pki/ca.crt");
    plan(&["kubelet: {labels: {a: b}}", "kubelet: {labels: null, run: my-join}"]).prints("my-join");
}

#[test]
fn beside_a_command_only_containerd_is_configured() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}cluster: {{endpoint: 'https://a'}}\nkubelet: {{run: touch ran}}"));
    let agent = agent(&aws);
    agent.run(&["run", "--with-hooks"]).succeeds().never_shows("warning");
    assert!(agent.root.exists("/etc/containerd/config.toml"));
    for path in ["/ran", "/etc/kubernetes", "/etc/eks", "/var/lib/kubelet", "/etc/systemd/system/kubelet.service"] {
        assert!(!agent.root.exists(path), "{path}");
    }
    agent.run(&["plan", "--check"]).succeeds();
}
