//! `| default("TEXT")` and `| json`.

use nodeboot_testkit::Aws;
use serde_json::json;

use crate::vars::{CLUSTER, validate};
use crate::{agent, boot};

#[test]
fn a_default_stands_only_for_what_is_missing() {
    let aws = Aws::start();
    let node = agent(&aws);
    aws.edit_instance(|instance| instance.tags = [("Team".into(), "payments".into())].into());
    aws.put_object("s3://nodes/a b/x", "fetched");
    let fields = r#"
vars: {given: own, empty: ""}
files:
  - path: /filled
    template: true
    content: >-
      {{ instance.tags.Team | default("none") }} {{instance.tags.Absent|default('a | "b"')}}
      {{ vars.given | default("x") }} {{ vars.absent | default("y") }} [{{ vars.empty | default("z") }}]
  - {path: /fetched, source: 's3://nodes/{{ vars.folder | default("a b") }}/x'}
kubelet:
  labels: {owner: '{{ instance.tags.Owner | default("nobody") }}'}
  config: {clusterDomain: '{{ vars.domain | default("own.local") }}'}
hooks: {pre: [{name: a, env: {A: '{{ instance.tags.Absent | default("$(b)") }}'}, run: 'echo "$A" >hook'}]}
"#;

    boot(&aws, &node, &format!("{CLUSTER}{fields}")).succeeds();

    assert_eq!(node.root.read("/filled"), r#"payments a | "b" own y []"#);
    assert_eq!([node.root.read("/fetched"), node.root.read("/hook")], ["fetched", "$(b)\n"]);
    for setting in ["owner=nobody", r#""own.local""#] {
        assert!(node.root.files_containing(setting).iter().any(|path| path.starts_with("/etc/")), "{setting}");
    }
}

#[test]
fn json_makes_any_value_one_string() {
    const ODD: &str = "a\"b\\\n{{ instance.id }}\té";
    let aws = Aws::start();
    let node = agent(&aws);
    aws.put_parameter("/password", "pass\"word\\of-the-app");
    let content = r#"[{{ vars.odd | json }}, {{ vars.password | json }}, {{ vars.no | default("a") | json }}]"#;
    let vars = json!({"odd": ODD, "password": {"source": "ssm:///password"}});

    boot(&aws, &node, &format!("vars: {vars}\nfiles: [{{path: /a.json, template: true, content: '{content}'}}]"))
        .succeeds();

    assert_eq!(node.root.json("/a.json"), json!([ODD, "pass\"word\\of-the-app", "a"]));
    assert_eq!(node.root.mode("/a.json"), 0o600);
}

#[test]
fn a_wrong_filter_is_refused_with_the_right_form() {
    for filter in ["upper", "default(none)", "default(\"a\"", "json | default(\"a\")", "jsonx", "default \"a\"", ""] {
        let file = format!("files: [{{path: /a, template: true, content: '{{{{ instance.id | {filter} }}}}'}}]");
        validate(&file, &[]).exits(2).says(r#"may be followed by | default("TEXT"), and then by | json"#);
    }
    let secret = "vars: {a: {source: 'ssm:///a'}}\nenvironment: {app: {A: '{{ vars.a | json }}'}}";
    validate(secret, &[]).exits(2).says("takes `| json` only in a file or a hook's `env`");
}
