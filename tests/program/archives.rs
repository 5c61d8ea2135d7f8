//! `directories[].source`: archives and folders.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use nodeboot_testkit::{Agent, Aws, Entry, Fault, Outcome, Tree, gzip, sha256};
use tar::{Builder, EntryType, Header};

use crate::{HEADER, agent, boot, power_cycle};

/// A tar archive. A member is its name (unchecked), its kind, and its contents or, for a link, its target.
fn archive(members: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for (name, kind, text) in members {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (contents, target) = if is_link { ("", *text) } else { (*text, "") };
        archive.append(&header(name, *kind, target, contents.len() as u64), contents.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn header(name: &str, kind: EntryType, target: &str, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(if kind.is_dir() { 0o755 } else { 0o4644 });
    header.set_size(size);
    header.set_cksum();
    header
}

fn file<'a>(name: &'a str, text: &'a str) -> (&'a str, EntryType, &'a str) {
    (name, EntryType::Regular, text)
}

fn shell(folder: &Tree, script: &str) {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).current_dir(folder.path(""));
    Outcome::of(sh).succeeds();
}

fn entries_below(tree: &Tree, folder: &str) -> Vec<(String, Entry)> {
    Tree::at(tree.path(folder)).entries().into_iter().collect()
}

#[test]
fn members_land_as_tar_itself_puts_them() {
    let aws = Aws::start();
    let workstation = agent(&aws);
    let long = "é".repeat(100);
    let make = format!(
        "mkdir -p in/top/bin in/top/empty in/top/{long}; cd in/top; seq 200000 >bin/large; chmod 755 bin/large; echo a >'a b'
         echo long >{long}/{long}; chmod 640 'a b'; chmod 750 empty; ln bin/large hard; ln -s {long}/{long} soft; ln -s /etc/x far"
    );
    shell(&workstation.work, &make);
    let formats = [("--format=gnu -z", 2), ("--format=pax", 1), ("--format=oldgnu -z", 0)];
    for (number, (options, strip)) in formats.into_iter().enumerate() {
        let unpack = format!("tar -xpf {number}.tar --strip-components={strip} -C {number}");
        shell(&workstation.work, &format!("tar {options} -cf {number}.tar -C in .; mkdir {number}; {unpack}"));
        // As bsdtar pads what it writes to a pipe.
        let bytes = [workstation.work.bytes(&format!("{number}.tar")), vec![0; 3000]].concat();
        let pin = sha256(&bytes);
        let url = aws.put_file("/a.tar", bytes);
        let node = agent(&aws);
        aws.intercept_first(1, "http", |_, next| next().fault(Fault::CutAfter(300_000)));
        let fields =
            format!("directories: [{{path: /opt/a, source: '{url}', sha256: {pin}, stripComponents: {strip}}}]");
        boot(&aws, &node, &fields).succeeds();
        assert!(
            entries_below(&node.root, "/opt/a") == entries_below(&workstation.work, &number.to_string()),
            "{options}"
        );
        let hard = if strip == 2 { "hard" } else { "top/hard" };
        assert_eq!(node.root.path(&format!("/opt/a/{hard}")).metadata().unwrap().nlink(), 2);
        node.run(&["plan", "--check"]).succeeds();
    }
}

#[test]
fn a_bad_archive_is_refused_before_any_change() {
    let aws = Aws::start();
    let good = file("good", "x");
    let whole = archive(&[file("a", &"x".repeat(2000))]);
    let mut wrong_crc = gzip(&whole);
    *wrong_crc.iter_mut().nth_back(6).unwrap() ^= 1;
    let claiming_size = |kind, size| [header("a", kind, "", size).as_bytes(), &[b'a'; 2 << 20][..]].concat();
    let names = Vec::from_iter((0..2100).map(|number| format!("{number}{}", "/a".repeat(47))));
    for (bytes, cause) in [
        (archive(&[good, file("../escaped", "x")]), "`../escaped` would land outside"),
        (archive(&[good, file("a/../../escaped", "x")]), "would land outside"),
        (archive(&[good, file("/escaped", "x")]), "would land outside"),
        (archive(&[("out", EntryType::Symlink, "/etc"), file("out/escaped", "x")]), "below a link"),
        (archive(&[file("out/escaped", "x"), ("out", EntryType::Symlink, "/etc")]), "twice"),
        (archive(&[good, ("hard", EntryType::Link, "../../etc/shadow")]), "not an earlier member"),
        (archive(&[good, ("null", EntryType::Char, "")]), "device node"),
        (archive(&[good, ("pipe", EntryType::Fifo, "")]), "device node"),
        (archive(&[good, file("a\u{1b}[2J", "x")]), "control character"),
        (archive(&[file("linked/escaped", "x")]), "/opt/a/linked"),
        (archive(&Vec::from_iter(names.iter().map(|name| file(name, "")))), "limit of 100000 members"),
        (claiming_size(EntryType::Regular, 17 << 30), "limit of 16 GiB"),
        (claiming_size(EntryType::GNULongName, 1 << 30), "too long"),
        (whole[..1000].into(), "cut short"),
        (whole[..2560].into(), "cut short after one of its members"),
        ([&whole[..3072], &whole[..]].concat(), "goes on after a block of zeros"),
        (gzip(&whole)[..40].into(), "cut short"),
        (wrong_crc, "damaged"),
        ("<html>hunter2".repeat(100).into(), "not a tar archive"),
        (b"\xfd7zXZ\0....".into(), "xz format"),
        (Vec::new(), "is empty"),
    ] {
        // An empty reply counts as one that may have been cut short.
        let agent = if bytes.is_empty() { agent(&aws).impatient() } else { agent(&aws) };
        agent.root.write("/opt/a/kept", "");
        agent.root.write("/etc/shadow", "");
        symlink("/etc", agent.root.path("/opt/a/linked")).unwrap();
        let before = agent.root.node_entries();
        aws.put_object("s3://nodes/a", bytes);
        let fields = "files: [{path: /b, content: b}]\ndirectories: [{path: /opt/a, source: 's3://nodes/a'}]";
        boot(&aws, &agent, fields).exits(1).says(cause).never_shows("hunter2").never_shows("\u{1b}[2J");
        assert_eq!(agent.root.node_entries(), before, "{cause}");
    }
    aws.put_object("s3://nodes/a", whole);
    for (more, cause) in
        [(format!("sha256: {}", sha256("")), "does not match"), ("stripComponents: 1".into(), "leaves none")]
    {
        let agent = agent(&aws);
        boot(&aws, &agent, &format!("directories: [{{path: /a, source: 's3://nodes/a', {more}}}]"))
            .exits(1)
            .says(cause);
        assert!(!agent.root.exists("/a"));
    }
}

#[test]
fn validate_reads_a_local_archive() {
    let agent = Agent::offline(crate::BINARY);
    agent.work.write("bad.tgz", gzip(archive(&[file("../a", "")])));
    agent.work.write("folder/a", "");
    for (fields, cause) in [
        ("source: bad.tgz".into(), "would land outside"),
        ("source: absent/".into(), "absent"),
        (format!("source: folder, sha256: {}", sha256("")), "a folder has no hash"),
        ("source: folder, encrypted: true".into(), "not a ciphertext"),
        ("source: 'http://a/b'".into(), "pin it"),
        ("stripComponents: 1".into(), "no `source`"),
    ] {
        agent.work.write("node.yaml", format!("{HEADER}directories: [{{path: /a, {fields}}}]"));
        agent.run(&["validate", "node.yaml"]).exits(2).says(cause);
    }
}

#[test]
fn members_are_planned_applied_and_pruned_like_files() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let unit = "[Install]\nWantedBy=multi-user.target\n";
    let put = |members: &[_]| aws.put_object("s3://nodes/a", gzip(archive(members)));
    let kept = [file("listed", "theirs"), file("systemd/system/a.service", unit), file("kubernetes/pki/ca.crt", "own")];
    put(&[&kept[..], &[file("old/a", "a"), file("b", "one")]].concat());
    let fields = "directories: [{path: /etc, source: 's3://nodes/a'}]\nfiles: [{path: /etc/listed, content: ours}]\n\
                  units: [{name: a.service, enabled: true}]\n";
    boot(&aws, &agent, &format!("{}{fields}", crate::vars::CLUSTER)).succeeds();
    assert_eq!(["/etc/listed", "/etc/kubernetes/pki/ca.crt"].map(|path| agent.root.read(path)), ["ours", "own"]);
    assert_eq!(agent.root.mode("/etc/b"), 0o644, "no setuid bit");
    assert!(agent.root.exists("/etc/systemd/system/multi-user.target.wants/a.service"));

    put(&[&kept[..], &[file("b", "two")]].concat());
    agent.run(&["plan", "--check"]).exits(3).prints("~ file /etc/b").prints("+two");
    agent.run(&["apply"]).succeeds();
    assert!(agent.root.read("/etc/b") == "two" && agent.root.exists("/etc/old/a"));
    agent.run(&["apply", "--prune"]).succeeds();
    assert!(!agent.root.exists("/etc/old"));
    agent.run(&["plan", "--check", "--prune"]).succeeds();
}

