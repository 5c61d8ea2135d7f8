//! bootstrap.sh's `--kubelet-extra-args`, as the real systemd splits it in the original's unit and in the agent's file.

use nodeboot_testkit::dice::{Dice, seeds};
use nodeboot_testkit::{Agent, base64};

use crate::rig::{ENDPOINT, Rig, pki};

const FLAG: &str = "--provider-id=";
const SEPARATORS: [&str; 8] = [" ", "  ", "\t", " \\\n    ", "\\\n", r"\s", r"\t", r"\x20"];
/// None of these ends a word.
const PIECES: [&str; 24] = [
    "a",
    "b=c,d",
    "<5%%",
    "é",
    "#",
    ";",
    "$HOME",
    "${a}",
    "*",
    "\"\"",
    "\"a b\"",
    "\"a\\\n  b\"",
    "\"#;\"",
    "'a'",
    r#"\"a b\""#,
    r"\'a b\'",
    r"\\ ",
    r"\\\\",
    r#"\\\""#,
    r#""a\\\"b""#,
    r#"\'a"b\'"#,
    r"\x41",
    r"\101",
    r"\u00e9",
];

/// A few flags with random values and separators.
fn random_arguments(dice: &mut Dice) -> String {
    let mut text = String::new();
    for _ in 0..=dice.below(3) {
        text += FLAG;
        for _ in 0..=dice.below(4) {
            text += dice.pick(&PIECES);
        }
        text += dice.pick(&SEPARATORS);
    }
    text + FLAG + "last"
}

#[test]
fn kubelet_gets_the_words_that_systemd_made_for_the_original_script() {
    let rig = Rig::without_agent();
    rig.aws.set_private_dns_name("node");
    let texts = Vec::from_iter(seeds(60).map(|seed| random_arguments(&mut Dice::new(seed))));
    let mut unit = String::from("[Service]\nType=oneshot\nEnvironmentFile=/etc/ours\n");
    let mut environment = String::new();
    for (index, text) in texts.iter().enumerate() {
        let agent = Agent::new(env!("CARGO_BIN_EXE_nodeboot"), &rig.aws);
        let cluster = ["rig", "--apiserver-endpoint", ENDPOINT, "--b64-cluster-ca", &base64(pki("ca.crt"))];
        agent.run(&[&["bootstrap"], &cluster[..], &["--kubelet-extra-args", text]].concat()).succeeds();
        let flags = agent.root.read("/etc/eks/kubelet/environment");
        environment += &format!("{}\n", flags.replace("NODEADM_KUBELET_ARGS", &format!("OURS_{index}")));
        unit += &format!("Environment='THEIRS_{index}={text}'\n");
        unit +=
            &format!("ExecStart=/usr/bin/words theirs $THEIRS_{index}\nExecStart=/usr/bin/words ours $OURS_{index}\n");
    }
    rig.bake_file("/etc/ours", environment);
    rig.bake_file("/etc/systemd/system/words.service", unit);
    rig.bake_file("/usr/bin/words", "#!/bin/sh\nexec >>/run/$1; shift; printf '[%s]' \"$@\"; echo\n");

    rig.boot("");
    rig.sh("systemctl start words").succeeds();

    let theirs = rig.read("/run/theirs");
    let ours = rig.read("/run/ours");
    assert_eq!([theirs.lines().count(), ours.lines().count()], [texts.len(); 2]);
    for ((text, theirs), ours) in texts.iter().zip(theirs.lines()).zip(ours.lines()) {
        // The agent's own flags come first.
        let first_extra = ours.find(&format!("[{FLAG}")).unwrap();
        assert_eq!(&ours[first_extra..], theirs, "{text}");
    }
}
