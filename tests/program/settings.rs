//! Settings that cannot be what was meant. tests/peers/daemons shows what kubelet and containerd do with them.

use nodeboot_testkit::{Agent, Aws, Outcome, base64};
use serde_json::{Value, json};

use crate::HEADER;
use crate::kubelet::{CONFIG, CONTAINERD, flag, toml};

pub const EKS: &str = "name: prod, serviceCidr: 172.20.0.0/16";
pub const OWN: &str = "auth: {type: bootstrapToken, tokenFile: /token}";

pub fn document(cluster: &str, more: &str) -> String {
    format!("{HEADER}cluster: {{endpoint: 'https://api.example', caFile: /ca, {cluster}}}\n{more}\n")
}

pub fn node() -> (Aws, Agent) {
    let aws = Aws::start();
    aws.set_private_dns_name("node");
    let agent = crate::agent(&aws);
    agent.root.write("/ca", "");
    agent.root.write("/token", "");
    (aws, agent)
}

pub fn run(agent: &Agent, cluster: &str, more: &str) -> Outcome {
    agent.run(&["run", "--force", "--config", &agent.work.write("node.yaml", document(cluster, more))])
}

pub fn validate(more: &str) -> Outcome {
    Agent::offline(crate::BINARY).run_with_input(&["validate", "-"], document(EKS, more))
}

#[test]
fn an_unknown_name_gets_the_nearest_and_a_wrong_type_is_refused() {
    validate("kubelet: {config: {maxPod: 20, max-pods: 20}, flags: {maxPods: 1}}")
        .exits(2)
        .says("input:4:19: kubelet.config.maxPod is not a known setting of kubelet's; did you mean `maxPods`?")
        .says("max-pods is not a known setting of kubelet's; did you mean `maxPods`?")
        .says("--maxPods is not a known flag, and would stop kubelet; did you mean `max-pods`?");
    validate("kubelet: {config: {logging: {verbose: 2}, x: 1}}")
        .succeeds()
        .says("logging.verbose is not a known setting of kubelet's; did you mean `verbosity`?")
        .says("config.x is not a known setting of kubelet's; remove it, unless your kubelet is later");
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
    validate("kubelet: {config: {cpuManagerPolicy: '{{ instance.tags.Policy }}'}}").succeeds().never_shows("warning");
    validate("kubelet: {flags: {max-pods: staging}}").exits(2).says("--max-pods");
    validate("kubelet: {config: {cpuManagerPolicy: staging}}").exits(2).says("cpuManagerPolicy");
    let without_cluster = format!("{HEADER}kubelet: {{config: {{maxPods: a}}}}");
    Agent::offline(crate::BINARY).run_with_input(&["validate", "-"], &without_cluster).exits(2);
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
    validate("kubelet: {config: {clusterDNS: [10.0.0.2, kube-dns]}}").exits(2).says("not an IP address");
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
    run(&agent, EKS, "kubelet: {maxPodsExpression: '110'}").exits(2).says("reserve 1565.0 of this machine's 1024 MiB");
}

