//! A node fails to join. `doctor` names the cause on the node, and its report still does once the power is cut.

mod faults;

use flate2::read::GzDecoder;
use nodeboot_testkit::aws::INSTANCE_ID;
use nodeboot_testkit::{scripts, wait_until};
use serde_json::Value;

use self::faults::*;
use crate::rig::{REGISTRY, Registry, Rig};

/// The names of the checks that are in that state.
fn checks(doctor: &Value, state: &str) -> Vec<String> {
    let matching = doctor["checks"].as_array().unwrap().iter().filter(|check| check["state"] == state);
    matching.map(|check| check["name"].as_str().unwrap().into()).collect()
}

fn drill(fault: Fault) {
    let rig = Rig::new();
    let (user_data, _kept) = (fault.cause)(&rig);
    rig.aws.set_user_data(user_data);
    rig.power_on();
    await_cause(&rig, &fault);

    let doctor = rig.sh("nodeboot doctor --json").exits(1).json();
    let mut failed = checks(&doctor, "failed");
    // Any fault may fail the `boot` check too.
    if fault.check != "boot" {
        failed.retain(|name| name != "boot");
    }
    assert_eq!(failed, [fault.check], "{doctor:#}");

    rig.cut_power();
    let summary = summary(&rig);
    assert!(summary.starts_with("0 of 1 nodes came up") && summary.contains(fault.words), "{summary}");
}

macro_rules! drills {
    ($($name:ident: $fault:expr,)*) => {$(
        #[test]
        fn $name() {
            drill($fault);
        }
    )*};
}

drills! {
    a_wrong_ca: WRONG_CA,
    no_route: NO_ROUTE,
    no_dns: NO_DNS,
    a_dead_proxy: DEAD_PROXY,
    a_401: UNAUTHORIZED,
    an_expired_certificate: EXPIRED_CERTIFICATE,
    a_wrong_clock: WRONG_CLOCK,
    a_denied_bucket: DENIED_BUCKET,
    a_denied_key: DENIED_KEY,
    a_hung_hook: HUNG_HOOK,
    a_panicking_kubelet: PANIC,
    a_missing_sandbox_image: NO_SANDBOX_IMAGE,
    a_denied_loader: DENIED_LOADER,
}

#[test]
fn a_healthy_node_passes_and_doctor_needs_no_state_and_changes_nothing() {
    let rig = Rig::new();
    let registry = Registry::start();
    registry.push("app", 1);
    rig.bake_pods_on_containerd_2();
    rig.create_pod("app", &format!("{REGISTRY}/app:1"));
    rig.boot(stub(rig.bake_cluster() + "files: [{path: /etc/motd, content: hello}]"));
    rig.joined();
    rig.wait_for_pod("app");
    let launch = Vec::from_iter(stored(&rig)["launch"].as_array().unwrap().iter().map(|phase| phase["name"].clone()));
    assert_eq!(launch, ["ec2", "kernel", "systemd"]);
    // A report at the start, one at the end, and at most one for every ten seconds between them.
    let requests = rig.aws.requests("s3").len();
    let duration_ms = stored(&rig)["durationMs"].as_u64().unwrap() as usize;
    assert!(requests <= 2 + duration_ms / 10_000);
    let files = || rig.sh("find /etc /var/lib/nodeboot /run/nodeboot -printf '%p %C@\n' | sha256sum").succeeds().stdout;
    let before = files();

    let doctor = rig.sh("nodeboot doctor --json").succeeds().json();

    assert_eq!(checks(&doctor, "skipped"), ["dns", "proxy"], "{doctor:#}");
    assert_eq!(files(), before);

    rig.sh("echo edited >/etc/motd; nodeboot doctor")
        .exits(1)
        .prints("1 path changed since the boot, such as /etc/motd");
    rig.sh("mount -t tmpfs -o size=1m none /var/lib/containerd; head -c 1M /dev/zero >/var/lib/containerd/full")
        .succeeds();
    rig.sh("nodeboot doctor; :").prints("/var/lib/containerd has 0% of its space");
    rig.sh("umount /var/lib/containerd; systemctl kill --kill-whom=main --signal=STOP containerd").succeeds();
    let frozen = rig.sh("nodeboot doctor --json").exits(1).json();
    assert!(checks(&frozen, "failed").contains(&"containerd".into()));
    rig.sh("systemctl kill --kill-whom=main --signal=CONT containerd").succeeds();

    let damaged = rig.sh("echo '{' >/var/lib/nodeboot/state.json; nodeboot doctor --json").exits(1).json();
    assert_eq!(checks(&damaged, "failed"), ["drift"], "{damaged:#}");
    let missing = rig.sh("rm -r /var/lib/nodeboot; nodeboot doctor --json").succeeds().json();
    assert!(checks(&missing, "skipped").contains(&"authentication".into()), "{missing:#}");
    assert!(checks(&missing, "passed").contains(&"kubelet".into()), "{missing:#}");
    rig.sh("test -e /var/lib/nodeboot").exits(1);
}

#[test]
fn the_log_and_the_diagnosis_of_a_failure_are_stored_masked() {
    const SECRET: &str = "a-made-up-secret-0123456789";
    let rig = Rig::new();
    rig.aws.put_parameter("/key", SECRET);
    let leak = "echo \"$0 has $(cat /etc/key)\"";
    rig.bake_file(
        "/usr/bin/kubelet",
        format!("#!/bin/sh\n[ $1 != --version ] || exec /usr/lib/rig/kubelet $1\n{leak}\nexit 1"),
    );
    let fields =
        format!("files: [{{path: /etc/key, source: 'ssm:///key'}}]\nhooks: {{pre: [{{name: a, run: '{leak}'}}]}}");

    rig.boot(scripts(&[&format!("#!/bin/sh\n{leak}"), &stub(rig.bake_cluster() + &fields)]));

    let object = rig.aws.object(&format!("s3://b/status/{INSTANCE_ID}.log.gz")).unwrap();
    let log = std::io::read_to_string(GzDecoder::new(&*object)).unwrap();
    let parts = Vec::from_iter(log.split("\n== "));
    let has_masked_secret = Vec::from_iter(parts.iter().map(|part| part.contains(" has [secret]")));
    assert_eq!(has_masked_secret, [true, true, false, true], "{log}");
    assert!(parts[2].contains("containerd successfully booted"), "{log}");
    let report = stored(&rig);
    assert_eq!(report["diagnosis"][0]["name"], "kubelet", "{report:#}");
    assert!(report["diagnosis"][0]["detail"].as_str().unwrap().contains("has [secret]"), "{report:#}");
    assert!(!format!("{log}{report}{}", rig.sh("nodeboot doctor").stdout).contains(SECRET));
}

#[test]
fn a_shutdown_during_the_wait_for_a_cluster_with_another_ca_names_that() {
    let rig = Rig::new();
    rig.aws.set_user_data(stub(with_wrong_ca(&on_eks(&rig))));
    rig.power_on();
    rig.wait_for("nodeboot status | grep -q 'waiting for https'");

    rig.power_off();

    wait_until("the report", || stored(&rig)["state"] == "failed");
    let summary = summary(&rig);
    assert!(summary.contains("failed in cluster: interrupted") && summary.contains(WRONG_CA.words), "{summary}");
    assert!(rig.aws.object(&format!("s3://b/status/{INSTANCE_ID}.log.gz")).is_some());
}
