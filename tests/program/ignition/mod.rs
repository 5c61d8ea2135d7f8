//! Ignition configs, from user data to the tree. tests/peers compares spec 3 with Ignition itself.

mod sources;
mod versions;

use std::path::PathBuf;

use nodeboot_testkit::{Entry, base64, gzip, sha256};
use serde_json::{Value, json};

use versions::for_specs;

fn data(text: impl AsRef<[u8]>) -> Value {
    json!({"source": format!("data:text/plain;charset=utf-8;base64,{}", base64(text)), "verification": {}})
}

fn file(path: &str, text: &str) -> Value {
    json!({"path": path, "mode": 0o644, "contents": data(text), "user": {}, "group": {}})
}

fn files(files: impl IntoIterator<Item = Value>) -> Value {
    json!({"storage": {"files": files.into_iter().collect::<Value>()}})
}

#[test]
fn files_units_and_users_arrive() {
    for_specs("2.0", "3.6", |node| {
        let unit = "[Service]\nExecStart=/bin/true ${A}\n[Install]\nRequiredBy=kubelet.service\n";
        let outcome = node.boot(json!({
            "storage": {"files": [file("/etc/a b/c", "${kept}\r\n"), {"path": "/empty", "mode": 0o600}]},
            "systemd": {"units": [
                {"name": "a.service", "enabled": true, "contents": unit, "dropins": [{"name": "1.conf", "contents": "[Unit]"}]},
                {"name": "b.service", "mask": true},
            ]},
            "passwd": {
                "groups": [{"name": "ops", "gid": 2000}],
                "users": [{"name": "core", "uid": 2001, "groups": ["ops"], "sshAuthorizedKeys": ["ssh-ed25519 AAAA a"]}],
            },
        }));
        outcome.succeeds().never_shows("warning");
        let root = &node.agent.root;
        assert_eq!((root.read("/etc/a b/c"), root.mode("/etc/a b/c")), ("${kept}\r\n".into(), 0o644));
        assert_eq!((root.read("/empty"), root.mode("/empty")), (String::new(), 0o600));
        assert_eq!(root.read("/etc/systemd/system/a.service"), unit);
        assert_eq!(root.read("/etc/systemd/system/a.service.d/1.conf"), "[Unit]");
        let link = |name: &str| root.entries()[&format!("/etc/systemd/system/{name}")].clone();
        assert_eq!(link("kubelet.service.requires/a.service"), Entry::Link("/etc/systemd/system/a.service".into()));
        assert_eq!(link("b.service"), Entry::Link("/dev/null".into()));
        assert!(
            root.read("/etc/passwd").contains("core:x:2001:") && root.read("/etc/group").contains("ops:x:2000:core")
        );
        assert_eq!(root.read("/home/core/.ssh/authorized_keys"), "ssh-ed25519 AAAA a\n");
    });
}

#[test]
fn directories_and_links_arrive() {
    for_specs("2.1", "3.6", |node| {
        let links = json!([{"path": "/soft", "target": "../x"}, {"path": "/hard", "target": "/f", "hard": true}]);
        let directories = json!([{"path": "/new/d", "mode": 0o1750}]);
        node.boot(json!({"storage": {"files": [file("/f", "f")], "links": links, "directories": directories}}))
            .succeeds();
        let root = &node.agent.root;
        assert_eq!(root.mode("/new/d"), if node.version == "3.6" { 0o1750 } else { 0o750 });
        assert_eq!(root.mode("/new"), if node.is_spec_2() { 0o750 } else { 0o755 });
        assert_eq!(root.entries()["/soft"], Entry::Link(PathBuf::from("../x")));
        root.write("/f", "changed");
        assert_eq!(root.read("/hard"), "changed");
    });
}

#[test]
fn only_spec_2_overwrites_by_default_and_only_spec_3_has_a_default_mode() {
    for_specs("2.0", "3.6", |node| {
        let root = &node.agent.root;
        root.write("/taken", "the image's");
        let bare = json!({"path": "/bare", "contents": data("")});
        let outcome = node.boot(files([bare.clone(), file("/taken", "ours")]));
        if node.is_spec_2() {
            outcome.succeeds().says("/bare has no `mode`");
            assert_eq!((root.read("/taken"), root.mode("/bare")), ("ours".into(), 0));
        } else {
            outcome.exits(1).says("/taken already exists");
            assert_eq!(root.node_entries().into_keys().collect::<Vec<_>>(), ["/taken"]);
            node.boot(files([bare])).succeeds();
            assert_eq!(root.mode("/bare"), 0o644);
        }
    });
}

#[test]
fn only_spec_3_accepts_a_link_that_is_already_there() {
    for_specs("2.1", "3.6", |node| {
        std::os::unix::fs::symlink("x", node.agent.root.path("/l")).unwrap();
        let code = if node.is_spec_2() { 1 } else { 0 };
        node.boot(json!({"storage": {"links": [{"path": "/l", "target": "x"}]}})).exits(code);
    });
}

