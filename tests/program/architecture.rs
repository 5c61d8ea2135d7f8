//! docs/contributing/architecture.md is true: imports run one way, and the pure modules are pure.

use std::collections::{BTreeMap, BTreeSet};

use nodeboot_testkit::{Tree, repository};

const PURE: [&str; 6] =
    ["config", "desired/task", "desired/activation", "desired/disks", "desired/kube", "desired/model"];
const EFFECTS: [&str; 9] = [
    "std::fs",
    "std::env",
    "std::process",
    "std::thread",
    "TcpStream",
    "Instant",
    "SystemTime",
    "ureq::Agent",
    "tracing::",
];

/// A module's path from the crate's root.
type Module = Vec<String>;

/// The code of each module, less its tests.
fn modules() -> BTreeMap<Module, String> {
    let source = Tree::at(repository("agent/src"));
    let is_module = |path: &String| {
        path.ends_with(".rs")
            && !["/lib.rs", "/main.rs", "/fuzzing.rs", "/tests.rs"].iter().any(|end| path.ends_with(end))
    };
    let read = |path: String| {
        let module = path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').skip(1).map(String::from);
        let text = source.read(&path);
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        (module.collect(), before_tests.to_owned())
    };
    source.files().into_iter().filter(is_module).map(read).collect()
}

/// All that the code of `module` names by way of `crate::` or `super::`.
fn imports(module: &[String], code: &str) -> Vec<Module> {
    let mut all = Vec::new();
    let above = |levels: usize| &module[..module.len().saturating_sub(levels)];
    // A prefix of its own, so that it is not read as `super::` twice.
    let code = code.replace("super::super::", "grand::");
    for (prefix, start) in [("crate::", &[][..]), ("super::", above(1)), ("grand::", above(2))] {
        for rest in code.split(prefix).skip(1) {
            let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap_or(rest.len());
            let (path, after) = rest.split_at(end);
            let names = after.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
            for name in names.split(',') {
                let whole = format!("{path}{}", name.trim());
                all.push(start.iter().cloned().chain(whole.split("::").map(String::from)).collect());
            }
        }
    }
    all
}

/// The modules that are in a circle, or lead to one. A folder counts as one part of the folder above, with all in it.
fn circles(modules: &BTreeMap<Module, String>) -> Vec<String> {
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (module, code) in modules {
        for imported in imports(module, code) {
            if let Some(fork) = module.iter().zip(&imported).position(|(own, other)| own != other) {
                uses.entry(module[..=fork].join("/")).or_default().insert(imported[..=fork].join("/"));
            }
        }
    }
    // A part that uses none of the remaining parts is in no circle. Remove those until there are no more.
    loop {
        let is_leaf = |part: &&String| uses[*part].iter().all(|other| !uses.contains_key(other));
        let Some(leaf) = uses.keys().find(is_leaf).cloned() else { break };
        uses.remove(&leaf);
    }
    uses.into_keys().collect()
}

#[test]
fn a_folder_imports_only_those_above_it_on_the_page() {
    let page = std::fs::read_to_string(repository("docs/contributing/architecture.md")).unwrap();
    let section = page.split("## Folders").nth(1).unwrap().split("\n#").next().unwrap();
    let order: Vec<&str> = section.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(order.len(), 9);
    let rank = |folder: &str| {
        order.iter().position(|listed| *listed == folder).unwrap_or_else(|| panic!("{folder} is not on the page"))
    };
    for (module, code) in modules() {
        for imported in imports(&module, &code) {
            assert!(rank(&imported[0]) <= rank(&module[0]), "{module:?} imports {imported:?}, which is below it");
        }
    }
}

#[test]
fn the_pure_modules_are_pure() {
    let modules = modules();
    for pure in PURE {
        let within = Vec::from_iter(modules.iter().filter(|(module, _)| module.join("/").starts_with(pure)));
        assert!(!within.is_empty(), "there is no {pure}");
        for (module, code) in within {
            assert_eq!(EFFECTS.iter().find(|effect| code.contains(**effect)), None, "{module:?} is meant to be pure");
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    assert_eq!(circles(&modules()), [""; 0]);
}

#[test]
fn a_circle_through_a_file_of_a_subfolder_is_seen() {
    let module = |path: &str, code: &str| (path.split('/').map(String::from).collect(), code.to_owned());
    let modules = [
        module("kube/flags", "use super::{Node, containerd};"),
        module("kube/containerd/eks", "use crate::kube::{Node, al2};"),
        module("kube/al2", "use super::flags::PATH;"),
    ];
    assert_eq!(circles(&modules.into()), ["kube/al2", "kube/containerd", "kube/flags"]);
}
