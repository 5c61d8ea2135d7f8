//! A live node takes a new configuration.

use nodeboot_testkit::scripts;

use crate::rig::{HEADER, Rig};

#[test]
fn a_live_node_takes_a_secret_a_setting_and_a_mistake() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let configure = |kubelet: &str, word: &str, more: &str| {
        let unit = format!(
            r#"{{name: app.service, start: true, content: "[Service]\nEnvironment=WORD={word}\nExecStart=/bin/sleep 999"}}"#
        );
        let files = "[{path: /etc/app/key, source: key, encrypted: true}, {path: /etc/app/conf, content: ours}]";
        let fields = format!(
            "{cluster}files: {files}\nunits: [{unit}]\nkubelet: {kubelet}\nreport: [{{type: instanceHealth}}]\n{more}"
        );
        rig.aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{fields}"));
    };
    let pids = || ["kubelet", "containerd", "app"].map(|unit| rig.unit(unit, "MainPID"));
    let restarted = |before: [String; 3]| [0, 1, 2].map(|index| pids()[index] != before[index]);
    let kubelet_starts = || rig.sh("journalctl --unit=kubelet --output=cat | grep -c '^Started kubelet'").stdout;
    rig.aws.put_object("s3://nodes/key", rig.aws.encrypt("first"));
    configure("{}", "one", "");
    let stub = format!("{HEADER}include: [{{source: s3://nodes/node.yaml}}]");
    rig.boot(scripts(&[&stub, "#!/bin/sh\nsleep 1; echo edited >/etc/app/conf"]));
    rig.joined();
    rig.sh("nodeboot plan --check").succeeds();

    let before = pids();
    rig.aws.put_object("s3://nodes/key", rig.aws.encrypt("second"));
    rig.sh("echo drift >/etc/app/conf; nodeboot plan --check").exits(3);
    rig.sh("nodeboot apply").succeeds();
    assert_eq!([rig.read("/etc/app/key"), rig.read("/etc/app/conf")], ["second", "edited\n"]);
    assert_eq!(restarted(before), [false; 3]);

    let before = pids();
    let setting = "{config: {maxPods: 33}}";
    configure(setting, "one", "");
    rig.sh("nodeboot plan").succeeds().prints("restart kubelet.service");
    rig.sh("nodeboot apply").succeeds();
    assert_eq!(restarted(before), [true, false, false]);
    assert_eq!(kubelet_starts(), "2\n");
    assert_eq!(rig.ready_node()["status"]["capacity"]["pods"], "33");

    let before = pids();
    let runtime = "containerd: {config: 'oom_score = -900'}";
    configure(setting, "two", runtime);
    rig.sh("nodeboot apply").succeeds();
    assert_eq!(restarted(before), [false, true, true]);

    let files =
        || rig.sh("cd /etc; cat eks/kubelet/environment app/key /var/lib/nodeboot/state.json; ls -R kubernetes").stdout;
    let before = files();
    rig.aws.put_object("s3://nodes/key", rig.aws.encrypt("third"));
    configure("{flags: {client-ca-file: /absent}}", "two", runtime);
    rig.sh("nodeboot apply")
        .exits(1)
        .says("unable to load client CA file /absent")
        .says("kubelet is running with them");
    assert_eq!(files(), before);
    assert_eq!(rig.ready_node()["status"]["capacity"]["pods"], "33");
    assert!(!rig.aws.sent("SetInstanceHealth", "HealthStatus").contains(&"Unhealthy".into()));
    rig.sh("test -e /run/nodeboot/hold").exits(1);

    rig.reboot();
    assert_eq!(rig.joined()["status"]["capacity"]["pods"], "33");
}
