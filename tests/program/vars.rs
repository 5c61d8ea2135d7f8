//! Vars, facts and `if`, from the document to the node.

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::json;

use crate::{BINARY, HEADER, agent, boot};

pub const CLUSTER: &str = "cluster: {endpoint: 'https://api.example', certificateAuthority: Q0EK, \
    auth: {type: bootstrapToken, tokenFile: /etc/token}}\n";
const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";

pub fn validate(fields: &str, more: &[&str]) -> Outcome {
    let agent = Agent::offline(BINARY);
    agent.work.write("node.yaml", format!("{HEADER}{fields}"));
    agent.run(&[&["validate", "node.yaml"], more].concat())
}

#[test]
fn a_vars_value_stays_text_wherever_it_goes() {
    const ODD: &str = "a\"b: [c] #{{ instance.id }}/../%d?{";
    let aws = Aws::start();
    let quoted = json!(ODD);
    let agent = agent(&aws);
    aws.put_object("s3://nodes/a b?/x", "fetched");
    let fields = r#"
cluster:
  endpoint: "https://{{ vars.host }}"
  certificateAuthority: "{{ vars.ca }}"
  serviceCidr: "{{ vars.range }}"
  auth: {type: bootstrapToken, tokenFile: "/etc/{{ vars.version }}"}
files:
  - {path: /filled, content: "{{ vars.odd }}{{ instance.zone }} {{ vars.version }}", template: true}
  - {path: /literal, content: "{{ vars.undefined }}"}
  - {path: /fetched, source: "s3://nodes/{{ vars.folder }}/x"}
kubelet:
  labels: {"example.com/{{ vars.version }}": "{{ vars.version }}"}
  config: {providerID: "{{ vars.odd }}", staticPodURL: "{{ .Own }}{{{ instance.zoneId }}}", clusterDomain: "{{ vars.version }}"}
containerd:
  config: |
    root = '{{ vars.odd }}'
    state = "{{.PodCIDR}}"
hooks: {pre: [{name: a, run: "echo '{{ vars.undefined }}' >script"}]}
"#;
    let vars = format!(
        "vars: {{odd: {quoted}, version: 1.10, folder: 'a b?', host: 'api.example:6443', ca: Q0EK, range: 10.7.0.0/16}}"
    );
    boot(&aws, &agent, &format!("{vars}{fields}")).succeeds();
    assert_eq!(agent.root.read("/filled"), format!("{ODD}eu-west-1a 1.10"));
    assert_eq!(agent.root.read("/literal"), "{{ vars.undefined }}");
    assert_eq!(agent.root.read("/script"), "{{ vars.undefined }}\n");
    assert_eq!(agent.root.read("/fetched"), "fetched");
    let config = agent.root.json(KUBELET_CONFIG);
    let found = ["providerID", "staticPodURL", "clusterDomain"].map(|name| config[name].clone());
    assert_eq!(found, [quoted, json!("{{ .Own }}{euw1-az2}"), json!("1.10")]);
    let containerd: toml::Table = agent.root.read("/etc/containerd/config.toml").parse().unwrap();
    assert_eq!([containerd["root"].as_str(), containerd["state"].as_str()], [Some(ODD), Some("{{.PodCIDR}}")]);
    for text in ["example.com/1.10=1.10", "https://api.example:6443", "/etc/1.10", "10.7.0.10"] {
        assert!(!agent.root.files_containing(text).is_empty(), "{text}");
    }
}

#[test]
fn the_new_facts_are_the_instances_own() {
    let aws = Aws::start();
    aws.edit_instance(|instance| {
        instance.architecture = "x86_64".into();
        instance.partition_number = Some("3".into());
        instance.hostname = "a.one.example a.two.example".into();
    });
    let agent = agent(&aws);
    let names = ["goarch", "hostname", "zoneId", "partitionNumber", "vcpus"];
    let content = names.map(|name| format!("{{{{ instance.{name} }}}}")).join(" ");
    let fields = format!("files: [{{path: /a, content: '{content}', template: true, if: instance.memoryMiB > 100}}]");
    boot(&aws, &agent, &fields).succeeds();
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let processors = cpuinfo.lines().filter(|line| line.starts_with("processor")).count();
    assert_eq!(agent.root.read("/a"), format!("amd64 a.one.example euw1-az2 3 {processors}"));
}

