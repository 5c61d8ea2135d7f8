//! A wrong configuration exits 2, says where and why, and changes nothing.

use nodeboot_testkit::{Agent, Aws, Outcome};

use crate::{BINARY, HEADER, agent, boot};

fn validate(document: &str) -> Outcome {
    let agent = Agent::offline(BINARY);
    agent.work.write("node.yaml", format!("{HEADER}{document}"));
    agent.run(&["validate", "node.yaml"])
}

fn assert_refused_on_the_node(user_data: &str, causes: &[&str]) {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.set_user_data(user_data);
    let on_node = agent.run(&["run"]).exits(2);
    let offline = agent.run_with_input(&["validate", "-"], user_data).exits(2);
    let status = agent.status();
    for cause in causes {
        on_node.clone().says(cause);
        offline.clone().says(cause);
        assert!(status["error"]["message"].as_str().unwrap().contains(cause));
    }
    assert_eq!((&status["state"], &status["error"]["step"]), (&"failed".into(), &"load".into()));
    assert!(agent.root.node_entries().is_empty());
    assert!(agent.root.exists("/run/nodeboot/hold"));
}

#[test]
fn a_templates_path_as_user_data() {
    assert_refused_on_the_node("./templates/node.sh.tpl", &["path", "file(", "templatefile("]);
}

#[test]
fn an_unfilled_placeholder_wherever_it_stands() {
    let places = [
        ("cluster:\n  name: ${cluster_name}\n", ":4:9:"),
        ("cluster: {name: ${cluster_name}}\n", ":3:17:"),
        ("kubelet:\n  labels:\n    ${cluster_name}: x\n", ":5:5:"),
        ("files:\n- path: /a\n  source: s3://${cluster_name}/a\n", ":5:11:"),
        ("cluster:\n  name: a ${{ b }} ${cluster_name}\n", ":4:9:"),
        ("${cluster_name}\nfiles: []\n", ":3:1:"),
    ];
    for (document, place) in places {
        assert_refused_on_the_node(&format!("{HEADER}{document}"), &[place, "${cluster_name}", "templatefile("]);
    }
}

#[test]
fn placeholders_in_scripts_and_contents_are_the_users_own() {
    validate(
        "files: [{path: /a, content: '${A}'}, {path: /b, source: 'data:,${A}'}]\n\
         units: [{name: a.service, content: '${A}', dropins: [{name: a.conf, content: '${A}'}]}]\n\
         hooks: {pre: [{name: a, run: 'echo ${A}'}]}",
    )
    .succeeds();
}

#[test]
fn every_problem_is_reported_at_once_with_its_place() {
    let mut outcome = validate(
        "filez: []
files:
  - path: relative
    mode: 999
    content: x
  - {path: /ok, content: [x]}
hooks:
  pre:
    - {name: a, run: x, when: always}
    - {name: a, run: x, timeout: 5}
kubelet:
  labels: {node-role.kubernetes.io/worker: 'true', zone: '{{ instance.zoen }}'}
  taints: [{key: a, effect: noschedule}]
",
    )
    .exits(2);
    let expected = [
        "node.yaml:3:1: unknown field `filez`; did you mean `files`?",
        "node.yaml:5:11: path: this is not an absolute path",
        "node.yaml:6:11: mode: `999` is not a mode",
        "node.yaml:8:26: content: expected text, found a list",
        "node.yaml:11:31: when: unknown value `always`; expected one of: once, boot",
        "node.yaml:12:7: `a` is already listed on line 11",
        "node.yaml:12:34: timeout: `5` is not a timeout",
        "node.yaml:14:44: kubelet refuses to set the label `node-role.kubernetes.io/worker`",
        "node.yaml:14:58: unknown fact `instance.zoen`; did you mean `instance.zone`?",
        "node.yaml:15:29: effect: unknown value `noschedule`; did you mean `NoSchedule`?",
    ];
    for problem in expected {
        outcome = outcome.says(problem);
    }
}

#[test]
fn each_kind_of_mistake_names_its_cause() {
    let cases = [
        ("files: [{path: /a}]", "needs `content` or `source`"),
        ("files: [{content: x}]", "the field `path` is missing"),
        ("files: [{path: /a/../../b, content: x}]", "simplest form"),
        ("files: [{path: /a, source: 'http://example.com/a'}]", "pin it with `sha256`"),
        ("files: [{path: /a, source: 'ftp://example.com/a'}]", "not a usable source"),
        ("files: [{path: /a, content: x}, {path: /a/b, content: x}]", "/a/b lies below /a"),
        ("files: []\nfiles: []", "the key `files` is repeated"),
        ("files: [", "not valid YAML: unclosed bracket"),
        ("cluster:\n  name:\u{a0}a\n  caFile: /a", "no-break space"),
        ("cluster: {name: !Ref Cluster}", "the YAML tag `!Ref`"),
        ("units: [{name: ../../a.service, content: x}]", "not a unit name"),
        ("decrypt: [/etc/*.pem]", "must end in .enc"),
        ("kubelet:\n  labels:\n    zone: {{ instance.zone }}", "put quotes around"),
        ("kubelet: {flags: {node-labels: 'k8s.io/a=b'}}", "kubelet refuses to set the label `k8s.io/a`"),
        ("kubelet: {ready: ready}", "needs a `cluster`"),
        ("cluster: {auth: {type: bootstrapToken}}", "needs `tokenFile`"),
        ("cluster: {name: a, serviceCidr: 10.0.0.0}", "not a CIDR range"),
        ("containerd: {config: 'a = '}", "not valid TOML"),
        ("include: [{source: node.yaml}]", "go round in a circle"),
        ("include: [{source: absent.yaml}]", "absent.yaml"),
    ];
    for (document, cause) in cases {
        validate(document).exits(2).says(cause).says("node.yaml:");
    }
}

#[test]
fn a_label_is_checked_again_once_its_fact_is_filled_in() {
    let aws = Aws::start();
    aws.edit_instance(|instance| {
        instance.tags.insert("Team".into(), "a,b=c".into());
    });
    let agent = agent(&aws);
    let document = "files: [{path: /a, content: x}]\nkubelet: {labels: {team: '{{ instance.tags.Team }}'}}";
    validate(document).succeeds();
    boot(&aws, &agent, document).exits(2).says("the label `team` has the value `a,b=c`");
    assert!(agent.root.node_entries().is_empty());
}

#[test]
fn a_mistake_in_an_include_names_that_document() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object("s3://nodes/a.yaml", format!("{HEADER}include: [{{source: 'file:///etc/shadow'}}]\nhoks: {{}}"));
    let outcome = boot(&aws, &agent, "include: [{source: s3://nodes/a.yaml}]").exits(2);
    outcome
        .says("s3://nodes/a.yaml:3:11: a remote document cannot include")
        .says("s3://nodes/a.yaml:4:1: unknown field");
}

#[test]
fn a_layer_that_another_file_includes_need_not_be_whole() {
    let agent = Agent::offline(BINARY);
    agent.work.write("defaults.yaml", format!("{HEADER}cluster: {{wait: {{timeout: 1m}}}}"));
    agent.work.write("web.yaml", format!("{HEADER}include: [{{source: defaults.yaml}}]\ncluster: {{name: prod}}"));
    agent.run(&["validate", "defaults.yaml"]).exits(2).says("cluster.name is missing");
    agent.run(&["validate", "--partial", "defaults.yaml"]).succeeds();
    agent.run(&["validate", "defaults.yaml", "web.yaml"]).succeeds();
}
