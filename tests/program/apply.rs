//! `apply` and `plan --check` on a configured node. tests/boot has the part of kubelet and other units.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::Value;

use crate::{HEADER, boot, power_cycle};

/// A node that has booted with these fields, from a document in S3 that `configure` can replace.
fn node(fields: &str) -> (Aws, Agent) {
    let aws = Aws::start();
    let agent = crate::agent(&aws).with_credentials();
    agent.root.write("/etc/motd", "the image's\n");
    aws.put_object("s3://nodes/key", aws.encrypt("first"));
    configure(&aws, fields);
    boot(&aws, &agent, "include: [{source: s3://nodes/node.yaml}]").succeeds();
    agent.run(&["plan", "--check"]).succeeds();
    (aws, agent)
}

fn configure(aws: &Aws, fields: &str) {
    aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{fields}"));
}

/// The entries of `plan --json` that change something, each as `ACTION NAME`.
fn changes(plan: &Outcome) -> Vec<String> {
    let entries = plan.json()["entries"].as_array().unwrap().clone();
    let describe = |entry: &Value| [&entry["action"], &entry["name"]].map(|word| word.as_str().unwrap()).join(" ");
    entries.iter().map(describe).filter(|line| !line.starts_with("unchanged")).collect()
}

fn inodes(agent: &Agent) -> BTreeMap<String, u64> {
    let inode = |path: &str| agent.root.path(path).symlink_metadata().unwrap().ino();
    agent.root.node_entries().into_keys().map(|path| (path.clone(), inode(&path))).collect()
}

#[test]
fn a_rotated_secret_is_all_that_changes() {
    let (aws, agent) = node(
        "files: [{path: /key, source: key, encrypted: true}, {path: /run/key, source: key, encrypted: true}, {path: /same, content: a}]
links: [{path: /also-key, target: /key, hard: true}]
hooks: {pre: [{name: once, run: echo once >> log}, {name: boot, run: echo boot >> log, when: boot}]}",
    );
    let before = inodes(&agent);
    agent.run(&["apply", "--with-hooks"]).succeeds().says("0 changes");
    assert_eq!(inodes(&agent), before);

    aws.put_object("s3://nodes/key", aws.encrypt("second"));
    let plan = agent.run(&["plan", "--check", "--json"]).exits(3).never_shows("second");
    assert_eq!(changes(&plan), ["update /key", "update /run/key", "update /also-key"]);
    agent.run(&["apply", "--with-hooks"]).succeeds().says("3 changes").never_shows("second");

    assert_eq!((inodes(&agent)["/same"], agent.root.read("/log").as_str()), (before["/same"], "once\nboot\n"));
    power_cycle(&agent);
    aws.delete_object("s3://nodes/key");
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.files_containing("second"), ["/also-key", "/key", "/run/key"]);
}

#[test]
fn only_new_and_changed_hooks_run() {
    let hook = |name: &str, word: &str| format!("{{name: {name}, run: 'echo {word} >> log; test {word} != bad'}}");
    let (aws, agent) = node(&format!("hooks: {{pre: [{}, {}]}}", hook("a", "a"), hook("b", "b")));
    let hooks =
        |last| format!("hooks: {{pre: [{}, {}], post: [{}]}}", hook("a", "a"), hook("b", "changed"), hook("c", last));
    configure(&aws, &hooks("bad"));

    assert_eq!(changes(&agent.run(&["plan", "--check", "--json"]).exits(3)), ["apply b", "apply c"]);
    agent.run(&["apply", "--with-hooks"]).exits(1).says("the post hook `c`");
    configure(&aws, &hooks("good"));
    agent.run(&["apply", "--with-hooks"]).succeeds();
    power_cycle(&agent);
    agent.run(&["run", "--with-hooks"]).succeeds();

    assert_eq!(agent.root.read("/log"), "a\nb\nchanged\nbad\nchanged\ngood\n");
}

