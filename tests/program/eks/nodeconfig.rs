//! NodeConfig's fields, and how it layers with native documents.

use super::*;

#[test]
fn the_native_document_gives_the_same_node() {
    let (aws, from_node_config) = node();
    let (other_aws, from_native) = node();
    aws.set_user_data(with_cluster("kubelet: {flags: ['--v=3', '--node-labels=\"a=1,b=2\"'], config: {maxPods: 9}}"));
    other_aws.set_user_data(native(&format!(
        "cluster: {{name: prod, endpoint: '{ENDPOINT}', certificateAuthority: {}, serviceCidr: 10.100.0.0/16}}\n\
         kubelet: {{flags: {{v: 3}}, labels: {{a: 1, b: 2}}, config: {{maxPods: 9}}}}",
        base64("CA")
    )));

    from_node_config.run(&["run"]).succeeds();
    from_native.run(&["run"]).succeeds();

    assert_eq!(from_node_config.root.node_entries(), from_native.root.node_entries());
    assert_eq!(flag(&from_native, "hostname-override").unwrap(), NAME);
}

#[test]
fn labels_and_taints_from_a_stub_add_to_karpenters() {
    let (aws, agent) = node();
    let stub = "kubelet: {labels: {zone: '{{ instance.zone }}'}, taints: [{key: team, value: a, effect: NoSchedule}]}";
    let karpenter = "kubelet: {flags: ['--node-labels a=1', '--node-labels=\"b=2\"'], \
                     config: {registerWithTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}";
    aws.set_user_data(native(stub) + &with_cluster(karpenter));

    agent.run(&["run"]).succeeds();

    assert_eq!(flag(&agent, "node-labels").unwrap(), "a=1,b=2,zone=eu-west-1a");
    assert_eq!(flag(&agent, "register-with-taints").unwrap(), "karpenter.sh/unregistered:NoExecute,team=a:NoSchedule");
}

#[test]
fn files_in_nodeadm_d_are_merged_last_in_name_order() {
    let (aws, agent) = node();
    aws.set_user_data(with_cluster("kubelet: {config: {a: 0, b: 0, c: 0}}"));
    agent.root.write("/etc/eks/nodeadm.d/1.YML", node_config("kubelet: {config: {a: 1, b: 1}}"));
    agent.root.write("/etc/eks/nodeadm.d/2.yaml", node_config("kubelet: {config: {a: 2, d: null, e: yes, f: 0644}}"));
    agent.root.write("/etc/eks/nodeadm.d/3.yaml.bak", "not read");

    agent.run(&["run"]).succeeds();

    let settings: Vec<_> = agent.root.json(DROPIN).as_object().unwrap().values().skip(2).cloned().collect();
    assert_eq!(json!(settings), json!([2, 1, 0, null, true, 420]));

    agent.root.write("/etc/eks/nodeadm.d/2.yaml", node_config("kubelet: {flags: 5}"));
    agent.run(&["run"]).exits(2).says("/etc/eks/nodeadm.d/2.yaml:4:");
}

#[test]
fn unknown_fields_are_warnings() {
    let (aws, agent) = node();
    let spec = "Kubelet: {}, featureGates: {FastPull: true}, instance: {localStorage: {disabledMounts: [Soci]}}";
    aws.set_user_data(with_cluster(spec));

    let outcome = agent.run(&["run"]).succeeds();

    outcome.says("did you mean `kubelet`?").says("unknown field `FastPull`").says("did you mean `SOCI`?");
}