#[test]
fn an_include_is_chosen_by_vars_that_a_sibling_sets() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let file = |path: &str, text: &str| format!("{{path: {path}, content: '{text}', template: true}}");
    for (name, fields) in [
        (
            "defaults",
            "vars: {env: dev, gone: x}\ninclude: [{source: '{{ vars.env }}'}, {source: absent, if: has(vars.gone)}]"
                .into(),
        ),
        ("prod", format!("files: [{}, {}]", file("/a", "{{ vars.env }}"), file("/b", "first"))),
        ("group", format!("vars: {{env: prod, gone: null}}\nfiles: [{}]", file("/b", "last"))),
        ("turncoat", "vars: {env: other}".into()),
    ] {
        aws.put_object(&format!("s3://nodes/{name}"), format!("{HEADER}{fields}"));
    }
    boot(&aws, &agent, "include: [{source: 's3://nodes/defaults'}, {source: 's3://nodes/group'}]").succeeds();
    assert_eq!([agent.root.read("/a"), agent.root.read("/b")], ["prod", "last"]);

    let fields = "include: [{source: 's3://nodes/group'}, {source: 's3://nodes/turncoat', if: vars.env == 'prod'}]";
    boot(&aws, &agent, fields).exits(2).says("depends on the var `env`");
}

#[test]
fn false_entries_are_dropped_before_merging_and_never_fetched() {
    let aws = Aws::start();
    aws.edit_instance(|instance| instance.architecture = "x86_64".into());
    let agent = agent(&aws);
    aws.put_object("s3://nodes/base", format!("{HEADER}files: [{{path: /kept, content: inherited}}]"));
    let fields = r#"
include: [{source: "s3://nodes/base"}, {source: "s3://nodes/absent", if: instance.arch == "arm64"}]
files:
  - {path: /kept, skip: true, if: false}
  - {path: /arch, source: "s3://nodes/absent", if: instance.arch == "arm64"}
  - {path: /arch, content: amd64, if: instance.goarch == "amd64"}
  - {path: /optional, content: "{{ vars.absent }}", template: true, if: has(vars.absent)}
units: [{name: a.service, dropins: [{name: y.conf, content: "", if: true}, {name: n.conf, content: "", if: false}]}]
hooks: {pre: [{name: a, run: exit 1, if: has(instance.partitionNumber)}]}
"#;
    boot(&aws, &agent, fields).succeeds();
    assert_eq!([agent.root.read("/kept"), agent.root.read("/arch")], ["inherited", "amd64"]);
    let exists = |name| agent.root.exists(&format!("/etc/systemd/system/a.service.d/{name}.conf"));
    assert!(exists("y") && !exists("n") && !agent.root.exists("/optional"));
    assert_eq!(aws.requests("s3").len(), 1);
    validate(fields, &[]).succeeds();
}

#[test]
fn a_failure_to_load_runs_only_the_true_failure_hooks_and_reporters() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let fields = r#"
vars: {env: prod}
include: [{source: "data:,kind: Wrong"}]
report: [{type: s3, url: "s3://nodes/{{ vars.env }}", logs: false}, {type: s3, url: "s3://nodes/no", if: vars.env == "dev"}]
hooks: {failure: [{name: a, run: touch yes, if: vars.env == "prod"}, {name: b, run: touch no, if: vars.env == "dev"}]}
"#;
    boot(&aws, &agent, fields).exits(2);
    assert!(agent.root.exists("/yes") && !agent.root.exists("/no"));
    assert_eq!(Vec::from_iter(aws.objects().into_keys()), ["s3://nodes/prod"]);
}