#[test]
fn a_second_run_neither_trips_over_its_own_files_nor_appends_twice() {
    for_specs("2.2", "3.6", |node| {
        let root = &node.agent.root;
        root.write("/etc/hosts", "127.0.0.1 localhost\n");
        let mut own = file("/own", "1");
        own["overwrite"] = false.into();
        node.boot(json!({
            "storage": {
                "files": [own, {"path": "/etc/hosts", "append": [data("10.0.0.1 a\n")]}, {"path": "/log", "mode": 0o600, "append": [data("x")]}],
                "links": [{"path": "/soft", "target": "own"}, {"path": "/hard", "target": "/own", "hard": true}],
            },
            "passwd": {"groups": [{"name": "g", "gid": 3000}], "users": [{"name": "u", "uid": 3001, "sshAuthorizedKeys": ["k"]}]},
        }))
        .succeeds();
        let without_backups =
            || root.node_entries().into_iter().filter(|(path, _)| !path.ends_with('-')).collect::<Vec<_>>();
        let first = without_backups();
        node.agent.run(&["run", "--force"]).succeeds();
        assert_eq!(without_backups(), first);
        assert_eq!(
            (root.read("/etc/hosts"), root.mode("/etc/hosts")),
            ("127.0.0.1 localhost\n10.0.0.1 a\n".into(), 0o644)
        );
    });
}

#[test]
fn what_needs_an_initramfs_is_refused_by_name() {
    for_specs("2.0", "3.6", |node| {
        let mut body = files([file("/a", "a")]);
        body["storage"]["disks"] = json!([{"device": "/dev/xvdb", "wipeTable": true}]);
        body["storage"]["raid"] = json!([{"name": "md", "level": "raid0"}]);
        node.boot(body).exits(2).says("`storage.disks`").says("`storage.raid`");
        let mut body = files([file("/a", "a")]);
        let partition = "/dev/xvdb1";
        body["storage"]["filesystems"] =
            json!([{"device": partition, "format": "xfs", "mount": {"device": partition, "format": "xfs"}}]);
        node.boot(body).exits(2).says("`storage.filesystems`").says("which is a partition");
        node.boot(files([json!({"path": "/a", "contents": {"source": "tftp://127.0.0.1/a"}})])).exits(2).says("`tftp`");
        assert!(node.agent.root.node_entries().is_empty());
    });
}

#[test]
fn networkd_units_are_files() {
    for_specs("2.2", "2.3", |node| {
        let dropins = json!([{"name": "mtu.conf", "contents": "[Link]\nMTUBytes=9001 %\n"}]);
        node.boot(json!({"networkd": {"units": [{"name": "0.network", "contents": "[Match]\n", "dropins": dropins}]}}))
            .succeeds();
        assert_eq!(node.agent.root.read("/etc/systemd/network/0.network"), "[Match]\n");
        assert_eq!(node.agent.root.read("/etc/systemd/network/0.network.d/mtu.conf"), "[Link]\nMTUBytes=9001 %\n");
    });
}

#[test]
fn a_stub_lays_native_entries_over_a_config_and_decrypts_its_files() {
    for_specs("2.0", "3.6", |node| {
        let ciphertext = base64(node.aws.encrypt("the private key"));
        let config =
            node.config(files([file("/ssl/key.pem.enc", &ciphertext), file("/a", "old"), file("/b", "unwanted")]));
        node.aws.put_object("s3://nodes/worker.ign", config.clone());
        node.aws.set_user_data(format!(
            "apiVersion: nodeboot/v1\nkind: Node\ninclude: [{{source: s3://nodes/worker.ign, sha256: \"{}\"}}]\n\
             decrypt: [/ssl/*.enc]\nfiles: [{{path: /a, content: new}}, {{path: /b, skip: true}}]\n",
            sha256(&config)
        ));
        node.agent.run(&["run"]).succeeds();
        let root = &node.agent.root;
        assert_eq!((root.read("/ssl/key.pem"), root.mode("/ssl/key.pem")), ("the private key".into(), 0o600));
        assert_eq!((root.read("/a"), root.exists("/b")), ("new".into(), false));
    });
}

#[test]
fn a_mode_that_looks_like_octal_stays_with_a_warning() {
    for_specs("2.0", "3.6", |node| {
        let with_mode = |path: &str, mode: u32| json!({"path": path, "mode": mode, "contents": data("")});
        let usual_modes = [420, 384, 256, 288, 292, 416, 448, 493, 511];
        node.boot(files(usual_modes.map(|mode| with_mode(&format!("/{mode}"), mode)))).succeeds().never_shows("octal");

        node.boot(files([with_mode("/a", 644), with_mode("/b", 400)]))
            .succeeds()
            .says("the mode 644 of /a looks like octal, but gives 1204; JSON's numbers are decimal, so for 0644 write 420")
            .says("for 0400 write 256");

        assert_eq!((node.agent.root.mode("/a") & 0o777, node.agent.root.mode("/b")), (0o204, 0o620));
    });
}

#[test]
fn a_childs_plain_file_over_a_gzipped_one_is_named_with_the_way_out() {
    for_specs("3.1", "3.6", |node| {
        let mut packed = json!({"path": "/etc/a", "contents": data(gzip("parent"))});
        packed["contents"]["compression"] = "gzip".into();
        let merged = |child: Value| {
            let mut parent = files([packed.clone()]);
            parent["ignition"] = json!({"config": {"merge": [data(node.config(files([child])))]}});
            node.boot(parent)
        };
        let mut plain = file("/etc/a", "child");
        merged(plain.clone()).exits(2).says("the contents of /etc/a are not gzip").says("`compression: \"\"`");

        plain["contents"]["compression"] = "".into();
        merged(plain).succeeds();

        assert_eq!(node.agent.root.read("/etc/a"), "child");
    });
}
