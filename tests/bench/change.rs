//! A live node takes a changed file and restarts its unit, beside Ansible with a handler.

use std::path::Path;

use nodeboot_testkit::tool;

use crate::boot::baked;
use crate::measure::{Figures, judge, median};
use crate::rig::{HEADER, Rig};

const ROUNDS: usize = 9;
const DOCUMENT: &str = "s3://nodes/node.yaml";
const PROGRAM: &str = "#!/bin/sh -e\ngrep -qv broken $1\ncp $1 /run/app-read\nexec sleep 999\n";
const PLAYBOOK: &str = "
- hosts: localhost
  gather_facts: false
  tasks:
    - copy: {dest: /etc/app.conf, content: '{{ word }}', mode: '0644'}
      notify: app
  handlers:
    - systemd_service: {name: app, state: restarted}
      listen: app
";
/// What the agent does by itself: it sees that the unit stays up for a second.
const VERIFY: &str = "    - shell: sleep 1; systemctl is-active app\n      listen: app\n";
const ANSIBLE: &str = "env LC_ALL=C.UTF-8 PYTHONPATH=/opt/ansible ANSIBLE_PIPELINING=1 \
    python3 -m ansible playbook --inventory localhost, --connection local -e ansible_python_interpreter=/usr/bin/python3";

pub fn beside_ansible(binary: &Path) {
    println!("one file changes on a booted node, and its unit is restarted");
    let rig = baked(binary);
    rig.bake_file("/var/tmp/ansible.tar", std::fs::read(tool("ansible").join("ansible.tar")).unwrap());
    rig.bake_file("/usr/bin/time", std::fs::read(tool("time").join("usr/bin/time")).unwrap());
    rig.bake("tar -C /opt -xf /var/tmp/ansible.tar; chmod +x /usr/bin/time");
    rig.bake_file("/opt/app", PROGRAM);
    rig.bake_file("/root/verified.yaml", format!("{PLAYBOOK}{VERIFY}"));
    rig.bake_file("/root/unverified.yaml", PLAYBOOK);
    let cluster = rig.bake_cluster();
    let publish = |word: &str, label: &str| {
        let unit = r#"{name: app.service, start: true, content: "[Service]\nExecStart=/opt/app /etc/app.conf"}"#;
        let fields = format!(
            "{cluster}files: [{{path: /etc/app.conf, content: {word}}}]\nunits: [{unit}]\nkubelet: {{labels: {{a: {label}}}}}"
        );
        rig.aws.put_object(DOCUMENT, format!("{HEADER}{fields}"));
    };
    publish("first", "first");
    rig.boot(format!("{HEADER}include: [{{source: {DOCUMENT}}}]"));
    rig.joined();

    let has_read = |word: &str| rig.wait_for(&format!("test $(cat /run/app-read) = {word}"));
    let round = |number: usize| {
        let [verified, unverified] = ["verified", "unverified"].map(|book| {
            let figures = measure(&rig, &format!("{ANSIBLE} -e word={book} /root/{book}.yaml"), 0);
            has_read(book);
            figures
        });
        let word = format!("word-{number}");
        publish(&word, "first");
        let ours = measure(&rig, "nodeboot apply", 0);
        has_read(&word);
        publish(&word, "second");
        let label = measure(&rig, "nodeboot apply", 0);
        assert_eq!(rig.ready_node()["metadata"]["labels"]["a"], "second");
        publish(&word, "first");
        rig.sh("nodeboot apply").succeeds();
        publish("broken", "first");
        let undone = measure(&rig, "nodeboot apply", 1);
        rig.sh("systemctl is-active app").succeeds();
        [ours, verified, unverified, label, undone]
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let names = ["nodeboot", "Ansible", "Ansible, unverified", "a label", "a change that is undone"];
    let medians = Vec::from_iter(names.iter().enumerate().map(|(index, name)| {
        let ms = median(rounds.iter().map(|round| round[index].ms));
        let mib = median(rounds.iter().map(|round| round[index].mib));
        println!("{name:<24} {ms:>9.1} ms {mib:>6.1} MiB");
        Figures { ms, mib }
    }));
    judge("share of Ansible's time", medians[0].ms / medians[1].ms, 0.6);
    judge("memory, in MiB", medians[0].mib, 16.0);
}

/// Timed inside the machine, so that entering it does not count.
fn measure(rig: &Rig, command: &str, exit_status: i32) -> Figures {
    let script = format!(
        "sync; status=0; start=$(date +%s%N)
        /usr/bin/time --quiet --format=%M --output=/run/peak {command} </dev/null >&2 || status=$?
        echo $(($(date +%s%N) - start)) $(cat /run/peak); exit $status"
    );
    let printed = rig.sh(&script).exits(exit_status).stdout;
    let (nanoseconds, kib) = printed.trim().split_once(' ').unwrap();
    Figures { ms: nanoseconds.parse::<f64>().unwrap() / 1e6, mib: kib.parse::<f64>().unwrap() / 1024.0 }
}