#[test]
fn validate_checks_every_branch() {
    const OTHER: &str = "if: instance.type == 'g5.xlarge'";
    let many = String::from_iter((0..251).map(|n| format!("{{name: u{n}, if: instance.vcpus == {n}}},")));
    for (fields, cause) in [
        (format!("files: [{{path: /a, source: absent.txt, {OTHER}}}]"), "absent.txt"),
        (format!("include: [{{source: absent.yaml, {OTHER}}}]"), "absent.yaml"),
        (
            format!("files: [{{path: /a, content: '{{{{ vars.typo }}}}', template: true, {OTHER}}}]"),
            "unknown var `typo`",
        ),
        (format!("files: [{{path: /a, content: a}}, {{path: /a, content: b, {OTHER}}}]"), "already listed"),
        (format!("files: [{{path: /a, content: a}}, {{path: /a/b, content: b, {OTHER}}}]"), "lies below"),
        (format!("units: [{{name: a.service, {OTHER}, dropins: [{{name: x, content: '', if: false}}]}}]"), ".conf"),
        ("files: [{path: /a, content: a, if: true}, {path: /a, content: b, if: 1 < 2}]".into(), "already listed"),
        ("users: [{name: a, if: instance.arch == 'aarch64'}]".into(), "node.yaml:3:23: `if` compares"),
        ("users: [{name: a, if: }]".into(), "needs a condition"),
        ("kubelet: {if: true}".into(), "unknown field `if`"),
        ("vars: {a: ..}\nfiles: [{path: /a, source: 'x/{{ vars.a }}/node.yaml'}]".into(), "would lead elsewhere"),
        ("vars: {a: [b]}".into(), "found a list"),
        ("vars: {a.b: c}".into(), "not a var's name"),
        (
            "vars: {a: x}\ncluster: {name: a, serviceCidr: '{{ vars.a }}'}".into(),
            "node.yaml:4:33: serviceCidr: `x` is not",
        ),
        (
            "vars: {a: \"x\\ny\"}\nunits: [{name: a.service, template: true, content: 'User={{ vars.a }}'}]".into(),
            "line break",
        ),
        (format!("users: [{many}]"), "limit of 250"),
    ] {
        validate(&fields, &[]).exits(2).says(cause);
    }
}

#[test]
fn set_wins_and_a_layer_may_lack_its_vars() {
    let fields = "cluster: {name: a, endpoint: '{{ vars.api }}'}\nkubelet: {labels: {a: '{{ vars.team }}'}}\n\
                  files: [{path: /a, source: '{{ vars.team }}.txt', if: int(vars.n) > 1}]\n";
    validate(fields, &[]).exits(2).says("unknown var `api`").says("unknown var `team`").says("unknown var `n`");
    validate(fields, &["--partial"]).succeeds();
    let fields = "vars: {team: not a label}\nkubelet: {labels: {a: '{{ vars.team }}'}}";
    validate(fields, &[]).exits(2);
    validate(fields, &["--set", "team=a"]).succeeds();
    validate(fields, &["--set", "team"]).exits(2).says("NAME=VALUE");
}

#[test]
fn braces_that_nothing_fills_are_refused() {
    let outcome = validate("files: [{path: /a, content: '{{ instance.id }}'}]", &[]);
    outcome.exits(2).says("node.yaml:3:29: nothing fills `{{ instance.id }}`");
    let hook = "hooks: {pre: [{name: a, run: 'echo {{ vars.x }}'}]}";
    validate(&format!("vars: {{x: a}}\n{hook}"), &[]).exits(2).says("nothing fills `{{ vars.x }}`");
    validate(hook, &["--set", "x=a"]).exits(2).says("nothing fills `{{ vars.x }}`");
    validate("vars: {x: '{{ instance.id }}'}", &[]).succeeds().says("a var's value stays text");
    let fields = format!("{CLUSTER}kubelet: {{config: {{providerID: '{{{{ instance.di }}}}'}}}}");
    validate(&fields, &[]).exits(2).says("did you mean `instance.id`");
    validate("files: [{path: /a, content: '{{ vars.ansible }} {{ .Go }}'}]", &[]).succeeds().never_shows("warning");
}

