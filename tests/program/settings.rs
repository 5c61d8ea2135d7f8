//! Settings that cannot be what was meant. tests/peers/daemons shows what kubelet and containerd do with them.

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::{Value, json};

use crate::HEADER;
use crate::kubelet::{CONFIG, CONTAINERD, flag, toml};

const EKS: &str = "name: prod, serviceCidr: 172.20.0.0/16";
const OWN: &str = "auth: {type: bootstrapToken, tokenFile: /token}";

fn document(cluster: &str, more: &str) -> String {
    format!("{HEADER}cluster: {{endpoint: 'https://api.example', caFile: /ca, {cluster}}}\n{more}\n")
}

fn node() -> (Aws, Agent) {
    let aws = Aws::start();
    aws.set_private_dns_name("node");
    let agent = crate::agent(&aws);
    agent.root.write("/ca", "");
    agent.root.write("/token", "");
    (aws, agent)
}

fn run(agent: &Agent, cluster: &str, more: &str) -> Outcome {
    agent.run(&["run", "--force", "--config", &agent.work.write("node.yaml", document(cluster, more))])
}

fn validate(more: &str) -> Outcome {
    Agent::offline(crate::BINARY).run_with_input(&["validate", "-"], document(EKS, more))
}

#[test]
fn an_unknown_name_gets_the_nearest_and_a_wrong_type_is_refused() {
    validate("kubelet: {config: {maxpods: 20, max-pods: 20, logging: {verbose: 2}, x: 1}, flags: {maxPods: 1}}")
        .succeeds()
        .says(
            "input:4:19: warning: kubelet.config.maxpods is not a known setting of kubelet's; did you mean `maxPods`?",
        )
        .says("max-pods is not a known setting of kubelet's; did you mean `maxPods`?")
        .says("logging.verbose is not a known setting of kubelet's; did you mean `verbosity`?")
        .says("config.x is not a known setting of kubelet's; remove it")
        .says("--maxPods is not a known flag, and would stop kubelet; did you mean `max-pods`?");
    validate("kubelet: {config: {maxPods: '110', evictionHard: 5, logging: hush}}")
        .exits(2)
        .says("maxPods; write a whole number")
        .says("evictionHard; write a map")
        .says("logging; write a map")
        .never_shows("hush");
}

#[test]
fn only_what_will_reach_kubelet_is_judged() {
    let from_tags = "kubelet: {flags: {max-pods: '{{ instance.tags.Pods }}'}}";
    validate(from_tags).succeeds().never_shows("warning");
    validate(&format!("kubelet: {{config: {{maxPods: a}}}}\n---\n{HEADER}kubelet: {{config: {{maxPods: 9}}}}"))
        .succeeds();
    let without_cluster = format!("{HEADER}kubelet: {{config: {{maxPods: a}}}}");
    let agent = Agent::offline(crate::BINARY);
    agent.run_with_input(&["validate", "-"], &without_cluster).succeeds();
    agent.run_with_input(&["validate", "--partial", "-"], &without_cluster).exits(2);
}

#[test]
fn a_value_meets_the_same_rule_in_every_form() {
    for (form, fault) in [
        ("config: {clusterDNS: [kube-dns]}", "not an IP address"),
        ("flags: {cluster-dns: kube-dns}", "not an IP address"),
        ("flags: {node_labels: kubernetes.io/role=a}", "kubernetes.io/role"),
        ("flags: {register_with_taints: a=b}", "NoSchedule"),
        ("config: {registerWithTaints: [{key: a, effect: Never}]}", "NoSchedule"),
        ("config: {registerWithTaints: 'a=b:NoSchedule'}", "a list of maps"),
    ] {
        validate(&format!("kubelet: {{{form}}}")).exits(2).says(fault);
    }
    validate("kubelet: {config: {clusterDNS: [10.0.0.2, kube-dns]}}").succeeds().says("not an IP address");
}