#[test]
fn a_failure_changes_nothing_and_cannot_end_the_instance() {
    let listeners = "hooks: {failure: [{name: f, run: touch failed}]}
report: [{type: tag}, {type: instanceHealth}, {type: cloudFormation, stack: s, resource: r}]\n";
    let (aws, agent) = node(listeners);
    let before = agent.root.node_entries();
    let state = agent.root.read("/var/lib/nodeboot/state.json");
    let agent = agent.impatient();
    for (fields, code) in [("file: []", 2), ("files: [{path: /a, content: a}, {path: /b, source: absent}]", 1)] {
        configure(&aws, &format!("{listeners}{fields}"));
        agent.run(&["apply", "--with-hooks"]).exits(code);
        agent.run(&["plan", "--check"]).exits(code);
    }

    assert_eq!((agent.root.node_entries(), agent.root.read("/var/lib/nodeboot/state.json")), (before, state));
    assert!(
        !agent.root.exists("/run/nodeboot/hold")
            && !aws.sent("SetInstanceHealth", "HealthStatus").contains(&"Unhealthy".into())
    );
    assert_eq!(aws.sent("SignalResource", "Status"), ["SUCCESS"]);
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["succeeded"; 3]);
    assert_eq!(
        (&agent.status()["state"], &agent.status()["lastApply"]["state"]),
        (&"succeeded".into(), &"failed".into())
    );
}

#[test]
fn an_edit_stays_drift_is_undone_and_new_contents_are_a_conflict() {
    let fields = |word: &str| {
        format!(
            "files: [{{path: /edited, content: {word}}}, {{path: /moved, content: a}}, {{path: /plain, content: a}}]
hooks: {{pre: [{{name: edit, run: 'echo -n +hook >> edited; chmod 755 edited; rm moved'}}]}}"
        )
    };
    let (aws, agent) = node(&fields("one"));
    agent.root.write("/edited", "drift");
    std::fs::set_permissions(agent.root.write("/plain", "drift"), PermissionsExt::from_mode(0o666)).unwrap();

    assert_eq!(changes(&agent.run(&["plan", "--check", "--json"]).exits(3)), ["update /edited", "update /plain"]);
    agent.run(&["apply"]).succeeds();
    let content_and_mode = |path| (agent.root.read(path), agent.root.mode(path));
    assert_eq!(
        [content_and_mode("/edited"), content_and_mode("/plain")],
        [("one+hook".into(), 0o755), ("a".into(), 0o644)]
    );
    assert!(!agent.root.exists("/moved"));
    agent.run(&["plan", "--check"]).succeeds();

    configure(&aws, &fields("two"));
    assert_eq!(changes(&agent.run(&["plan", "--json"]).exits(1)), ["conflict /edited"]);
    agent.run(&["apply"]).exits(1).says("/edited").says("--force");
    assert_eq!(agent.root.read("/edited"), "one+hook");
    agent.run(&["apply", "--force"]).succeeds();
    assert_eq!(content_and_mode("/edited"), ("two".into(), 0o644));
}

#[test]
fn a_layer_lasts_until_the_next_one_or_new_user_data() {
    let (aws, agent) = node("files: [{path: /a, content: base}]");
    let hotfix = "files: [{path: /a, content: fixed}, {path: /run/b, content: b}]\nhooks: {pre: [{name: h, run: echo h >> log, when: boot}]}";
    let path = agent.work.write("hotfix.yaml", format!("{HEADER}{hotfix}"));
    assert_eq!(
        changes(&agent.run(&["plan", "--json", "hotfix.yaml"]).succeeds()),
        ["update /a", "create /run/b", "apply h"]
    );
    agent.run(&["apply", "--with-hooks", "--config", "hotfix.yaml"]).succeeds();

    std::fs::remove_file(path).unwrap();
    power_cycle(&agent);
    agent.run(&["run", "--with-hooks"]).succeeds();
    agent.run(&["apply", "--with-hooks"]).succeeds();
    assert_eq!(["/a", "/run/b", "/log"].map(|path| agent.root.read(path)), ["fixed", "b", "h\nh\n"]);

    agent.run_with_input(&["apply", "--config", "-"], format!("{HEADER}files: [{{path: /c, content: c}}]")).succeeds();
    assert_eq!(agent.root.read("/a"), "base");
    boot(&aws, &agent, "").succeeds();
    assert_eq!(
        changes(&agent.run(&["plan", "--json", "--prune"]).succeeds()),
        ["remove /run/b", "remove /c", "remove /a"]
    );
}

