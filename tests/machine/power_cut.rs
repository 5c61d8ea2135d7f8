//! An `apply` fails on a real kernel, and the power fails in the middle of another.

use crate::{HEADER, Vm};

const FILES: usize = 300;
const LOOK: &str = "cd /srv/app; find . -type f -exec cat {} + | sort | uniq -c | xargs; stat -c %F shape; systemctl is-active added || true";

#[test]
fn the_node_has_its_old_revision_whole_after_each() {
    let vm = Vm::new();
    let files = |word: &str| {
        String::from_iter((0..FILES).map(|n| format!("- {{path: /srv/app/{n}, content: \"{word}\\n\"}}\n")))
    };
    vm.aws.set_user_data(format!("{HEADER}files:\n{}- {{path: /srv/app/shape, content: \"old\\n\"}}", files("old")));
    vm.power_on(&[]);
    vm.settle();
    let before = vm.ask(LOOK);
    let kernel = "cat /proc/sys/vm/swappiness; grep -c '^ip_vs ' /proc/modules || true";
    let hook = format!("hooks: {{pre: [{{name: bad, run: \"({kernel}) >/root/during; false\"}}]}}");
    let usual = vm.ask(kernel);
    let layer = format!("{HEADER}kernel: {{modules: [ip_vs], sysctls: {{vm.swappiness: 7}}}}\n{hook}");
    vm.with_config(&layer, "nodeboot apply $config").exits(1);
    assert_eq!(vm.ask("cat /root/during"), "7\n1");
    assert_eq!(vm.ask(kernel), usual);

    let unit = r#"{name: added.service, enabled: true, content: "[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target"}"#;
    let stub = format!(
        "#!/usr/bin/nodeboot\n{HEADER}units: [{unit}]\nfiles:\n{}- {{path: /srv/app/shape/below, content: new}}",
        files("new")
    );
    vm.aws.put_object("s3://nodes/stub", stub + "\nhooks: {pre: [{name: slow, run: touch /run/begun; sleep 999}]}");

    vm.ask(
        "systemd-run --quiet --property=EnvironmentFile=/etc/rig.env nodeboot apply s3://nodes/stub
        until test -e /run/begun; do sleep 0.2; done",
    );
    assert!(vm.ask(LOOK).ends_with("directory\nactive"));
    vm.cut_power();
    vm.aws.delete_object("s3://nodes/stub");
    vm.power_on(&[]);
    vm.settle();

    vm.ask("while systemctl is-active --quiet added; do sleep 0.2; done");
    assert_eq!(vm.ask(LOOK), before);
    vm.sh("nodeboot status; nodeboot plan --check --prune; nodeboot history").succeeds().prints("failed: interrupted");
}
