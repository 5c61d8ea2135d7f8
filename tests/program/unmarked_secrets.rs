//! What is a secret by its role, its contents or its name is kept like one that is marked.

use std::os::unix::fs::PermissionsExt;

use nodeboot_testkit::{Agent, Aws};
use serde_json::json;

use crate::{BINARY, HEADER, agent, boot, power_cycle};

const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nhushMadeUpMadeUpMadeUpMadeUp\n-----END EC PRIVATE KEY-----\n";
const JOINS: &str = "cluster: {endpoint: 'https://a', certificateAuthority: Y2E=, serviceCidr: 10.100.0.0/16, \
                     auth: {type: bootstrapToken, tokenFile: /token}}\n";
const EKS: &str = "cluster: {name: a, endpoint: 'https://a', certificateAuthority: Y2E=, serviceCidr: 10.100.0.0/16}\nnodeName: instanceId\n";
const UNITS: &str = "/etc/systemd/system";

#[test]
fn a_token_a_login_and_a_key_are_private_masked_and_cleaned() {
    let login = "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"r.example\".auth]\npassword = 'hush-login'";
    for (fields, path) in [
        (format!("{JOINS}files: [{{path: /token, content: hush00.0123456789abcdef}}]"), "/token"),
        (format!("{EKS}containerd: {{config: {}}}", json!(login)), "/etc/containerd/config.toml"),
        (format!("files: [{{path: /key, content: {}}}]", json!(KEY)), "/key"),
        ("files: [{path: /run/key, source: 's3://nodes/key'}]".into(), "/run/key"),
    ] {
        let aws = Aws::start();
        let agent = agent(&aws);
        aws.put_object("s3://nodes/key", KEY);
        let fields = format!("{fields}\nhooks: {{pre: [{{name: a, run: 'cat .{path}; false'}}]}}");
        aws.set_user_data(format!("{HEADER}{fields}"));
        agent.run(&["plan"]).succeeds().never_shows("hush");

        for _ in 0..2 {
            boot(&aws, &agent, &fields).exits(1).says("[secret]").never_shows("hush");
            assert_eq!(agent.root.files_containing("hush"), [path]);
            assert_eq!(agent.root.mode(path), 0o600);
            power_cycle(&agent);
        }
        agent.run(&["clean"]).succeeds();
        assert!(agent.root.files_containing("hush").is_empty(), "{path}");
    }
}

#[test]
fn a_script_that_only_names_a_keys_label_is_no_secret() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "files: [{path: /a, content: 'grep -e -----BEGIN.PRIVATE KEY----- key.pem'}]").succeeds();
    assert_eq!(agent.root.mode("/a"), 0o644);
}

#[test]
fn systemd_gets_secrets_only_in_private_files_that_its_settings_name() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let fields = r#"proxy: {https: 'http://me:hush-proxy@127.0.0.1:1'}
environment:
  default: {API_KEY: hush-shared, LANG: C}
  app: {DB_PASSWD: 'hush $"a\b', API_KEY: hush-own, MODE: fast}
  containerd: {HTTPS_PROXY: 'http://127.0.0.1:2', NO_PROXY: '*'}
hooks: {pre: [{name: a, run: 'env; set -a; . etc/systemd/system/app.service.d/environment.env; env'}]}"#;

    boot(&aws, &agent, fields).succeeds().says("DB_PASSWD=[secret]").never_shows("hush");

    for path in agent.root.files_containing("hush").iter().filter(|path| path.starts_with("/etc/")) {
        assert!(path.ends_with(".env") && agent.root.mode(path) == 0o600, "{path}");
        let dropin = agent.root.read(&path.replace(".env", ".conf"));
        assert!(dropin.contains(&format!("EnvironmentFile=-{path}\n")), "{dropin}");
    }
    let read = |path: &str| agent.root.read(&format!("{UNITS}/{path}"));
    assert_eq!(read("service.d/00-nodeboot-environment.env"), "API_KEY=\"hush-shared\"\n");
    assert_eq!(read("app.service.d/environment.env"), "API_KEY=\"hush-own\"\nDB_PASSWD=\"hush \\$\\\"a\\\\b\"\n");
    assert!(read("app.service.d/environment.conf").contains("Environment=\"MODE=fast\""));
    assert!(read("kubelet.service.d/20-nodeboot-proxy.env").contains("hush-proxy"));
    // It has to win over the proxy's file.
    assert_eq!(read("containerd.service.d/environment.env"), "HTTPS_PROXY=\"http://127.0.0.1:2\"\n");
}

