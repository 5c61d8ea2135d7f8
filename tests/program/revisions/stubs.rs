//! `apply USER-DATA`: a new stub takes the place of the node's.

use nodeboot_testkit::{Aws, executable_for, gzip, mime};

use super::{CLUSTER, history, node, pack, packed_node, reboot_offline, write_layer};
use crate::{BINARY, HEADER, agent, power_cycle};

const KARPENTER: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:
  cluster: {name: prod, apiServerEndpoint: 'https://api.example', certificateAuthority: Y2E=, cidr: 10.100.0.0/16}
  kubelet: {config: {maxPods: 17}}\n";

#[test]
fn a_leaked_key_and_a_dropped_authority_are_gone_for_good() {
    for command in [&["apply"][..], &["apply", "--config"]] {
        let aws = Aws::start();
        let agent = agent(&aws).with_credentials();
        agent.root.write("/usr/local/share/ca-certificates/theirs.crt", "");
        agent.work.write("corp.pem", crate::trust::authority());
        let key = |word: &str| format!("files: [{{path: /etc/key, content: {word}, secret: true}}]\n");
        aws.set_user_data(pack(&agent, "first", &(key("leaked") + "trust: [{name: corp, source: corp.pem}]"), &[]));
        agent.run(&["run"]).succeeds();
        assert!(agent.root.exists("/usr/local/share/ca-certificates/nodeboot-corp-1.crt"));

        pack(&agent, "second", &key("rotated"), &[]);
        agent.run(&[command, &["second"]].concat()).succeeds();
        assert_eq!(agent.root.files_containing("rotated"), ["/etc/key"]);
        assert_eq!([agent.root.files_containing("leaked"), agent.root.files_containing("CERTIFICATE")], [[""; 0]; 2]);

        pack(&agent, "third", "", &[]);
        agent.run(&[command, &["third"]].concat()).succeeds();
        agent.run(&["apply"]).succeeds().says("0 changes");
        reboot_offline(&aws, &agent);
        assert!(!agent.root.exists("/etc/key") && agent.root.exists("/usr/local/share/ca-certificates/theirs.crt"));
    }
}

#[test]
fn a_node_config_keeps_its_rank_beside_any_stub() {
    let aws = Aws::start();
    aws.set_private_dns_name("ip-10-0-1-23.ec2.internal");
    let pods =
        |number: u32| format!("kubelet: {{config: {{maxPods: {number}}}}}\nfiles: [{{path: /n, content: '{number}'}}]");
    for (is_stub_first, is_one_text) in [(true, false), (false, false), (true, true)] {
        let agent = agent(&aws).with_credentials();
        let stub = pack(&agent, "first", &pods(110), &["--partial"]);
        let mut parts = [("text/x-shellscript", stub.as_str()), ("application/node.eks.aws", KARPENTER)];
        if !is_stub_first {
            parts.reverse();
        }
        aws.set_user_data(if is_one_text { format!("{stub}---\n{KARPENTER}") } else { mime(&parts) });
        agent.run(&["run"]).succeeds();

        agent.run(&["apply", "--config", "first"]).succeeds().says("0 changes");
        pack(&agent, "second", &pods(58), &["--partial"]);
        agent.run(&["plan", "--check", "second"]).exits(3).prints("~ file /n");
        agent.run(&["apply", "second"]).succeeds();

        let config = agent.root.json("/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf");
        assert_eq!(config["maxPods"], if is_stub_first { 17 } else { 58 });
        assert_eq!(agent.root.read("/n"), "58");
        agent.run(&["plan", "--check"]).succeeds();
    }
}

#[test]
fn all_that_pack_prints_is_applied_and_the_agent_stays() {
    let (_aws, agent) = packed_node("files: [{path: /a, content: first}]");
    agent.work.write("arm", executable_for("aarch64"));
    agent.work.write("intel", executable_for("x86_64"));
    for (word, options, pins_another) in [
        ("loader", &["--agent", "arm", "intel"][..], true),
        ("ignition", &["--for", "ignition", "--agent", "arm", "intel"], true),
        ("own", &["--agent", BINARY], false),
    ] {
        pack(&agent, "user-data", &format!("files: [{{path: /a, content: {word}}}]"), options);
        let outcome = agent.run(&["apply", "--config", "user-data"]).succeeds();
        assert_eq!(outcome.stderr.contains("pins another agent"), pins_another);
        assert_eq!((agent.root.read("/a").as_str(), agent.root.node_entries().len()), (word, 1));
    }
}

#[test]
fn a_stub_comes_from_a_path_a_url_or_a_pipe_as_it_was_saved() {
    let (aws, agent) = packed_node("");
    let stub = |word: &str| pack(&agent, "stub", &format!("files: [{{path: /a, content: {word}}}]"), &[]);
    aws.put_object("s3://nodes/user-data", gzip(stub("url")));
    agent.run(&["apply", "s3://nodes/user-data"]).succeeds();
    assert_eq!(agent.root.read("/a"), "url");

    agent.run_with_input(&["apply", "-"], format!("\u{feff}{}", stub("pipe").replace('\n', "\r\n"))).succeeds();
    agent.root.write("/a", "drift");
    agent.run(&["apply"]).succeeds();
    assert_eq!(agent.root.read("/a"), "pipe");
}

