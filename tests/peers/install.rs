//! `nodeboot install`, as an image build runs it.

use nodeboot_testkit::Agent;

#[test]
fn install_needs_no_proc() {
    let hide = r#"mount -t tmpfs none /proc && exec "$0" "$@""#;
    let agent = Agent::offline(crate::BINARY).under(&["unshare", "--mount", "--net", "sh", "-c", hide]);

    agent.run(&["install"]).succeeds();

    assert!(agent.root.bytes("/usr/bin/nodeboot") == std::fs::read(crate::BINARY).unwrap());
}