#[test]
fn a_variable_is_a_secret_by_its_name_and_stays_masked_after_a_reboot() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_parameter("db", "hush-var\nhush-second-line");
    let secret = ["API_KEY", "LICENSEKEY", "DB_PASSWD", "DB_PASS", "MYSQL_PWD", "vault_token", "BASIC_AUTH"];
    let public = ["TOKEN_FILE", "KMS_KEY_ID", "KEYMAP", "BYPASS", "AUTHOR"];
    let mut variables = json!({"DSN": "{{ vars.db }}"});
    for name in secret {
        variables[name] = format!("hush-{name}").into();
    }
    for name in public {
        variables[name] = format!("shown-{name}").into();
    }
    let fields = format!(
        "vars: {{db: {{source: 'ssm://db'}}}}\nenvironment: {{app: {variables}}}
hooks: {{pre: [{{name: a, run: 'cat .{UNITS}/app.service.d/*', when: boot}}]}}"
    );

    for _ in 0..2 {
        let outcome = boot(&aws, &agent, &fields).succeeds().never_shows("hush");
        assert!(public.iter().all(|name| outcome.stderr.contains(&format!("shown-{name}"))), "{}", outcome.stderr);
        assert_eq!(agent.root.files_containing("hush"), [format!("{UNITS}/app.service.d/environment.env")]);
        power_cycle(&agent);
    }
}

#[test]
fn a_private_file_of_a_folder_stays_private() {
    let aws = Aws::start();
    let (here, node) = (agent(&aws).with_credentials(), agent(&aws));
    for (name, mode) in [("env", 0o600), ("run", 0o700), ("notes", 0o664)] {
        let path = here.work.write(&format!("app/{name}"), name);
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    here.work.write("node.yaml", format!("{HEADER}directories: [{{path: /app, source: app}}]"));

    aws.set_user_data(here.run(&["pack", "node.yaml", "--to", "s3://nodes"]).succeeds().stdout);
    node.run(&["run"]).succeeds();

    assert_eq!(["/app/env", "/app/run", "/app/notes"].map(|path| node.root.mode(path)), [0o600, 0o700, 0o644]);
}

#[test]
fn an_error_quotes_no_secret_that_stands_in_the_wrong_place() {
    let here = Agent::offline(BINARY);
    for fields in [
        "cluster: {endpoint: 'https://a', auth: {type: bootstrapToken, tokenFile: hush00.0123456789abcdef}}",
        "containerd: {registries: {a.example: {username: u, password: 'a${hush}b'}}}",
        "environment: {app: {DB_PASSWORD: 'a${hush}b'}}",
        "report: ['https://hooks.example/hush']",
        "report: [{type: 'https://hooks.example/hush'}]",
        "report: [{'https://hooks.example/hush'}]",
        "report: ['https://hooks.example/hush': a]",
    ] {
        here.work.write("node.yaml", format!("{HEADER}{fields}"));
        here.run(&["validate", "--partial", "node.yaml"]).exits(2).never_shows("hush");
    }
}

#[test]
fn what_show_has_hidden_is_not_booted() {
    let aws = Aws::start();
    let agent = agent(&aws);
    for fields in [
        "files: [{path: /key, content: hush, secret: true}]",
        "files: [{path: /key, source: 'data:,hush', secret: true}]",
        "report: [{type: webhook, url: 'http://127.0.0.1:1/hush'}]",
        "environment: {app: {URL: 'https://me:hush@a.example'}}",
    ] {
        aws.set_user_data(agent.run_with_input(&["show", "-"], format!("{HEADER}{fields}")).succeeds().stdout);
        agent.run(&["run"]).exits(2).says("in the place of a secret; put it back");
    }
    boot(&aws, &agent, "files: [{path: /a.ini, content: \"[secret]\\nlength = 8\\n\"}]").succeeds();
}

#[test]
fn clean_removes_what_kubelet_joined_with() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, &format!("{JOINS}files: [{{path: /token, content: abcdef.0123456789abcdef}}]")).succeeds();
    for name in ["kubeconfig", "pki/kubelet-client-2026-01-01-00-00-00.pem", "pki/kubelet.key"] {
        agent.root.write(&format!("/var/lib/kubelet/{name}"), "hush");
    }

    agent.run(&["clean"]).succeeds().prints("removed /var/lib/kubelet/kubeconfig");

    assert!(agent.root.files_containing("hush").is_empty());
}

#[test]
fn a_secret_var_fills_one_services_variable() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_parameter("db", "hush \"$x\"\n");
    let fields = "vars: {db: {source: 'ssm://db'}}
environment: {app: {DSN: 'pw={{ vars.db }}', ZONE: '{{ instance.zone }}'}}";
    let path = format!("{UNITS}/app.service.d/environment.env");

    boot(&aws, &agent, fields).succeeds();

    assert_eq!((agent.root.read(&path), agent.root.mode(&path)), ("DSN=\"pw=hush \\\"\\$x\\\"\"\n".into(), 0o600));
    assert!(agent.root.read(&path.replace(".env", ".conf")).contains("\"ZONE=eu-west-1a\""));
    assert_eq!(agent.root.files_containing("hush"), [path]);
    agent.run(&["plan", "--check"]).succeeds().never_shows("hush");
    agent.run_with_input(&["show", "-"], format!("{HEADER}{fields}")).succeeds().prints("pw={{ vars.db }}");
    boot(&aws, &agent, &fields.replace("app:", "default:")).exits(2).says("would reach every service");
}
