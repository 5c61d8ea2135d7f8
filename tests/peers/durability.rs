//! What strace shows of the order of writes, and what is left when it kills the agent at each of them.

use std::collections::HashSet;
use std::path::Path;

use nodeboot_testkit::{Interruption, isolated, tool};

use crate::BINARY;

const RENAMES: &str = "?rename,?renameat,?renameat2";

fn strace() -> String {
    tool("strace").join("bin/strace").display().to_string()
}

/// Every step renames its status or its record into place, so this stops at every boundary, and at each file.
#[test]
fn killed_before_each_rename() {
    isolated(|| {
        for mut boot in Interruption::both(BINARY) {
            // strace counts each system call by itself.
            for call in RENAMES.split(',') {
                for count in 1.. {
                    let inject = format!("--inject={call}:signal=KILL:when={count}");
                    let agent = boot.agent().under(&[&strace(), "--output=/dev/null", &inject]);
                    let was_killed = agent.run(boot.arguments).code != 0;
                    boot.check_and_finish(&agent.under(&[]));
                    if !was_killed {
                        break;
                    }
                }
            }
            let steps: Vec<_> = boot.steps_hit.keys().filter(|step| *step != "start").collect();
            match boot.arguments[0] {
                "apply" => assert_eq!(steps, ["running", "succeeded"]),
                _ => assert_eq!(steps, ["fetch", "load", "post", "pre", "report", "succeeded", "write"]),
            }
        }
    });
}

#[test]
fn data_is_synced_before_its_rename_and_directories_before_the_step_is_recorded() {
    isolated(|| {
        let boot = Interruption::new(BINARY, false);
        // Unwritten data of another program's decides between `syncfs` and an `fsync` for each file.
        for unwritten in [0, 64 << 20] {
            let calls = format!(
                "--trace={RENAMES},?mkdir,?mkdirat,?unlink,?unlinkat,write,pwrite64,fchmod,fsync,fdatasync,syncfs"
            );
            let agent = boot.agent().under(&[&strace(), "-f", "-y", "--successful-only", "--output=trace", &calls]);
            std::process::Command::new("sync").arg("-f").arg(agent.work.path("")).status().unwrap();
            agent.work.write("other", vec![1; unwritten]);
            agent.run(&["run"]).succeeds();
            assert!(check_order(&agent.work.read("trace"), &agent.root.path("")) >= 8, "the files were not all seen");
        }
    });
}

/// How many of the node's files and links were renamed into place before the undo log went, which ends the step.
fn check_order(trace: &str, root: &Path) -> usize {
    let (own, run) = (root.join("var/lib/nodeboot"), root.join("run/nodeboot"));
    let mut unsynced = HashSet::<&Path>::new();
    let mut renamed = 0;
    let log = own.join("undo");
    let mut is_logged = false;
    for line in trace.lines() {
        let Some((call, arguments)) = line.split_once(' ').and_then(|(_, rest)| rest.trim().split_once('(')) else {
            continue;
        };
        let open_file = Path::new(arguments.split(['<', '>']).nth(1).unwrap_or_default());
        let named: Vec<&Path> = arguments.split('"').skip(1).step_by(2).map(Path::new).collect();
        is_logged |= call == "write" && open_file == log;
        match (call, &named[..]) {
            ("syncfs", _) => unsynced.clear(),
            ("fsync" | "fdatasync", _) => {
                unsynced.remove(open_file);
            }
            ("write" | "pwrite64" | "fchmod", _) => {
                unsynced.insert(open_file);
            }
            ("unlink" | "unlinkat", [gone]) if *gone == log => {
                unsynced.retain(|path| path.starts_with(root) && path.is_dir());
                assert!(unsynced.is_empty(), "the step was recorded before these were synced: {unsynced:?}");
                return renamed;
            }
            ("unlink" | "unlinkat", _) => {}
            (_, [made]) if !made.starts_with(&own) && !made.starts_with(&run) => {
                unsynced.insert(made.parent().unwrap());
            }
            (_, [from, to]) if from.parent().is_some_and(|area| area.ends_with("staging")) => {
                assert!(!unsynced.contains(from), "{} was renamed before its data was synced", to.display());
                assert!(
                    is_logged && !unsynced.contains(&*log),
                    "{} was renamed before the log was synced",
                    to.display()
                );
                unsynced.insert(to.parent().unwrap());
                renamed += usize::from(!to.starts_with(&own));
            }
            _ => {}
        }
    }
    panic!("the state was never recorded:\n{trace}");
}
