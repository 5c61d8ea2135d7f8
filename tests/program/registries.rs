//! `containerd.registries`. tests/boot/mirror.rs shows that containerd takes these files.

use nodeboot_testkit::{Aws, base64};

use crate::vars::{CLUSTER, validate};
use crate::{HEADER, agent, boot};

const CONFIG: &str = "/etc/containerd/config.toml";
const PEM: &str = "-----BEGIN CERTIFICATE-----\nQ0EK\n-----END CERTIFICATE-----\n";

#[test]
fn mirrors_keep_their_order_and_a_login_goes_only_to_them() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let base =
        "containerd: {registries: {gone.example: {mirrors: ['https://x']}, quay.io: {username: q, password: old}}}";
    aws.put_object("s3://nodes/base", format!("{HEADER}{base}"));
    let fields = format!(
        r#"{CLUSTER}include: [{{source: "s3://nodes/base"}}]
containerd:
  registries:
    gone.example: null
    docker.io: {{username: d, password: hunter2}}
    quay.io: {{mirrors: ["https://z.example:443/", "https://a.example:5000/v2/quay"], password: hunter2}}
    "{{{{ instance.region }}}}.example:5000": {{ca: {}}}
"#,
        base64(PEM)
    );
    aws.set_user_data(format!("{HEADER}{fields}"));
    agent.run(&["plan"]).succeeds().prints("certs.d/quay.io/hosts.toml").never_shows("hunter2");
    boot(&aws, &agent, &fields).succeeds().never_shows("hunter2");

    let read = |path: &str| agent.root.read(&format!("/etc/containerd/certs.d/{path}"));
    let expected = r#"# Written by nodeboot.

[host."https://z.example"]
capabilities = ["pull", "resolve"]

[host."https://a.example:5000/v2/quay"]
capabilities = ["pull", "resolve"]
override_path = true
"#;
    assert_eq!(read("quay.io/hosts.toml"), expected);
    assert_eq!(read("eu-west-1.example:5000/ca.crt"), PEM);
    let hosts = read("eu-west-1.example:5000/hosts.toml");
    assert!(hosts.contains("ca = \"/etc/containerd/certs.d/eu-west-1.example:5000/ca.crt\""));
    assert!(!agent.root.exists("/etc/containerd/certs.d/gone.example"));
    let config: toml::Table = agent.root.read(CONFIG).parse().unwrap();
    let expected = toml::toml! {
        config_path = "/etc/containerd/certs.d"
        [configs]
        "registry-1.docker.io".auth = {username = "d", password = "hunter2"}
        "z.example".auth = {username = "q", password = "hunter2"}
        "a.example:5000".auth = {username = "q", password = "hunter2"}
    };
    assert_eq!(config["plugins"]["io.containerd.grpc.v1.cri"]["registry"], expected.into());
    assert_eq!((agent.root.mode(CONFIG), agent.root.files_containing("hunter2")), (0o600, vec![CONFIG.into()]));
}

#[test]
fn what_containerd_would_refuse_or_misread_is_an_error() {
    let login = |password| format!("{{mirrors: ['https://m'], username: u, password: {password}}}");
    for (registries, cause) in [
        ("'../etc': {}".into(), "not a registry's name"),
        ("'https://docker.io': {}".into(), "not a registry's name"),
        ("a: {mirrors: [mirror.example]}".into(), "such as https://HOST"),
        ("a: {mirrors: ['https://u:hunter2@m']}".into(), "takes no login"),
        ("a: {password: hunter2}".into(), "needs both"),
        ("a: {ca: /etc/ssl/own}".into(), "not its path"),
        ("_default: {username: u, password: hunter2}".into(), "every registry"),
        (format!("a: {}, b: {}", login("hunter2"), login("other")), "different logins"),
    ] {
        let fields = format!("{CLUSTER}containerd: {{registries: {{{registries}}}}}");
        validate(&fields, &[]).exits(2).says(cause).never_shows("hunter2");
    }
    let aws = Aws::start();
    let older = r#"'plugins."io.containerd.grpc.v1.cri".registry.mirrors.b.endpoint = ["https://m"]'"#;
    let fields = format!("{CLUSTER}containerd: {{registries: {{a: {{mirrors: ['https://m']}}}}, config: {older}}}");
    boot(&aws, &agent(&aws), &fields).exits(2).says("move those to `registries`");
}
