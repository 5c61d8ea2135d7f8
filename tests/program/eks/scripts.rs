//! Scripts that lean on Amazon Linux 2's image, or on nodeadm.

use super::*;

const CALL: &str = "/etc/eks/bootstrap.sh prod";

/// What `validate` says of a script and the part beside it, less two warnings that do not concern the script.
fn warnings(script: &str, beside: Option<&str>) -> String {
    let parts = Vec::from_iter([script].into_iter().chain(beside).map(|part| ("text/plain", part)));
    let user_data = nodeboot_testkit::mime(&parts);
    let log = Agent::offline(crate::BINARY).run_with_input(&["validate", "-"], user_data).succeeds().stderr;
    let is_relevant = |line: &&str| !line.contains("nothing in it") && !line.contains("CA holds no");
    Vec::from_iter(log.lines().filter(is_relevant)).join("\n")
}

#[test]
fn what_may_be_missing_before_the_call_is_named() {
    for (line, name) in [
        ("pods=$(/etc/eks/max-pods-calculator.sh --instance-type m5.large)", "/etc/eks/max-pods-calculator.sh is only"),
        ("/etc/eks/containerd/pull-image.sh a", "/etc/eks/containerd/pull-image.sh is only"),
        (&format!("f={AL2_CONFIG}"), "kubelet-config.json holds no settings before the call"),
        ("echo a >>/etc/eks/containerd/containerd-config.toml", "containerd-config.toml is there before"),
        ("sed -i s/29/50/ /etc/eks/eni-max-pods.txt", "eni-max-pods.txt is not read"),
        ("sed -i s/a/b/ /var/lib/kubelet/kubeconfig", "kubeconfig is written anew"),
        ("export IMDS_RETRIES=3", "IMDS_RETRIES has no effect"),
        ("sed -i s/DNS_CLUSTER_IP=/x/ /etc/eks/bootstrap.sh", "may find nothing to change"),
    ] {
        let said = warnings(&format!("#!/bin/bash\n{line}\n{CALL}"), None);
        assert!(said.contains("part 1:8:1: warning: ") && said.contains(name), "{line}: {said}");
    }
}

#[test]
fn what_works_gets_no_warning() {
    for script in [
        format!("{CALL}\njq . {AL2_CONFIG}\ncat /var/lib/kubelet/kubeconfig"),
        format!("echo '{{}}' > {AL2_CONFIG}\n{CALL}"),
        format!("# /etc/eks/max-pods-calculator.sh\nsed -i '/^set -o errexit/a x' /etc/eks/bootstrap.sh\n{CALL}"),
    ] {
        assert_eq!(warnings(&format!("#!/bin/bash\n{script}"), None), "");
    }
    assert_eq!(warnings(&format!("#!/bin/bash\njq . {CONFIG}\nnodeadm config check"), Some(&with_cluster(""))), "");
}

#[test]
fn what_has_no_effect_beside_a_node_config_is_named() {
    for (script, name) in [
        (format!("#!/bin/bash\njq . {AL2_CONFIG}"), "kubelet-config.json is for bootstrap.sh"),
        ("#!/bin/bash\nnodeadm init -c file:///a.yaml".into(), "nodeadm init replaces nodeboot's files"),
        ("#!/bin/bash\nsystemctl restart nodeadm-run.service".into(), "nodeadm-run.service has no effect"),
        (format!("#cloud-boothook\njq . {CONFIG}"), "config.json is written only after boothooks"),
    ] {
        let said = warnings(&script, Some(&with_cluster("")));
        assert!(said.contains(name), "{script}: {said}");
    }
}

#[test]
fn a_script_finds_a_kubelet_config_to_add_to_and_the_status_has_its_warning() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    aws.set_user_data(format!("#!/bin/bash\nsed -i '/apiVersion/a \"kubeAPIQPS\": 42,' {AL2_CONFIG}\n{CALL}"));

    agent.run(&["run"]).succeeds();
    assert!(agent.status()["warnings"][0].as_str().unwrap().contains(AL2_CONFIG));
    let edited = agent.root.read(AL2_CONFIG).replace("v1beta1\",\n", "v1beta1\",\n\"kubeAPIQPS\": 42,\n");
    agent.root.write(AL2_CONFIG, edited);
    agent.run(&["bootstrap", "prod"]).succeeds();
    agent.run(&["apply"]).succeeds();

    assert_eq!(["kubeAPIQPS", "maxPods"].map(|key| agent.root.json(AL2_CONFIG)[key].clone()), [42, 29]);
}
