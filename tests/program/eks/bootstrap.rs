//! `nodeboot bootstrap`, which /etc/eks/bootstrap.sh calls.

use nodeboot_testkit::{Outcome, Reply, repository};

use super::*;

/// Runs `bootstrap` with the cluster's details, as every template passes them.
fn bootstrap(agent: &Agent, more: &[&str]) -> Outcome {
    let authority = base64("CA");
    let call = ["bootstrap", "prod", "--apiserver-endpoint", ENDPOINT, "--b64-cluster-ca", &authority];
    agent.run(&[&call, more].concat())
}

#[test]
fn karpenters_call_gives_its_flags_and_asks_eks_nothing() {
    let (aws, agent) = node();
    let extra =
        r#"--node-labels="a=1,b=2" --register-with-taints="" --eviction-hard="memory.available<5%" --max-pods=8"#;

    let options = ["--dns-cluster-ip", "10.0.0.2,10.0.0.3", "--use-max-pods", "false", "--kubelet-extra-args", extra];
    bootstrap(&agent, &options).succeeds();

    let expected =
        ["--register-with-taints=", "--eviction-hard=memory.available<5%", "--max-pods=8", "--node-labels=a=1,b=2"];
    assert!(words(&agent).ends_with(&expected.map(String::from)), "{:?}", words(&agent));
    assert_eq!(flag(&agent, "hostname-override").unwrap(), NAME);
    let config = agent.root.json(&flag(&agent, "config").unwrap());
    assert_eq!(config["clusterDNS"], json!(["10.0.0.2", "10.0.0.3"]));
    assert_eq!((&config["maxPods"], &config["kubeReserved"]["memory"]), (&Value::Null, &json!("574Mi")));
    assert!(aws.requests("eks").is_empty());
}

#[test]
fn options_win_over_variables_and_an_empty_one_means_the_default() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    let agent = agent.env("KUBELET_EXTRA_ARGS", "--v=5").env("DNS_CLUSTER_IP", "1.1.1.1").env("USE_MAX_PODS", "false");

    agent
        .run(&["bootstrap", "--use-max-pods", "no", "--use-max-pods=true", "--dns-cluster-ip", "", "prod\r"])
        .succeeds();

    assert_eq!(flag(&agent, "v").unwrap(), "5");
    assert_eq!(agent.root.json(AL2_CONFIG)["maxPods"], 29);
    assert_eq!(agent.root.json(AL2_CONFIG)["clusterDNS"], json!(["10.100.0.10"]));
    assert!(agent.root.read(KUBECONFIG).contains(ENDPOINT));
}

#[test]
fn without_a_range_the_dns_address_lies_outside_the_vpc() {
    for (blocks, dns) in [("192.168.0.0/16\n10.1.0.0/16", "172.20.0.10"), ("192.168.0.0/16", "10.100.0.10")] {
        let (aws, agent) = node();
        aws.intercept(move |request, next| match request.path().ends_with("/vpc-ipv4-cidr-blocks") {
            true => Reply::new(200, blocks),
            false => next(),
        });
        bootstrap(&agent, &[]).succeeds().says(&format!("{dns}, is a guess"));
        assert_eq!(agent.root.json(AL2_CONFIG)["clusterDNS"], json!([dns]));
        bootstrap(&agent, &["--kubelet-extra-args", "--cluster-dns=10.9.9.9"]).succeeds().never_shows("guess");
    }
}

#[test]
fn an_ipv6_range_implies_its_family() {
    let (aws, agent) = node();
    aws.edit_instance(|instance| instance.ipv6 = Some("2001:db8::5".into()));

    bootstrap(&agent, &["--service-ipv6-cidr", "fd00:1::/108"]).succeeds();

    assert_eq!(flag(&agent, "node-ip").unwrap(), "2001:db8::5");
    assert_eq!(agent.root.json(AL2_CONFIG)["clusterDNS"], json!(["fd00:1::a"]));
}