#[test]
fn a_stub_drops_the_layer_and_lasts_until_the_user_data_changes() {
    let (aws, agent) = packed_node("files: [{path: /a, content: first}]");
    write_layer(&agent, "layer", "files: [{path: /layer, content: a}]");
    agent.run(&["apply", "--config", "layer"]).succeeds();
    pack(&agent, "second", "files: [{path: /a, content: second}]", &[]);

    agent.run(&["apply", "second"]).succeeds();
    assert!(!agent.root.exists("/layer"));
    agent.run(&["apply", "--config", "layer"]).succeeds();
    reboot_offline(&aws, &agent);
    agent.run(&["run", "--force"]).succeeds();
    assert_eq!(agent.root.read("/a"), "second");

    aws.set_user_data(pack(&agent, "third", "files: [{path: /a, content: third}]", &[]));
    power_cycle(&agent);
    agent.run(&["run"]).succeeds();
    agent.run(&["apply", "--prune"]).succeeds();
    assert_eq!((agent.root.read("/a").as_str(), agent.root.exists("/layer")), ("third", false));
}

#[test]
fn an_argument_that_is_empty_damaged_or_foreign_changes_nothing() {
    let (_aws, agent) = packed_node(&format!("{CLUSTER}files: [{{path: /t, content: a}}]"));
    let stub = pack(&agent, "good", "", &[]);
    let records = || ["state.json", "manifest.json"].map(|name| agent.root.read(&format!("/var/lib/nodeboot/{name}")));
    let before = (agent.root.node_entries(), records());
    for (text, cause) in [
        (String::new(), "nothing in it for nodeboot"),
        ("\n\n".into(), "nothing in it for nodeboot"),
        (stub[..stub.find("    sealed:").unwrap() - 20].into(), "sha256"),
        (stub[..stub.len() - 20].into(), "`dataKey` is damaged or cut short"),
        (stub.replace("include", "inclode"), "inclode"),
        ("#cloud-config\npackages: [jq]\n".into(), "this is for cloud-init"),
        ("#!/bin/sh\necho hello\n".into(), "this is for cloud-init"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n".into(), "the apiVersion `v1`"),
        (KARPENTER.into(), "give it as --config"),
        (format!("{HEADER}files: [{{path: /fix, content: a}}]"), "give it as --config"),
    ] {
        agent.work.write("bad", &text);
        agent.run(&["apply", "bad"]).exits(2).says(cause);
    }
    agent.run(&["apply", "absent"]).exits(2).says("cannot read it");
    agent.work.write("bad", &gzip(&stub)[..40]);
    agent.run(&["apply", "bad"]).exits(2).says("gzip");

    assert!((agent.root.node_entries(), records()) == before);
    assert_eq!(history(&agent)[0], "1 first current");
}

#[test]
fn an_emptied_configuration_is_refused() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{CLUSTER}"));
    agent.run(&["run", "--config", "s3://nodes/node.yaml"]).succeeds();
    let before = agent.root.node_entries();
    for emptied in ["", "\n", "# nothing\n"] {
        aws.put_object("s3://nodes/node.yaml", emptied);
        assert_ne!(agent.run(&["apply"]).says("s3://nodes/node.yaml").code, 0);
        assert_eq!(agent.root.node_entries(), before);
    }
}

#[test]
fn a_layer_is_kept_with_its_local_sources() {
    let (aws, agent) = node("");
    agent.work.write("fix/text", "text");
    agent.work.write("fix/token", "hush");
    agent.work.write("fix/folder/member", "member");
    write_layer(&agent, "fix/more.yaml", "files: [{path: /more, source: text}]");
    let files = "files: [{path: /text, source: text}, {path: /token, source: token, secret: true}]";
    write_layer(
        &agent,
        "fix/layer.yaml",
        &format!("include: [{{source: more.yaml}}]\n{files}\ndirectories: [{{path: /d, source: folder}}]"),
    );
    agent.run(&["apply", "--config", "fix/layer.yaml"]).succeeds();
    let applied = agent.root.node_entries();
    std::fs::remove_dir_all(agent.work.path("fix")).unwrap();

    for path in ["/text", "/more", "/d/member"] {
        agent.root.write(path, "drift");
    }
    agent.run(&["plan", "--check"]).exits(3);
    agent.run(&["apply", "--prune"]).succeeds().says("3 changes");
    reboot_offline(&aws, &agent);

    assert_eq!(agent.root.node_entries(), applied);
    assert_eq!((agent.root.files_containing("hush"), history(&agent).len()), (vec!["/token".to_owned()], 2));
}

#[test]
fn pack_names_a_configuration_after_its_file_and_its_contents() {
    let (_aws, agent) = node("");
    let named = |fields: &str, options: &[&str]| {
        pack(&agent, "stub", fields, options);
        agent.run(&["apply", "stub"]).succeeds();
        ["configName", "configRevision"].map(|key| agent.status()[key].as_str().unwrap().to_owned())
    };
    let [name, revision] = named("", &[]);
    assert!(name == "node" && revision.len() == 12 && agent.work.read("stub").contains(&format!("sha256: {revision}")));
    assert_ne!(named("files: [{path: /a, content: a}]", &[])[1], revision);
    assert_eq!(named("metadata: {name: own, revision: 007}", &[]), ["own", "007"]);
    assert_eq!(named("metadata: {name: own}", &["--name", "given", "--revision", "1e3"]), ["given", "1e3"]);
    agent.run(&["pack", "node.yaml", "--to", "s3://nodes", "--name", "a\"b"]).exits(2).says("a letter or a digit");
}
