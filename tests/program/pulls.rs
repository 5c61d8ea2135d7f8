//! `images` and `before: containerd`, away from a node. tests/boot has the pulls.

use nodeboot_testkit::{Agent, Aws};
use serde_json::{Value, json};

use crate::{BINARY, HEADER, agent, boot};

const HOOKS: &str =
    "hooks: {pre: [{name: a, run: echo a >>order}, {name: b, run: echo b >>order, before: containerd}]}\n";

#[test]
fn a_hook_goes_first_only_with_images_and_a_folder_gets_no_pull() {
    let aws = Aws::start();
    let (plain, node) = (agent(&aws), agent(&aws));
    boot(&aws, &plain, HOOKS).succeeds().never_shows("images");
    assert_eq!(plain.root.read("/order"), "a\nb\n");

    aws.put_object("s3://nodes/base.yaml", format!("{HEADER}images: [{{name: kept}}, {{name: dropped}}]"));
    let images = r#"
include: [{source: s3://nodes/base.yaml}]
vars: {tag: 1.10}
images:
  - {name: dropped, skip: true}
  - {name: other, if: instance.arch == "none"}
  - {name: "r.example/{{ instance.region }}:{{ vars.tag }}", wait: true}
"#;
    aws.set_user_data(format!("{HEADER}{HOOKS}{images}"));
    let plan = node.run(&["plan"]).succeeds().stdout;
    let listed = Vec::from_iter(plan.lines().filter_map(|line| line.strip_prefix("* ")?.split("  [").next()));
    let filled = "image r.example/eu-west-1:1.10 (kubelet waits for it)";
    assert_eq!(listed, ["pre hook b (before containerd)", "image kept", filled, "pre hook a"]);
    node.run(&["run", "--with-hooks"]).succeeds().says("images: skipped: no image is pulled in a folder");
    assert_eq!(node.root.read("/order"), "b\na\n");

    node.run(&["plan", "--check"]).succeeds();
    aws.set_user_data(format!("{HEADER}{HOOKS}{images}  - {{name: added}}"));
    node.run(&["plan", "--check"]).exits(3).prints("* image added").never_shows("* image kept");
    node.run(&["apply", "--with-hooks"]).succeeds();
    node.run(&["plan", "--check"]).succeeds();
    assert_eq!(node.root.read("/order"), "b\na\n");
}

#[test]
fn mistakes_are_named() {
    let many = Vec::from_iter((0..101).map(|n| json!({"name": format!("app:{n}")})));
    for (fields, fault) in [
        ("images: [{name: 'https://me:hunter2@r.example/app'}]", "is a URL"),
        ("images: [{name: 'me:hunter2@r.example/app'}]", "only a digest after `@`"),
        ("images: [{name: r.example/App}]", "small letters"),
        ("images: [{name: 'app:{{ instance.zoen }}'}]", "did you mean `instance.zone`"),
        ("vars: {a: {source: 'ssm://a'}}\nimages: [{name: 'app:{{ vars.a }}'}]", "secret"),
        ("images: [{name: app}, {name: app, wait: true}]", "`app`"),
        ("images: [{name: app, waits: true}]", "`wait`"),
        (&format!("images: {}", json!(many)), "limit of 100 images"),
        ("hooks: {post: [{name: a, run: b, before: containerd}]}", "only a pre hook"),
        ("hooks: {pre: [{name: a, run: b, before: kubelet}]}", "one of: containerd"),
    ] {
        let outcome = Agent::offline(BINARY).run_with_input(&["validate", "-"], format!("{HEADER}{fields}"));
        outcome.exits(2).says(fault).never_shows("hunter2");
    }
    let layer = format!("{HEADER}images: [{{name: 'app@{{{{ vars.digest }}}}'}}]");
    Agent::offline(BINARY).run_with_input(&["validate", "--partial", "-"], layer).succeeds();
}

#[test]
fn the_policy_allows_only_the_repositories_of_ecr_that_are_named() {
    let images =
        "images: [{name: '{{ instance.account }}.dkr.ecr.eu-west-1.amazonaws.com/team/app:1'}, {name: busybox}]";
    let planned =
        Agent::offline(BINARY).run_with_input(&["plan", "--iam", "--config", "-"], format!("{HEADER}{images}"));
    let policy = planned.succeeds().json();
    let statements = policy["Statement"].as_array().unwrap().iter();
    let grant =
        |statement: &Value| format!("{} {}", statement["Action"], statement["Resource"]).replace(['"', '[', ']'], "");
    let grants: Vec<_> = statements.map(grant).collect();
    let on_app = |action| format!("ecr:{action} arn:aws:ecr:eu-west-1:*:repository/team/app");
    assert_eq!(
        grants,
        [on_app("BatchGetImage"), "ecr:GetAuthorizationToken *".into(), on_app("GetDownloadUrlForLayer")]
    );
}