#[test]
fn a_layer_may_hold_no_inline_secret() {
    let (_aws, agent) = node("");
    for fields in [
        "files: [{path: /a, content: hush, secret: true}]",
        "files: [{path: /a, source: 'data:,hush', secret: true}]",
        "proxy: {https: 'http://me:hush@127.0.0.1:1'}",
        "environment: {kubelet: {API_TOKEN: hush}}",
        "include: [{source: 'data:,apiVersion:%20nodeboot/v1%0Akind:%20Node%0Afiles:%20[{path:%20/a,%20content:%20hush,%20secret:%20true}]'}]",
    ] {
        agent.work.write("layer.yaml", format!("{HEADER}{fields}"));
        for command in ["plan", "apply"] {
            agent.run(&[command, "--config", "layer.yaml"]).exits(2).says("no inline secret").never_shows("hush");
        }
    }
    assert_eq!(agent.root.files_containing("hush"), [""; 0]);
}

#[test]
fn prune_removes_only_what_the_agent_wrote_and_brings_back_the_images() {
    let (aws, agent) = node(
        "files: [{path: /etc/motd, content: ours}, {path: /opt/a/b, content: b}, {path: /data/ours, content: a}]
directories: [{path: /data}, {path: /empty}]
units: [{name: a.service, content: \"[Install]\\nWantedBy=b.target\", enabled: true}]",
    );
    agent.root.write("/data/theirs", "");
    configure(&aws, "");
    let before = agent.root.node_entries();
    agent.run(&["apply"]).succeeds();
    assert_eq!(agent.root.node_entries(), before);

    agent.run(&["apply", "--prune"]).succeeds().says("/data is no longer wanted, but stays: it holds other things");

    assert_eq!(Vec::from_iter(agent.root.node_entries().into_keys()), ["/data", "/data/theirs", "/etc", "/etc/motd"]);
    assert_eq!(agent.root.read("/etc/motd"), "the image's\n");
}

#[test]
fn prune_keeps_a_file_that_has_taken_the_place_of_a_hard_link() {
    let (aws, agent) =
        node("links: [{path: /a, target: /etc/motd, hard: true}, {path: /b, target: /etc/motd, hard: true}]");
    std::fs::remove_file(agent.root.path("/a")).unwrap();
    agent.root.write("/a", "by hand");
    configure(&aws, "");

    agent.run(&["apply", "--prune"]).succeeds().says("/a is no longer wanted, but stays: it is no longer a link");

    assert_eq!(Vec::from_iter(agent.root.node_entries().into_keys()), ["/a", "/etc", "/etc/motd"]);
    assert_eq!(agent.root.read("/a"), "by hand");
}

#[test]
fn accounts_are_compared_and_a_key_can_be_withdrawn() {
    let users = |shell: &str, keys: &str| {
        format!(
            "groups: [{{name: g}}]\nusers: [{{name: ops, groups: [g], shell: {shell}, sshAuthorizedKeys: [{keys}]}}]"
        )
    };
    let (aws, agent) = node(&users("/bin/sh", "one, two"));
    configure(&aws, &users("/bin/bash", "two"));

    let keys = "/home/ops/.ssh/authorized_keys";
    let expected = ["update ops".into(), format!("update {keys}"), format!("update {keys}.d/nodeboot")];
    assert_eq!(changes(&agent.run(&["plan", "--check", "--json"]).exits(3)), expected);
    agent.run(&["apply"]).succeeds();

    assert!(agent.root.read("/etc/passwd").contains(":/home/ops:/bin/bash"));
    assert_eq!(agent.root.read(keys), "two\n");
    agent.run(&["plan", "--check"]).succeeds();
}

#[test]
fn a_node_that_was_run_from_a_file_reads_that_file_again() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    agent.run(&["apply"]).exits(1).says("has not been configured");
    for (word, command) in [
        ("one", &["run", "--config", "node.yaml"][..]),
        ("two", &["apply"]),
        ("three", &["apply", "--config", "node.yaml"]),
    ] {
        agent.work.write("node.yaml", format!("{HEADER}files: [{{path: /a, content: {word}, secret: true}}]"));
        agent.run(command).succeeds();
        assert_eq!(agent.root.read("/a"), word);
    }
}

#[test]
fn neither_an_edit_nor_a_prune_hides_a_secret_from_clean() {
    let fields = |is_secret: bool, more: &str| {
        format!(
            "files: [{{path: /run/a, content: ''}}, {{path: /edited, content: hush, secret: {is_secret}}}, {more}]
hooks: {{pre: [{{name: edit, run: 'printf %s%s hu sh | tee -a run/a >> edited'}}]}}"
        )
    };
    let (aws, agent) = node(&fields(false, ""));
    agent.root.write("/there", "hush");
    configure(&aws, &fields(true, "{path: /there, content: hush, secret: true}"));
    agent.run(&["apply"]).succeeds();
    assert_eq!(agent.root.files_containing("hush"), ["/edited", "/run/a", "/there"]);

    configure(&aws, &fields(true, ""));
    agent.run(&["apply", "--prune"]).succeeds();
    agent.run(&["clean"]).succeeds();
    assert_eq!(agent.root.files_containing("hush"), ["/run/a"]);
}

#[test]
fn clean_fails_without_the_manifest_even_if_the_state_has_gone_too() {
    let (_aws, agent) = node("files: [{path: /key, source: key, encrypted: true}]");
    for name in ["state", "manifest"] {
        std::fs::remove_file(agent.root.path(&format!("/var/lib/nodeboot/{name}.json"))).unwrap();
    }
    agent.run(&["clean"]).exits(1).says("secrets may be left");
}

#[test]
fn a_secret_that_a_hook_has_used_up_is_no_conflict() {
    let (_aws, agent) =
        node("files: [{path: /key, source: key, encrypted: true}]\nhooks: {pre: [{name: use, run: rm key}]}");
    agent.run(&["plan"]).succeeds().prints("? file /key");
    agent.run(&["apply"]).succeeds().says("0 changes");
    agent.run(&["clean"]).succeeds().says("moved or removed the secret /key");
}

#[test]
fn without_the_manifest_nothing_is_appended_twice_or_found_in_the_way() {
    let (aws, agent) = node("");
    let files = r#"{"path": "/a", "contents": {"source": "data:,a"}}, {"path": "/etc/motd", "append": [{"source": "data:,more"}]}"#;
    aws.put_object(
        "s3://nodes/node.yaml",
        format!(r#"{{"ignition": {{"version": "3.3.0"}}, "storage": {{"files": [{files}]}}}}"#),
    );
    agent.run(&["apply"]).succeeds();
    std::fs::remove_file(agent.root.path("/var/lib/nodeboot/manifest.json")).unwrap();
    for _ in 0..2 {
        agent.run(&["apply"]).succeeds().says("0 changes");
    }
    assert_eq!(agent.root.read("/etc/motd"), "the image's\nmore");
}

#[test]
fn prune_keeps_a_file_that_is_now_listed_through_a_link() {
    let (aws, agent) = node("files: [{path: /etc/motd, content: ours}]");
    std::os::unix::fs::symlink("etc", agent.root.path("/also-etc")).unwrap();
    configure(&aws, "files: [{path: /also-etc/motd, content: ours}]");
    agent.run(&["apply", "--prune"]).succeeds();
    assert_eq!(agent.root.read("/etc/motd"), "ours");
}

#[test]
fn plan_and_apply_agree_on_ids_groups_and_homes() {
    let (aws, agent) = node("groups: [{name: g, gid: 2000}]\nusers: [{name: ops, uid: 2000, primaryGroup: g}]");
    agent.root.write("/srv/ops/data", "");
    for (fields, code, why) in [
        ("users: [{name: other, uid: 2000}]", 1, "the ID 2000 belongs to ops"),
        ("groups: [{name: other, gid: 2000}]", 1, "the ID 2000 belongs to g"),
        ("groups: [{name: g, shouldExist: false}]", 1, "the primary group of ops"),
        ("users: [{name: ops, homeDir: /srv/ops}]", 0, ""),
        ("users: [{name: ops, uid: 2001}, {name: other, uid: 2000}]", 0, ""),
    ] {
        configure(&aws, fields);
        for command in ["plan", "apply"] {
            agent.run(&[command]).exits(code).says(why);
        }
    }
}
