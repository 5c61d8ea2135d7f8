//! A large archive, beside the pipe that a script would use.

use std::path::Path;
use std::process::Command;

use nodeboot_testkit::{Agent, Aws, Tree, sha256};

use crate::measure::{Made, Trial, compare, judge};
use crate::peers::FOLDER;

/// Ten files of 80 MB and a thousand of 200 KB. Random base64 shrinks by a quarter, and is slow to inflate.
const MAKE: &str = r#"cd "$1"; mkdir in
    head -c 600000000 /dev/urandom | base64 -w0 | split -b 80000000 - in/large-
    head -c 150000000 /dev/urandom | base64 -w0 | split -b 200000 -a 3 - in/small-
    tar -cf - -C in . | gzip -1 >archive.tgz; rm -r in"#;

pub fn gigabyte(binary: &Path) {
    println!("a gzipped archive of 1 GB, in 1,010 files, with a sha256");
    let aws = Aws::start();
    let folder = tempfile::tempdir().unwrap();
    crate::shell(MAKE, &[folder.path()]);
    let bytes = Tree::at(folder.path()).bytes("archive.tgz");
    drop(folder);
    let pin = sha256(&bytes);
    let url = aws.put_file("/archive.tgz", bytes);
    let nodeboot = || {
        let agent = Agent::new(binary, &aws);
        let entry = format!("{{path: {FOLDER}, source: '{url}', sha256: {pin}}}");
        agent.work.write("config", format!("apiVersion: nodeboot/v1\nkind: Node\ndirectories: [{entry}]"));
        agent.work.write("facts.json", r#"{"instance": {"id": "i-1"}}"#);
        let commands = vec![agent.command(&["run", "--config", "config", "--facts", "facts.json"])];
        let made = move || {
            // Captures the whole agent, so that its folders last.
            let agent = &agent;
            hash_and_remove(&agent.root.path(FOLDER))
        };
        Trial { commands, made: Box::new(made) }
    };
    let pipe = || {
        let folder = tempfile::tempdir().unwrap();
        let mut sh = Command::new("/bin/sh");
        sh.args(["-ec", r#"curl -fsS "$1" | tar -xz -C "$2"; sync -f "$2""#, "sh", &url]).arg(folder.path());
        sh.env_clear().env("PATH", "/usr/bin:/bin");
        Trial { commands: vec![sh], made: Box::new(move || hash_and_remove(folder.path())) }
    };
    let [ours, pipe] = compare(3, [("nodeboot", &nodeboot), ("curl | tar, sync", &pipe)], &|| {});
    judge("share of the pipe's time", ours.ms / pipe.ms, 1.0);
    judge("MiB", ours.mib, 32.0);
}

/// Each file is removed once it is hashed, since the disk may not hold every round's.
fn hash_and_remove(folder: &Path) -> Made {
    let mut made = Made::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let permissions = path.metadata().unwrap().permissions();
        let hash = sha256(std::fs::read(&path).unwrap());
        std::fs::remove_file(&path).unwrap();
        made.insert(path.file_name().unwrap().to_string_lossy().into(), format!("{permissions:?} {hash}"));
    }
    made
}
