//! `show` prints a document that makes the same node as what went in.

use nodeboot_testkit::{Agent, Aws, base64, gzip, mime};
use serde_json::json;

use crate::{HEADER, agent};

/// A new node, after a run of the workstation's `file`.
fn node_from(aws: &Aws, here: &Agent, file: &str) -> Agent {
    let node = agent(aws);
    node.root.write_executable("/usr/bin/kubelet", "#!/bin/sh\necho Kubernetes v1.33.5");
    node.run(&["run", "--config", &here.work.path(file).to_string_lossy()]).succeeds();
    node
}

#[test]
fn three_formats_come_out_as_one_document_that_makes_the_same_node() {
    let aws = Aws::start();
    aws.set_private_dns_name("ip-10-0-1-23.ec2.internal");
    aws.put_parameter("password", "hush-var");
    let here = agent(&aws).with_credentials();
    let ignition = json!({"ignition": {"version": "3.4.0"},
        "storage": {"files": [
            {"path": "/a", "mode": 448, "contents": {"source": "data:,one%0A"}, "append": [{"source": "data:,%20two"}]},
            {"path": "/b", "contents": {"source": format!("data:;base64,{}", base64(gzip("b"))), "compression": "gzip"}}]},
        "systemd": {"units": [{"name": "a.service", "enabled": true, "contents": "[Install]\nWantedBy=multi-user.target\n"}]}});
    aws.put_object("s3://b/base.ign", ignition.to_string());
    let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  \
        cluster: {name: a, apiServerEndpoint: 'https://localhost:1', certificateAuthority: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCg==, cidr: 10.100.0.0/16}\n  \
        kubelet: {config: {maxPods: 20}, flags: ['--node-labels=a=1,b=2', --v=2, --node-labels=c=no]}";
    let native = format!(
        r#"{HEADER}include: [{{source: 's3://b/base.ign'}}, {{source: layers/motd.yaml}}]
vars: {{env: test, password: {{source: 'ssm://password'}}}}
kubelet: {{labels: {{env: '{{{{ vars.env }}}}', zone: '{{{{ instance.zone }}}}'}}}}
containerd:
  config: "[plugins.'io.containerd.grpc.v1.cri'.registry.configs.a.auth]\npassword = '{{{{ vars.password }}}}'"
"#
    );
    here.work.write("layers/motd.yaml", format!("{HEADER}files: [{{path: /motd, source: motd}}]"));
    here.work.write("layers/motd", "hello");
    here.work.write("in", format!("{node_config}\n---\n{native}"));

    let shown = here.run(&["show", "in"]).succeeds().prints("source: layers/motd\n").prints("      one\n       two\n");
    assert_eq!(shown.stderr, "");
    here.work.write("out", &shown.stdout);

    assert_eq!(node_from(&aws, &here, "out").root.node_entries(), node_from(&aws, &here, "in").root.node_entries());
    assert_eq!(here.run(&["show", "out"]).succeeds().stdout, shown.stdout);
    here.run(&["show", "in", "--set", "env=prod"]).succeeds().prints("env: prod").never_shows("hush");
}

#[test]
fn what_cannot_be_converted_or_depends_on_facts_is_warned_of() {
    let here = agent(&Aws::start());
    let file = json!({"path": "/etc/hosts", "append": [{"source": "data:,more"}]});
    let ignition = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}}).to_string();
    let native = format!("{HEADER}files: [{{path: /huge, content: x, if: instance.type == 'x9.huge'}}]");
    here.work.write("in", mime(&[("text/plain", &ignition), ("text/plain", &native), ("text/plain", "#!/bin/sh")]));
    here.work.write("facts.json", r#"{"instance": {"type": "x9.huge"}}"#);

    let shown = here.run(&["show", "in"]).succeeds().says("/etc/hosts: a native document cannot keep or append");
    let shown =
        shown.says("is for cloud-init").says("typical instance").prints("overwrite: false").never_shows("/huge");
    here.run_with_input(&["validate", "-"], shown.stdout).succeeds();
    here.run(&["show", "in", "--facts", "facts.json"]).succeeds().prints("/huge").never_shows("typical");
    let instance = "{localStorage: {strategy: RAID0}, environment: {default: {AWS_SECRET_ACCESS_KEY: hush}}}";
    let node_config = format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{instance: {instance}}}");
    let shown = here.run_with_input(&["show", "-"], node_config).succeeds().says("secrets are left out");
    shown.prints("instanceStore: raid0").never_shows("hush").never_shows("the result");
    here.run(&["show", "-"]).succeeds().says("nothing in it");
    here.run_with_input(&["show", "-"], format!("{HEADER}fils: []")).exits(2).says("did you mean");
}
