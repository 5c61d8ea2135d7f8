//! Later runs on the same disk: reboots, resumption, changed user data, and a new instance.

use nodeboot_testkit::{Aws, base64};

use crate::{HEADER, agent, boot, power_cycle};

const HOOKS: &str = "hooks:
  pre: [{name: once, run: echo once >> log}, {name: boot, run: echo boot >> log, when: boot}]
";

#[test]
fn a_reboot_asks_nothing_of_s3_or_kms_and_ignores_a_changed_object() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object("s3://nodes/plain", "first");
    let files = format!(
        "files: [{{path: /etc/a, source: plain}}, {{path: /run/b/c, source: plain, mode: 640}}, \
         {{path: /etc/key, content: {}, encrypted: true}}]\nlinks: [{{path: /run/l, target: b}}]\n",
        base64(aws.encrypt("key"))
    );
    aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{HOOKS}{files}"));
    let stub = "include: [{source: s3://nodes/node.yaml}]";
    boot(&aws, &agent, stub).succeeds();
    let mut expected = agent.root.node_entries();
    let digest = agent.status()["configDigest"].clone();
    let calls = || (aws.requests("s3").len(), aws.requests("kms").len());
    let before = calls();

    aws.put_object("s3://nodes/plain", "second");
    power_cycle(&agent);
    boot(&aws, &agent, stub).succeeds();
    assert_eq!(agent.root.read("/log"), "once\nboot\nboot\n");
    expected.insert("/log".into(), agent.root.node_entries()["/log"].clone());
    assert_eq!((agent.root.node_entries(), calls()), (expected, before));
    assert_eq!(agent.status()["configDigest"], digest);

    agent.run(&["run", "--force", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/etc/a"), "second");
    assert_eq!(agent.root.read("/log"), "once\nboot\nboot\nonce\nboot\n");
}

#[test]
fn a_secret_under_run_comes_back_without_ever_being_stored() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/key.enc", aws.encrypt("the-plaintext"));
    let entries = ["source: s3://nodes/key.enc, encrypted: true", "content: the-plaintext, secret: true"];
    for entry in entries {
        let agent = agent(&aws);
        let document = format!("files: [{{path: /run/key, {entry}}}, {{path: /etc/edited, content: x}}]");
        boot(&aws, &agent, &document).succeeds();
        agent.root.write("/etc/edited", "by hand");
        power_cycle(&agent);
        assert_eq!(agent.root.files_containing("the-plaintext"), [""; 0]);
        aws.delete_object("s3://nodes/key.enc");
        boot(&aws, &agent, &document).succeeds();
        assert_eq!((agent.root.read("/run/key").as_str(), agent.root.mode("/run/key")), ("the-plaintext", 0o600));
        assert_eq!(agent.root.read("/etc/edited"), "by hand");
    }
}

#[test]
fn a_failed_boot_resumes_at_the_hook_that_failed() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let document = "hooks: {pre: [{name: a, run: echo a >> log}, {name: b, run: 'echo b >> log; test -e mended'}]}";
    boot(&aws, &agent, document).exits(1);
    agent.root.write("/mended", "");
    boot(&aws, &agent, document).succeeds();
    assert_eq!(agent.root.read("/log"), "a\nb\nb\n");
    assert!(agent.status().get("error").is_none() && !agent.root.exists("/run/nodeboot/hold"));
}

#[test]
fn changed_user_data_and_a_new_instance_start_afresh_but_a_new_wrapping_does_not() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let runs = || agent.root.read("/log").matches("once").count();
    boot(&aws, &agent, HOOKS).succeeds();
    boot(&aws, &agent, &HOOKS.replace('\n', "\r\n")).succeeds();
    assert_eq!(runs(), 1);
    let changed = format!("{HOOKS}files: [{{path: /new, content: x}}]");
    boot(&aws, &agent, &changed).succeeds();
    assert_eq!((runs(), agent.root.exists("/new")), (2, true));
    aws.edit_instance(|instance| instance.id = "i-0fedcba9876543210".into());
    boot(&aws, &agent, &changed).succeeds();
    assert_eq!((runs(), &agent.status()["instanceId"]), (3, &"i-0fedcba9876543210".into()));
}

