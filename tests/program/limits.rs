//! Past each stated limit the agent exits 2, in little memory. At the limit it does the work.

use nodeboot_testkit::{Agent, Outcome, gzip};

use crate::{BINARY, HEADER};

/// An agent with at most 256 MiB of data.
fn capped_agent() -> Agent {
    let agent = Agent::offline(BINARY).under(&["bash", "-c", r#"ulimit -d 262144 && exec "$0" "$@""#]);
    agent.work.write("facts.json", "{}");
    agent
}

fn run(agent: &Agent, document: impl AsRef<[u8]>) -> Outcome {
    agent.work.write("node.yaml", document);
    agent.run(&["run", "--config", "node.yaml", "--facts", "facts.json"])
}

fn with_config(value: &str) -> String {
    format!("{HEADER}kubelet:\n  config:\n    {value}\n")
}

#[test]
fn size() {
    let agent = capped_agent();
    std::fs::File::create(agent.work.path("huge.yaml")).unwrap().set_len(8 << 30).unwrap();
    agent.run(&["validate", "huge.yaml"]).exits(2).says("64 MiB");
    agent.run(&["validate", "/dev/zero"]).exits(2).says("64 MiB");
    run(&agent, format!("{HEADER}include: [{{source: huge.yaml}}]")).exits(2).says("64 MiB");
}

#[test]
fn nesting() {
    let nested = |depth| with_config(&format!("a: {}{}", "[".repeat(depth), "]".repeat(depth)));
    capped_agent().run_with_input(&["validate", "-"], nested(61)).succeeds();
    run(&capped_agent(), nested(62)).exits(2).says("limit of 64 levels");
    run(&capped_agent(), nested(1_000_000)).exits(2).says("limit");
    let through_aliases: String = (1..100).map(|n| format!("\n    a{n}: &a{n} [*a{}]", n - 1)).collect();
    run(&capped_agent(), with_config(&format!("a0: &a0 x{through_aliases}"))).exits(2).says("limit of 64 levels");
}

#[test]
fn aliases() {
    let levels: String =
        (1..30).map(|n| format!("\n    a{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(9))).collect();
    run(&capped_agent(), with_config(&format!("a0: &a0 x{levels}"))).exits(2).says("500000 values");
    let long = format!("a: &a {}\n    b: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
    run(&capped_agent(), with_config(&long)).exits(2).says("64 MiB");
}

#[test]
fn include_depth() {
    let agent = capped_agent();
    for level in 0..11 {
        agent.work.write(&format!("{level}.yaml"), format!("{HEADER}include: [{{source: {}.yaml}}]", level + 1));
    }
    agent.work.write("11.yaml", HEADER);
    run(&agent, format!("{HEADER}include: [{{source: 2.yaml}}]")).succeeds();
    run(&agent, format!("{HEADER}include: [{{source: 1.yaml}}]")).exits(2).says("limit of 10");
}

#[test]
fn include_count() {
    let agent = capped_agent();
    agent.work.write("a.yaml", HEADER);
    let including = |count| format!("{HEADER}include: [{}]", "{source: a.yaml},".repeat(count));
    run(&agent, including(100)).succeeds();
    run(&agent, including(101)).exits(2).says("limit of 100 documents");
}

#[test]
fn problems() {
    let agent = capped_agent();
    let labels: String = (0..2000).map(|n| format!("'bad {n}': x,")).collect();
    let outcome = run(&agent, format!("{HEADER}kubelet: {{labels: {{{labels}}}}}")).exits(2);
    assert!(outcome.says("\nand 195").stderr.lines().count() < 55);
    assert_eq!(agent.run(&["validate", "node.yaml"]).exits(2).says("\nand 195").stderr.lines().count(), 50);
}

#[test]
fn included_documents_count_together_as_unpacked() {
    let agent = capped_agent();
    let parent = format!("{HEADER}include: [{}]", "{source: child},".repeat(20));
    let ignition = serde_json::json!({"ignition": {"version": "3.4.0"}, "unknown": vec![1; 200_000]});
    let padded = gzip(format!("{HEADER}#{}", " ".repeat(20 << 20)));
    let aliased = with_config(&format!("a: &a {}\n    b: [{}]", "x".repeat(1 << 16), "*a,".repeat(300)));
    for (child, limit) in [
        (padded, "64 MiB"),
        (aliased.into(), "64 MiB"),
        (with_config(&format!("a: [{}]", "1,".repeat(200_000))).into(), "500000 values"),
        (ignition.to_string().into(), "500000 values"),
    ] {
        agent.work.write("child", child);
        run(&agent, &parent).exits(2).says(limit);
    }
}

#[test]
fn a_template_counts_as_it_is_filled_in() {
    let agent = capped_agent();
    let value = "x".repeat(1 << 20);
    let content = "{{ vars.a }}".repeat(200);
    let document = format!("{HEADER}vars: {{a: {value}}}\nfiles: [{{path: /a, template: true, content: '{content}'}}]");
    run(&agent, document).exits(2).says("64 MiB");
    assert!(!agent.root.exists("/a"));
}

#[test]
fn templates_count_together() {
    let agent = Agent::offline(BINARY).under(&["bash", "-c", r#"ulimit -d 1048576 && exec "$0" "$@""#]);
    agent.work.write("facts.json", "{}");
    agent.work.write("template", "{{ vars.a }}".repeat(50));
    let vars = format!("{HEADER}vars: {{a: {}}}\n", "x".repeat(1 << 20));
    let files: String = (0..30).map(|n| format!("{{path: /{n}, source: template, template: true}},")).collect();
    run(&agent, format!("{vars}files: [{files}]")).exits(2).says("128 MiB");

    let filled = format!("{HEADER}files: [{{path: /a, template: true, content: '{}'}}]", "{{ vars.a }}".repeat(50));
    agent.work.write("child", filled);
    run(&agent, format!("{vars}include: [{}]", "{source: child},".repeat(30))).exits(2).says("64 MiB");
}
