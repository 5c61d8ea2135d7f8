//! What the module refuses at plan time, and what it must not.

use nodeboot_testkit::{Moto, Tofu, isolated};

use super::on_one_line;

const CONFIGURATION: &str = r#"
resource "terraform_data" "later" {}

locals {
  key        = "-----BEGIN PRIVATE KEY-----\n${sha256("")}\n-----END PRIVATE KEY-----\n"
  kubeconfig = "users:\n- user:\n    client-key-data: ${base64encode(local.key)}\n"
}

module "nodeboot" {
  source = "../.."
  bucket = "nodes"
  groups = {
    paths = {
      ignition   = "${path.module}/worker.ign"
      cluster    = { certificateAuthority = "certs/ca.pem", wait = { run = "C:\\nodes\\wait.sh" } }
      containerd = { config = "${abspath(path.module)}/containerd.toml" }
      files      = [{ path = "/a", content = "my notes" }, { path = "/b", content = sensitive("../key.pem") }]
      units      = [{ name = "a.service", dropins = [{ name = "a.conf", content = "~/a.conf" }] }]
      trust      = [{ name = "a", content = "certs/corp.pem" }]
      hooks      = { pre = [{ name = "a", run = "setup.sh" }], post = [{ name = "b", run = "node.sh.tpl" }] }
    }
    others = {
      file    = []
      trust   = [{ name = "a", source = "corp.pem" }]
      links   = [{ path = "a", target = "b" }]
      directories = [{ path = "a", mode = "rwx", kms = { key = "alias/nodes" } }]
      units   = [{ name = "a.service", content = "-----BEGIN EC PRIVATE KEY-----\r\nAAAA" }]
      files   = [{ path = "a", contnt = "" }, { path = "/b", content = "", secret = true }, { path = "/c", source = "c.pem" }]
      hooks   = { pre = { name = "a", run = "true" }, post = ["true"], failure = [{ run = "true" }] }
      kubelet = { labels = { "node-role.kubernetes.io/worker" = "" }, taints = [{ key = "a", effect = "NO_SCHEDULE" }] }
    }
    secrets = {
      containerd = { config = "[plugins.cri.registry.configs.\"r.example\".auth]\nusername = \"me\"\npassword = \"hunter2\"\n" }
      hooks      = { pre = [{ name = "a", run = "echo AGE-SECRET-KEY-1${upper(sha256(""))} >/key" }] }
      files = [
        { path = "/a", content = local.kubeconfig },
        { path = "/b", source = "data:,${urlencode(local.kubeconfig)}" },
        { path = "/c", content = jsonencode({ key = local.key }) },
        { path = "/d", content = join("\n", regexall(".{1,64}", base64encode(local.key))) },
      ]
      ignition = jsonencode({ ignition = { version = "3.4.0" }, storage = { files = [{ path = "/k", contents = { source = "data:;base64,${base64encode(local.kubeconfig)}" } }] } })
    }
    vars = {
      vars        = { local = { source = "password.txt" }, plain = "hunter2" }
      environment = { app = { API_TOKEN = "hunter2" } }
      directories = [{ path = "/a", source = "pki/", secret = true }]
      containerd  = { registries = { a = { password = "hunter2" }, b = { password = "{{ vars.plain }}" } } }
    }
    beside_an_unknown = {
      cluster = { name = terraform_data.later.id }
      files   = [{ path = "/a", content = terraform_data.later.id }, { path = "/b", content = "./b.tpl" }]
    }
    fine = {
      kms   = null
      environment = { app = { API_TOKEN = "{{ vars.pw }}", TOKEN_FILE = "/token", DB_PASSWORD = null } }
      vars  = { pw = { source = "ssm://pw" }, n = 1 }
      containerd = { registries = { a = { password = "{{ vars.pw }}" }, b = { mirrors = [] }, c = null } }
      units = [{ name = "a.service", content = "ExecStart=grep -e '-----BEGIN PRIVATE KEY-----' 100%s \\n \\u00 \\\" %C3\n" }]
      files = [{ path = "/a", content = "Europe/Paris" }, { path = "/b", content = "./b.tpl\n" }, { path = "/c", content = "https://a.example/b.sh" }]
      hooks = { pre = [{ name = "a", run = "/bin/true" }, { name = "b", run = "sh setup.sh" }], post = null }
    }
    fine_but_unknown = yamldecode("cluster: {name: ${terraform_data.later.id}}")
  }
}
"#;