#[test]
fn a_small_document_cannot_be_filled_into_a_huge_one() {
    let content = "{{ vars.a }}".repeat(100);
    let fields =
        format!("vars: {{a: {}}}\nfiles: [{{path: /a, template: true, content: '{content}'}}]", "x".repeat(1 << 20));
    validate(&fields, &[]).exits(2).says("limit of 64 MiB");
}

#[test]
fn one_packed_stub_serves_every_branch() {
    let aws = Aws::start();
    let workstation = agent(&aws).with_credentials();
    let fields = r#"
vars: {env: dev, api: "https://api.example"}
include:
  - {source: "{{ vars.env }}.yaml"}
  - {source: arm64.yaml, if: instance.arch == "arm64"}
  - {source: x86_64.yaml, if: instance.arch != "arm64"}
cluster: {endpoint: "{{ vars.api }}", certificateAuthority: Q0EK, auth: {type: bootstrapToken, tokenFile: /t}}
files:
  - {path: /tool, source: arm64.bin, if: instance.arch == "arm64"}
  - {path: /tool, source: x86_64.bin, if: instance.arch == "x86_64"}
  - {path: /env, source: "{{ vars.env }}.bin"}
report: [{type: s3, url: "s3://nodes/{{ vars.env }}.json"}, {type: s3, url: "s3://nodes/arm.json", if: instance.arch == "arm64"}]
"#;
    workstation.work.write("node.yaml", format!("{HEADER}{fields}"));
    let flavour = "files: [{path: /flavour, content: '{{ vars.flavour }}', template: true}]";
    workstation.work.write("prod.yaml", format!("{HEADER}{flavour}"));
    for name in ["arm64", "x86_64", "prod"] {
        workstation.work.write(&format!("{name}.bin"), name);
    }
    for arch in ["arm64", "x86_64"] {
        workstation.work.write(&format!("{arch}.yaml"), format!("{HEADER}vars: {{flavour: for {arch}}}"));
    }
    let stub = workstation.run(&["pack", "node.yaml", "--to", "s3://nodes/p", "--set", "env=prod"]).succeeds().stdout;
    assert!(stub.contains("s3://nodes/prod.json") && !stub.contains("arm.json"), "{stub}");
    aws.set_user_data(stub);
    for arch in ["x86_64", "arm64"] {
        aws.edit_instance(|instance| instance.architecture = arch.into());
        let node = agent(&aws);
        node.run(&["run"]).succeeds();
        let found = ["/tool", "/env", "/flavour"].map(|path| node.root.read(path));
        assert_eq!(found, [arch, "prod", &format!("for {arch}")]);
        assert!(!node.root.files_containing("https://api.example").is_empty());
        assert_eq!(aws.object("s3://nodes/arm.json").is_some(), arch == "arm64");
    }

    workstation.work.write("node.yaml", format!("{HEADER}{}", fields.replace("env }}.bin", "flavour }}.bin")));
    workstation.work.write("for arm64.bin", "");
    workstation.work.write("for x86_64.bin", "");
    let packed = workstation.run(&["pack", "node.yaml", "--to", "s3://nodes/p", "--set", "env=prod"]);
    packed.exits(2).says("cannot be chosen by a fact");
}

#[test]
fn a_branch_that_is_not_taken_is_still_held_against_the_entries_that_every_instance_has() {
    let other = "if: instance.arch == 'x86_64'";
    for (fields, cause) in [
        (format!("files: [{{path: /a, content: ''}}, {{path: /a, content: '', {other}}}]"), "already listed"),
        (format!("files: [{{path: /a, content: ''}}, {{path: /a/b/c, content: '', {other}}}]"), "lies below /a"),
        (format!("files: [{{path: /a/b/c, content: ''}}]\nlinks: [{{path: /a, target: b, {other}}}]"), "lies below /a"),
        (
            format!(
                "vars: {{v: a b}}\nkubelet: {{taints: [{{key: '{{{{ vars.v }}}}', effect: NoSchedule, {other}}}]}}"
            ),
            "`a b`",
        ),
    ] {
        validate(&fields, &[]).exits(2).says(cause);
    }
}
