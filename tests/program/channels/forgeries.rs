//! What is in the bucket is not what the signer put there.

use nodeboot_testkit::fleet::document;

use super::{CHANNEL, SIGNED, Site, states, word};

#[test]
fn an_object_that_is_altered_or_is_another_channels_or_keys_is_refused_by_all() {
    let site = Site::with_nodes(1);
    site.pack("two");
    let genuine = String::from_utf8(site.object()).unwrap();
    let contents = site.contents();
    let packed = |channel: &str, key: &str| {
        site.aws.delete_object(CHANNEL);
        site.pack_with(&document("foreign"), &["--channel", channel, "--sign", key]).succeeds();
        String::from_utf8(site.aws.object(&CHANNEL.replace("workers", channel)).unwrap()).unwrap()
    };
    let hash = |role: &str| contents[role]["sha256"].as_str().unwrap();
    let by_another_key = packed("workers", "another");
    let without_last_line = genuine.trim_end().rsplit_once('\n').unwrap().0;
    let forgeries = [
        (genuine.replace(hash("current"), hash("staged")), "has been altered"),
        (packed("staging", "release"), "a copy of another channel, s3://nodes/prod/channels/staging"),
        (by_another_key.replace("key/another", "key/release"), "another key"),
        (without_last_line.to_owned() + "\n\n", "has been altered"),
        (genuine.replace("channel/1", "channel/2"), "version 2 of the format"),
        (document("foreign"), "is no channel"),
        (genuine.clone() + &" ".repeat(128 << 10), "past the limit of 128 KiB"),
    ];
    for (forgery, why) in forgeries {
        site.aws.put_object(CHANNEL, forgery.clone());
        let new_node = site.blank();
        new_node.run(&["run", "--with-hooks"]).exits(1).says(why);
        site.nodes[0].run(&["apply", "--with-hooks"]).exits(1).says(why);
        // Neither `rollout` nor `pack` may put a genuine signature on the forgery.
        site.roll_out(&[]).exits(1).says(why);
        site.pack_with(&document("three"), &SIGNED).exits(1).says(why);
        assert!(!new_node.root.exists("/had") && site.nodes[0].root.read("/had") == "one\n");
        assert_eq!(site.object(), forgery.as_bytes());
    }

    // A rollout signs this forgery with the forger's own key, so the node still refuses it.
    site.aws.put_object(CHANNEL, by_another_key);
    site.roll_out(&[]).exits(1).prints("another key");
    assert_eq!(site.words(), "one");
}

#[test]
fn a_document_that_is_swapped_under_a_genuine_channel_is_refused() {
    let site = Site::with_nodes(0);
    site.pack("two");
    let [current, staged] =
        ["current", "staged"].map(|role| site.contents()[role]["source"].as_str().unwrap().to_owned());
    site.aws.put_object(&current, site.aws.object(&staged).unwrap());
    site.blank().run(&["run"]).exits(1).says("does not match its sha256");
}

#[test]
fn an_old_object_is_refused_even_after_a_failed_apply_and_a_rollback() {
    let site = Site::with_nodes(1);
    let node = &site.nodes[0];
    let refuses = |old: &[u8]| {
        let newest = site.object();
        site.aws.put_object(CHANNEL, old);
        node.run(&["apply"]).exits(1).says("which this node has seen");
        node.run(&["run", "--force"]).exits(1).says("which this node has seen");
        site.aws.put_object(CHANNEL, newest);
    };
    let first = site.object();
    site.release("bad");
    node.run(&["apply", "--with-hooks"]).exits(1).says("the app is down");
    refuses(&first);

    let with_the_bad_one = site.object();
    site.release("two");
    node.run(&["apply"]).succeeds();
    node.run(&["rollback"]).succeeds();
    refuses(&with_the_bad_one);
    assert_eq!(word(node), "one");
}

#[test]
fn an_old_object_stays_refused_when_a_rollout_signs_it_anew_until_the_channel_is_made_again() {
    let site = Site::with_nodes(1);
    let old = site.object();
    site.pack("two");
    site.roll_out(&[]).succeeds();
    site.aws.put_object(CHANNEL, old);

    let outcome = site.roll_out(&["--json"]).exits(1).prints("it was made from an object that is older");
    assert_eq!((states(&outcome), site.words()), ("failed".into(), "two".into()));
    assert_eq!(word(&site.launch()), "one", "a new node has nothing to compare it with");

    site.aws.delete_object(CHANNEL);
    site.pack("three");
    site.roll_out(&[]).succeeds();
    assert_eq!(site.words(), "three");
}
