//! Seeded configs and starting trees. They draw on few names, so that they often meet.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};

use nodeboot_testkit::{Tree, base64, gzip, sha256, sha512};
use serde_json::{Value, json};

use crate::dice::Dice;

const DIRECTORIES: [&str; 4] = ["/d", "/d/sub", "/e", "/e/deep/er"];
const PARENTS: [&str; 7] = ["", "/d", "/d", "/d/sub", "/e", "/e/deep/er", "/via"];
const NAMES: [&str; 3] = ["f", "g", "h i"];
const UNITS: [&str; 3] = ["a.service", "b.timer", "image.service"];
const UNIT_TEXTS: [&str; 4] = [
    "[Unit]\nDescription=a \\\n b\n[Install]\nWantedBy=multi-user.target\n",
    "# note\n[Install]\nRequiredBy=kubelet.service x.target",
    "[Unit]\n",
    "",
];

fn file_path(dice: &mut Dice) -> String {
    format!("{}/{}", dice.pick(&PARENTS), dice.pick(&NAMES))
}

pub fn tree(dice: &mut Dice, root: &Tree) {
    root.write("/usr/lib/systemd/system/image.service", "[Install]\nWantedBy=multi-user.target\n");
    let units = root.path("/etc/systemd/system");
    fs::create_dir_all(units.join("multi-user.target.wants")).unwrap();
    root.write("/etc/systemd/system/multi-user.target.wants/keeps-the-folder", "");
    match dice.below(4) {
        0 => symlink("/dev/null", units.join("image.service")).unwrap(),
        1 => symlink("/usr/lib/systemd/system/image.service", units.join("multi-user.target.wants/image.service"))
            .unwrap(),
        _ => {}
    }
    for _ in 0..dice.below(9) {
        let kind = dice.below(6);
        let name = if kind == 0 { dice.pick(&DIRECTORIES).into() } else { file_path(dice).replace("/via", "") };
        let path = root.path(&name);
        if fs::create_dir_all(path.parent().unwrap()).is_err() || path.symlink_metadata().is_ok() {
            continue;
        }
        match kind {
            0 | 1 => fs::create_dir(&path).unwrap(),
            2 => symlink(dice.pick(&["f", "/d/g", "nowhere"]), &path).unwrap(),
            _ => fs::write(&path, "from the image\n").unwrap(),
        }
        lchown(&path, Some(dice.pick(&[0, 7])), Some(dice.pick(&[0, 8]))).unwrap();
        if kind != 2 {
            fs::set_permissions(&path, fs::Permissions::from_mode(dice.pick(&[0o755, 0o700, 0o640]))).unwrap();
        }
    }
    if dice.chance(70) {
        symlink(dice.pick(&["d", "/d/sub", "/e", "../../e", "/elsewhere"]), root.path("/via")).unwrap();
    }
}

pub fn config(dice: &mut Dice) -> Value {
    nested(dice, 0)
}

fn nested(dice: &mut Dice, depth: usize) -> Value {
    let child =
        |dice: &mut Dice| json!({"source": format!("data:;base64,{}", base64(nested(dice, depth + 1).to_string()))});
    let references = match dice.below(10 + depth * 20) {
        0 => json!({"replace": child(dice)}),
        1..=4 => json!({"merge": dice.list(2, "source", child)}),
        _ => json!({}),
    };
    let minor = dice.below(4);
    json!({
        "ignition": {"version": format!("3.{minor}.0"), "config": references},
        "storage": {
            "files": dice.list(3, "path", |dice| file(dice, minor)),
            "directories": dice.list(2, "path", directory),
            "links": dice.list(2, "path", link),
        },
        "systemd": {"units": dice.list(2, "name", unit)},
    })
}