#[test]
fn what_was_applied_by_hand_stands_across_a_reboot() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.set_user_data("#!/bin/sh\nnodeboot run --config /etc/node.yaml\n");
    agent.work.write("node.yaml", format!("{HEADER}{HOOKS}"));
    agent.run(&["run", "--config", "node.yaml", "--with-hooks"]).succeeds();
    power_cycle(&agent);
    agent.run(&["run", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/log"), "once\nboot\nboot\n");
}

#[test]
fn with_nothing_for_the_agent_the_image_boots_as_it_is() {
    for user_data in [None, Some("#cloud-config\npackages: [jq]\n"), Some("#!/bin/sh\necho ${HOME}\n")] {
        let aws = Aws::start();
        if let Some(user_data) = user_data {
            aws.set_user_data(user_data);
        }
        let agent = agent(&aws);
        agent.run(&["run"]).succeeds();
        assert!(agent.root.node_entries().is_empty() && !agent.root.exists("/run/nodeboot/hold"));
        agent.run(&["status", "--wait"]).succeeds().prints("nothing to do");
    }
}

#[test]
fn state_from_a_later_release_is_refused_and_kept() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/var/lib/nodeboot/state.json", r#"{"version": 99}"#);
    boot(&aws, &agent, HOOKS).exits(1).says("format version 99");
    assert_eq!(agent.root.read("/var/lib/nodeboot/state.json"), r#"{"version": 99}"#);
}

const CLUSTER: &str = "cluster: {endpoint: 'https://api.example', certificateAuthority: Y2E=, auth: {type: bootstrapToken, tokenFile: /t}}\n";

#[test]
fn a_hotfix_that_is_run_by_hand_keeps_the_membership_hooks_and_reporters() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let hooks =
        "hooks: {pre: [{name: once, run: echo once >> log}, {name: boot, run: echo $ENDPOINT >> log, when: boot}]}";
    let document = format!("{CLUSTER}{hooks}\nreport: [{{type: tag}}]");
    boot(&aws, &agent, &document).succeeds();
    agent.work.write("hotfix.yaml", format!("{HEADER}files: [{{path: /fix, content: x}}]"));

    agent.run(&["run", "--config", "hotfix.yaml", "--with-hooks"]).succeeds().says("nodeboot apply");
    power_cycle(&agent);
    boot(&aws, &agent, &document).succeeds();

    assert_eq!(agent.root.read("/log"), format!("once\n{}", "https://api.example\n".repeat(2)));
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value").len(), 3);
    agent.run(&["apply"]).succeeds();
    assert!(agent.root.exists("/fix") && agent.root.exists(crate::kubelet::CONFIG));
}

#[test]
fn a_reboot_uses_what_was_applied_even_with_an_inline_secret() {
    let aws = Aws::start();
    let include = |word: &str| format!("{HEADER}hooks: {{pre: [{{name: a, run: echo {word} >> log, when: boot}}]}}");
    let document = "include: [{source: s3://nodes/a.yaml}]\nfiles: [{path: /run/key, content: hush, secret: true}]";
    for by_hand in [false, true] {
        let agent = agent(&aws);
        aws.put_object("s3://nodes/a.yaml", include("old"));
        aws.set_user_data(if by_hand { "#!/bin/sh\n".into() } else { format!("{HEADER}{document}") });
        agent.work.write("node.yaml", format!("{HEADER}{document}"));
        let mut command = vec!["run", "--with-hooks"];
        if by_hand {
            command.extend(["--config", "node.yaml"]);
        }
        agent.run(&command).succeeds();

        aws.put_object("s3://nodes/a.yaml", include("new"));
        power_cycle(&agent);
        assert_eq!(agent.root.files_containing("hush"), [""; 0]);
        agent.run(&["run", "--with-hooks"]).succeeds();

        assert_eq!([agent.root.read("/log"), agent.root.read("/run/key")], ["old\nold\n", "hush"]);
    }
}

#[test]
fn a_reboot_never_fails_for_a_secret_whose_document_has_changed_or_gone() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let include = |word: &str| format!("{HEADER}files: [{{path: /run/key, content: {word}, secret: true}}]");
    aws.put_object("s3://nodes/a.yaml", include("old"));
    boot(&aws, &agent, "include: [{source: s3://nodes/a.yaml}]").succeeds();
    aws.put_object("s3://nodes/a.yaml", include("new"));
    power_cycle(&agent);

    agent.run(&["run"]).succeeds().says("s3://nodes/a.yaml has changed").says("nodeboot apply");
    assert_eq!(agent.root.read("/run/key"), "new");

    aws.delete_object("s3://nodes/a.yaml");
    power_cycle(&agent);
    let agent = agent.impatient();
    agent.run(&["run"]).succeeds().says("without the secrets that stand in its documents, /run/key among them");
    assert!(!agent.root.exists("/run/key"));
}