#[test]
fn every_problem_is_reported_before_anything_is_written() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    aws.set_user_data(with_cluster(
        "cluster: {cidr: 10.0.0.0, certificateAuthority: '!'}, containerd: {config: '[x'}, \
         kubelet: {flags: ['--a=\"b', '--node-labels=node-role.kubernetes.io/x=y'], maxPodsExpression: 30}, \
         instance: {localStorage: {strategy: raid0}, environment: {../x: {A: b}, default: {PORT: 80}}}",
    ));

    let mut outcome = agent.run(&["run"]).exits(2);

    let faults = [
        "cidr:",
        "certificateAuthority:",
        "TOML",
        "never closed",
        "node-role",
        "maxPodsExpression:",
        "`RAID0`",
        "`../x.service`",
        "PORT:",
    ];
    for fault in faults {
        outcome = outcome.says(fault);
    }
    assert!(agent.root.node_entries().is_empty());
}

#[test]
fn what_is_missing_or_wrong_is_named_as_node_config_spells_it() {
    let (aws, agent) = node();
    for (user_data, field) in [
        (node_config("cluster: {name: prod, apiServerEndpoint: prod.example}"), "cluster.certificateAuthority"),
        (node_config("cluster: {name: prod, apiServerEndpoint: prod.example}"), "cluster.cidr"),
        (node_config("kubelet: {}"), "cluster.name"),
        (with_cluster("cluster: {enableOutpost: true}"), "cluster.id"),
        (with_cluster("cluster: {name: 'prod '}"), "cluster.name is `prod `"),
        (with_cluster("kubelet: {flags: [--v, '2', '--node-labels=a=1, b=2']}"), "`b=2` is not a kubelet flag"),
        (with_cluster("cluster: {name: '${cluster_name}'}"), "templatefile"),
    ] {
        aws.set_user_data(user_data);
        agent.run(&["run"]).exits(2).says(field);
    }
}

#[test]
fn what_the_image_cannot_do_is_refused_by_name() {
    let (aws, agent) = node();
    agent.root.write("/etc/eks/containerd-version.txt", "1.7.27");
    aws.set_user_data(with_cluster("containerd: {config: \"[plugins.'io.containerd.cri.v1.images']\"}"));

    agent.run(&["run"]).exits(2).says("containerd 1");

    assert!(!agent.root.exists(CONFIG));
}

#[test]
fn containerd_2_gets_the_layout_that_the_users_settings_are_in() {
    let (aws, agent) = node();
    for (settings, version) in [("oom_score = 1", 3), ("[plugins.'io.containerd.grpc.v1.cri']", 2)] {
        aws.set_user_data(with_cluster(&format!("containerd: {{config: \"{settings}\"}}")));
        agent.run(&["run"]).succeeds();
        assert_eq!(toml(&agent, CONTAINERD)["version"], version);
    }
}

#[test]
fn nvidias_runtime_and_label_follow_the_image() {
    let (aws, agent) = node();
    agent.root.write("/etc/eks/kubelet-version.txt", "v1.35.0");
    agent.root.write("/usr/bin/nvidia-container-runtime", "");
    agent.root.write("/sys/bus/pci/devices/0000:00:1e.0/vendor", "0x10de\n");
    aws.set_user_data(with_cluster(""));

    agent.run(&["run"]).succeeds();

    let runtimes = &toml(&agent, CONTAINERD)["plugins"]["io.containerd.cri.v1.runtime"]["containerd"];
    assert_eq!(runtimes["default_runtime_name"], "nvidia");
    assert_eq!(runtimes["runtimes"]["nvidia"]["options"]["BinaryName"], "/usr/bin/nvidia-container-runtime");
    assert_eq!(runtimes["runtimes"]["runc"], Value::Null);
    assert_eq!(flag(&agent, "node-labels").unwrap(), "nvidia.com/gpu.present=true");
}