const COMPRESSED: &str = r#"ignition = jsonencode({ ignition = { version = "3.4.0" }, storage = { files = [
  { path = "/k", contents = { compression = "gzip", source = "data:;base64,${base64gzip("unseen")}" } }] } })"#;

#[test]
fn mistakes_fail_the_plan_by_name() {
    isolated(|| {
        let moto = Moto::start();
        let tofu = Tofu::with(&moto, CONFIGURATION);
        tofu.folder.write("setup.sh", "true\n");
        tofu.folder.write("my notes", "text\n");

        let errors = on_one_line(&tofu.run(&["plan"]).exits(1).stderr);

        let paths = [
            "ignition",
            "cluster.certificateAuthority",
            "cluster.wait.run",
            "containerd.config",
            "files[0].content",
            "files[1].content",
            "trust[0].content",
            "units[0].dropins[0].content",
            "hooks.pre[0].run",
            "hooks.post[0].run",
        ];
        let others = [
            "file is not a field",
            "files[0].path must be an absolute path",
            "files[0].contnt is not a field",
            "files[1].secret would put plaintext in S3",
            "files[2].source must be a URL",
            "trust[0].source must be a URL",
            "links[0].path must be an absolute path",
            "directories[0].path must be an absolute path",
            "directories[0].mode must be octal",
            "directories[0].kms.key must be the key's ARN",
            "units[0].content holds a private key",
            "hooks.pre must be a list",
            "hooks.post[0] must be an object",
            "hooks.failure[0] needs the field name",
            "kubelet.labels: kubelet refuses",
            "kubelet.taints[0].effect must be",
        ];
        let secrets = [
            "containerd.config holds a registry's password",
            "hooks.pre[0].run holds an age private key",
            "files[0].content holds a private key",
            "files[1].source holds a private key",
            "files[2].content holds a private key",
            "files[3].content holds a private key",
            "ignition holds a private key",
        ];
        let vars = [
            "vars.local must be text, or have",
            "environment.app.API_TOKEN is a secret in the clear",
            "directories[0].source must be the URL",
            "directories[0].secret would put plaintext",
            "containerd.registries has the password of a",
            "containerd.registries has the password of b",
        ];
        let expected = paths
            .iter()
            .map(|at| format!("groups.paths.{at} is a path, where the contents belong"))
            .chain(others.iter().map(|message| format!("groups.others.{message}")))
            .chain(secrets.iter().map(|message| format!("groups.secrets.{message}")))
            .chain(vars.iter().map(|message| format!("groups.vars.{message}")))
            .chain(["groups.beside_an_unknown has a mistake".into()]);
        for message in expected {
            assert!(errors.contains(&message), "no {message:?} in {errors}");
        }
        assert!(!errors.contains("groups.fine"), "{errors}");

        let without_key = r#"module "nodeboot" {
          source = "../.."
          bucket = "nodes"
          groups = { workers = { decrypt = ["/etc/*.enc"] } }
        }"#;
        tofu.folder.write("main.tf", without_key);
        tofu.run(&["plan"]).exits(1).says("kms.key");

        let wide = r#"report = [{ type = "instanceHealth" }, { type = "cloudFormation" }], files = [
          { path = "/a", source = "secretsmanager://{{ instance.tags.Team }}" },
          { path = "/b", source = "ssm:///{{ instance.tags.Team }}" },
          { path = "/c", source = "s3://acme-{{ instance.account }}/k" }]"#;
        let wide = without_key.replace(r#"decrypt = ["/etc/*.enc"]"#, wide);
        tofu.folder.write("main.tf", &wide);
        let errors = on_one_line(&tofu.run(&["plan"]).exits(1).stderr);
        for kind in ["bucket", "secret", "parameter", "Auto Scaling group", "stack"] {
            assert!(errors.contains(&format!("on every {kind}")), "{kind}: {errors}");
        }
        tofu.folder.write("main.tf", wide.replace("groups =", "allow_wildcards = true\ngroups ="));
        tofu.run(&["plan"]).succeeds();

        tofu.folder.write("main.tf", without_key.replace(r#"decrypt = ["/etc/*.enc"]"#, COMPRESSED));
        let warnings = on_one_line(&tofu.run(&["plan"]).succeeds().stdout);
        assert!(warnings.contains("groups.workers.ignition has compressed contents"), "{warnings}");
    });
}
