//! No secret shows where it should not.

use nodeboot_testkit::{Aws, Outcome, Reply};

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
    let mut documents = Vec::from(native.map(|fields| format!("{HEADER}{fields}")));
    documents.extend(others.map(String::from));
    for start in ["htps://me:", "https://me:a/", "git+https://me:", "https//me:", "s3://me:a/"] {
        let url = format!("{start}hush@localhost:1/a");
        let names = Vec::from_iter((0..documents.len()).map(|number| format!("{number}.yaml")));
        for (name, text) in names.iter().zip(&documents) {
            agent.work.write(name, text.replace("URL", &url));
        }
        let mut validate = vec!["validate"];
        validate.extend(names.iter().map(String::as_str));
        for command in [&validate[..], &["plan", "--config", &url], &["status", &url]] {
            assert!(matches!(agent.run(command).never_shows("hush").code, 1..=3), "{command:?}");
        }
    }
}

#[test]
fn what_a_hook_prints_cannot_steer_a_terminal() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let fails_in_plain_text =
        |outcome: Outcome| outcome.exits(1).never_shows("\x1b").never_shows("\u{9b}").never_shows("\r");
    let hook = r#"hooks: {pre: [{name: a, run: 'printf "\033[2J\033[31mno\033]0;x\007 disk\r\302\2332J"; false'}]}"#;
    fails_in_plain_text(boot(&aws, &agent, hook)).says("no disk");
    fails_in_plain_text(agent.run(&["status", "--json"])).never_shows("u001b");
    // As an earlier release stored it.
    let path = "/var/lib/nodeboot/status.json";
    agent.root.write(path, agent.root.read(path).replace("no disk", "no\\u001b[2J disk"));
    fails_in_plain_text(agent.run(&["status"])).prints("no disk");
}

#[test]
fn a_secret_is_masked_at_its_end_and_across_the_pieces_of_a_long_line() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object("s3://b/large", "-\n".repeat(3 << 20) + "hush-at-the-end\n");
    let hook =
        "tail -1 large; for n in 16375 32760 32767; do printf %${n}s; cat small; printf %40000s; echo; done; false";
    let files = "[{path: /large, source: 's3://b/large', secret: true}, {path: /small, content: éhush-across-a-cut, secret: true}]";
    let outcome = boot(&aws, &agent, &format!("files: {files}\nhooks: {{pre: [{{name: a, run: '{hook}'}}]}}"));
    let log = outcome.exits(1).never_shows("hush").stderr;
    let masked_lines = log.lines().filter(|line| line.starts_with("[a]") && line.contains("[secret]"));
    assert_eq!(masked_lines.count(), 4);
}

#[test]
fn a_secret_that_a_hook_has_moved_is_fetched_again_or_else_the_output_is_withheld() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_parameter("token", "hush-moved");
    let hooks = "[{name: move, run: mv token moved}, {name: print, run: 'echo got $(cat moved); false'}]";
    let document = format!("files: [{{path: /token, source: 'ssm://token'}}]\nhooks: {{pre: {hooks}}}");
    for _ in 0..2 {
        boot(&aws, &agent, &document).exits(1).says("got [secret]").never_shows("hush");
    }
    aws.intercept_first(1, "ssm", |_, _| Reply::json_error(400, "ValidationException", "no"));
    boot(&aws, &agent, &document).exits(1).says("output withheld: the secret /token").never_shows("hush");
    assert_eq!(agent.root.files_containing("hush"), ["/moved"]);
}
