//! docs/architecture.md is true: imports run one way, and the pure modules are pure.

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
        for import in code.split("crate::").skip(1) {
            let list =
                import.strip_prefix('{').map_or(import.split(',').next(), |list| list.split('}').next()).unwrap();
            for module in list.split(',').filter_map(|item| item.trim().split(|c: char| !c.is_alphanumeric()).next()) {
                assert!(rank(module) <= own, "{path} imports {module}, which is below it");
            }
        }
        let effect = IMPURE.iter().find(|effect| own <= rank(LAST_PURE) && code.contains(**effect));
        assert_eq!(effect, None, "{path} is meant to be pure");
    }
}
