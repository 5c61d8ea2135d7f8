//! kubelet's and containerd's files for a cluster that is not EKS.

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::{Value, json};

pub const CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
pub const DROPIN: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";
pub const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
pub const CONTAINERD: &str = "/etc/containerd/config.toml";
const UNIT: &str = "/etc/systemd/system/kubelet.service";
const UNIT_DROPIN: &str = "/etc/systemd/system/kubelet.service.d/90-nodeboot-flags.conf";
const CERTIFICATE: &str = "{type: clientCertificate, certFile: /pki/node.crt, keyFile: /pki/node.key}";

/// kubelet's command line.
pub fn words(agent: &Agent) -> Vec<String> {
    let text = agent.root.read("/etc/eks/kubelet/environment");
    shlex::split(text.split_once("NODEADM_KUBELET_ARGS=").unwrap().1).unwrap()
}

/// The value of a flag. If it is given twice, the last counts.
pub fn flag(agent: &Agent, name: &str) -> Option<String> {
    let prefix = format!("--{name}=");
    words(agent).iter().rev().find_map(|word| word.strip_prefix(&prefix)).map(String::from)
}

pub fn toml(agent: &Agent, path: &str) -> Value {
    toml::from_str(&agent.root.read(path)).unwrap()
}

fn run(agent: &Agent, auth: &str, more: &str) -> Outcome {
    let cluster =
        format!("{{endpoint: 'https://api.example', caFile: /pki/ca.crt, serviceCidr: 10.96.0.0/12, auth: {auth}}}");
    let config =
        agent.work.write("node.yaml", format!("apiVersion: nodeboot/v1\nkind: Node\ncluster: {cluster}\n{more}\n"));
    agent.run(&["run", "--config", &config]).succeeds()
}

#[test]
fn nothing_of_ekss_is_assumed_or_asked_for() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);

    run(&agent, CERTIFICATE, "");

    assert_eq!(
        words(&agent),
        [&format!("--config={CONFIG}"), &format!("--kubeconfig={KUBECONFIG}"), "--node-ip=10.0.1.23"]
    );
    let config = agent.root.json(CONFIG);
    assert_eq!(config["clusterDNS"], json!(["10.96.0.10"]));
    assert_eq!(config["authentication"]["x509"]["clientCAFile"], "/pki/ca.crt");
    for setting in ["maxPods", "protectKernelDefaults", "serverTLSBootstrap", "kubeReservedCgroup"] {
        assert_eq!(config[setting], Value::Null, "{setting}");
    }
    assert!(!["pause", "/usr/sbin/runc"].iter().any(|text| agent.root.read(CONTAINERD).contains(text)));
    assert!(agent.root.read(UNIT).contains("kubelet $NODEADM_KUBELET_ARGS"));
    assert!(aws.log().iter().all(|exchange| exchange.request.service() == "imds"));
}

#[test]
fn credentials_are_named_and_never_copied_and_missing_ones_are_warned_of() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    agent.root.write("/pki/token.enc", aws.encrypt("abcdef.0123456789abcdef"));

    let outcome = run(&agent, "{type: bootstrapToken, tokenFile: /pki/token}", "decrypt: [/pki/*.enc]");

    outcome.says("cluster.caFile names /pki/ca.crt, which is neither").never_shows("tokenFile");
    assert!(agent.root.read(&flag(&agent, "bootstrap-kubeconfig").unwrap()).contains("tokenFile: /pki/token\n"));
    assert_eq!(agent.root.files_containing("abcdef.0123"), ["/pki/token"]);
    assert_eq!(agent.root.json(CONFIG)["rotateCertificates"], true);
    assert!(!agent.root.exists(KUBECONFIG));
}

#[test]
fn settings_go_into_a_drop_in_only_where_kubelet_reads_one() {
    for (version, file) in [("v1.29.3", CONFIG), ("v1.30.0", DROPIN)] {
        let aws = Aws::start();
        let agent = crate::agent(&aws);
        let stated = format!("files: [{{path: /etc/eks/kubelet-version.txt, content: {version}}}]");

        run(&agent, CERTIFICATE, &format!("kubelet: {{config: {{maxPods: 7}}}}\n{stated}"));

        assert_eq!(agent.root.json(file)["maxPods"], 7);
        assert_eq!(flag(&agent, "config-dir").is_some(), file == DROPIN);
    }
}

#[test]
fn only_a_unit_that_ignores_the_flags_gets_a_drop_in() {
    let delivered =
        "units: [{name: kubelet.service, content: \"[Service]\\nExecStart=/opt/kubelet --config=/mine\\n\"}]";
    for (command, more, expected) in [
        ("/usr/bin/kubelet \\\n  $NODEADM_KUBELET_ARGS", "", None),
        ("/opt/k8s/kubelet $KUBELET_ARGS", "", Some("ExecStart=/opt/k8s/kubelet $NODEADM_KUBELET_ARGS")),
        ("/bin/sh -c 'exec kubelet'", "", Some("ExecStart=/usr/local/bin/kubelet $NODEADM_KUBELET_ARGS")),
        ("/usr/bin/kubelet", delivered, None),
    ] {
        let aws = Aws::start();
        let agent = crate::agent(&aws);
        agent.root.write("/usr/local/bin/kubelet", "");
        agent.root.write(
            "/usr/lib/systemd/system/kubelet.service",
            format!("[Service]\nExecStart={command}\n#ExecStart=x\n"),
        );

        run(&agent, CERTIFICATE, more);

        assert_eq!(agent.root.exists(UNIT), !more.is_empty());
        assert_eq!(agent.root.exists(UNIT_DROPIN), expected.is_some(), "{command}");
        assert!(expected.is_none_or(|line| agent.root.read(UNIT_DROPIN).contains(line)), "{command}");
    }
}

#[test]
fn an_earlier_drop_in_gives_way_to_a_delivered_unit() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    run(&agent, CERTIFICATE, "");
    assert!(agent.root.read(UNIT_DROPIN).contains("ExecStart"));

    let delivered = "units: [{name: kubelet.service, content: \"[Service]\\nExecStart=/opt/kubelet\\n\"}]";
    run(&agent, CERTIFICATE, delivered).says("the delivered kubelet.service ignores");

    assert!(!agent.root.read(UNIT_DROPIN).contains("ExecStart"));
}

#[test]
fn the_images_containerd_settings_stay_and_an_earlier_documents_do_not() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    let cri = "plugins.'io.containerd.grpc.v1.cri'";
    agent.root.write(CONTAINERD, format!("version = 2\ndisabled_plugins = ['cri']\n[{cri}]\nsandbox_image = 'mine'\n"));

    let settings = format!("oom_score = -9\n[{cri}.registry.configs.a.auth]\npassword = 'b'");
    run(&agent, CERTIFICATE, &format!("containerd: {}", json!({"config": settings})));
    assert_eq!(agent.root.mode(CONTAINERD), 0o600);
    assert_eq!(toml(&agent, CONTAINERD)["oom_score"], -9);
    run(&agent, CERTIFICATE, "");

    let config = toml(&agent, CONTAINERD);
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    assert_eq!((&config["oom_score"], &config["disabled_plugins"]), (&Value::Null, &json!([])));
    assert_eq!(cri["sandbox_image"], "mine");
    assert_eq!(cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
}
