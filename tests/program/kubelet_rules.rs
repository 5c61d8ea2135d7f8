//! Which of kubelet's rules are errors, by what is known of its version and of its final settings.

use crate::kubelet::CONFIG;
use crate::settings::{EKS, OWN, document, node, run, validate};

const NODE_CONFIG: &str = "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:";

fn version_file(minor: u32) -> String {
    format!("files: [{{path: /etc/eks/kubelet-version.txt, content: v1.{minor}.0}}]")
}

#[test]
fn what_stops_every_kubelet_is_refused_offline_and_on_the_node_in_any_format() {
    let static_memory = "memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]";
    for (fields, name) in [
        (format!("{NODE_CONFIG} {{kubelet: {{flags: [--eviction-hard=memory.available=300Mi]}}}}"), "--eviction-hard"),
        (
            format!("{NODE_CONFIG} {{kubelet: {{flags: [--feature-gates=KubeletCredentialProviders=true]}}}}"),
            "KubeletCredentialProviders",
        ),
        (
            format!("{NODE_CONFIG} {{kubelet: {{config: {{memorySwap: {{swapBehavior: UnlimitedSwap}}}}}}}}"),
            "swapBehavior",
        ),
        (format!("{NODE_CONFIG} {{kubelet: {{config: {{{static_memory}}}}}}}"), "reservedMemory"),
        ("kubelet: {flags: {cloud-provider: aws}}".into(), "--cloud-provider"),
        ("kernel: {sysctls: {vm.overcommit_memory: 2}}".into(), "vm.overcommit_memory"),
        ("kernel: {sysctls: {kernel/keys/root_maxkeys: 5}}".into(), "kernel/keys/root_maxkeys"),
        (
            "kubelet: {config: {imageGCLowThresholdPercent: 60}, flags: {image-gc-high-threshold: 50}}".into(),
            "set both",
        ),
    ] {
        validate(&fields).exits(2).says(name);
        let (_aws, agent) = node();
        run(&agent, EKS, &fields).exits(2).says(name);
        assert!(!agent.root.exists(CONFIG));
    }
}

#[test]
fn a_name_is_judged_by_the_version_as_far_as_that_is_known() {
    let gate = "config: {featureGates: {NotYetInvented: true}}";
    let flag = "flags: {keep-terminated-pod-volumes: true}";
    let validate_for =
        |minor: u32, section: &str| validate(&format!("{}\nkubelet: {{{section}}}", version_file(minor)));

    validate(&format!("kubelet: {{{gate}}}")).succeeds().says("unless your kubelet is later than");
    validate_for(33, gate).exits(2).says("`NotYetInvented`");
    validate_for(99, gate).succeeds().never_shows("warning");
    validate_for(99, "config: {notYetInvented: 1}, flags: {not-yet-invented: 1}").succeeds().never_shows("warning");

    validate(&format!("kubelet: {{{flag}}}")).succeeds().says("with kubelet 1.31, 1.32, 1.33, 1.34: --keep");
    validate_for(30, flag).succeeds().never_shows("warning");
    validate_for(31, flag).exits(2).says("went in 1.31");
    validate_for(26, "flags: {container-runtime: remote, cloud-provider: aws}").succeeds().never_shows("warning");
}

#[test]
fn a_clash_with_a_default_is_a_warning_only_where_something_may_yet_change_the_default() {
    let soft = "kubelet: {config: {evictionSoft: {memory.available: 1Gi}}}";
    let (aws, agent) = node();
    run(&agent, EKS, soft).exits(2).says("without a grace period");
    let dropin = "files: [{path: /etc/kubernetes/kubelet/config.json.d/50-own.conf, content: ''}]";
    validate(&format!("{soft}\n{dropin}")).succeeds().says("without a grace period");

    let script = "#!/bin/sh\ncp /opt/own.conf /etc/kubernetes/kubelet/config.json.d/";
    let parts = nodeboot_testkit::mime(&[("text/x-shellscript", script), ("text/plain", &document(EKS, soft))]);
    agent.run_with_input(&["validate", "-"], &parts).succeeds().says("without a grace period");
    aws.set_user_data(parts);
    agent.run(&["run"]).succeeds().says("without a grace period");
}

#[test]
fn the_defaults_of_the_kind_of_cluster_count() {
    let (_aws, agent) = node();
    let pinned = "kubelet: {config: {cpuManagerPolicy: static}}";
    run(&agent, OWN, pinned).exits(2).says("while no CPU is reserved");
    run(&agent, EKS, pinned).succeeds();

    let memory = |size: &str| {
        format!(
            "kubelet: {{config: {{memoryManagerPolicy: Static, reservedMemory: [{{limits: {{memory: {size}}}}}]}}}}"
        )
    };
    validate(&memory("674Mi")).succeeds().says("only an instance that takes 29 pods");
    run(&agent, EKS, &memory("674Mi")).succeeds().never_shows("reservedMemory");
    let (_aws, agent) = node();
    run(&agent, OWN, &memory("674Mi")).exits(2).says("reserve 100Mi");
}

#[test]
fn a_flag_that_drops_the_defaults_is_named_and_a_fields_case_is_mended() {
    validate("kubelet: {flags: {eviction-hard: memory.available<300Mi}}")
        .succeeds()
        .says("--eviction-hard drops the defaults for nodefs.available, nodefs.inodesFree");
    validate("kubelet: {config: {evictionHard: {memory.available: 300Mi}}}").succeeds().never_shows("warning");

    let (_aws, agent) = node();
    run(&agent, EKS, "kubelet: {config: {MaxPods: 20}}").succeeds().says("MaxPods is read as `maxPods`");
    assert_eq!(agent.root.json(&format!("{CONFIG}.d/40-nodeadm.conf"))["maxPods"], 20);
}

#[test]
fn containerds_keys_are_checked_offline() {
    let config = |line: &str| validate(&format!("containerd: {{config: {line:?}}}"));
    config("plugins.cri.max_concurrent_downloads = '5'").exits(2).says("write a whole number");
    config("plugins.cri.sandbox_imag = 'a'").exits(2).says("did you mean `sandbox_image`?");
    config("plugins.cri.containerd.runtimes.runc.SystemdCgroup = true").succeeds().says("runtimes.*.options");
    config("plugins.cri.image_pull_progress_timeout = '1m'").succeeds().never_shows("warning");
}
