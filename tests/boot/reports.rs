//! Reports, warm pools and the proxy, on a booted machine.

use nodeboot_testkit::aws::INSTANCE_ID;
use nodeboot_testkit::{scripts, wait_until};
use serde_json::Value;

use crate::rig::{HEADER, Rig, SERVICE_CIDR};

const REPORT: &str = "
report:
  - {type: s3, url: 's3://b/status/'}
  - {type: lifecycleHook, hook: launch}
hooks:
  pre: [{name: pre, run: note pre}]
  post: [{name: post, run: note post}]
";

/// The node's last report, which must exist.
fn stored(rig: &Rig) -> Value {
    let object = rig.aws.object(&format!("s3://b/status/{INSTANCE_ID}.json")).unwrap();
    serde_json::from_slice(&object).unwrap()
}

/// Boots into the pool, with kubelet enabled on the image and a slow script after the stub.
fn warmed(target: &str, more: &str) -> Rig {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");
    rig.aws.put_parameter("/password", "first");
    rig.aws.set_lifecycle("Warmed:Pending:Wait", Some(target));
    let stub = format!("{HEADER}{}{REPORT}{more}", rig.bake_cluster());
    rig.aws.set_user_data(scripts(&[&stub, "#!/bin/sh\nsleep 2; note script"]));
    rig.power_on();

    wait_until("the first hook", || rig.aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    assert_eq!(rig.notes(), ["pre before kubelet", "script before kubelet"]);
    rig.wait_for("systemctl is-system-running");
    rig.sh("cloud-init status").prints("status: done");
    rig.sh("systemctl start kubelet; systemctl status nodeboot").prints("warm pool");
    assert_eq!(rig.unit("kubelet", "ActiveState"), "inactive");
    assert_eq!(stored(&rig)["state"], "running");
    rig
}

#[track_caller]
fn is_in_service(rig: &Rig) {
    rig.settle();
    rig.joined();
    assert_eq!(rig.notes()[2..], ["post after kubelet"]);
    assert_eq!(rig.aws.lifecycle_state().unwrap(), "Pending:Proceed");
    assert_eq!(stored(rig)["state"], "succeeded");
}

#[test]
fn a_stopped_warm_instance_joins_only_once_it_is_started_for_service_and_with_the_newest_secret() {
    let rig = warmed("Warmed:Stopped", "files: [{path: /etc/password, source: 'ssm:///password'}]");
    assert_eq!(rig.read("/etc/password"), "first");
    rig.power_off();
    assert_eq!(rig.aws.sent("CompleteLifecycleAction", "LifecycleActionResult"), ["CONTINUE"]);
    assert_eq!(rig.kubectl(&["get", "nodes", "-o", "name"]).succeeds().stdout, "");

    rig.aws.put_parameter("/password", "second");
    rig.aws.set_lifecycle("Pending:Wait", Some("InService"));
    rig.power_on();

    is_in_service(&rig);
    assert_eq!(rig.read("/etc/password"), "second");
    rig.sh("nodeboot status").succeeds();
}

#[test]
fn a_running_warm_instance_joins_without_a_reboot_and_its_daemons_have_the_proxy() {
    let rig = warmed("Warmed:Running", "proxy: {https: 'http://me:p%40ss@127.0.0.1:1', noProxy: [.internal]}");
    // After a restart and a run by hand, an agent must still be waiting for the instance to leave the pool.
    rig.sh("systemctl restart nodeboot; nodeboot run").succeeds().says("warm pool");

    rig.aws.set_lifecycle("Pending:Wait", Some("InService"));

    is_in_service(&rig);
    for unit in ["containerd", "kubelet"] {
        let environment = rig.read(&format!("/proc/{}/environ", rig.unit(unit, "MainPID")));
        assert!(environment.contains("HTTPS_PROXY=http://me:p%40ss@127.0.0.1:1\0"), "{environment}");
        let direct = format!("169.254.169.254,fd00:ec2::254,.internal,{SERVICE_CIDR}\0");
        assert!(environment.contains(&direct), "{environment}");
    }
}

#[test]
fn a_kubelet_that_dies_is_explained_off_the_node() {
    let rig = Rig::new();
    rig.aws.set_lifecycle("Pending:Wait", Some("InService"));

    rig.boot(format!("{HEADER}{}{REPORT}kubelet: {{flags: {{client-ca-file: /absent}}}}", rig.bake_cluster()));

    let error = &stored(&rig)["error"];
    assert_eq!(error["step"], "kubelet");
    assert!(error["message"].as_str().unwrap().contains("unable to load client CA file /absent"), "{error}");
    assert_eq!(rig.aws.sent("CompleteLifecycleAction", "LifecycleActionResult"), ["ABANDON"]);
}

#[test]
fn a_node_that_dies_in_a_hook_is_named_as_unfinished_until_it_comes_up() {
    let rig = Rig::new();
    let hook = "hooks: {pre: [{name: slow, run: 'test -e /once || { touch /once; sync /; sleep 600; }'}]}";
    rig.aws
        .set_user_data(format!("{HEADER}{}report: [{{type: s3, url: 's3://b/status/'}}]\n{hook}", rig.bake_cluster()));
    rig.power_on();
    rig.wait_for("test -e /once");
    wait_until("the first report", || !rig.aws.objects().is_empty());
    rig.cut_power();

    let here = rig.workstation();
    let fleet = || here.run(&["status", "s3://b/status/", "--since", "1h"]).succeeds();
    fleet().prints("0 of 1 nodes came up, 0 failed, 1 unfinished").prints(INSTANCE_ID);

    rig.power_on();
    rig.settle();
    assert_eq!(stored(&rig)["node"], rig.joined()["metadata"]["name"]);
    fleet().prints("1 of 1 nodes came up, 0 failed\n");
}
