//! No secret shows where it should not.

use nodeboot_testkit::{Aws, Outcome};

use crate::{HEADER, agent, boot};

#[test]
fn a_password_in_a_url_is_left_out_however_the_url_is_mistyped() {
    let aws = Aws::start();
    let agent = agent(&aws).with_credentials();
    let native = [
        "include: [{source: 'URL'}]",
        "files: [{path: /a, source: 'URL', headers: {a: \"\\n\"}}]",
        "proxy: {https: 'URL'}",
        "report: [{type: webhook, url: 'URL'}, {type: webhook, url: 'URL'}]",
        "report: [{type: s3, url: 'URL'}]",
        "cluster: {endpoint: 'URL'}",
    ];
    let others = [
        r#"{"ignition": {"version": "3.4.0", "config": {"merge": [{"source": "URL"}]}}}"#,
        r#"{"ignition": {"version": "3.4.0", "proxy": {"httpsProxy": "URL"}}}"#,
        r#"{"ignition": {"version": "2.2.0"}, "storage": {"files": [{"filesystem": "root", "path": "/a", "contents": {"source": "URL"}}]}}"#,
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {cluster: {apiServerEndpoint: 'URL'}}",
    ];
    let documents = native.map(|fields| format!("{HEADER}{fields}")).into_iter().chain(others.map(String::from));
    let documents: Vec<_> = documents.collect();
    for start in ["htps://me:", "https://me:a/", "git+https://me:", "https//me:", "s3://me:a/"] {
        let url = format!("{start}hush@localhost:1/a");
        let names = Vec::from_iter((0..documents.len()).map(|number| format!("{number}.yaml")));
        names.iter().zip(&documents).for_each(|(name, text)| drop(agent.work.write(name, text.replace("URL", &url))));
        let validate = Vec::from_iter(["validate"].into_iter().chain(names.iter().map(String::as_str)));
        for command in [&validate[..], &["plan", "--config", &url], &["status", &url]] {
            assert_ne!(agent.run(command).never_shows("hush").code, 0);
        }
    }
}

#[test]
fn what_a_hook_prints_cannot_steer_a_terminal() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let plain = |outcome: Outcome| outcome.exits(1).never_shows("\x1b").never_shows("\u{9b}").never_shows("\r");
    let hook = r#"hooks: {pre: [{name: a, run: 'printf "\033[2J\033[31mno\033]0;x\007 disk\r\302\2332J"; false'}]}"#;
    plain(boot(&aws, &agent, hook)).says("no disk");
    plain(agent.run(&["status", "--json"])).never_shows("u001b");
    // As an earlier release stored it.
    let path = "/var/lib/nodeboot/status.json";
    agent.root.write(path, agent.root.read(path).replace("no disk", "no\\u001b[2J disk"));
    plain(agent.run(&["status"])).prints("no disk");
}