#[test]
fn an_archive_takes_little_memory_however_it_is_made_up() {
    let aws = Aws::start();
    let small = "s".repeat(200_000);
    let large = "l".repeat(100 << 20);
    let names = Vec::from_iter((0..500).map(|number| number.to_string()));
    let members = names.iter().map(|name| file(name, &small)).chain([file("large", &large)]);
    aws.put_object("s3://nodes/a", archive(&Vec::from_iter(members)));
    let agent = agent(&aws).under(&["bash", "-c", r#"ulimit -d 65536 && exec "$0" "$@""#]);
    boot(&aws, &agent, "directories: [{path: /a, source: 's3://nodes/a'}]").succeeds();
    assert!(agent.root.read("/a/499") == small && agent.root.read("/a/large") == large);
}

#[test]
fn pack_archives_a_folder_reproducibly_and_seals_a_secret_one() {
    const KEY: &str = "-----BEGIN PRIVATE KEY-----\nplaintext-of-the-key\n-----END PRIVATE KEY-----\n";
    let aws = Aws::start();
    let new_workstation = |order: [&str; 2], mode, secrecy: &str| {
        let workstation = agent(&aws).with_credentials();
        for name in order {
            let path = workstation.work.write(&format!("tools/{name}"), name);
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
        shell(&workstation.work, &format!("touch -d @{mode} tools/a; ln -s a tools/link"));
        workstation.work.write_executable("tools/run", "true");
        workstation.work.write("pki/sub/key.pem", KEY);
        let secret = |path| format!("{{path: {path}, source: pki/, secret: {secrecy}}}");
        let fields =
            format!("directories: [{{path: /opt/t, source: tools}}, {}, {}]", secret("/etc/pki"), secret("/run/pki"));
        workstation.work.write("node.yaml", format!("{HEADER}{fields}"));
        workstation
    };
    let pack =
        |workstation: Agent| workstation.run(&["pack", "node.yaml", "--to", "s3://nodes/p", "--key", "alias/nodes"]);
    let without_key = ["pack", "node.yaml", "--to", "s3://nodes/p"];
    new_workstation(["a", "b/c"], 0o644, "false")
        .run(&without_key)
        .exits(2)
        .says("its sub/key.pem holds a private key");
    let stub = pack(new_workstation(["a", "b/c"], 0o644, "true")).succeeds().stdout;
    assert_eq!(pack(new_workstation(["b/c", "a"], 0o660, "true")).succeeds().stdout, stub);

    aws.set_user_data(stub);
    let node = agent(&aws);
    let rehearsal = new_workstation(["a", "b/c"], 0o640, "true");
    node.run(&["plan"]).succeeds().never_shows("plaintext-of");
    node.run(&["run"]).succeeds();
    rehearsal.run(&["run", "--config", "node.yaml"]).succeeds();
    assert_eq!(node.root.node_entries(), rehearsal.root.node_entries());
    let holders = ["/etc/pki/sub/key.pem", "/run/pki/sub/key.pem"];
    assert_eq!(["/opt/t/a", "/opt/t/run", holders[0]].map(|path| node.root.mode(path)), [0o644, 0o755, 0o600]);

    power_cycle(&node);
    for url in aws.objects().keys() {
        aws.delete_object(url);
    }
    node.run(&["run"]).succeeds();
    assert_eq!(node.root.files_containing("plaintext-of"), holders);
    node.run(&["clean"]).succeeds();
    assert!(node.root.files_containing("plaintext-of").is_empty());
}

/// Boots with `bytes` as the source of one directory. `entry` is its other fields, and `more` the rest of the document.
fn unpack(aws: &Aws, agent: &Agent, bytes: Vec<u8>, entry: &str, more: &str) -> Outcome {
    aws.put_object("s3://nodes/a", bytes);
    boot(aws, agent, &format!("directories: [{{source: 's3://nodes/a', {entry}}}]\n{more}"))
}

#[test]
fn an_archive_is_unpacked_behind_the_images_links() {
    let aws = Aws::start();
    let image = || {
        let agent = agent(&aws);
        agent.root.write("/usr/bin/sh", "shell");
        agent.root.write("/usr/lib/libc", "");
        symlink("usr/bin", agent.root.path("/bin")).unwrap();
        symlink("lib", agent.root.path("/usr/lib64")).unwrap();
        agent
    };
    for (folder, member, lands) in [("/bin", "runc", "/usr/bin/runc"), ("/usr", "lib64/a", "/usr/lib/a")] {
        let agent = image();
        unpack(&aws, &agent, archive(&[file(member, "new")]), &format!("path: {folder}"), "").succeeds();
        assert_eq!([lands, "/bin/sh"].map(|path| agent.root.read(path)), ["new", "shell"]);
        agent.run(&["plan", "--check", "--prune"]).succeeds();

        aws.set_user_data(HEADER);
        agent.run(&["apply", "--prune"]).succeeds();
        assert!(!agent.root.exists(lands) && agent.root.exists("/bin/sh") && agent.root.exists("/usr/lib64/libc"));
    }
    boot(&aws, &image(), "directories: [{path: /bin}]").exits(1).says("write /usr/bin").never_shows("overwrite");
    boot(&aws, &image(), "files: [{path: /usr, content: a}]").exits(1).says("would delete all that it holds");
}

#[test]
fn a_hard_link_keeps_the_archives_contents_when_its_target_is_replaced() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let members = archive(&[file("b", "theirs"), ("a", EntryType::Link, "b"), ("c", EntryType::Link, "b")]);

    unpack(&aws, &agent, members, "path: /t", "files: [{path: /t/b, content: ours}]").succeeds();

    assert_eq!(["/t/a", "/t/b", "/t/c"].map(|path| agent.root.read(path)), ["theirs", "ours", "theirs"]);
    assert_eq!(agent.root.path("/t/a").metadata().unwrap().nlink(), 2);
}

#[test]
fn folders_that_were_there_stay_as_they_were() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/var/tmp/kept", "");
    agent.root.write("/var/lib/kept", "");
    std::fs::set_permissions(agent.root.path("/var/tmp"), PermissionsExt::from_mode(0o1777)).unwrap();
    let owner = |path: &str| agent.root.path(path).metadata().unwrap().uid();
    let before = owner("/var/lib");
    let members = archive(&[("tmp/", EntryType::Directory, ""), file("tmp/a", ""), file("lib/new/a", "")]);

    unpack(&aws, &agent, members, "path: /var, owner: '1234'", "").succeeds();

    assert_eq!((agent.root.mode("/var/tmp"), owner("/var/lib")), (0o1777, before));
    assert_eq!(owner("/var/lib/new"), if before == 0 { 1234 } else { before });
    agent.run(&["plan", "--check"]).succeeds();
}

#[test]
fn a_pax_attribute_may_hold_line_breaks() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let long = "n".repeat(150);
    let mut builder = Builder::new(Vec::new());
    builder.append(&header("first", EntryType::Regular, "", 1), &b"x"[..]).unwrap();
    for (key, kind) in [("path", EntryType::Regular), ("linkpath", EntryType::Symlink)] {
        builder.append_pax_extensions([("SCHILY.xattr.user.a", &b"a\n"[..]), (key, long.as_bytes())]).unwrap();
        builder.append(&header("short", kind, "cut", 0), &[][..]).unwrap();
    }

    unpack(&aws, &agent, builder.into_inner().unwrap(), "path: /t", "").succeeds();

    assert!(agent.root.path(&format!("/t/{long}")).is_file());
    assert_eq!(agent.root.path("/t/short").read_link().unwrap().to_str(), Some(&*long));
}

