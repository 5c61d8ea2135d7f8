//! What a node takes from its channel, and when.

use nodeboot_testkit::fleet::document;
use nodeboot_testkit::{Agent, mime};

use super::{CHANNEL, SIGNED, Site, word};
use crate::{HEADER, power_cycle};

/// The revisions whose own file is on the node. After a prune there is only one.
fn revisions_with_files(node: &Agent) -> Vec<String> {
    let files = node.root.files().into_iter();
    files.filter_map(|path| path.strip_prefix("/etc/app/only-").map(String::from)).collect()
}

#[test]
fn apply_takes_the_current_revision_and_prunes_and_a_reboot_takes_none() {
    let site = Site::with_nodes(1);
    let node = &site.nodes[0];
    site.pack("two");
    node.run(&["apply"]).succeeds().says("0 changes");
    site.release("two");

    let requests_before = site.aws.requests("s3").len();
    power_cycle(node);
    node.run(&["run"]).succeeds();
    assert_eq!((word(node), site.aws.requests("s3").len()), ("one".into(), requests_before));

    node.run(&["plan"]).succeeds().prints("- file /etc/app/only-one");
    node.run(&["apply"]).succeeds();
    assert_eq!((revisions_with_files(node), &node.status()["configRevision"]), (vec!["two".into()], &"two".into()));

    site.aws.delete_object(CHANNEL);
    node.run(&["rollback"]).succeeds();
    assert_eq!(revisions_with_files(node), ["one"]);
    node.run(&["apply"]).exits(1).says("there is no channel");
}

#[test]
fn a_start_as_another_type_keeps_its_revision() {
    let site = Site::with_nodes(0);
    let sized = |word| document(word) + "directories: [{path: /large, if: 'instance.type == \"m5.xlarge\"'}]\n";
    site.pack_with(&sized("two"), &SIGNED).succeeds();
    site.workstation.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
    let node = site.launch();
    site.release("three");

    site.aws.edit_instance(|instance| instance.instance_type = "m5.xlarge".into());
    power_cycle(&node);
    node.run(&["run"]).succeeds();

    assert!(node.root.exists("/large") && word(&node) == "two");
}

#[test]
fn a_pinned_node_joins_a_channel_by_apply_and_a_node_config_keeps_its_rank() {
    let site = Site::with_nodes(0);
    let pods = |word| document(word) + "kubelet: {config: {maxPods: 110}}\n";
    let pinned = site.pack_with(&pods("pinned"), &["--partial"]).succeeds().stdout;
    let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:
  cluster: {name: prod, apiServerEndpoint: 'https://api.example', certificateAuthority: Q0EK, cidr: 10.100.0.0/16}
  kubelet: {config: {maxPods: 17}}\n";
    site.aws.set_user_data(mime(&[("text/x-shellscript", &pinned), ("application/node.eks.aws", node_config)]));
    let node = site.launch();
    site.fleet.add_node(0, &node);
    let stub = site.pack_with(&pods("two"), &[&SIGNED[..], &["--partial"]].concat()).succeeds().stdout;
    site.roll_out(&[]).exits(1).prints("none follows this channel");

    node.run_with_input(&["apply", "-"], stub).succeeds();
    site.roll_out(&[]).succeeds();

    assert_eq!(revisions_with_files(&node), ["two"]);
    assert_eq!(node.root.files_containing("\"maxPods\": 110"), [""; 0]);
    assert_ne!(node.root.files_containing("\"maxPods\": 17"), [""; 0]);
}

#[test]
fn a_layer_outlasts_a_rollout_which_names_it() {
    let site = Site::with_nodes(1);
    let layer = format!("{HEADER}files: [{{path: /etc/hotfix, content: a}}]");
    site.nodes[0].run_with_input(&["apply", "--config", "-"], layer).succeeds();
    site.pack("two");
    site.roll_out(&[]).succeeds().prints("updated: keeps the layer");
    assert!(site.nodes[0].root.exists("/etc/hotfix") && site.words() == "two");
}