#[test]
fn earlier_edits_survive_and_a_containerd_file_replaces_the_defaults() {
    let (_aws, agent) = node();
    agent.root.write(AL2_CONFIG, r#"{"registryPullQPS": 20, "maxPods": 1, "serializeImagePulls": true}"#);
    agent.root.write("/opt/mine.toml", "version = 2\nimage = \"SANDBOX_IMAGE\"\n");
    let options = ["--containerd-config-file", "/opt/mine.toml", "--pause-container-version", "3.9"];

    bootstrap(&agent, &[&options[..], &["--kubelet-extra-args", "--reserved-cpus=0"]].concat()).succeeds();

    let config = agent.root.json(AL2_CONFIG);
    let settings = ["registryPullQPS", "maxPods", "serializeImagePulls", "kubeReservedCgroup"].map(|key| &config[key]);
    assert_eq!(json!(settings), json!([20, 29, true, null]));
    let pause = "602401143452.dkr.ecr.eu-west-1.amazonaws.com/eks/pause:3.9";
    assert_eq!(toml(&agent, CONTAINERD), json!({"version": 2, "image": pause}));
}

#[test]
fn al2s_own_templates_are_used() {
    let (_aws, agent) = node();
    agent.root.write("/etc/eks/containerd/containerd-config.toml", "image = \"SANDBOX_IMAGE\"\n");
    agent.root.write("/etc/eks/containerd/sandbox-image.service", "[Service]\n");
    let unit = "[Service]\nExecStart=/usr/bin/kubelet --root-dir /edited $KUBELET_ARGS\n";
    agent.root.write("/etc/eks/containerd/kubelet-containerd.service", unit);
    agent.root.write("/etc/systemd/system/kubelet.service", "[Unit]\nRequires=docker.service\n");
    agent.root.write(AL2_CONFIG, r#"{"cgroupDriver": "cgroupfs"}"#);

    let agent = agent.env("PAUSE_CONTAINER_IMAGE", "mirror.example/pause");

    bootstrap(&agent, &[]).succeeds();

    assert_eq!(agent.root.read(CONTAINERD), "image = \"mirror.example/pause:3.5\"\n");
    assert_eq!(agent.root.read("/etc/systemd/system/sandbox-image.service"), "[Service]\n");
    assert_eq!(
        agent.root.read("/etc/systemd/system/kubelet.service"),
        "[Service]\nEnvironmentFile=/etc/eks/kubelet/environment\n\
         ExecStart=/usr/bin/kubelet --root-dir /edited $NODEADM_KUBELET_ARGS\n"
    );
    assert_eq!(agent.root.json(AL2_CONFIG)["cgroupDriver"], "systemd");
}

#[test]
fn the_front_takes_the_patches_that_eksctl_and_terraform_users_apply() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    let front = std::fs::read(repository("packaging/bootstrap.sh")).unwrap();
    agent.work.write_executable("bootstrap.sh", front);
    let script = r#"
        echo 'DNS_CLUSTER_IP=10.9.9.9' >variables
        sed -i '/^set -o errexit/a\\nsource ./variables' bootstrap.sh
        sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --max-pods=142"/' bootstrap.sh
        sed -i -E 's/^USE_MAX_PODS="\$\{USE_MAX_PODS:-true}"/USE_MAX_PODS=false/' bootstrap.sh
        PATH=${0%/*}:$PATH
        shift
        ./bootstrap.sh "$@"
    "#;
    let agent = agent.under(&["bash", "-ec", script]);

    agent.run(&["bootstrap", "--kubelet-extra-args", "--v=3", "prod"]).succeeds();

    assert!(words(&agent).ends_with(&["--v=3".into(), "--max-pods=142".into()]));
    let config = agent.root.json(AL2_CONFIG);
    assert_eq!((&config["maxPods"], &config["clusterDNS"]), (&Value::Null, &json!(["10.9.9.9"])));
}

#[test]
fn the_front_has_each_assignment_on_a_line_that_a_script_can_replace() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    agent.work.write_executable("bootstrap.sh", std::fs::read(repository("packaging/bootstrap.sh")).unwrap());
    let script = r#"
        at=$(grep -nF 'KUBELET_EXTRA_ARGS=$2' bootstrap.sh | cut -d: -f1)
        sed -i -e "${at}d" bootstrap.sh
        sed -i "${at}i KUBELET_EXTRA_ARGS=\${2/=17/=20}" bootstrap.sh
        PATH=${0%/*}:$PATH ./bootstrap.sh "${@:2}"
    "#;
    let agent = agent.under(&["bash", "-ec", script]);

    agent.run(&["bootstrap", "prod", "--kubelet-extra-args", "--max-pods=17"]).succeeds();

    assert_eq!(flag(&agent, "max-pods").unwrap(), "20");
}

#[test]
fn a_limit_that_a_missing_calculator_left_empty_is_the_instance_types() {
    let (_aws, agent) = node();

    bootstrap(&agent, &["--use-max-pods", "false", "--kubelet-extra-args", "--max-pods= --v=3"])
        .succeeds()
        .says("max-pods-calculator.sh is missing");

    assert_eq!((flag(&agent, "max-pods"), agent.root.json(AL2_CONFIG)["maxPods"].clone()), (None, json!(29)));
}

#[test]
fn a_scripts_credential_providers_stay() {
    let (_aws, agent) = node();
    let path = "/etc/eks/image-credential-provider/config.json";
    let theirs = r#"{"providers": [{"name": "hub"}]}"#;
    agent.root.write(path, theirs);

    bootstrap(&agent, &[]).succeeds();

    assert_eq!(
        (agent.root.read(path), flag(&agent, "image-credential-provider-config")),
        (theirs.into(), Some(path.into()))
    );
}

#[test]
fn a_scripts_kubelet_settings_meet_the_same_rules() {
    let (_aws, agent) = node();
    agent.root.write(AL2_CONFIG, r#"{"kubeAPIQPS": "42"}"#);
    bootstrap(&agent, &[]).exits(2).says("kubelet-config.json: kubelet refuses this kubeAPIQPS");

    agent.root.write(AL2_CONFIG, r#"{"reservedSystemCPUs": "0"}"#);
    bootstrap(&agent, &[]).succeeds();
    assert_eq!(agent.root.json(AL2_CONFIG)["systemReservedCgroup"], Value::Null);
}

#[test]
fn dockers_options_and_unknown_ones_are_ignored_with_a_warning() {
    let (_aws, agent) = node();

    let outcome = bootstrap(&agent, &["--enable-docker-bridge", "true", "--docker-config-json", "{}", "--use-max-pod"]);

    let outcome = outcome.succeeds().says("--enable-docker-bridge is only for Docker");
    outcome.says("--docker-config-json is only").says("did you mean `--use-max-pods`?");
}

#[test]
fn wrong_calls_name_the_option_and_write_nothing() {
    let (_aws, agent) = node();
    agent.run(&["bootstrap"]).exits(2).says("name is missing");
    for (options, fault) in [
        ("--container-runtime dockerd", "--container-runtime"),
        ("--ip-family IPv6", "needs --service-ipv6-cidr"),
        ("--ip-family ipv4 --service-ipv6-cidr fd00::/108", "keep one"),
        ("--service-ipv4-cidr 10.0.0.0", "--service-ipv4-cidr"),
        ("--b64-cluster-ca /ca.crt", "--b64-cluster-ca"),
        ("--enable-local-outpost true", "--cluster-id"),
        ("--local-disks raid5", "--local-disks"),
        ("--containerd-config-file /none", "/none does not exist"),
        ("--kubelet-extra-args --node-labels=kubernetes.io/role=a", "kubernetes.io/role"),
    ] {
        bootstrap(&agent, &options.split(' ').collect::<Vec<_>>()).exits(2).says(fault);
        assert!(!agent.root.exists(CONFIG));
    }
}

#[test]
fn the_call_joins_a_stub_and_outlives_a_reboot_but_not_the_instance() {
    let (aws, agent) = node();
    aws.set_user_data(native("kubelet: {labels: {stub: '1'}}"));

    bootstrap(&agent, &["--kubelet-extra-args", "--node-labels=script=1"]).succeeds();
    agent.run(&["run", "--force"]).succeeds();

    assert_eq!(flag(&agent, "node-labels").unwrap(), "script=1,stub=1");

    aws.edit_instance(|instance| instance.id = "i-0fedcba9876543210".into());
    agent.run(&["run"]).exits(2).says("without a `cluster`");
}

/// As after an upgrade from the first release, which recorded no such file.
#[test]
fn the_images_kubelet_settings_outlast_a_manifest_that_does_not_know_their_file() {
    let (_aws, agent) = node();
    agent.root.write(AL2_CONFIG, r#"{"readOnlyPort": 1}"#);
    let cluster =
        ["--apiserver-endpoint", ENDPOINT, "--b64-cluster-ca", "Y2E=", "--service-ipv4-cidr", "10.100.0.0/16"];
    agent.run(&[&["bootstrap", "prod"], &cluster[..]].concat()).succeeds();
    std::fs::remove_file(agent.root.path("/var/lib/nodeboot/manifest.json")).unwrap();
    for _ in 0..2 {
        agent.run(&["apply"]).succeeds();
    }
    assert_eq!(agent.root.json(AL2_CONFIG)["readOnlyPort"], 1);
}

#[test]
fn extra_arguments_may_be_continued_and_may_come_from_a_drop_in() {
    let (_aws, agent) = node();
    let folder = "/etc/systemd/system/kubelet.service.d";
    agent.root.write(&format!("{folder}/20-pool.conf"), "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--v=4\n");

    bootstrap(&agent, &["--kubelet-extra-args", "--node-labels=pool=batch \\\n    --max-pods=20"]).succeeds();

    assert!(words(&agent).ends_with(&["--max-pods=20".into(), "--node-labels=pool=batch".into()]));
    let dropin = agent.root.read(&format!("{folder}/90-nodeboot-flags.conf"));
    assert!(dropin.ends_with("ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS $KUBELET_EXTRA_ARGS\n"), "{dropin}");
}
