//! `trust`, from a folder on the workstation to a node's files. tests/boot has it in a real store.

use nodeboot_testkit::{Aws, repository};

use crate::{HEADER, agent, boot};

const KEPT: &str = "/etc/nodeboot/trust/corp.pem";

pub fn authority() -> String {
    std::fs::read_to_string(repository("examples/production/corp-ca.pem")).unwrap()
}

#[test]
fn a_local_authority_is_packed_written_and_withdrawn() {
    let aws = Aws::start();
    let (here, node) = (agent(&aws).with_credentials(), agent(&aws));
    let as_windows_saves_it = format!("\u{FEFF}{}", authority().replace('\n', "\r\n"));
    here.work.write("corp.pem", &as_windows_saves_it);
    here.work.write("node.yaml", format!("{HEADER}trust: [{{name: corp, source: corp.pem}}]"));

    aws.set_user_data(here.run(&["pack", "node.yaml", "--to", "s3://nodes/prod"]).succeeds().stdout);
    node.run(&["plan"]).succeeds().prints(KEPT).prints("* task update the store of authorities");
    node.run(&["run"]).succeeds();

    assert_eq!(node.root.read(KEPT), as_windows_saves_it);

    aws.put_object("s3://pki/other.pem", authority());
    aws.set_user_data(format!("{HEADER}trust: [{{name: other, source: 's3://pki/other.pem'}}]"));
    node.run(&["plan", "--iam"]).succeeds().prints(":s3:::pki/other.pem");
    node.run(&["apply"]).succeeds();

    assert!(!node.root.exists(KEPT) && node.root.exists("/etc/nodeboot/trust/other.pem"));
}

#[test]
fn what_is_no_certificate_is_refused_wherever_it_comes_from() {
    let aws = Aws::start();
    let key = format!("{}-----BEGIN {1}-----\nAAAA\n-----END {1}-----\n", authority(), "PRIVATE KEY");
    let mut lines: Vec<_> = authority().lines().map(|line| format!("{line}\n")).collect();
    lines.remove(2);
    let cut = lines.concat();
    for (text, fault) in [
        ("<html>".into(), "holds no certificate in PEM"),
        (key, "holds a private key"),
        (cut, "holds a damaged certificate"),
        (authority().repeat(4000), "is past the limit of 1 MiB"),
    ] {
        let agent = agent(&aws);
        agent.work.write("corp.pem", &text);
        for from in ["source: corp.pem".into(), format!("content: {text:?}")] {
            agent.work.write("node.yaml", format!("{HEADER}trust: [{{name: corp, {from}}}]"));
            agent.run(&["validate", "node.yaml"]).exits(2).says(fault);
        }
        aws.put_object("s3://pki/corp.pem", text);
        boot(&aws, &agent, "trust: [{name: corp, source: 's3://pki/corp.pem'}]").exits(2).says("`corp`").says(fault);
        assert!(!agent.root.exists(KEPT));
    }
}