fn node(dice: &mut Dice, path: String) -> Value {
    let path = if dice.chance(1) { dice.pick(&["d/f", "/d//f", "/d/../f", "/d/"]).into() } else { path };
    let owner = |dice: &mut Dice| json!({"id": dice.maybe(25, &[0, 11, 12])});
    json!({"path": path, "user": owner(dice), "group": owner(dice), "overwrite": dice.maybe(50, &[true, true, true, false])})
}

fn mode(dice: &mut Dice) -> Value {
    if dice.chance(1) { 4096.into() } else { dice.maybe(60, &[0, 0o600, 0o755, 0o4755, 0o1777]) }
}

fn file(dice: &mut Dice, minor: usize) -> Value {
    let path = if dice.chance(3) { dice.pick(&DIRECTORIES).into() } else { file_path(dice) };
    let mut file = node(dice, path);
    file["mode"] = mode(dice);
    if dice.chance(if file["overwrite"] == true { 98 } else { 50 }) {
        file["contents"] = resource(dice, minor);
    }
    file["append"] = (0..dice.pick(&[0, 0, 1, 2])).map(|_| resource(dice, minor)).collect();
    file
}

fn resource(dice: &mut Dice, minor: usize) -> Value {
    let (text, escaped) = dice.pick(&[("", ""), ("a+b c\n", "a+b%20c%0A"), ("é?", "%C3%A9?")]);
    let mut resource = match dice.below(3) {
        _ if dice.chance(2) => {
            json!({"source": dice.pick(&["", "data:,a b", "data:;base64,aGk", "data:foo/bar,a", "ftp://h/a"])})
        }
        0 => json!({"source": format!("data:,{escaped}")}),
        1 => json!({"source": format!("data:text/plain;charset=utf-8;base64,{}", base64(text)), "compression": ""}),
        _ => json!({"source": format!("data:;base64,{}", base64(gzip(text))), "compression": "gzip"}),
    };
    let hashed = if dice.chance(3) { "other" } else { text };
    let hashes = [format!("sha512-{}", sha512(hashed)), format!("sha256-{}", sha256(hashed))];
    let known = if minor > 0 || dice.chance(10) { 2 } else { 1 };
    resource["verification"] = json!({"hash": dice.maybe(20, &hashes[..known])});
    resource
}

fn directory(dice: &mut Dice) -> Value {
    let path = if dice.chance(15) { file_path(dice) } else { dice.pick(&DIRECTORIES).into() };
    let mut directory = node(dice, path);
    directory["mode"] = mode(dice);
    directory
}

fn link(dice: &mut Dice) -> Value {
    let path = file_path(dice);
    let mut link = node(dice, path);
    link["hard"] = dice.maybe(40, &[true, true, false]);
    let target = if link["hard"] == true { file_path(dice) } else { dice.pick(&["f", "/d/g", "nowhere"]).into() };
    link["target"] = target.into();
    if link["target"] == link["path"] {
        link["target"] = "nowhere".into();
    }
    // Ignition 2.14 gives a new symbolic link the owner of its target; the spec, and the agent, give it root.
    if link["target"] != "nowhere" {
        link["user"] = json!({"id": dice.pick(&[0, 11])});
        link["group"] = json!({"id": dice.pick(&[0, 12])});
    }
    link
}

fn unit(dice: &mut Dice) -> Value {
    let text = |dice: &mut Dice| {
        if dice.chance(2) { dice.maybe(100, &["[Unit", "[Unit]\nword\n"]) } else { dice.maybe(70, &UNIT_TEXTS) }
    };
    let dropin = |dice: &mut Dice| json!({"name": dice.pick(&["1.conf", "2.conf"]), "contents": dice.maybe(80, &["[Unit]\nA=b\n", ""])});
    json!({
        "name": if dice.chance(1) { "no-suffix" } else { dice.pick(&UNITS) },
        "contents": text(dice),
        "dropins": dice.list(2, "name", dropin),
        "enabled": dice.maybe(60, &[true, true, false]),
        "mask": dice.maybe(25, &[true, false]),
    })
}