#[test]
fn soci_and_the_reservations_follow_the_hardware() {
    for (online_blocks, has_soci) in [(7, true), (6, false)] {
        let (aws, agent) = node();
        agent.root.write("/sys/devices/system/cpu/online", "0-2,5\n");
        agent.root.write("/sys/devices/system/memory/block_size_bytes", "40000000\n");
        for block in 0..8 {
            let online = u8::from(block < online_blocks);
            agent.root.write(&format!("/sys/devices/system/memory/memory{block}/online"), format!("{online}\n"));
        }
        agent.root.write("/etc/eks/pause.tar", "");
        aws.set_user_data(with_cluster("featureGates: {FastImagePull: true}"));

        agent.run(&["run"]).succeeds();

        assert_eq!(agent.root.json(CONFIG)["kubeReserved"]["cpu"], "80m");
        assert_eq!(agent.root.exists("/etc/soci-snapshotter-grpc/config.toml"), has_soci);
        let imports_pause = agent.root.read("/var/lib/nodeboot/state.json").contains("--snapshotter");
        assert_eq!(imports_pause, has_soci);
    }
}

#[test]
fn a_failing_expression_is_a_warning() {
    let (aws, agent) = node();
    let nested = format!("{}1{}", "(".repeat(240), ")".repeat(240));
    for (expression, why) in [("max_pods - 29", "does not give a number"), (&nested, "is not CEL")] {
        aws.set_user_data(with_cluster(&format!("kubelet: {{maxPodsExpression: '{expression}'}}")));

        agent.run(&["run"]).succeeds().says(&format!("maxPodsExpression {why}"));

        assert_eq!(agent.root.json(CONFIG)["maxPods"], 29);
    }
    let misspelt = with_cluster("kubelet: {maxPodsExpression: maxPods - 1}");
    agent.run_with_input(&["validate", "-"], misspelt).succeeds().says("maxPodsExpression names `maxPods`");
}

#[test]
fn an_old_kubelet_gets_the_switch_for_its_drop_in_and_a_moved_provider_is_followed() {
    let (aws, agent) = node();
    agent.root.write("/etc/eks/kubelet-version.txt", "v1.29.1");
    aws.set_user_data(with_cluster("kubelet: {config: {maxPods: 5}}"));
    let agent = agent.env("ECR_CREDENTIAL_PROVIDER_BIN_PATH", "/opt/bin/ecr");

    agent.run(&["run"]).succeeds();

    assert!(agent.root.read("/etc/eks/kubelet/environment").starts_with("KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n"));
    assert_eq!(flag(&agent, "image-credential-provider-bin-dir").unwrap(), "/opt/bin");
    assert_eq!(agent.root.json("/etc/eks/image-credential-provider/config.json")["providers"][0]["name"], "ecr");
}

#[test]
fn an_outpost_bootstraps_with_its_id_and_pins_its_server_once() {
    let (aws, agent) = node();
    agent.root.write("/etc/hosts", "10.0.0.1 mine\n");
    aws.set_user_data(with_cluster(
        "cluster: {enableOutpost: true, id: abc-123, apiServerEndpoint: 'https://localhost'}",
    ));

    agent.run(&["run"]).succeeds();
    agent.run(&["run", "--force"]).succeeds();

    assert!(agent.root.read(&flag(&agent, "bootstrap-kubeconfig").unwrap()).contains("\"abc-123\""));
    assert!(!agent.root.exists(KUBECONFIG));
    let hosts = agent.root.read("/etc/hosts");
    assert!(hosts.starts_with("10.0.0.1 mine\n") && hosts.matches("127.0.0.1\tlocalhost\n").count() == 1, "{hosts}");
}

#[test]
fn a_later_layer_drops_what_came_as_words() {
    let (aws, agent) = node();
    let earlier = with_cluster(
        "kubelet: {flags: ['-v 4 --node-labels a=1,b=2 --oom-score-adj -999 --fail-swap-on', \
         '--register-with-taints=x=1:NoSchedule,y:NoExecute']}",
    );
    let later = "kubelet: {flags: {v: null}, labels: {a: null}, taints: [{key: x, effect: NoSchedule, skip: true}]}";
    aws.set_user_data(earlier + &native(later));
    agent.run(&["run"]).succeeds();

    let line = agent.root.read("/etc/eks/kubelet/environment");
    let end = " --oom-score-adj=-999 --fail-swap-on --register-with-taints=y:NoExecute --node-labels=b=2";
    assert!(line.ends_with(end) && !line.contains("--v"), "{line}");
}

