//! A different marker in every place that a secret can come from, and a search for each in every place that it must
//! not reach, after every command, on its good paths and its bad ones.

use nodeboot_testkit::{Agent, Aws, KEY_ARN, Outcome, Reply, base64, gzip, sha256};

use crate::{HEADER, agent, power_cycle};

/// They reach only the files that they are for.
const SECRETS: &[&str] = &[
    "inline",
    "local",
    "folder",
    "overridden",
    "ciphertext",
    "gzipped",
    "template",
    "on-image",
    "under-run",
    "parameter",
    "manager",
    "beside-the-key",
    "document-file",
    "document-unit",
    "document-hook",
    "shared-variable",
    "service-variable",
    "layer",
    "var",
    "filled",
    "role-key",
    "role-token",
];
/// These stand in a document as they are.
const IN_DOCUMENTS: &[&str] = &["header", "url-password", "url-query", "password-hash"];
/// The state has these too, as docs/security.md says.
const IN_STATE: &[&str] = &["proxy", "webhook-path", "webhook-header"];

/// A hook's script that prints every secret it can find. It fails if the file `/fail` exists.
const TELL_ALL: &str = "tail -n 9 secrets/* run/secrets/* etc/systemd/system/vault.service etc/systemd/system/*.d/*; \
                        for file in secrets/*; do base64 $file; done; env; test ! -e fail";

fn marker(name: &str) -> String {
    format!("hush{}", &sha256(name)[..20])
}

/// Puts each `<name>`'s marker in its place.
fn planted(text: &str) -> String {
    let names = [SECRETS, IN_DOCUMENTS, IN_STATE].concat();
    names.iter().fold(text.to_owned(), |text, name| text.replace(&format!("<{name}>"), &marker(name)))
}

struct Scene {
    aws: Aws,
    workstation: Agent,
    node: Agent,
}