#[test]
fn more_pods_than_memory_is_reserved_for_is_a_warning_and_the_values_stay() {
    let (_aws, agent) = node();
    let warning = "may run 110 pods, but memory is reserved for only 29; set kubeReserved.memory to 1465Mi";

    run(&agent, EKS, "kubelet: {config: {maxPods: 110}}").succeeds().says(warning);
    assert_eq!(agent.root.json(CONFIG)["kubeReserved"]["memory"], "574Mi");
    assert!(agent.status()["warnings"].to_string().contains(warning));
    run(&agent, EKS, "kubelet: {flags: {max-pods: 110}}").succeeds().says(warning);
    for fine in
        ["config: {maxPods: 29}", "config: {maxPods: 110, kubeReserved: {memory: 2Gi}}", "maxPodsExpression: '110'"]
    {
        run(&agent, EKS, &format!("kubelet: {{{fine}}}")).succeeds().never_shows("reserved");
    }
}

#[test]
fn reservations_are_held_against_the_machine_only_where_it_is_known() {
    let (_aws, agent) = node();
    let large = "kubelet: {config: {reservedSystemCPUs: '4094-4095', systemReserved: {memory: 100Ti}}}";
    run(&agent, EKS, large).succeeds();

    agent.root.write("/proc/meminfo", "MemTotal:  1048576 kB\n");
    agent.root.write("/sys/devices/system/cpu/online", "0,2\n");

    run(&agent, EKS, large).exits(2).says("this machine's 1024 MiB").says("it has 3, counted from 0");
    run(&agent, EKS, "kubelet: {maxPodsExpression: '110'}")
        .succeeds()
        .says("reserve 1565.0 of this machine's 1024 MiB");
}

#[test]
fn a_dual_stack_node_has_both_addresses_and_the_first_ranges_dns() {
    let (aws, agent) = node();
    let ranges = |ranges: &str| run(&agent, &format!("{OWN}, serviceCidr: '{ranges}'"), "");
    let result = || (flag(&agent, "node-ip").unwrap(), agent.root.json(CONFIG)["clusterDNS"].clone());

    ranges("10.96.0.0/12,fd00:96::/108").succeeds();
    assert_eq!(result(), ("10.0.1.23".into(), json!(["10.96.0.10"])));

    aws.edit_instance(|instance| instance.ipv6 = Some("2001:db8::5".into()));
    ranges("fd00:96::/108, 10.96.0.0/12").succeeds();
    assert_eq!(result(), ("2001:db8::5,10.0.1.23".into(), json!(["fd00:96::a"])));

    ranges("10.96.0.0/12,10.200.0.0/16").exits(2).says("one of IPv4 and one of IPv6");
}

#[test]
fn addresses_that_do_not_fit_the_instance_are_warned_of() {
    let (_aws, agent) = node();
    run(&agent, "name: prod, serviceCidr: 10.0.0.0/16", "").succeeds().says("holds this node's own address, 10.0.1.23");
    run(&agent, EKS, "kubelet: {flags: {node-ip: 192.0.2.77}}").succeeds().says("which this machine does not have");
    run(&agent, EKS, "kubelet: {flags: {node-ip: 10.0.1.23}}").succeeds().never_shows("warning");
}

#[test]
fn feature_gates_and_flags_follow_kubelets_version() {
    let (_aws, agent) = node();
    for (version, gates, code) in [("1.32", 1, 0), ("1.33", 2, 0), ("1.37", 3, 2), ("1.38", 1, 2)] {
        let stated = format!("files: [{{path: /etc/eks/kubelet-version.txt, content: v{version}.0}}]");
        run(&agent, EKS, &stated).succeeds();
        assert_eq!(agent.root.json(CONFIG)["featureGates"].as_object().unwrap().len(), gates, "{version}");
        run(&agent, EKS, &format!("{stated}\nkubelet: {{flags: {{pod-infra-container-image: a}}}}")).exits(code);
    }
}

#[test]
fn pods_get_the_resolvers_behind_systemds_stub_in_any_cluster() {
    let upstream = "/run/systemd/resolve/resolv.conf";
    for cluster in [EKS, OWN] {
        for (line, expected) in [("nameserver\t127.0.0.53", json!(upstream)), ("#nameserver 127.0.0.53", Value::Null)] {
            let (_aws, agent) = node();
            agent.root.write(upstream, "nameserver 10.0.0.2\n");
            agent.root.write("/etc/resolv.conf", line);
            run(&agent, cluster, "").succeeds();
            assert_eq!(agent.root.json(CONFIG)["resolvConf"], expected);
        }
    }
}

