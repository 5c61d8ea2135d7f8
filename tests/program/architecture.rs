//! docs/architecture.md is true: imports run one way, and the pure modules are pure.

use std::collections::{BTreeMap, BTreeSet};

use nodeboot_testkit::{Tree, repository};

const LAST_PURE: &str = "kube";
const IMPURE: [&str; 9] = [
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

#[test]
fn imports_run_one_way_and_the_pure_modules_are_pure() {
    let page = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page.split("## Modules").nth(1).unwrap().lines().filter(|line| line.starts_with("| `"));
    let order: Vec<&str> = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect();
    let rank = |module: &str| {
        order.iter().position(|listed| *listed == module).unwrap_or_else(|| panic!("{module} is not on the page"))
    };
    let source = Tree::at(repository("agent/src"));
    let is_module = |path: &String| {
        path.ends_with(".rs")
            && !["/lib.rs", "/main.rs", "/fuzzing.rs", "/tests.rs"].iter().any(|end| path.ends_with(end))
    };
    let files: Vec<String> = source.files().into_iter().filter(is_module).collect();
    assert!(files.len() > order.len());
    for path in files {
        let own = rank(path.split(['/', '.']).nth(1).unwrap());
        let text = source.read(&path);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for module in code.split("crate::").skip(1).flat_map(imported) {
            assert!(rank(module) <= own, "{path} imports {module}, which is below it");
        }
        let effect =
            IMPURE.iter().find(|effect| (own <= rank(LAST_PURE) || own == rank("desired")) && code.contains(**effect));
        assert_eq!(effect, None, "{path} is meant to be pure");
    }
}

#[test]
fn the_files_of_a_module_import_each_other_in_no_circle() {
    let source = Tree::at(repository("agent/src"));
    // A folder's own file ties its parts together, so it counts only as one part of the folder above.
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for path in source.files().iter().filter(|path| path.ends_with(".rs") && !path.ends_with("/tests.rs")) {
        let file = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let folder = file.rsplit_once('/').unwrap().0;
        let text = source.read(path);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let own_module = format!("crate{}::", folder.replace('/', "::"));
        let uses = code.split("super::").skip(1).chain(code.split(&own_module).skip(1).filter(|_| !folder.is_empty()));
        imports.insert(file.into(), uses.flat_map(imported).map(|name| format!("{folder}/{name}")).collect());
    }
    assert!(imports["/spec/whole"].contains("/spec/layer"));

    // What imports nothing that is left is in no circle.
    let is_leaf = |all: &BTreeMap<String, BTreeSet<String>>, file: &String| {
        !all[file].iter().any(|other| other != file && all.contains_key(other))
    };
    while let Some(leaf) = imports.keys().find(|file| is_leaf(&imports, file)).cloned() {
        imports.remove(&leaf);
    }
    assert!(imports.is_empty(), "there is a circle among {:?}", imports.keys());
}

/// The first name of each path in what follows `crate::` or `super::`.
fn imported(import: &str) -> impl Iterator<Item = &str> {
    let list = import.strip_prefix('{').map_or(import.split(',').next(), |list| list.split('}').next()).unwrap();
    list.split(',').filter_map(|item| item.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next())
}
