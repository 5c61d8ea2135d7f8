//! `history` and `rollback`.

use super::{history, node, pack, packed_node, reboot_offline, write_layer};
use crate::HEADER;

#[test]
fn a_rollback_gives_the_previous_revision_from_the_nodes_own_documents() {
    let (aws, agent) = packed_node("files: [{path: /a, content: first}, {path: /run/b, content: b}]");
    let first = agent.root.node_entries();
    agent.run(&["rollback"]).exits(1).says("only one revision");
    pack(&agent, "second", "files: [{path: /a, content: second}, {path: /c, content: c}]", &["--revision", "second"]);
    agent.run(&["apply", "second"]).succeeds();
    pack(&agent, "bad", "hooks: {post: [{name: bad, run: 'false'}]}", &["--revision", "bad"]);
    agent.run(&["apply", "--with-hooks", "bad"]).exits(1);
    let status = agent.status();
    assert_eq!(
        [&status["state"], &status["configRevision"], &status["lastApply"]["revision"]],
        ["succeeded", "second", "bad"]
    );

    let requests = aws.requests("s3").len();
    agent.run(&["rollback"]).succeeds();

    assert_eq!((agent.root.node_entries(), aws.requests("s3").len()), (first.clone(), requests));
    assert_eq!(history(&agent), ["1 first superseded", "2 second superseded", "3 bad failed", "4 first current"]);
    agent.run(&["history"]).succeeds().prints("failed: post: the post hook `bad`");
    reboot_offline(&aws, &agent);
    assert_eq!(agent.root.node_entries(), first);
    assert_eq!([&agent.status()["configRevision"], &agent.status()["lastApply"]["state"]], ["first", "succeeded"]);

    agent.run(&["rollback", "3"]).exits(1).says("no revision 3, only 1, 2, 4");
    agent.run(&["rollback", "2"]).succeeds();
    agent.run(&["apply"]).succeeds().says("0 changes");
    assert_eq!(agent.root.read("/a"), "second");
}

#[test]
fn a_rollback_whose_sources_have_changed_names_them_and_changes_nothing() {
    let (aws, agent) = node("");
    let put = |word: &str| ["one", "two", "template"].map(|name| aws.put_object(&format!("s3://nodes/{name}"), word));
    let files = "files: [{path: /1, source: 's3://nodes/one'}, {path: /2, source: 's3://nodes/two'},
                         {path: /3, source: 's3://nodes/template', template: true}]";
    write_layer(&agent, "layer", files);
    put("old");
    agent.run(&["apply", "--config", "layer"]).succeeds();
    put("new");
    agent.run(&["apply"]).succeeds();
    let before = agent.root.node_entries();

    agent.run(&["rollback"]).exits(1).says("s3://nodes/one, s3://nodes/template, s3://nodes/two have changed");
    assert_eq!(agent.root.node_entries(), before);

    put("old");
    agent.run(&["rollback"]).succeeds();
    assert_eq!(agent.root.read("/2"), "old");
}

#[test]
fn a_document_with_a_secret_is_kept_only_by_its_source_and_hash() {
    let (aws, agent) = node("");
    write_layer(&agent, "layer", "include: [{source: 's3://nodes/key.yaml'}]");
    let put = |word: &str| {
        aws.put_object("s3://nodes/key.yaml", format!("{HEADER}files: [{{path: /key, content: {word}, secret: true}}]"))
    };
    for word in ["leaked", "rotated"] {
        put(word);
        agent.run(&["apply", "--config", "layer"]).succeeds();
    }
    assert_eq!([agent.root.files_containing("leaked"), agent.root.files_containing("rotated")], [&[][..], &["/key"]]);

    agent.run(&["rollback"]).exits(1).says("s3://nodes/key.yaml has changed").never_shows("rotated");
    put("leaked");
    agent.run(&["rollback"]).succeeds();
    assert_eq!(agent.root.files_containing("leaked"), ["/key"]);
}

#[test]
fn a_credential_in_a_stub_lasts_only_as_long_as_that_is_current() {
    let (_aws, agent) = node("");
    let stub = |word: &str| format!("#!/usr/bin/nodeboot\n{HEADER}environment: {{kubelet: {{API_TOKEN: {word}}}}}");
    agent.run_with_input(&["apply", "-"], stub("hush-old")).succeeds();
    agent.run(&["apply"]).succeeds().says("0 changes");

    agent.run_with_input(&["apply", "-"], stub("hush-new")).succeeds();

    assert_eq!(agent.root.files_containing("hush-old"), [""; 0]);
    agent.run(&["rollback"]).exits(1).says("standard input is gone");
}

#[test]
fn ten_revisions_are_kept_with_each_document_once() {
    let (aws, agent) = node("");
    aws.put_object("s3://nodes/common.yaml", format!("{HEADER}files: [{{path: /common, content: in-every-revision}}]"));
    for number in 2..=13 {
        write_layer(
            &agent,
            "layer",
            &format!("include: [{{source: 's3://nodes/common.yaml'}}]\nfiles: [{{path: /a, content: '{number}'}}]"),
        );
        agent.run(&["apply", "--config", "layer"]).succeeds();
    }
    agent.run(&["apply"]).succeeds();

    let history = history(&agent);
    assert!(history.len() == 10 && history[0].starts_with("4 ") && history[9].starts_with("13 "), "{history:?}");
    let files = agent.root.files();
    let state_files = files.iter().filter_map(|path| path.strip_prefix("/var/lib/nodeboot/"));
    let (documents, records): (Vec<_>, Vec<_>) = state_files.partition(|path| path.starts_with("documents/"));
    // The user data, what is common, and ten layers.
    assert_eq!((documents.len(), agent.root.files_containing("in-every-revision").len()), (12, 2));
    assert_eq!(records[..4], ["attempts.json", "manifest.json", "state.json", "status.json"]);
    assert_eq!(records.len(), 5, "the last is the marker of the first write step");
}