#[test]
fn mirrors_take_the_place_of_the_images_registry_folder() {
    let (_aws, agent) = node();
    let cri = "io.containerd.grpc.v1.cri";
    agent
        .root
        .write(CONTAINERD, format!("version = 2\nplugins.'{cri}'.registry.config_path = '/etc/containerd/certs.d'"));
    let more = "containerd: {config: \"plugins.cri.registry.mirrors.a.endpoint = ['b']\"}\n\
                files: [{path: /etc/containerd/certs.d/c/hosts.toml, content: ''}]";

    run(&agent, OWN, more).succeeds().says("reads nothing in certs.d beside registry.mirrors");

    assert_eq!(toml(&agent, CONTAINERD)["plugins"][cri]["registry"], json!({"mirrors": {"a": {"endpoint": ["b"]}}}));
}

#[test]
fn an_images_settings_in_version_1_are_named_when_they_are_left_out() {
    let (_aws, agent) = node();
    agent.root.write(CONTAINERD, "[plugins.cri]\nsandbox_image = 'mine'\n");
    run(&agent, OWN, "").succeeds().says("settings for the plugins cri are left out");
}

#[test]
fn a_containerd_unit_that_reads_another_file_is_named() {
    let flatcar = "Environment=CONFIG=/usr/share/theirs.toml\nExecStart=/usr/bin/containerd \\\n --config ${CONFIG}";
    let mended = "units: [{name: containerd.service, dropins: [{name: a.conf, content: \
                  \"[Service]\\nEnvironment=CONFIG=/etc/containerd/config.toml\"}]}]";
    for (service, more, is_other) in [
        (flatcar, "", true),
        (flatcar, mended, false),
        ("ExecStart=/usr/bin/containerd -c=/usr/share/theirs.toml", "", true),
        ("ExecStart=/usr/bin/containerd\n#ExecStart=containerd -c /usr/share/theirs.toml", "", false),
    ] {
        let (_aws, agent) = node();
        agent.root.write("/usr/lib/systemd/system/containerd.service", format!("[Service]\n{service}\n"));
        let log = run(&agent, OWN, more).succeeds().stderr;
        assert_eq!(log.contains("containerd reads /usr/share/theirs.toml"), is_other, "{service}\n{log}");
    }
}

#[test]
fn a_key_after_a_hash_sign_gets_a_pointer() {
    for source in ["secretsmanager://prod/db#password", "ssm://prod/db#password"] {
        validate(&format!("files: [{{path: /a, source: '{source}'}}]")).exits(2).says("use `key`");
    }
}

#[test]
fn validate_says_which_sources_pack_will_refuse() {
    let aws = Aws::start();
    let agent = crate::agent(&aws).with_credentials();
    for entry in
        ["files: [{path: /a, source: '{{ instance.arch }}.rpm'}]", "include: [{source: '{{ instance.zone }}.yaml'}]"]
    {
        agent.work.write("node.yaml", format!("{HEADER}{entry}"));
        agent.run(&["validate", "node.yaml"]).succeeds().says("`nodeboot pack` will refuse");
        agent.run(&["pack", "node.yaml", "--to", "s3://nodes/a"]).exits(2).says("cannot be chosen by a fact");
    }
}

#[test]
fn the_service_range_is_kept_from_the_proxy_or_asked_for() {
    let (_aws, agent) = node();
    let proxy = "proxy: {https: 'http://127.0.0.1:9', noProxy: [api.example]}";
    run(&agent, &format!("{OWN}, serviceCidr: '10.96.0.0/12,fd00:96::/108'"), proxy).succeeds().never_shows("CNI");
    for unit in ["containerd", "kubelet"] {
        let dropin = agent.root.read(&format!("/etc/systemd/system/{unit}.service.d/20-nodeboot-proxy.conf"));
        assert_eq!(dropin.matches("api.example,10.96.0.0/12,fd00:96::/108\"").count(), 2, "{dropin}");
    }
    run(&agent, OWN, proxy).succeeds().says("add the cluster's service range to NO_PROXY");

    let own =
        |direct| format!("environment: {{containerd: {{https_proxy: 'http://127.0.0.1:9', NO_PROXY: {direct}}}}}");
    run(&agent, EKS, &own("10.0.0.0/8")).succeeds().says("add 172.20.0.0/16 to NO_PROXY");
    run(&agent, EKS, &own("172.20.0.1")).succeeds().never_shows("CNI");
}
