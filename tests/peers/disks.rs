//! Full disks, and paths that cannot be written, as real mounts in a namespace of the test's own.

use nodeboot_testkit::{Agent, Aws, Outcome};

use crate::BINARY;

fn in_own_mounts(aws: &Aws, script: &str) -> Agent {
    Agent::new(BINARY, aws).with_reports().under(&["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"])
}

/// Runs the agent with a tmpfs at `/data`, and prints what is left there.
fn with_data_disk(options: &str, files: &str, aws: &Aws) -> (Agent, Outcome) {
    let script = format!(
        r#"data=../root/data; mount -t tmpfs -o size=1m none $data; echo old >$data/file; mount -o remount,{options} $data
        "$@" || status=$?; echo "left: $(ls -A $data) $(head -c 9 $data/file)."; exit ${{status:-0}}"#
    );
    let agent = in_own_mounts(aws, &script);
    std::fs::create_dir(agent.root.path("/data")).unwrap();
    let first = "{path: /a-first, content: new}";
    aws.set_user_data(format!(
        "apiVersion: nodeboot/v1\nkind: Node\nreport: [{{type: tag}}]\nfiles: [{first}, {files}]"
    ));
    let outcome = agent.run(&["run"]);
    (agent, outcome)
}

#[track_caller]
fn fails_cleanly(options: &str, files: &str, cause: &str) {
    let aws = Aws::start();
    aws.put_object("s3://b/large", vec![1; 20 << 20]);
    aws.put_object("s3://b/small", vec![1; 200 << 10]);
    let (agent, outcome) = with_data_disk(options, files, &aws);
    outcome.exits(1).says(cause).says("/data").prints("left: file old.").never_shows("trying again");
    assert!(!agent.root.exists("/a-first"));
    assert!(aws.sent("CreateTags", "Tag.1.Value")[0].contains(cause));
}

#[test]
fn a_disk_that_fills_leaves_the_old_files_and_nothing_else() {
    fails_cleanly("size=1m", "{path: /data/file, source: 's3://b/large'}", "No space left on device");
    fails_cleanly("size=64k", "{path: /data/file, source: 's3://b/small'}", "No space left on device");
}

#[test]
fn a_read_only_path_changes_nothing_elsewhere() {
    fails_cleanly("ro", "{path: /data/file, source: 's3://b/large'}", "Read-only file system");
    fails_cleanly("ro", "{path: /data/file, content: new}", "Read-only file system");
}

