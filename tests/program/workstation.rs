//! The size verdict of `validate`, and what editors, shells and `man` are given.

use nodeboot_testkit::{Agent, gzip};

use crate::BINARY;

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
