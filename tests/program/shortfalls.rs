//! What certainly has no effect is an error in a native document. In another format it makes the node degraded.

use nodeboot_testkit::{Agent, Reply, mime};

use crate::settings::{EKS, OWN, document, node, run};

const NODE_CONFIG: &str = "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:";

#[track_caller]
fn assert_is_degraded(agent: &Agent, cause: &str) {
    let status = agent.status();
    assert!(status["state"] == "succeeded" && status["degraded"].to_string().contains(cause), "{status:#}");
    agent.run(&["status"]).exits(1);
}

#[test]
fn the_same_slip_is_refused_in_a_native_document_and_degrades_a_node_config() {
    for (section, cause) in [
        ("kubelet: {config: {maxPod: 20}}", "did you mean `maxPods`"),
        ("kubelet: {maxPodsExpression: maxpods}", "names `maxpods`"),
        ("kubelet: {maxPodsExpression: 'max_pods - 1000'}", "does not give a number"),
        ("containerd: {config: 'oom_scor = 1'}", "did you mean `oom_score`"),
        ("kubelett: {config: {maxPods: 20}}", "did you mean `kubelet`"),
    ] {
        let (_aws, agent) = node();
        run(&agent, EKS, section).exits(2).says(cause);
        run(&agent, EKS, &format!("{NODE_CONFIG} {{{section}}}")).succeeds().says(cause);
        assert_is_degraded(&agent, cause);
    }
}

#[test]
fn a_node_stays_degraded_over_a_reboot_and_until_the_document_is_mended() {
    let (aws, agent) = node();
    let user_data = |field: &str| document(EKS, &format!("{NODE_CONFIG} {{kubelet: {{config: {{{field}: 20}}}}}}"));
    aws.set_user_data(user_data("maxPod"));
    for _ in 0..2 {
        agent.run(&["run"]).succeeds();
        assert_is_degraded(&agent, "maxPod is not a known setting");
    }

    aws.set_user_data(user_data("maxPods"));
    agent.run(&["apply"]).succeeds();

    agent.run(&["status"]).succeeds();
}

#[test]
fn a_script_that_cloud_init_will_skip_degrades_the_node_except_where_it_is_forgiven() {
    let stub = format!("{}files: [{{path: /a, content: a}}]", crate::HEADER);
    let user_data = mime(&[("text/x-shellscript", "echo no first line"), ("text/plain", &stub)]);
    let (aws, agent) = node();
    aws.set_user_data(user_data);
    agent.run(&["run"]).succeeds();
    assert_is_degraded(&agent, "cloud-init will not run this");

    let agent = crate::agent(&aws);
    agent.root.write("/etc/os-release", "CPE_NAME=\"cpe:2.3:o:amazon:amazon_linux:2\"\n");
    agent.run(&["run"]).succeeds();
    agent.run(&["status"]).succeeds();
}

#[test]
fn a_type_that_could_not_be_looked_up_and_a_key_that_ignition_ignores_degrade_the_node() {
    let (aws, agent) = node();
    aws.edit_instance(|instance| instance.instance_type = "z9.large".into());
    aws.intercept(|request, next| match request.form("Action").as_deref() {
        Some("DescribeInstanceTypes") => Reply::new(400, "<Code>InvalidInstanceType</Code>"),
        _ => next(),
    });
    run(&agent, EKS, "").succeeds();
    assert_is_degraded(&agent, "limit of 110 pods");

    let agent = crate::agent(&aws);
    aws.set_user_data(r#"{"ignition": {"version": "3.4.0"}, "storage": {"file": [{"path": "/a"}]}}"#);
    agent.run(&["run"]).succeeds();
    assert_is_degraded(&agent, "storage.file");
}

#[test]
fn a_setting_for_another_kind_of_node_is_refused() {
    let (aws, agent) = node();
    for section in ["kubelet: {maxPodsExpression: '9'}", "containerd: {fastImagePull: true}"] {
        run(&agent, OWN, section).exits(2).says("no effect outside EKS");
    }
    for section in ["kubelet: {config: {maxPods: 9}}", "containerd: {config: 'oom_score = 1'}"] {
        crate::boot(&aws, &agent, section).exits(2).says("without a `cluster`");
    }
}