#[test]
fn a_node_whose_own_state_cannot_be_written_still_says_so_off_the_node() {
    let full = "size=64k none ../root/var; cat /dev/zero >../root/var/fill || true";
    for (mount, cause) in [(full, "No space left on device"), ("ro none ../root/var", "Read-only file system")] {
        let script = format!(r#"mkdir ../root/var; mount -t tmpfs -o {mount}; exec "$@""#);
        let aws = Aws::start();
        aws.set_user_data(
            "apiVersion: nodeboot/v1\nkind: Node\nreport: [{type: tag}]\nfiles: [{path: /var/a, content: a}]",
        );
        in_own_mounts(&aws, &script).run(&["run"]).exits(1);
        assert!(aws.sent("CreateTags", "Tag.1.Value")[0].contains(cause));
    }
}

#[test]
fn a_status_that_cannot_be_written_is_not_the_earlier_success() {
    for trouble in ["cat /dev/zero >../root/var/fill || true", "mount -o remount,ro ../root/var"] {
        let aws = Aws::start();
        // More than the agent can free by replacing its own files.
        let content = "a".repeat(40_000);
        aws.set_user_data(format!(
            "apiVersion: nodeboot/v1\nkind: Node\nfiles: [{{path: /var/a, content: {content}}}]"
        ));
        let script = format!(
            r#"mkdir ../root/var; mount -t tmpfs -o size=256k none ../root/var; "$@"; rm ../root/var/a
            {trouble}; ! "$@" --force; exec "$1" status "$3" "$4""#
        );
        in_own_mounts(&aws, &script).run(&["run"]).exits(1).prints("failed in the");
    }
}

/// Each case has a file that is written, a directory that is emptied, and then something that cannot be done.
#[test]
fn what_cannot_be_finished_changes_nothing() {
    let many: Vec<_> = (0..20).map(|number| format!("{{path: /data/new/{number}}}")).collect();
    let file = "files: [{path: /data/file, content: new}, ";
    let tmpfs = "mount -t tmpfs none data; echo old >data/file";
    for (trouble, fields, cause) in [
        (tmpfs.to_owned(), "files: [".to_owned() + "#, {path: /data, overwrite: true}", "/data is a mount point"),
        ("mount -t tmpfs none emptied/below".into(), "files: [#".into(), "/emptied/below is a mount point"),
        (format!("{tmpfs}; mount -o remount,ro data"), "files: [#, {path: /data/new}".into(), "Read-only file system"),
        ("mount --bind first data/file".into(), format!("{file}#"), "/data/file is a mount point"),
        (format!("{tmpfs}; chattr +i data/file"), format!("{file}#"), "/data/file is immutable"),
        (format!("{tmpfs}; chattr +a data/file"), format!("{file}#"), "cannot put /data/file in place"),
        (tmpfs.into(), "links: [{path: /data/link, target: /first, hard: true}]\nfiles: [#".into(), "another mount"),
        ("mount -t tmpfs -o nr_inodes=12 none data".into(), format!("files: [#, {}", many.join(", ")), "No space left"),
    ] {
        let aws = Aws::start();
        let list = "find . -path ./var -prune -o -path ./run -prune -o -printf '%p %y %m %s\\n' | sort; cat var/lib/nodeboot/state.json first";
        let script = format!(
            r#"cd ../root; {trouble}; ({list}) >../before
            "$@" --force || echo run fails; ({list}) | diff ../before -"#
        );
        let agent = Agent::new(BINARY, &aws).with_reports();
        aws.set_user_data("apiVersion: nodeboot/v1\nkind: Node\n");
        agent.run(&["run"]).succeeds();
        for path in ["/first", "/data/file", "/emptied/below/data"] {
            agent.root.write(path, "old");
        }
        // `#` stands for what all cases share: it ends the list of files, and opens that of directories.
        let fields =
            fields.replace('#', "{path: /first, content: new}]\ndirectories: [{path: /emptied, overwrite: true}");
        aws.set_user_data(format!("apiVersion: nodeboot/v1\nkind: Node\nusers: [{{name: ops}}]\n{fields}]"));

        let outcome = agent.under(&["unshare", "--mount", "sh", "-ec", &script, "sh"]).run(&["run"]);

        outcome.succeeds().prints("run fails").says(cause);
    }
}

/// The whole root is a small file system, which fills up before the change, or in a hook of it.
#[test]
fn a_full_disk_leaves_the_current_revision_whole() {
    const HEADER: &str = "apiVersion: nodeboot/v1\nkind: Node\n";
    const FILL: &str = "cat /dev/zero >filler || true";
    let aws = Aws::start();
    aws.put_object("s3://b/large", vec![1; 2 << 20]);
    aws.set_user_data(format!("{HEADER}files: [{{path: /a, content: old}}]"));
    let in_a_hook = format!("]\nhooks: {{post: [{{name: fill, run: '{FILL}'}}]");
    for (before, more) in
        [(FILL, "]"), ("true", ", {path: /large, source: 's3://b/large'}]"), ("true", &format!("{in_a_hook}}}"))]
    {
        let script = format!(
            r#"agent=$1; mount -t tmpfs -o size=1m none ../root; mkdir ../root/run; mount -t tmpfs none ../root/run
                $agent run --root ../root; cp ../root/var/lib/nodeboot/state.json .; (cd ../root; {before})
                "$@" || echo "exit $?"; rm -f ../root/filler; cmp state.json ../root/var/lib/nodeboot/state.json
                echo $(cat ../root/a) $(ls ../root); $agent plan --check --prune --root ../root >&2"#
        );
        let agent = in_own_mounts(&aws, &script);
        let layer = format!("{HEADER}files: [{{path: /a, content: new}}, {{path: /new/b, content: b}}{more}");
        agent.work.write("layer", layer);
        let outcome = agent.run(&["apply", "--with-hooks", "--config", "layer"]);
        outcome.succeeds().says("No space left").prints("exit 1\nold a run var\n");
    }
}