#[test]
fn a_member_that_changes_its_kind_is_named() {
    let aws = Aws::start();
    for (old, new) in [("a/b", "a"), ("a", "a/b")] {
        let agent = agent(&aws);
        unpack(&aws, &agent, archive(&[file(old, "")]), "path: /t", "").succeeds();
        aws.put_object("s3://nodes/a", archive(&[file(new, "new")]));

        agent.run(&["apply"]).exits(1).says("changed its kind").never_shows("overwrite");

        std::fs::rename(agent.root.path("/t/a"), agent.root.path("/old")).unwrap();
        agent.run(&["apply"]).succeeds();
        assert_eq!(agent.root.read(&format!("/t/{new}")), "new");
    }
}

#[test]
fn archives_may_share_a_folder_within_a_layer_and_across_layers_and_one_may_go_into_the_root() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object("s3://nodes/a", archive(&[file("a", "a"), file("both", "a")]));
    aws.put_object("s3://nodes/b", archive(&[file("b", "b"), file("both", "b")]));
    aws.put_object("s3://nodes/top", archive(&[("./", EntryType::Directory, ""), file("./usr/local/bin/c", "c")]));
    let [a, b] = ["a", "b"].map(|name| format!("{{path: /usr/local/bin, source: 's3://nodes/{name}'}}"));
    let contents = || {
        let read = |name| std::fs::read_to_string(agent.root.path(&format!("/usr/local/bin/{name}")));
        ["a", "b", "both", "c"].map(|name| read(name).unwrap_or("-".into())).concat()
    };

    boot(&aws, &agent, &format!("directories: [{a}, {b}, {{path: /, source: 's3://nodes/top'}}]")).succeeds();
    assert_eq!(contents(), "abbc");
    agent.run(&["plan", "--check", "--prune"]).succeeds();

    for (later, expected) in [(b.clone(), "abb-"), (format!("{{path: /usr/local/bin, skip: true}}, {b}"), "-bb-")] {
        aws.set_user_data(format!("{HEADER}directories: [{a}]\n---\n{HEADER}directories: [{later}]"));
        agent.run(&["apply", "--prune"]).succeeds();
        assert_eq!(contents(), expected);
    }
    let emptied = format!("{HEADER}directories: [{{path: /, source: 's3://nodes/top', overwrite: true}}]");
    agent.run_with_input(&["validate", "-"], emptied).exits(2).says("no `mode` or `overwrite`");
}

