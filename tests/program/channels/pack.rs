//! `pack --channel`, and the other commands of a workstation.

use std::sync::atomic::{AtomicBool, Ordering};

use nodeboot_testkit::fleet::document;
use nodeboot_testkit::{Agent, Reply, executable_for};

use super::{CHANNEL, PACK, SIGNED, Site, word};
use crate::{BINARY, HEADER};

#[test]
fn the_first_revision_is_current_and_later_ones_are_staged_behind_the_same_stub() {
    let site = Site::with_nodes(0);
    let stub = site.aws.instance().user_data.unwrap();
    let first = site.object();
    site.pack("one").says("one is current");
    assert!(site.object() == first, "the same revision is not written again");

    let serial = site.contents()["serial"].as_u64();
    assert_eq!(site.pack("two").says("two is staged, and one stays current").stdout.as_bytes(), stub);
    assert!(site.contents()["serial"].as_u64() > serial);
    assert_eq!((site.revisions(), word(&site.launch())), ("- one two".into(), "one".into()));
    site.pack("one");
    assert_eq!(site.revisions(), "- one -");

    site.release("three");
    assert_eq!((site.revisions(), word(&site.launch())), ("one three -".into(), "three".into()));
    assert!(site.aws.requests("ssm").is_empty());
}

#[test]
fn a_loader_and_its_report_do_not_change_with_the_revision() {
    let site = Site::with_nodes(0);
    site.workstation.work.write("agent", executable_for("x86_64"));
    for provisioner in ["cloud-init", "ignition"] {
        let [two, three] = ["two", "three"].map(|word| {
            let document = document(word) + "report: [{type: s3, url: 's3://nodes/status/{{ instance.id }}.json'}]\n";
            let options = [&SIGNED[..], &["--agent", "agent", "--for", provisioner]].concat();
            site.pack_with(&document, &options).succeeds().stdout
        });
        assert_eq!(two, three);
    }
}

#[test]
fn a_dry_run_and_a_mistake_change_nothing() {
    let site = Site::with_nodes(0);
    let before = site.aws.objects();
    let two = document("two");
    let stub = String::from_utf8(site.aws.instance().user_data.unwrap()).unwrap();
    let signed_by = |keys: &[&str]| {
        let options = keys.iter().flat_map(|key| ["--sign", key]).chain(["--channel", "workers"]);
        site.pack_with(&two, &Vec::from_iter(options))
    };

    site.pack_with(&two, &[&SIGNED[..], &["--dry-run"]].concat()).succeeds().says("two would be staged").prints(&stub);
    signed_by(&[]).exits(2).says("--sign");
    signed_by(&["alias/nodes"]).exits(1).says("ECC_NIST_P256");
    signed_by(&["another"]).exits(1).says("--sign NEW --sign OLD");
    signed_by(&["release", "second", "third"]).exits(2).says("two for a rotation");
    site.pack_with(&two, &["--channel", "../up", "--sign", "release"]).exits(2);
    site.pack_with(&stub, &SIGNED).exits(2).says("only a stub has a `channel`");
    site.pack_with("#cloud-config\n", &SIGNED).exits(2).says("leave out --channel");
    assert!(site.aws.objects() == before);
}

#[test]
fn a_second_key_takes_over_without_a_change_to_the_stub() {
    let site = Site::with_nodes(1);
    let signed = |word, first, second| {
        let options = ["--channel", "workers", "--sign", first, "--sign", second];
        site.pack_with(&document(word), &options).succeeds().stdout
    };
    let both = signed("one", "release", "next");
    site.nodes[0].run_with_input(&["apply", "--config", "-"], &both).succeeds();
    let has_only_the_old_key = site.launch();

    assert_eq!(signed("two", "next", "release"), both);
    site.roll_out(&[]).succeeds();

    assert_eq!(site.words(), "two");
    has_only_the_old_key.run(&["apply"]).exits(1).says("another key");
}

#[test]
fn a_write_that_another_comes_between_loses_neither() {
    let site = Site::with_nodes(0);
    site.pack("two");
    let other = Agent::new(BINARY, &site.aws).with_credentials();
    let is_first = AtomicBool::new(true);
    site.aws.intercept(move |request, next| {
        if request.operation() == "Sign" && is_first.swap(false, Ordering::SeqCst) {
            other.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
        }
        next()
    });
    site.pack("three");
    assert_eq!(site.revisions(), "one two three");
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() {
    let site = Site::with_nodes(0);
    let is_first = AtomicBool::new(true);
    site.release("two");
    site.aws.intercept(move |request, next| {
        let reply = next();
        if request.header("if-match").is_some() && is_first.swap(false, Ordering::SeqCst) {
            Reply::reset()
        } else {
            reply
        }
    });
    site.workstation.run(&["rollout", CHANNEL, "--new-nodes-only", "--back"]).succeeds();
    assert_eq!(site.revisions(), "two one -");
    assert_eq!(site.contents()["ancestors"].as_array().unwrap().len(), 3);
}

#[test]
fn the_policy_covers_the_channel_and_each_of_its_revisions() {
    let site = Site::with_nodes(0);
    let with_secret = |word: &str| document(word) + &format!("vars: {{token: {{source: 'ssm:///{word}'}}}}\n");
    for word in ["before", "now"] {
        site.pack_with(&with_secret(word), &SIGNED).succeeds();
        site.workstation.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
    }
    let stub = site.pack_with(&with_secret("staged"), &SIGNED).succeeds().stdout;

    let policy = site.workstation.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().json();

    let resources = |action: &str| {
        let statements = policy["Statement"].as_array().unwrap();
        statements.iter().find(|statement| statement["Action"] == action).unwrap()["Resource"].to_string()
    };
    let objects = r#"["arn:aws:s3:::nodes/prod/channels/workers","arn:aws:s3:::nodes/prod/workers/sha256/*"]"#;
    assert_eq!(resources("s3:GetObject"), objects);
    assert!(["before", "now", "staged"].iter().all(|word| resources("ssm:GetParameter").contains(word)), "{policy}");
    assert!(!policy.to_string().contains("key/release"));
    site.workstation.run_with_input(&["show", "-"], &stub).succeeds().prints("revision: now").never_shows("channel:");
}

#[test]
fn a_wrong_section_is_refused_offline() {
    let site = Site::with_nodes(0);
    let stub = site.workstation.run(&[&PACK[..], &SIGNED].concat()).stdout;
    let offline = Agent::offline(BINARY);
    let validate = |text: &str| offline.run_with_input(&["validate", "-"], text);
    let key = stub.lines().last().unwrap();

    validate(&stub).succeeds().never_shows("warning");
    validate(&stub.replace(CHANNEL, "https://example.com/a")).exits(2).says("this is not a channel");
    validate(&stub.replace(CHANNEL, &format!("{CHANNEL}?versionId=1"))).exits(2).says("this is not a channel");
    validate(&stub.replace("MFkw", "")).exits(2).says("not a public P-256 key");
    validate(&stub.replace(key, "    []")).exits(2).says("one public key");
    validate(&format!("{stub}---\n{stub}")).exits(2).says("follows one channel");
    offline.work.write("stub.yaml", &stub);
    validate(&format!("{HEADER}include: [{{source: stub.yaml}}]")).exits(2).says("move it to the user data");
}