#[test]
fn a_dual_stack_node_has_both_addresses_and_the_first_ranges_dns() {
    let (aws, agent) = node();
    let run_with_ranges = |ranges: &str| run(&agent, &format!("{OWN}, serviceCidr: '{ranges}'"), "");
    let ip_and_dns = || (flag(&agent, "node-ip").unwrap(), agent.root.json(CONFIG)["clusterDNS"].clone());

    run_with_ranges("10.96.0.0/12,fd00:96::/108").succeeds();
    assert_eq!(ip_and_dns(), ("10.0.1.23".into(), json!(["10.96.0.10"])));

    aws.edit_instance(|instance| instance.ipv6 = Some("2001:db8::5".into()));
    run_with_ranges("fd00:96::/108, 10.96.0.0/12").succeeds();
    assert_eq!(ip_and_dns(), ("2001:db8::5,10.0.1.23".into(), json!(["fd00:96::a"])));

    run_with_ranges("10.96.0.0/12,10.200.0.0/16").exits(2).says("one of IPv4 and one of IPv6");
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
    let on_image = format!("version = 2\nplugins.'{cri}'.registry.config_path = '/etc/containerd/certs.d'");
    agent.root.write(CONTAINERD, on_image);
    let more = "containerd: {config: \"plugins.cri.registry.mirrors.a.endpoint = ['b']\"}\n\
                files: [{path: /etc/containerd/certs.d/c/hosts.toml, content: ''}]";

    run(&agent, OWN, more).succeeds().says("reads nothing in certs.d beside registry.mirrors");

    assert_eq!(
        toml(&agent, CONTAINERD)["plugins"][cri]["registry"],
        json!({"config_path": "", "mirrors": {"a": {"endpoint": ["b"]}}})
    );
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

#[test]
fn flatcars_containerd_is_given_the_agents_file_with_its_own_as_the_base() {
    let theirs = "/usr/share/containerd/config.toml";
    for (service, setting) in [
        (
            format!("Environment=CONFIG={theirs}\nExecStart=/usr/bin/containerd --config ${{CONFIG}}"),
            "Environment=CONFIG=",
        ),
        (format!("ExecStart=/usr/bin/containerd --config {theirs}"), "ExecStart=/usr/bin/containerd --config "),
    ] {
        let (_aws, agent) = node();
        agent.root.write("/usr/lib/systemd/system/containerd.service", format!("[Service]\n{service}\n"));
        agent.root.write(theirs, "version = 2\noom_score = -999\n");
        for _ in 0..2 {
            run(&agent, OWN, "").succeeds().never_shows("no effect");
            let dropin = agent.root.read("/etc/systemd/system/containerd.service.d/05-nodeboot-config.conf");
            assert!(dropin.ends_with(&format!("{setting}{CONTAINERD}\n")), "{dropin}");
            assert_eq!(toml(&agent, CONTAINERD)["oom_score"], -999);
        }
    }
}

#[test]
fn containerd_gets_one_folder_wherever_it_may_not_read_a_list() {
    let cri = "io.containerd.grpc.v1.cri";
    let one = "/etc/containerd/certs.d";
    let both = &*format!("{one}:/etc/docker/certs.d");
    let mirror = "registries: {a: {mirrors: ['https://m']}}, config: 'version = 2'";
    let keeps_layers = "config: 'plugins.cri.containerd.discard_unpacked_layers = false'";
    for (version, section, expected) in [
        ("2.1", mirror, one),
        ("2.1", keeps_layers, one),
        ("2.1", "config: 'version = 2'", both),
        ("1.7", mirror, both),
    ] {
        let (_aws, agent) = node();
        agent.root.write("/etc/eks/containerd-version.txt", version);
        run(&agent, EKS, &format!("containerd: {{{section}}}")).succeeds().never_shows("config_path");
        assert_eq!(toml(&agent, CONTAINERD)["plugins"][cri]["registry"]["config_path"], expected, "{section}");
    }
}

#[test]
fn docker_hubs_login_goes_where_containerd_looks_for_it() {
    let (_aws, agent) = node();
    let login = "containerd: {config: \"plugins.cri.registry.configs.'docker.io'.auth.username = 'me'\"}";
    run(&agent, EKS, login).succeeds().never_shows("2.4");
    let config = toml(&agent, CONTAINERD);
    let hosts = &config["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["configs"];
    assert_eq!(hosts["registry-1.docker.io"], json!({"auth": {"username": "me"}}));

    agent.root.write("/etc/eks/containerd-version.txt", "2.4.0");
    run(&agent, EKS, login).succeeds().says("due to drop registry.configs");
}

#[test]
fn another_root_gets_the_pause_image_and_the_images_root_outlasts_its_layout() {
    let (_aws, agent) = node();
    agent.root.write("/etc/eks/pause.tar", "");
    let plan = |root: &str| {
        let more = format!("containerd: {{config: \"root = '{root}'\"}}");
        agent.run(&["plan", "--config", &agent.work.write("node.yaml", document(EKS, &more))]).succeeds()
    };
    plan("/mnt/images").prints("images import /etc/eks/pause.tar");
    plan("/var/lib/containerd/").never_shows("images import");

    agent.root.write(CONTAINERD, "version = 2\nroot = '/data'\n");
    run(&agent, OWN, "containerd: {config: 'version = 3'}").succeeds();
    assert_eq!(toml(&agent, CONTAINERD)["root"], "/data");
}

#[test]
fn what_the_document_delivers_is_used() {
    let (_aws, agent) = node();
    let cri = "io.containerd.grpc.v1.cri";
    agent.root.write(CONTAINERD, format!("version = 2\nplugins.'{cri}'.cni.bin_dir = '/usr/lib/cni'"));
    let plugins = || toml(&agent, CONTAINERD)["plugins"][cri]["cni"]["bin_dir"].clone();
    run(&agent, OWN, "").succeeds();
    assert_eq!((plugins(), &agent.root.json(CONFIG)["staticPodPath"]), (json!("/usr/lib/cni"), &Value::Null));

    let paths = ["/opt/cni/bin/bridge", "/etc/kubernetes/manifests/a.yaml", "/opt/kubernetes/bin/kubelet"];
    let files = json!(paths.map(|path| json!({"path": path, "content": ""})));
    run(&agent, OWN, &format!("files: {files}")).succeeds();

    assert_eq!(plugins(), "/opt/cni/bin");
    assert_eq!(agent.root.json(CONFIG)["staticPodPath"], "/etc/kubernetes/manifests");
    assert!(agent.root.read("/etc/systemd/system/kubelet.service").contains("=/opt/kubernetes/bin/kubelet $"));
}

#[test]
fn taints_add_up_and_memory_follows_the_limit_that_wins() {
    let (_aws, agent) = node();
    let own = "kubelet: {maxPodsExpression: '110', flags: {register-with-taints: 'a=b:NoSchedule'}}";
    for karpenter in [
        "config: {maxPods: 17, registerWithTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}",
        "flags: [--max-pods=17, '--register-with-taints=karpenter.sh/unregistered:NoExecute']",
    ] {
        let later = format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{kubelet: {{{karpenter}}}}}");
        run(&agent, EKS, &format!("{own}\n---\n{later}")).succeeds().says("wins over maxPodsExpression");
        assert_eq!(flag(&agent, "register-with-taints").unwrap(), "karpenter.sh/unregistered:NoExecute,a=b:NoSchedule");
        assert_eq!(agent.root.json(CONFIG)["kubeReserved"]["memory"], "442Mi");
    }
}

#[test]
fn what_can_have_no_effect_or_only_a_bad_one_is_named() {
    let ecr = "https://111122223333.dkr.ecr.eu-west-1.amazonaws.com";
    let mirror = |path: &str| format!("containerd: {{registries: {{quay.io: {{mirrors: ['{ecr}{path}']}}}}}}");
    for (fields, status, cause) in [
        ("kubelet: {flags: {register-with-taints: 'a=1:NoSchedule,a=2:NoSchedule'}}", 2, "with two values"),
        (
            "kubelet: {config: {registerWithTaints: [{key: a, effect: NoExecute}, {key: a, value: b, effect: NoExecute}]}}",
            2,
            "with two values",
        ),
        ("kubelet: {maxPodsExpression: maxpods}", 2, "names `maxpods`"),
        (&mirror("/quay"), 2, "amazonaws.com/v2/quay"),
        (&mirror("/v2/quay"), 0, "name the cache in the images"),
        ("disks: [{name: a, device: /dev/xvdb, mount: /var/lib/kubelet, options: [noexec]}]", 0, "emptyDir"),
    ] {
        validate(fields).exits(status).says(cause);
    }
    let (aws, agent) = node();
    let taints = "kubelet: {taints: [{key: a, effect: NoSchedule}]}";
    crate::boot(&aws, &agent, taints).exits(2).says("without a `cluster`");
    agent.run_with_input(&["validate", "-"], format!("{HEADER}{taints}")).succeeds().says("without a `cluster`");
}

#[test]
fn a_ca_that_cannot_be_one_is_named() {
    let pem = "-----BEGIN CERTIFICATE-----\nQ0EK\n-----END CERTIFICATE-----\n";
    let nothing = nodeboot_testkit::sha256("");
    for (authority, status, cause) in [
        (format!("certificateAuthority: {}", base64(base64(pem))), 2, "in base64 twice"),
        (format!("certificateAuthority: {}", pem.replace('\n', " ")), 2, "lost its line breaks"),
        (format!("certificateAuthority: {}", base64(pem.replace('\n', "\\n"))), 2, "lost its line breaks"),
        (format!("certificateAuthority: {}", base64("other")), 0, "holds no certificate"),
        (format!("caCertHashes: ['sha256:{nothing}']"), 2, "the hash of no bytes"),
    ] {
        let text = format!("{HEADER}cluster: {{endpoint: 'https://api.example', {OWN}, {authority}}}");
        Agent::offline(crate::BINARY).run_with_input(&["validate", "-"], text).exits(status).says(cause);
    }
}
