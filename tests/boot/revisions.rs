//! A live node goes from one revision to the next, and back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nodeboot_testkit::Reply;

use crate::eks::{eks_image, joined};
use crate::rig::{HEADER, Rig, pki};
use crate::stock_image::{bake_nodeadm, beside_node_config, pack};

const FILES: &str = "cat /etc/app/key /run/app/plain; ls /etc/app";

#[test]
fn a_stock_node_takes_a_stub_undoes_a_bad_one_and_rolls_back() {
    let (rig, _webhook) = eks_image(Rig::without_agent(), "rig");
    bake_nodeadm(&rig);
    let packed = |word: &str, kubelet: &str| {
        let files = format!(
            "[{{path: /etc/app/key, content: 'key-{word} ', secret: true}}, {{path: /run/app/plain, content: '{word} '}}, \
              {{path: /etc/app/{word}, content: a}}]"
        );
        let fields = format!("files: {files}\nkubelet: {{config: {{maxPods: 110}}, flags: {{{kubelet}}}}}\n");
        pack(&rig, &fields, &["--partial", "--key", "alias/nodes", "--revision", word])
    };
    let apply = |user_data: String| {
        rig.aws.put_object("s3://nodes/user-data", user_data);
        rig.sh("nodeboot apply s3://nodes/user-data")
    };
    let outage = Arc::new(AtomicBool::new(false));
    let outage_for_aws = outage.clone();
    rig.aws.intercept(move |request, next| {
        if outage_for_aws.load(Ordering::SeqCst) && ["s3", "kms"].contains(&request.service()) {
            Reply::reset()
        } else {
            next()
        }
    });
    // The node has this revision's files, and has them again after a reboot that asks nothing of AWS but metadata.
    let is_ready_with = |word: &str| {
        let sorted_listing = if word < "key" { format!("{word}\nkey\n") } else { format!("key\n{word}\n") };
        let expected = format!("key-{word} {word} {sorted_listing}");
        assert_eq!(rig.sh(FILES).stdout, expected);
        outage.store(true, Ordering::SeqCst);
        let asked = || rig.aws.log().iter().filter(|exchange| exchange.request.service() != "imds").count();
        let before = asked();
        rig.reboot();
        assert_eq!(joined(&rig)["status"]["capacity"]["pods"], "17", "the NodeConfig keeps its rank");
        assert_eq!(rig.sh(FILES).stdout, expected);
        assert_eq!(rig.status()["configRevision"], word);
        assert_eq!(asked(), before);
        outage.store(false, Ordering::SeqCst);
    };
    rig.boot(beside_node_config(&packed("first", ""), false));
    joined(&rig);

    apply(packed("second", "v: 2")).succeeds().never_shows("another agent");
    rig.sh("grep -qa -- --v=2 /proc/$(systemctl show -P MainPID kubelet)/cmdline").succeeds();
    rig.sh("grep -r key-first /etc /var/lib/nodeboot").exits(1);
    is_ready_with("second");

    apply(packed("bad", "client-ca-file: /absent"))
        .exits(1)
        .says("client CA file")
        .says("kubelet is running with them");
    rig.sh("nodeboot status").succeeds().prints("the last apply, of bad: failed");
    is_ready_with("second");

    rig.sh("nodeboot rollback").succeeds();
    rig.sh("grep -qa -- --v=2 /proc/$(systemctl show -P MainPID kubelet)/cmdline").exits(1);
    is_ready_with("first");
    let history = rig.sh("nodeboot history | awk 'NR > 1 {print $1, $3, $5}'").stdout;
    assert_eq!(history, "1 first superseded\n2 second superseded\n3 bad failed:\n4 first current\n");
}

#[test]
fn units_accounts_and_authorities_go_back_after_a_failure_and_after_a_kill() {
    let rig = Rig::new();
    let unit = |name: &str, word: &str| {
        format!(
            r#"{{name: {name}.service, start: true, content: "[Service]\nEnvironment=WORD={word}\nExecStart=/bin/sleep 999"}}"#
        )
    };
    rig.boot(format!("{HEADER}{}units: [{}, {}]", rig.bake_cluster(), unit("app", "old"), unit("stopped", "old")));
    rig.joined();
    let authority = serde_json::json!(pki("ca.crt"));
    let units = format!("[{}, {}, {{name: stopped.service, mask: true}}]", unit("app", "new"), unit("added", "new"));
    let apply_with_hook = |hook: &str| {
        let fields = format!(
            "units: {units}\ntrust: [{{name: corp, content: {authority}}}]\n\
             users: [{{name: ops}}]\nhooks: {{post: [{{name: last, run: '/usr/bin/look >/root/during; {hook}'}}]}}"
        );
        rig.aws.put_object("s3://nodes/layer.yaml", format!("{HEADER}{fields}"));
        rig.sh("nodeboot apply --config s3://nodes/layer.yaml")
    };
    let look = "#!/bin/sh
        grep -ao 'WORD=[a-z]*' /proc/$(systemctl show -P MainPID app)/environ
        systemctl is-active added stopped containerd kubelet
        grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; grep -c ^ops: /etc/passwd; true";
    rig.sh(&format!("cat >/usr/bin/look <<'END'\n{look}\nEND\nchmod +x /usr/bin/look")).succeeds();
    let before = rig.sh("look").stdout;
    let kubelet = rig.unit("kubelet", "MainPID");

    apply_with_hook("false")
        .exits(1)
        .says("The earlier files are back")
        .says("Not undone: whatever the post hooks did");
    let during = rig.read("/root/during");
    let differing = Vec::from_iter(before.lines().zip(during.lines()).map(|(before, during)| before != during));
    // Every line that `look` prints has changed, except those of containerd and kubelet.
    assert_eq!(differing, [true, true, true, false, false, true, true], "{before}\n{during}");
    assert_eq!(rig.sh("look").stdout, before);

    assert_ne!(apply_with_hook("kill -9 $PPID").code, 0);
    assert_eq!(rig.sh("look").stdout, during);
    rig.sh("nodeboot apply").succeeds().says("was cut short").says("0 changes");
    assert_eq!(rig.sh("look").stdout, before);
    assert_eq!(rig.unit("kubelet", "MainPID"), kubelet);
}
