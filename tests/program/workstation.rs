//! The size verdict of `validate`, and what editors, shells and `man` are given.

use nodeboot_testkit::{Agent, gzip};
use serde_json::json;

use crate::{BINARY, HEADER};

fn document_of(size: usize) -> String {
    let head = "apiVersion: nodeboot/v1\nkind: Node\n# ";
    format!("{head}{}\n", "x".repeat(size - head.len() - 1))
}

#[test]
fn validate_says_whether_it_fits_in_user_data() {
    let agent = Agent::offline(BINARY);
    agent.work.write("fits", document_of(16_383));
    agent.work.write("large", document_of(16_384));
    agent.work.write("large.gz", gzip(document_of(16_384)));

    agent.run(&["validate", "--user-data", "fits", "large.gz"]).succeeds().prints("16383 of user data's 16383 bytes");
    agent.run(&["validate", "large"]).succeeds().says("would not fit in user data").says("nodeboot pack");
    agent.run(&["validate", "--user-data", "large"]).exits(2).says("16384 bytes");
    agent.run(&["validate", "--partial", "large"]).succeeds().never_shows("user data");
}

#[test]
fn validate_reads_local_sources() {
    let agent = Agent::offline(BINARY);
    let files = "files:\n- {path: /a, source: absent}\n- {path: /b, source: motd, template: true}\n- {path: /c, source: motd, encrypted: true}";
    agent.work.write("node.yaml", format!("apiVersion: nodeboot/v1\nkind: Node\n{files}\n"));
    agent.work.write("motd", "{{ instance.zoen }}");

    let outcome = agent.run(&["validate", "node.yaml"]).exits(2);
    outcome.says("absent, the source of /a").says("did you mean `instance.zone`").says("motd, the source of /c");
    agent.run(&["validate", "--user-data", "node.yaml"]).exits(2).says("`motd` is relative");
}

#[test]
fn completions_and_the_manual_cover_every_command() {
    let agent = Agent::offline(BINARY);
    let page = agent.run(&["man"]).succeeds();
    let script = agent.run(&["completions", "bash"]).succeeds();
    for command in ["run", "validate", "plan", "pack", "seal", "unseal", "status", "clean", "token", "schema"] {
        page.clone().prints(&format!(".SS {command}\n"));
        script.clone().prints(&format!("nodeboot,{command})"));
    }
    for shell in ["zsh", "fish", "powershell"] {
        agent.run(&["completions", shell]).succeeds().prints("with-hooks");
    }
}

#[test]
fn validate_gives_its_problems_as_json() {
    let agent = Agent::offline(BINARY);
    agent.work.write("good", HEADER);
    agent.work.write("bad", format!("{HEADER}fils: []"));
    agent.work.write("empty", "");
    assert_eq!(agent.run(&["validate", "--json", "good"]).succeeds().json(), json!({"problems": []}));
    let outcome = agent.run(&["validate", "--json", "good", "bad", "empty"]).exits(2);
    let mut problems = outcome.json()["problems"].take();
    assert!(problems[0]["message"].take().as_str().unwrap().contains("did you mean `files`"));
    let expected = json!({"file": "bad", "line": 3, "column": 1, "severity": "error", "message": null});
    assert_eq!((&problems[0], &problems[1]["severity"], &*outcome.stderr), (&expected, &"warning".into(), ""));
}

#[test]
fn an_error_shows_its_line_with_a_caret_but_no_secret() {
    let agent = Agent::offline(BINARY);
    for (fields, shown) in [
        ("files: [{path: /é, content: x, mode: 999}]", "files: [{path: /é, content: x, mode: 999}]"),
        (
            r#"files: [{path: /a, content: "hush: \" hush", secret: true, mode: 999}]"#,
            "files: [{path: …, content: …, secret: …, mode: 999}]",
        ),
    ] {
        let margin = " ".repeat(shown.chars().count() - "999}]".len());
        for end in ["\n", "\r\n"] {
            agent.work.write("node.yaml", format!("\u{feff}{HEADER}{fields}\n").replace('\n', end));
            for command in [&["validate", "node.yaml"][..], &["pack", "node.yaml", "--to", "s3://b/p"]] {
                let outcome = agent.run(command).exits(2).says(&format!("3 | {shown}\n  | {margin}^^^\n"));
                outcome.never_shows("hush").never_shows("\x1b");
            }
        }
    }
    agent.env("CLICOLOR_FORCE", "1").run(&["validate", "node.yaml"]).says("\x1b[");
}