#[test]
fn native_fields_say_what_a_node_config_does() {
    let cluster = format!("name: prod, certificateAuthority: {}", base64("CA"));
    let theirs = node_config(&format!(
        "cluster: {{{cluster}, apiServerEndpoint: {ENDPOINT}, cidr: 10.100.0.0/16}}, \
         featureGates: {{InstanceIdNodeName: true, FastImagePull: true}}, kubelet: {{maxPodsExpression: max_pods - 1}}, \
         containerd: {{baseRuntimeSpec: {{hostname: h}}}}, \
         instance: {{environment: {{kubelet: {{A: b}}}}, network: {{nameservers: [10.0.0.2], domains: [d]}}}}"
    ));
    let ours = native(&format!(
        "cluster: {{{cluster}, endpoint: {ENDPOINT}, serviceCidr: 10.100.0.0/16}}\nnodeName: instanceId\n\
         kubelet: {{maxPodsExpression: max_pods - 1}}\ncontainerd: {{baseRuntimeSpec: {{hostname: h}}, fastImagePull: true}}\n\
         environment: {{kubelet: {{A: b}}}}\nresolver: {{nameservers: [10.0.0.2], domains: [d]}}"
    ));
    let [theirs, ours] = [theirs, ours].map(|user_data| {
        let (aws, agent) = node();
        aws.set_user_data(user_data);
        agent.run(&["run"]).succeeds();
        agent.root.node_entries()
    });
    assert!(ours.contains_key("/run/systemd/resolved.conf.d/40-eks.conf"));
    assert_eq!(ours, theirs);
}

#[test]
fn the_record_of_a_call_is_no_user_data() {
    let (aws, agent) = node();
    aws.set_user_data(r#"{"apiVersion": "nodeboot/v1", "kind": "BootstrapCall", "words": ["prod"], "options": {}}"#);
    agent.run(&["run"]).exits(2).says("BootstrapCall");
}

#[test]
fn the_agents_own_aws_settings_have_a_native_field_and_reach_the_stub_without_a_key() {
    let (aws, agent) = node();
    let elsewhere = Aws::start();
    let setting = format!("AWS_ENDPOINT_URL_S3: '{}'", elsewhere.url());
    elsewhere.put_object("s3://nodes/motd", "from the other endpoint");
    aws.set_user_data(native(&format!(
        "fetch: {{variables: {{{setting}}}}}\nfiles: [{{path: /etc/motd, source: 's3://nodes/motd'}}]"
    )));
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/etc/motd"), "from the other endpoint");

    let with_key = native("fetch: {variables: {AWS_SECRET_ACCESS_KEY: hush}}");
    agent.run_with_input(&["validate", "-"], with_key).exits(2).says("no credentials").never_shows("hush");

    let workstation = crate::agent(&aws).with_credentials();
    let theirs =
        with_cluster(&format!("instance: {{environment: {{default: {{{setting}, AWS_ACCESS_KEY_ID: hush}}}}}}"));
    let packed = workstation.run(&["pack", &workstation.work.write("node.yaml", theirs), "--to", "s3://nodes/prod"]);
    packed.succeeds().prints("AWS_ENDPOINT_URL_S3").never_shows("hush");
}

#[test]
fn sysctls_that_kubelet_has_set_are_not_taken_for_the_images() {
    let (aws, agent) = node();
    aws.set_user_data(with_cluster(""));
    agent.root.write("/proc/sys/vm/overcommit_memory", "0\n");
    agent.run(&["run"]).succeeds().says("protectKernelDefaults is off");

    agent.root.write("/proc/sys/vm/overcommit_memory", "1\n");

    agent.run(&["apply"]).succeeds().says("0 changes");
}
