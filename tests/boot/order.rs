//! What runs when: cloud-init's scripts, hooks, delivered units and kubelet.

use nodeboot_testkit::scripts;

use crate::rig::{HEADER, Rig};

#[test]
fn script_parts_run_on_their_side_of_kubelet_and_find_the_files() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");
    let stub = format!(
        "{HEADER}{}
files: [{{path: /etc/word, content: first}}]
hooks: {{pre: [{{name: pre, run: note pre, when: boot}}], post: [{{name: post, run: note post}}]}}",
        rig.bake_cluster()
    );

    rig.boot(scripts(&["#!/bin/sh\nword=$(cat /etc/word); sleep 2; note $word", &stub, "#!/bin/sh\nnote last"]));

    rig.joined();
    let mut notes = vec!["first before kubelet", "pre before kubelet", "post after kubelet", "last after kubelet"];
    assert_eq!(rig.notes(), notes);

    // cloud-init runs no part a second time, so the agent must not wait for it to reach the stub.
    rig.reboot();

    rig.joined();
    notes.push("pre before kubelet");
    assert_eq!(rig.notes(), notes);
}

const UNITS: &str = r#"
units:
  - name: needed.service
    enabled: true
    content: |
      [Unit]
      Before=kubelet.service
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      ExecStart=/bin/sh -c "sleep 2; note needed"
      [Install]
      RequiredBy=kubelet.service
  - name: audit.service
    enabled: true
    content: &daemon |
      [Service]
      ExecStart=/bin/sleep infinity
      [Install]
      WantedBy=multi-user.target
  - {name: later.service, enabled: true, start: false, content: *daemon}
"#;

#[test]
fn delivered_units_start_and_one_that_kubelet_requires_runs_first() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");

    rig.boot(format!("{HEADER}{}{UNITS}", rig.bake_cluster()));

    rig.joined();
    assert_eq!(rig.notes(), ["needed before kubelet"]);
    assert_eq!(rig.unit("audit", "ActiveState"), "active");
    assert_eq!(rig.unit("later", "ActiveState"), "inactive");

    rig.reboot();

    rig.joined();
    assert_eq!(rig.notes(), ["needed before kubelet"; 2]);
    assert_eq!(rig.unit("later", "ActiveState"), "active");
}

// Two of the agent's `MESSAGE_ID`s in the journal.
const HOOK_OUTPUT: &str = "c84e15b9d7a3420cb6f05e9a2d13c7f8";
const BOOT_SUCCEEDED: &str = "e3b75a2c19f04d86bc48a0d7f52e9163";

const HOOKS: &str = r#"
hooks:
  pre:
    - name: daemon
      run: |
        while sleep 0.1; do echo still here; echo >>/run/beats; done &
    - name: gate
      run: |
        echo waiting at the gate
        touch /run/waiting
        until [ -e /run/go ]; do sleep 0.1; done
"#;

#[test]
fn a_boot_shows_where_it_is_and_a_hooks_daemon_outlives_it() {
    let rig = Rig::new();
    rig.aws.set_user_data(format!("{HEADER}{}{HOOKS}", rig.bake_cluster()));

    rig.power_on();

    rig.wait_for("test -e /run/waiting");
    let shown = rig.unit("nodeboot", "StatusText");
    assert!(shown.contains("pre"), "{shown}");
    assert_eq!(rig.status()["state"], "running");
    rig.wait_for(&format!("journalctl MESSAGE_ID={HOOK_OUTPUT} HOOK=gate | grep -q 'waiting at the gate'"));
    rig.sh("touch /run/go; nodeboot status --wait").succeeds();
    rig.settle();
    rig.joined();
    let verdict = rig.sh(&format!("journalctl --output=cat MESSAGE_ID={BOOT_SUCCEEDED}")).prints("succeeded").stdout;
    assert!(rig.console().contains(&format!("nodeboot: {}", verdict.trim_end())), "{}", rig.console());
    rig.sh("rm /run/beats").succeeds();
    rig.wait_for("test $(wc -l </run/beats) -ge 5");
}