impl Scene {
    fn new() -> Self {
        let aws = Aws::start();
        let workstation = agent(&aws).with_credentials();
        let node = agent(&aws).env("NODEBOOT_FETCH_TIMEOUT", "2s");
        aws.edit_instance(|instance| {
            instance.secret_key = marker("role-key");
            instance.session_token = marker("role-token");
        });
        let line = |name: &str| marker(name) + "\n";
        aws.put_parameter("parameter", &line("parameter"));
        aws.put_parameter("var", &marker("var"));
        aws.put_parameter("filled", &marker("filled"));
        aws.put_secret("manager", planted("{\"password\": \"<manager>\", \"other\": \"<beside-the-key>\"}\n"));
        let document = "files: [{path: /secrets/document, content: \"<document-file>\\n\"}]\n\
                        units: [{name: vault.service, content: \"[Service]\\nEnvironment=KEY=<document-unit>\\n\"}]\n\
                        hooks: {post: [{name: quiet, run: ': <document-hook>'}]}";
        aws.put_parameter("document", &planted(&format!("{HEADER}{document}")));
        aws.put_object("s3://nodes/gzipped", aws.encrypt(gzip(line("gzipped"))));
        node.root.write("/secrets/on-image.enc", base64(aws.encrypt(line("on-image"))) + "\n");
        for path in ["/dev/console", "/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"] {
            node.root.write(path, "");
        }
        let url = aws.put_file("/plain", "plain");
        let ciphertext = base64(aws.encrypt(line("ciphertext")));
        let with_login = url.replace("://", "://me:<url-password>@");
        let pin = sha256("plain");
        let webhook = aws.put_file(&planted("/<webhook-path>"), "");
        let node_yaml = format!(
            r#"{HEADER}include: [{{source: base.yaml}}, {{source: 'ssm://document'}}]
decrypt: [/secrets/*.enc]
directories: [{{path: /secrets, source: keys/, secret: true}}]
vars: {{var: {{source: 'ssm://var'}}, filled: {{source: 'ssm://filled'}}}}
files:
  - {{path: /secrets/inline, content: "<inline>\n", secret: true}}
  - {{path: /secrets/local, source: local, secret: true}}
  - {{path: /secrets/ciphertext, content: {ciphertext}, encrypted: true}}
  - {{path: /secrets/gzipped, source: 's3://nodes/gzipped', encrypted: true, compression: gzip}}
  - {{path: /secrets/template, content: "{{{{ instance.id }}}} <template>\n", secret: true, template: true}}
  - {{path: /run/secrets/volatile, content: "<under-run>\n", secret: true}}
  - {{path: /secrets/filled, content: "a={{{{ vars.filled }}}}\n", template: true}}
  - {{path: /secrets/parameter, source: 'ssm://parameter'}}
  - {{path: /secrets/manager, source: 'secretsmanager://manager', key: password}}
  - {{path: /login, source: '{with_login}?signature=<url-query>', sha256: {pin}, headers: {{X-Key: <header>}}}}
groups: [{{name: admins, passwordHash: <password-hash>}}]
proxy: {{https: 'http://me:<proxy>@localhost:1'}}
report:
  - {{type: s3, url: 's3://nodes/status/'}}
  - {{type: tag}}
  - {{type: webhook, url: '{webhook}', headers: {{X-Key: <webhook-header>}}}}
hooks:
  pre: [{{name: tell, run: '{TELL_ALL}', when: boot, env: {{VAR: '{{{{ vars.var }}}}'}}}}]
"#
        );
        let base = format!("{HEADER}files: [{{path: /secrets/inline, content: <overridden>, secret: true}}]");
        for (name, text) in
            [("node.yaml", &*node_yaml), ("base.yaml", &base), ("local", "<local>\n"), ("keys/folder", "<folder>\n")]
        {
            workstation.work.write(name, planted(text));
        }
        Self { aws, workstation, node }
    }

    /// Sets the user data: the stub, what cannot be packed, and a failure hook that runs even when nothing loads.
    fn set_user_data(&self, stub: &str, more: &str) {
        let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {instance: {environment: \
                           {default: {AWS_SECRET_ACCESS_KEY: <shared-variable>}, vault: {VAULT_TOKEN: <service-variable>}}}}";
        let own = format!("{HEADER}cluster: null\nhooks: {{failure: [{{name: collect, run: '{TELL_ALL}'}}]}}\n{more}");
        self.aws.set_user_data(planted(&format!("{stub}\n---\n{node_config}\n---\n{own}")));
    }

    #[track_caller]
    fn on_node(&self, command: &[&str], code: i32) -> Outcome {
        self.assert_no_leak(self.node.run(command).exits(code))
    }

    #[track_caller]
    fn on_workstation(&self, command: &[&str], code: i32) -> Outcome {
        self.assert_no_leak(self.workstation.run(command).exits(code))
    }

    #[track_caller]
    fn assert_no_leak(&self, outcome: Outcome) -> Outcome {
        let all = [SECRETS, IN_DOCUMENTS, IN_STATE].concat();
        let mut not_in_state = [SECRETS, IN_DOCUMENTS].concat();
        // The state may hold the shared variable: hooks need it on every boot, and it is in a drop-in anyway.
        not_in_state.retain(|name| *name != "shared-variable");
        assert_absent(&all, "the log", outcome.stderr.as_bytes());
        // A stub repeats `proxy`.
        let is_stub = outcome.stdout.starts_with("#!");
        let unprinted = Vec::from_iter(all.iter().copied().filter(|name| !is_stub || *name != "proxy"));
        assert_absent(&unprinted, "the output", outcome.stdout.as_bytes());
        for (url, bytes) in self.aws.objects() {
            assert_absent(&all, &url, &bytes);
        }
        for report in self.aws.requests("http").into_iter().chain(self.aws.requests("ec2")) {
            assert_absent(&all, "a report", &report.body);
        }
        let is_agents_own = |path: &String| path.contains("nodeboot/") || path == "/dev/console";
        for path in self.node.root.files().into_iter().filter(is_agents_own) {
            let absent = if path.ends_with("/state.json") { &not_in_state } else { &all };
            assert_absent(absent, &path, &self.node.root.bytes(&path));
        }
        outcome
    }
}

#[track_caller]
fn assert_absent(names: &[&str], place: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for name in names {
        let marker = marker(name);
        // Whole groups of three bytes have one form in base64, wherever the marker starts.
        let in_base64 = (0..3).map(|skip| base64(&marker[skip..skip + 21]));
        let in_hex = marker.bytes().map(|byte| format!("{byte:02x}")).collect();
        for form in in_base64.chain([marker.clone(), in_hex]) {
            assert!(!text.contains(&form), "the marker of `{name}` is in {place}, as {form}:\n{text}");
        }
    }
}

#[test]
fn no_secret_reaches_the_bucket_the_log_the_console_the_status_a_report_or_the_state() {
    let scene = Scene::new();
    let Scene { aws, workstation, node } = &scene;
    let pack = ["pack", "node.yaml", "--to", "s3://nodes/prod", "--key", KEY_ARN];
    let (run, apply) = (["run", "--with-hooks"], ["apply", "--with-hooks"]);

    // With a slip beside each value in turn, which an error might quote.
    let good = workstation.work.read("node.yaml");
    for (right, wrong) in [
        ("content:", "contnt:"),
        ("true}", "maybe}"),
        ("'}", "}"),
        (", sha256: ", ", sha256: x"),
        ("http://", "htp://"),
    ] {
        workstation.work.write("node.yaml", good.replace(right, wrong));
        for command in
            [&["validate", "node.yaml"][..], &["validate", "--json", "node.yaml"], &["plan", "node.yaml"], &pack]
        {
            scene.on_workstation(command, 2);
        }
    }
    workstation.work.write("node.yaml", good);
    scene.on_workstation(&["validate", "node.yaml"], 0);
    let shown = scene.on_workstation(&["show", "node.yaml"], 0).stdout;
    workstation.run_with_input(&["validate", "-"], shown).exits(2).says("put it back");
    scene.on_workstation(&pack[..4], 2);
    for flags in [&[][..], &["--json"], &["--iam", "--allow-wildcards"], &["--check"]] {
        let code = if flags == ["--check"] { 3 } else { 0 };
        scene.on_workstation(&[&["plan", "node.yaml"], flags].concat(), code);
    }
    scene.on_workstation(&["seal", "--key", KEY_ARN, "local"], 0);
    scene.on_workstation(&["unseal", "local.enc"], 0);
    workstation.work.write("plain.enc", marker("local"));
    scene.on_workstation(&["unseal", "plain.enc"], 1);
    let stub = scene.on_workstation(&pack, 0).stdout;

    // A first boot that fails in each step in turn, then resumes, and is rebooted.
    scene.set_user_data(&stub, "");
    for service in ["s3", "ssm", "kms", "secretsmanager", "http"] {
        aws.intercept(move |request, next| {
            let is_refused = request.service() == service && request.method != "PUT";
            if is_refused { Reply::json_error(400, "Refused", "no") } else { next() }
        });
        scene.on_node(&run, 1);
        aws.clear_interceptors();
    }
    node.root.write("/login/in-the-way", "");
    scene.on_node(&run, 1).says("in the write step");
    std::fs::remove_dir_all(node.root.path("/login")).unwrap();
    node.root.write("/fail", "");
    for _ in 0..2 {
        scene
            .on_node(&run, 1)
            .says("in the pre step")
            .says("VAULT_TOKEN=\"[secret]\"")
            .says("AWS_SECRET_ACCESS_KEY=[secret]");
    }
    scene.on_node(&["status"], 1);
    std::fs::remove_file(node.root.path("/fail")).unwrap();
    power_cycle(node);
    scene.on_node(&run, 0);
    let delivered = SECRETS.iter().filter(|name| !node.root.files_containing(&marker(name)).is_empty());
    let undelivered = ["overridden", "var", "beside-the-key", "document-hook", "layer", "role-key", "role-token"];
    assert!(delivered.eq(SECRETS.iter().filter(|name| !undelivered.contains(name))));

    // A secret changes, on the node and at its source.
    node.root.write("/secrets/local", planted("<local> by hand\n"));
    aws.put_parameter("parameter", &planted("<parameter> again\n"));
    for flags in [&[][..], &["--json"], &["--check"]] {
        let code = if flags == ["--check"] { 3 } else { 0 };
        scene.on_node(&[&["plan"], flags].concat(), code);
    }
    scene.on_node(&apply, 0);
    let layer = |fields: &str| node.work.write("layer.yaml", planted(&format!("{HEADER}{fields}")));
    layer("files: [{path: /secrets/layer, content: <layer>, secret: true}]");
    scene.on_node(&[&apply[..], &["--config", "layer.yaml"]].concat(), 2).says("may hold no inline secret");
    layer(&format!("hooks: {{post: [{{name: new, run: '{TELL_ALL}; false'}}]}}"));
    scene.on_node(&[&apply[..], &["--config", "layer.yaml"]].concat(), 1).says("[secret]");

    // Later user data fails before any secret is fetched, and its failure hook prints the earlier ones.
    for (more, step) in
        [("include: [{source: 'file:///gone'}]", "load"), ("files: [{path: /a, source: 'file:///gone'}]", "fetch")]
    {
        scene.set_user_data(HEADER, more);
        scene.on_node(&run, 1).says(&format!("in the {step} step")).says("[collect] [secret]");
        scene.on_node(&apply, 1);
    }
    scene.on_node(&["status", "--json"], 1);
    scene.on_workstation(&["status", "s3://nodes/status/", "--json"], 0);

    scene.on_node(&["clean"], 0);
    for name in SECRETS {
        assert_eq!(node.root.files_containing(&marker(name)), [""; 0], "{name}");
    }
}