#[test]
fn a_link_that_leads_out_of_a_packed_folder_is_named() {
    let aws = Aws::start();
    let workstation = agent(&aws).with_credentials();
    workstation.work.write("shared/ca.pem", "");
    workstation.work.write("pki/own.pem", "");
    symlink("own.pem", workstation.work.path("pki/inside")).unwrap();
    symlink("../shared/ca.pem", workstation.work.path("pki/outside")).unwrap();
    workstation.work.write("node.yaml", format!("{HEADER}directories: [{{path: /etc/pki, source: pki}}]"));

    let packed = workstation.run(&["pack", "node.yaml", "--to", "s3://nodes/a"]);

    packed.succeeds().says("the link `outside` is shipped without its target").never_shows("`inside`");
}

#[test]
fn only_takes_the_members_that_it_names() {
    let aws = Aws::start();
    let link = |name| (name, EntryType::Link, "top/README");
    let members =
        [file("top/README", "read"), file("top/bin/a", "a"), file("top/bin/b", "b"), file("top/lib/deep/c", "c")];
    aws.put_object("s3://nodes/a.tar", archive(&[&members[..], &[link("top/x.txt"), link("top/y.txt")]].concat()));
    let fields =
        |only| format!("directories: [{{path: /opt/a, source: 's3://nodes/a.tar', stripComponents: 1, only: {only}}}]");
    let node = agent(&aws);

    boot(&aws, &node, &fields("[./bin/a, lib/, '*.txt']")).succeeds();

    let names = Vec::from_iter(entries_below(&node.root, "/opt/a").into_iter().map(|(name, _)| name));
    assert_eq!(names, ["/bin", "/bin/a", "/lib", "/lib/deep", "/lib/deep/c", "/x.txt", "/y.txt"]);
    assert_eq!(node.root.read("/opt/a/y.txt"), "read");
    assert_eq!(node.root.path("/opt/a/y.txt").metadata().unwrap().nlink(), 2);

    for (only, cause) in
        [("[top/bin/a]", "`stripComponents` leaves, such as `bin/a`"), ("[../a]", "not a member's path")]
    {
        let node = agent(&aws);
        boot(&aws, &node, &fields(only)).says(cause);
        assert_eq!(node.status()["state"], "failed");
        assert!(!node.root.exists("/opt/a"));
    }
}