#[test]
fn a_large_file_under_run_is_appended_to_once_and_a_damaged_copy_is_a_failure() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let large = "large\n".repeat(100_000);
    aws.put_object("s3://nodes/large", large.clone());
    aws.set_user_data(
        r#"{"ignition": {"version": "3.3.0"}, "storage": {"files": [
            {"path": "/run/a", "contents": {"source": "s3://nodes/large"}, "append": [{"source": "data:,end"}]}]}}"#,
    );
    agent.run(&["run"]).succeeds();
    power_cycle(&agent);
    agent.run(&["run"]).succeeds();
    assert!(agent.root.read("/run/a") == large + "end");

    power_cycle(&agent);
    agent.root.write(&agent.root.files_containing("large\nend")[0], "");
    agent.run(&["run"]).exits(1).says("the copy of /run/a");
    assert!(!agent.root.exists("/run/a"));
}

#[test]
fn an_instance_that_is_started_as_another_type_gets_that_types_numbers() {
    let aws = Aws::start();
    let agent = agent(&aws).impatient();
    aws.set_private_dns_name("ip-10-0-1-23.ec2.internal");
    let cluster = "cluster: {name: prod, endpoint: 'https://api.example', certificateAuthority: Y2E=, serviceCidr: 10.100.0.0/16}";
    let files = "files: [{path: /type, content: '{{ instance.type }}', template: true}, {path: /plain, source: plain}]";
    aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{HOOKS}{cluster}\n{files}"));
    let start_as = |instance_type: &str| {
        aws.edit_instance(|instance| instance.instance_type = instance_type.into());
        aws.put_object("s3://nodes/plain", instance_type);
        let outcome = boot(&aws, &agent, "include: [{source: s3://nodes/node.yaml}]").succeeds();
        power_cycle(&agent);
        (agent.root.json(crate::kubelet::CONFIG)["maxPods"].as_u64().unwrap(), outcome)
    };

    assert_eq!([start_as("m5.large").0, start_as("t3.small").0], [29, 11]);
    assert_eq!([agent.root.read("/type"), agent.root.read("/plain")], ["t3.small", "m5.large"]);
    assert_eq!(agent.root.read("/log"), "once\nboot\nboot\n");

    aws.delete_object("s3://nodes/node.yaml");
    assert_eq!(start_as("m5.large").0, 29);

    std::fs::remove_dir_all(agent.root.path("/var/lib/nodeboot/documents")).unwrap();
    let (pods, outcome) = start_as("t3.small");
    outcome.says("type has changed");
    assert_eq!((pods, agent.root.read("/log").as_str()), (29, "once\nboot\nboot\nboot\nboot\n"));
    assert_eq!(agent.run(&["history", "--json"]).json()["revisions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_document_whose_secret_has_changed_can_be_run_again() {
    let aws = Aws::start();
    for uri in ["node.yaml", "-"] {
        let agent = agent(&aws);
        for word in ["old", "new"] {
            let document = format!("{HEADER}files: [{{path: /run/key, content: {word}, secret: true}}]");
            agent.work.write("node.yaml", &document);
            let outcome = agent.run_with_input(&["run", "--config", uri], document).succeeds();
            assert_eq!(outcome.stderr.contains("a reboot will lack the secrets"), uri == "-");
            assert_eq!(agent.root.read("/run/key"), word);
        }
    }
}

#[test]
fn the_same_document_at_a_new_place_is_where_apply_then_reads_it() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let document = format!("{HEADER}{HOOKS}");
    agent.run_with_input(&["run", "--with-hooks", "--config", "-"], &document).succeeds();
    agent.run(&["apply", "--with-hooks"]).succeeds().says("0 changes");
    for name in ["first.yaml", "second.yaml"] {
        let path = agent.work.write(name, &document);
        agent.run(&["run", "--with-hooks", "--config", name]).succeeds();
        agent.run(&["apply", "--with-hooks"]).succeeds();
        std::fs::remove_file(path).unwrap();
        agent.run(&["apply"]).exits(1).says(name).says("nodeboot run --config URI");
    }
    assert_eq!(agent.root.read("/log"), "once\nboot\nboot\nboot\n");
}

#[test]
fn a_hook_that_a_hotfix_had_displaced_is_not_new_to_apply() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "report: [{type: tag}]\nhooks: {pre: [{name: once, run: echo once >> log}]}").succeeds();
    agent.work.write("fix.yaml", format!("{HEADER}hooks: {{pre: [{{name: fix, run: echo fix >> log}}]}}"));
    agent.run(&["run", "--with-hooks", "--config", "fix.yaml"]).succeeds();
    agent.run(&["apply", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/log"), "once\nfix\n");
}
