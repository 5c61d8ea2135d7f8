//! User data as tools and people produce it. The unit tests of `userdata` have the many forms; these go all the way.

use nodeboot_testkit::{Aws, base64, gzip};

const NATIVE: &str =
    "apiVersion: nodeboot/v1\nkind: Node\nfiles:\n  - path: /a\n    content: |\n      one\n        two\n";
const IGNITION: &str = r#"{"ignition": {"version": "3.3.0"},
 "storage": {"files": [{"path": "/a", "contents": {"source": "data:,one%0A%20%20two%0A"}}]}}"#;

fn multipart(boundary: &str, headers: &str, body: &str) -> String {
    format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\r\nMIME-Version: 1.0\r\n\r\n\
         --{boundary}\r\nContent-Type: text/x-shellscript\r\n#!/bin/bash\r\necho ${{HOME}}\r\n\
         --{boundary}\r\n{headers}\r\n\r\n{body}\r\n--{boundary}--\r\n"
    )
}

fn wrappings(document: &str) -> Vec<Vec<u8>> {
    let heredoc: String = document.lines().map(|line| format!("    {line}\r\n")).collect();
    let packed = multipart(
        "in",
        "Content-Type: application/x-gzip\r\nContent-Transfer-Encoding: base64",
        &base64(gzip(document)),
    );
    vec![
        document.into(),
        format!("\u{feff}\r\n\r\n{heredoc}").into(),
        format!("---\napiVersion: nodeboot/v1\nkind: Node\n---\n{document}").into(),
        base64(gzip(base64(document))).into(),
        multipart("//", "Content-Type: application/node.eks.aws", document.trim_end()).into(),
        gzip(multipart("out", "Content-Type: text/plain", &packed)),
    ]
}

#[test]
fn every_wrapping_gives_the_same_node() {
    for bytes in [NATIVE, IGNITION].into_iter().flat_map(wrappings) {
        let aws = Aws::start();
        aws.set_user_data(bytes.clone());
        let (booted, by_hand) = (crate::agent(&aws), crate::agent(&aws));
        by_hand.work.write("user-data", &bytes);
        booted.run(&["run"]).succeeds();
        by_hand.run(&["validate", "user-data"]).succeeds();
        by_hand.run(&["run", "--config", "user-data"]).succeeds();
        assert_eq!(booted.root.read("/a"), "one\n  two\n");
        assert_eq!(booted.root.node_entries(), by_hand.root.node_entries());
    }
}

#[test]
fn a_broken_wrapping_is_named_and_changes_nothing() {
    let mime = multipart("//", "Content-Type: text/plain", NATIVE);
    let utf16 = format!("\u{feff}{NATIVE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (mime.replace("--//--", "").into_bytes(), "closing boundary"),
        (mime.replace("plain\r\n\r\n", "plain\r\n").into_bytes(), "part 2:10:1: broken MIME"),
        (gzip(NATIVE)[..30].to_vec(), "gzip data is cut short"),
        (utf16, "UTF-16"),
    ] {
        let aws = Aws::start();
        aws.set_user_data(bytes);
        let agent = crate::agent(&aws);
        agent.run(&["run"]).exits(2).says(cause).never_shows("YAML");
        assert!(agent.root.node_entries().is_empty());
        assert!(agent.status()["error"]["message"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_syntax_error_in_a_part_has_its_line_and_its_cause() {
    let agent = nodeboot_testkit::Agent::offline(crate::BINARY);
    agent.work.write("user-data", multipart("//", "Content-Type: text/plain", &NATIVE.replace("  - ", "\t- ")));
    agent.run(&["validate", "user-data"]).exits(2).says("user-data, part 2:14:2: not valid YAML: tab");
}

#[test]
fn a_script_that_will_run_late_is_named_by_validate_and_in_the_status() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    let mime = multipart("//", "Content-Type: text/x-shellscript", &format!("#!/usr/bin/nodeboot\n{NATIVE}"));
    let mime = mime.replacen("x-shellscript", "x-shellscript; name=setup.sh\r\n", 1);
    agent.work.write("user-data", &mime);
    aws.set_user_data(mime);
    let warning = "cloud-init will run this after kubelet has started";

    agent.run(&["validate", "user-data"]).succeeds().says(&format!("user-data, part 1: warning: {warning}"));
    agent.run(&["run"]).succeeds();

    assert!(agent.status()["warnings"][0].as_str().unwrap().contains(warning));
}

#[test]
fn a_document_marker_above_cloud_config_is_named() {
    let agent = nodeboot_testkit::Agent::offline(crate::BINARY);
    agent.run_with_input(&["validate", "-"], "---\n#cloud-config\nruncmd: [a]\n").exits(2).says("remove the `---`");
}
