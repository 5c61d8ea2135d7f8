//! Secret vars in a source's headers and in a webhook.

use nodeboot_testkit::{Agent, Aws, Request, sha256};

use crate::vars::validate;
use crate::{HEADER, agent, boot, power_cycle};

const VARS: &str = "vars: {env: prod, token: {source: 'ssm:///{{ vars.env }}/{{ instance.zone }}'}}\n";
const LOGIN: &str = "headers: {Authorization: 'Bearer {{ vars.token }}'}";

fn store_token(aws: &Aws, token: &str) {
    aws.put_parameter("/prod/eu-west-1a", token);
}

/// Serves `content` at `path`, and gives the fields that fetch it with the login.
fn private_source(aws: &Aws, path: &str, content: impl AsRef<[u8]>) -> String {
    format!("source: '{}', sha256: {}, {LOGIN}", aws.put_file(path, content.as_ref()), sha256(content.as_ref()))
}

fn last_request(aws: &Aws, path: &str) -> Request {
    aws.requests("http").into_iter().rfind(|request| request.target == path).unwrap()
}

fn pack_without_a_key(here: &Agent, fields: &str) -> nodeboot_testkit::Outcome {
    here.run_with_input(&["pack", "-", "--to", "s3://nodes"], format!("{HEADER}{fields}"))
}

#[test]
fn a_secret_var_fills_a_sources_headers_also_after_a_reboot() {
    let aws = Aws::start();
    let node = agent(&aws);
    store_token(&aws, "hush-1\n");
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_path_with_name(node.work.write("member", "member"), "member").unwrap();
    let fields = format!(
        "{VARS}include: [{{{}}}]
files: [{{path: /public, {}}}, {{path: /run/private, secret: true, {}}}]
directories: [{{path: /run/folder, secret: true, {}}}]",
        private_source(&aws, "/document", format!("{HEADER}files: [{{path: /included, content: included}}]")),
        private_source(&aws, "/public", "public"),
        private_source(&aws, "/private", "private"),
        private_source(&aws, "/archive", archive.into_inner().unwrap()),
    );
    aws.set_user_data(pack_without_a_key(&agent(&aws).with_credentials(), &fields).succeeds().stdout);

    node.run(&["run"]).succeeds().never_shows("hush");

    for path in ["/document", "/public", "/private", "/archive"] {
        assert_eq!(last_request(&aws, path).headers["authorization"], "Bearer hush-1", "{path}");
    }
    assert_eq!((node.root.read("/included"), node.root.mode("/public")), ("included".into(), 0o644));
    assert_eq!(node.root.files_containing("hush"), [""; 0]);
    node.run(&["plan", "--check"]).succeeds().never_shows("hush");

    store_token(&aws, "hush-2");
    power_cycle(&node);
    node.run(&["run"]).succeeds();
    assert_eq!(["/run/private", "/run/folder/member"].map(|path| node.root.read(path)), ["private", "member"]);
    for path in ["/private", "/archive"] {
        assert_eq!(last_request(&aws, path).headers["authorization"], "Bearer hush-2");
    }

    store_token(&aws, "hush-3\nX-More: 1");
    agent(&aws).run(&["run"]).exits(2).says("the header `Authorization` has a character").never_shows("hush");
}

#[test]
fn a_webhooks_credential_from_a_secret_var_is_in_no_stub_object_or_state() {
    let aws = Aws::start();
    let (here, node) = (agent(&aws).with_credentials(), agent(&aws));
    store_token(&aws, "hush/1\n");
    aws.put_parameter("chat", &aws.put_file("/hush-chat", ""));
    let base = aws.put_file("/hush/1", "").replace("/hush/1", "");
    let plain = aws.put_file("/plain", "");
    let fields = format!(
        "{}report:
  - {{type: webhook, url: '{{{{ vars.chat }}}}'}}
  - {{type: webhook, url: '{base}/{{{{ vars.token }}}}?id={{{{ instance.id }}}}'}}
  - {{type: webhook, url: '{plain}', {LOGIN}}}
hooks: {{pre: [{{name: a, run: 'test ! -e fail', when: boot}}]}}",
        VARS.replace("env: prod", "env: prod, chat: {source: 'ssm://chat'}")
    );
    let stub = pack_without_a_key(&here, &fields).succeeds().stdout;
    assert!(!stub.contains("webhook"), "{stub}");
    here.run_with_input(&["show", "-"], format!("{HEADER}{fields}")).succeeds().prints("Bearer {{ vars.token }}");
    aws.set_user_data(stub);

    for (state, code) in [("succeeded", 0), ("failed", 1)] {
        node.run(&["run", "--with-hooks"]).exits(code).never_shows("hush").never_shows("warning");
        for path in ["/hush-chat", "/hush%2F1?id=i-0123456789abcdef0", "/plain"] {
            assert_eq!(last_request(&aws, path).json()["state"], state, "{path}");
        }
        assert_eq!(last_request(&aws, "/plain").headers["authorization"], "Bearer hush/1");
        assert_eq!(node.root.files_containing("hush"), [""; 0]);
        node.root.write("/fail", "");
        power_cycle(&node);
    }
}

#[test]
fn a_webhook_hears_of_a_failed_fetch_and_its_missing_secret_fails_no_boot() {
    let aws = Aws::start();
    let fields = format!("{VARS}report: [{{type: webhook, url: '{}', {LOGIN}}}]\n", aws.put_file("/hook", ""));
    boot(&aws, &agent(&aws), &fields).succeeds().says("the webhook report was not sent");
    assert!(aws.requests("http").is_empty());

    store_token(&aws, "hush");
    boot(&aws, &agent(&aws), &format!("{fields}files: [{{path: /a, source: 'ssm://absent'}}]")).exits(1);
    assert_eq!(last_request(&aws, "/hook").headers["authorization"], "Bearer hush");
}

#[test]
fn a_webhooks_inline_var_stays_out_of_the_state() {
    let aws = Aws::start();
    let node = agent(&aws);
    let fields = "vars: {env: prod, token: {source: 'data:,hush'}}";
    let fields = format!("{fields}\nreport: [{{type: webhook, url: '{}', {LOGIN}}}]", aws.put_file("/hook", ""));
    for boots in 1..=2 {
        boot(&aws, &node, &fields).succeeds();
        assert_eq!(aws.requests("http").len(), boots);
        assert_eq!(last_request(&aws, "/hook").headers["authorization"], "Bearer hush");
        assert_eq!(node.root.files_containing("hush"), [""; 0]);
        power_cycle(&node);
    }
}

#[test]
fn a_secret_var_is_refused_where_it_would_be_shown_or_go_round_in_a_circle() {
    validate(&format!("{VARS}report: [{{type: s3, url: 's3://a/{{{{ vars.token }}}}'}}]"), &[])
        .exits(2)
        .says("only a webhook");
    validate(&format!("vars: {{env: prod, token: {{source: 'https://a.example', {LOGIN}}}}}"), &[])
        .exits(2)
        .says("cannot stand here");
}

#[test]
fn without_a_key_a_plain_var_is_no_way_round() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    for uses in [
        format!("files: [{{path: /a, source: 'https://a.example', {LOGIN}}}]"),
        "report: [{type: webhook, url: 'https://a.example/{{ vars.token }}'}]".into(),
        "environment: {app: {DB_PASS: '{{ vars.token }}'}}".into(),
    ] {
        pack_without_a_key(&here, &format!("vars: {{env: prod, token: hush}}\n{uses}")).exits(2).says("holds a secret");
    }
    assert!(aws.objects().is_empty());
}
