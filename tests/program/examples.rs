//! Every configuration shown in README.md, docs/ and examples/ is valid.

use nodeboot_testkit::{Agent, Aws, Tree, repository};

use crate::BINARY;

/// The fenced blocks that are configurations, each with the line that it starts on.
fn configurations(page: &str) -> Vec<(usize, String)> {
    let (mut blocks, mut open) = (Vec::new(), None::<(usize, String)>);
    for (index, line) in page.lines().enumerate() {
        match (line.trim_start().starts_with("```"), &mut open) {
            (true, Some(_)) => blocks.extend(open.take()),
            (true, None) => open = Some((index + 2, String::new())),
            (false, Some((_, text))) => *text += &format!("{line}\n"),
            (false, None) => {}
        }
    }
    blocks.retain(|(_, text)| {
        let is_comment = |line: &&str| line.starts_with("# ") || *line == "---";
        let first = text.lines().map(str::trim).find(|line| !is_comment(line)).unwrap_or_default();
        let starts = ["apiVersion:", "#!/usr/bin/nodeboot", "MIME-Version:", "Content-Type: multipart"];
        starts.iter().any(|start| first.starts_with(start)) || (first.starts_with('{') && text.contains("\"ignition\""))
    });
    blocks
}

/// A page cannot show every file that a document names.
fn supply_neighbours(folder: &Tree, document: &str) {
    let named = document.split("source: ").skip(1).filter_map(|rest| rest.split([' ', ',', '}', '\n']).next());
    for name in named.map(|name| name.trim_matches('"')).filter(|name| !name.contains(':')) {
        let content = match name.rsplit('.').next() {
            Some("yaml") => b"apiVersion: nodeboot/v1\nkind: Node\n".to_vec(),
            Some("ign" | "json") => br#"{"ignition": {"version": "3.0.0"}}"#.to_vec(),
            Some("enc") => Aws::start().encrypt("secret"),
            _ => b"text\n".to_vec(),
        };
        folder.write(&format!("group/{name}"), content);
    }
}

#[test]
fn every_configuration_in_the_docs_is_valid() {
    let docs = Tree::at(repository("docs")).files().into_iter().map(|page| format!("docs{page}"));
    let mut checked = 0;
    for page in docs.chain(["README.md".into()]).filter(|page| page.ends_with(".md")) {
        for (line, document) in configurations(&std::fs::read_to_string(repository(&page)).unwrap()) {
            let (agent, name) = (Agent::offline(BINARY), format!("group/{}-{line}", page.replace('/', "-")));
            agent.work.write(&name, &document);
            supply_neighbours(&agent.work, &document);
            agent.run(&["validate", "--partial", &name]).succeeds().never_shows("warning");
            checked += 1;
        }
    }
    assert!(checked >= 5, "only {checked} configurations were found");
}

#[test]
fn every_example_is_valid() {
    let examples = Tree::at(repository("examples"));
    let is_configuration = |path: &&String| [".yaml", ".ign", ".mime"].iter().any(|end| path.ends_with(end));
    let paths: Vec<_> = examples.files().iter().filter(is_configuration).map(|path| examples.path(path)).collect();
    let mut args = vec!["validate"];
    args.extend(paths.iter().map(|path| path.to_str().unwrap()));
    let outcome = Agent::offline(BINARY).run(&args).succeeds().never_shows("warning");
    assert_eq!(outcome.stdout.matches(": valid").count(), 7);
}
