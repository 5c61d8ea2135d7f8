//! A reboot, a start as another instance type and the way out of a warm pool all go by the current revision.

use nodeboot_testkit::{Aws, wait_until};

use super::{node, reboot_offline, write_layer};
use crate::{HEADER, agent, boot, power_cycle};

const STUB: &str = "include: [{source: s3://nodes/node.yaml}]";

fn configure(aws: &Aws, fields: &str) {
    aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{fields}"));
}

#[test]
fn a_reboot_needs_no_document_for_a_variable_that_is_on_the_disk_anyway() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let hook = "hooks: {pre: [{name: a, run: echo $API_TOKEN >> log, when: boot}]}";
    configure(&aws, &format!("environment: {{default: {{API_TOKEN: hush-old}}}}\n{hook}"));
    boot(&aws, &agent, STUB).succeeds();
    configure(&aws, &format!("environment: {{default: {{API_TOKEN: hush-new}}}}\n{hook}"));

    reboot_offline(&aws, &agent);

    assert_eq!(agent.root.read("/log"), "hush-old\nhush-old\n");
}

#[test]
fn drift_stays_drift_whatever_a_later_boots_hook_touches() {
    let hook = "hooks: {pre: [{name: a, run: 'touch etc/other$RANDOM; chmod 640 etc/changed', when: boot}]}";
    let (aws, agent) =
        node(&format!("files: [{{path: /etc/gone, content: a}}, {{path: /etc/changed, content: a}}]\n{hook}"));
    std::fs::remove_file(agent.root.path("/etc/gone")).unwrap();
    agent.root.write("/etc/changed", "by hand");

    reboot_offline(&aws, &agent);

    agent.run(&["plan", "--check"]).exits(3).prints("+ file /etc/gone").prints("~ file /etc/changed");
    agent.run(&["apply"]).succeeds();
    assert_eq!((agent.root.read("/etc/changed").as_str(), agent.root.mode("/etc/changed")), ("a", 0o640));
}

#[test]
fn a_start_as_another_type_decides_the_conditions_again() {
    let aws = Aws::start();
    let agent = agent(&aws).impatient();
    let on_gpus = "if: 'instance.type.startsWith(\"g5\")'";
    aws.put_object("s3://nodes/driver", "driver\n");
    aws.put_object("s3://nodes/plain", "plain");
    aws.put_object("s3://nodes/corp.pem", crate::trust::authority());
    agent.root.write("/etc/ssl/certs/theirs.pem", "");
    let files = format!("[{{path: /driver, source: driver, {on_gpus}}}, {{path: /plain, source: plain}}]");
    configure(
        &aws,
        &format!(
            "files: {files}\ntrust: [{{name: corp, source: corp.pem}}]\nhooks: {{pre: [{{name: gpu, run: cat driver >> log, {on_gpus}}}]}}"
        ),
    );
    boot(&aws, &agent, STUB).succeeds();
    let before = agent.root.node_entries();
    aws.delete_object("s3://nodes/node.yaml");
    aws.delete_object("s3://nodes/plain");
    let start_as = |name: &str| {
        aws.edit_instance(|instance| instance.instance_type = name.into());
        power_cycle(&agent);
        agent.run(&["run", "--with-hooks"]).succeeds().never_shows("warning");
    };

    start_as("g5.xlarge");
    assert_eq!(agent.root.read("/log"), "driver\n");
    reboot_offline(&aws, &agent);

    start_as("m5.large");
    std::fs::remove_file(agent.root.path("/log")).unwrap();
    assert_eq!(agent.root.node_entries(), before);
}

#[test]
fn a_hook_that_is_taken_out_is_a_change() {
    let (aws, agent) = node("hooks: {pre: [{name: a, run: echo a >> log, when: boot}]}");
    write_layer(&agent, "layer", "hooks: {pre: [{name: a, skip: true}]}");
    agent.run(&["plan", "--check", "--config", "layer"]).exits(3).prints("- pre hook a");

    agent.run(&["apply", "--config", "layer"]).succeeds();

    agent.run(&["plan", "--check"]).succeeds();
    reboot_offline(&aws, &agent);
    assert_eq!(agent.root.read("/log"), "a\n");
}

/// A lifecycle hook, a pre hook that runs `pre`, and a post hook that logs `word` and a secret.
fn warm_pool_fields(pre: &str, word: &str) -> String {
    let post = format!("{{name: post, run: echo {word} $API_TOKEN >> log, env: {{API_TOKEN: hush}}}}");
    format!(
        "report: [{{type: lifecycleHook, hook: launch}}]\nhooks: {{pre: [{{name: pre, run: '{pre}'}}], post: [{post}]}}"
    )
}

#[test]
fn a_node_leaves_a_warm_pool_with_the_hooks_that_were_applied_in_it() {
    let aws = Aws::start();
    let agent = agent(&aws);
    configure(&aws, &warm_pool_fields("true", "old"));
    aws.set_user_data(format!("{HEADER}{STUB}"));
    aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Running"));
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the pool", || aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");

    configure(&aws, &warm_pool_fields("true", "new"));
    agent.run(&["apply", "--with-hooks"]).succeeds().says("left to it");
    assert!(agent.root.exists("/run/nodeboot/hold") && !agent.root.exists("/log"));
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    running.wait().succeeds();

    assert_eq!(agent.root.read("/log"), "new hush\n");
    assert_eq!(agent.status()["lastApply"]["state"], "succeeded");
}

#[test]
fn an_apply_that_mends_a_warm_nodes_boot_leaves_kubelet_held() {
    let aws = Aws::start();
    let agent = agent(&aws);
    configure(&aws, &warm_pool_fields("false", "post"));
    aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Running"));
    boot(&aws, &agent, STUB).exits(1);

    configure(&aws, &warm_pool_fields("true", "post"));
    agent.run(&["apply", "--with-hooks"]).succeeds();

    assert!(agent.root.exists("/run/nodeboot/hold") && !agent.root.exists("/log"));
}
