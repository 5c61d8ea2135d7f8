//! Every configuration shown in README.md, docs/ and examples/ is valid.

use nodeboot_testkit::{Agent, Aws, Tree, repository};

use crate::{BINARY, HEADER};

pub struct Block {
    pub line: usize,
    pub language: String,
    pub text: String,
}

pub fn pages() -> Vec<String> {
    let docs = Tree::at(repository("docs")).files().into_iter().map(|page| format!("docs{page}"));
    docs.chain(["README.md", "examples/README.md", "packaging/terraform/README.md"].map(String::from)).collect()
}

pub fn page(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

/// The fenced blocks.
pub fn blocks(page: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut open: Option<Block> = None;
    for (index, line) in page.lines().enumerate() {
        match (line.trim_start().strip_prefix("```"), &mut open) {
            (Some(_), Some(_)) => blocks.extend(open.take()),
            (Some(name), None) => open = Some(Block { line: index + 2, language: name.into(), text: String::new() }),
            (None, Some(block)) => block.text += &format!("{line}\n"),
            (None, None) => {}
        }
    }
    blocks
}

/// The configuration that a block shows, if any. YAML with no header is a piece of a native document.
fn configuration(Block { language, text, .. }: &Block) -> Option<String> {
    let is_comment = |line: &&str| line.starts_with("# ") || *line == "---";
    let first = text.lines().map(str::trim).find(|line| !is_comment(line)).unwrap_or_default();
    let starts = ["apiVersion:", "#!/usr/bin/nodeboot", "MIME-Version:", "Content-Type: multipart"];
    let has_header = starts.iter().any(|start| first.starts_with(start));
    let is_ignition = first.starts_with('{') && text.contains("\"ignition\"");
    if has_header || is_ignition {
        return Some(text.clone());
    }
    (language == "yaml").then(|| format!("{HEADER}{text}"))
}

/// Makes up the local files that a document names, because a page cannot show them all.
fn supply_neighbours(folder: &Tree, document: &str) {
    let named = document.split("source: ").skip(1).filter_map(|rest| rest.split([' ', ',', '}', '\n']).next());
    for name in named.map(|name| name.trim_matches('"')).filter(|name| !name.contains(':')) {
        let content = match name.rsplit('.').next() {
            Some("yaml") => b"apiVersion: nodeboot/v1\nkind: Node\n".to_vec(),
            Some("ign" | "json") => br#"{"ignition": {"version": "3.0.0"}}"#.to_vec(),
            Some("enc") => Aws::start().encrypt("secret"),
            _ => b"text\n".to_vec(),
        };
        folder.write(&format!("group/{name}{}", if name.ends_with('/') { "file" } else { "" }), content);
    }
}

#[test]
fn every_configuration_in_the_docs_is_valid() {
    let mut checked = 0;
    for path in pages() {
        for block in blocks(&page(&path)) {
            let Some(document) = configuration(&block) else { continue };
            let agent = Agent::offline(BINARY);
            let name = format!("group/{}-{}", path.replace('/', "-"), block.line);
            agent.work.write(&name, &document);
            supply_neighbours(&agent.work, &document);
            agent.run(&["validate", "--partial", &name]).succeeds().never_shows("warning");
            checked += 1;
        }
    }
    assert!(checked >= 25, "only {checked} configurations were found");
}

#[test]
fn every_example_is_valid() {
    let examples = Tree::at(repository("examples"));
    let is_configuration = |path: &&String| [".yaml", ".ign", ".mime"].iter().any(|end| path.ends_with(end));
    let paths: Vec<_> = examples.files().iter().filter(is_configuration).map(|path| examples.path(path)).collect();
    let mut args = vec!["validate"];
    args.extend(paths.iter().map(|path| path.to_str().unwrap()));
    let outcome = Agent::offline(BINARY).run(&args).succeeds().never_shows("warning");
    assert_eq!(outcome.stdout.matches(": valid").count(), 8);
}

/// tests/machine boots it, on x86_64.
#[test]
fn one_stub_of_the_production_example_serves_both_architectures() {
    let aws = Aws::start();
    aws.set_private_dns_name("node");
    aws.stock_for_production("https://api.example", "CA");
    let workstation = crate::agent(&aws).with_credentials();
    let example = repository("examples/production/node.yaml");
    let packed = workstation.run(&["pack", example.to_str().unwrap(), "--to", "s3://acme-nodes/prod"]).succeeds();
    aws.set_user_data(packed.stdout);

    for (architecture, build) in [("x86_64", "echo amd64"), ("arm64", "echo arm64")] {
        aws.edit_instance(|instance| instance.architecture = architecture.into());
        let node = crate::agent(&aws);
        node.run(&["plan"])
            .succeeds()
            .prints("* disk scratch")
            .never_shows(" hook ")
            .never_shows("the-mirrors-password");
        node.run(&["plan", "--iam"]).succeeds().prints("sensor-x64").prints("sensor-aarch64").prints("prod/mirror");

        node.run(&["run"]).succeeds();

        assert_eq!(node.root.files_containing(build), ["/opt/edr/sensor", "/opt/node-exporter/node_exporter"]);
        assert_eq!(node.root.files_containing("the-mirrors-password"), ["/etc/containerd/config.toml"]);
        node.run(&["plan", "--check"]).succeeds();
    }
}
