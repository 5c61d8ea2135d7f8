//! Each field that counts as a secret holds a marker. No marker may show in a report, or where another user can look.

use nodeboot_testkit::{Agent, KEY_ARN, Outcome};
use serde_json::json;

use crate::rig::{HEADER, Rig, cluster_section, pki};

const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";

/// Every marker starts with `psst`, except the proxy's: that one is in the stub, which must show no `psst`.
const FIELDS: &str = r#"
proxy: {https: "http://me:murmur-proxy@127.0.0.1:1", noProxy: ["*"]}
vars: {stored: {source: "ssm://stored"}, local: {source: var}}
environment:
  default: {API_KEY: psst-shared-ROUND, OWN_TOKEN: psst-overridden, PLAIN: shown}
  app: {DB_PASSWORD: "psst \"$a\" `b` \\ %c\npsst'd'", OWN_TOKEN: psst-own, DSN: "{{ vars.stored }}"}
  broken: {DB_PASSWD: psst-broken, DATABASE: "postgres://me:psst-url@db"}
containerd: {registries: {a.example: {username: me, password: psst-registry}}}
groups: [{name: admins, passwordHash: psst-hash}]
files:
  - {path: /etc/kubernetes/ssl/node.pem, source: node.pem}
  - {path: /etc/kubernetes/ssl/node-key.pem, source: node-key.pem}
  - {path: /etc/app/marked, content: psst-marked, secret: true}
  - {path: /etc/app/filled, content: "{{ vars.local }}", template: true}
  - {path: /etc/app/key, content: "-----BEGIN EC PRIVATE KEY-----\npsstMadeUpMadeUpMadeUp\n-----END EC PRIVATE KEY-----\n"}
units:
  - name: app.service
    start: true
    content: |
      [Service]
      UMask=0077
      ExecStartPre=/bin/sh -c 'printf "%%s|" "$$API_KEY" "$$OWN_TOKEN" "$$DSN" "$$DB_PASSWORD" >/run/app'
      ExecStart=/bin/sleep 999
report:
  - {type: s3, url: "s3://nodes/status/"}
  - {type: tag}
  - {type: webhook, url: "WEBHOOK", headers: {Authorization: psst-header, X-Var: "{{ vars.stored }}"}}
hooks:
  check:
    - name: tell
      run: env; cat /etc/app/* /etc/kubernetes/ssl/node-key.pem /etc/containerd/config.toml /run/app; test ! -e /fail
      env: {CHECK_TOKEN: psst-check}
      timeout: 2s
"#;

/// A unit that just runs. The image's `bystander` is no part of the document, so no change may restart it.
const BYSTANDER: &str = "[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target\n";
/// A unit that logs its secrets and dies. The agent cannot mask that line in the journal, but must when it quotes it.
const BROKEN: &str = "[Service]\nExecStart=/bin/sh -c 'echo cannot log in with $$DB_PASSWD to $$DATABASE; exit 1'\n";

struct Scene {
    rig: Rig,
    workstation: Agent,
    /// What each marker starts with, and a line of the node's key.
    markers: [String; 3],
}

impl Scene {
    fn new() -> Self {
        let rig = Rig::new();
        let workstation = rig.workstation();
        let key = pki("node.key");
        workstation.work.write("node.pem", pki("node.crt"));
        workstation.work.write("node-key.pem", &key);
        workstation.work.write("var", "psst-local");
        rig.aws.put_parameter("stored", "psst-stored-1");
        rig.bake_file("/etc/systemd/system/bystander.service", BYSTANDER);
        rig.bake("systemctl enable bystander");
        Self { rig, workstation, markers: ["psst", "murmur", key.lines().nth(1).unwrap()].map(String::from) }
    }

    fn pack(&self, round: &str, broken_unit: &str) -> String {
        let cluster = cluster_section(
            "{type: clientCertificate, certFile: /etc/kubernetes/ssl/node.pem, keyFile: /etc/kubernetes/ssl/node-key.pem}",
        );
        let broken = json!({"name": "broken.service", "start": true, "content": broken_unit});
        let webhook = self.rig.aws.put_file("/psst-webhook", "");
        let fields = FIELDS.replace("ROUND", round).replace("WEBHOOK", &webhook);
        let fields = fields.replace("units:\n", &format!("units:\n  - {broken}\n"));
        self.workstation.work.write("node.yaml", format!("{HEADER}{cluster}{fields}"));
        let packed = self.workstation.run(&["pack", "node.yaml", "--to", "s3://nodes/prod", "--key", KEY_ARN]);
        packed.succeeds().never_shows("psst").never_shows(&self.markers[2]).stdout
    }

    #[track_caller]
    fn assert_no_marker(&self, place: &str, bytes: impl AsRef<[u8]>) {
        let text = String::from_utf8_lossy(bytes.as_ref());
        let found = text.lines().find(|line| self.markers.iter().any(|marker| line.contains(marker)));
        assert_eq!(found, None, "in {place}");
    }

    /// Runs a script on the node, and asserts that its output has no marker.
    #[track_caller]
    fn sh(&self, script: &str) -> Outcome {
        let outcome = self.rig.sh(script);
        self.assert_no_marker(script, format!("{}{}", outcome.stdout, outcome.stderr));
        outcome
    }

    #[track_caller]
    fn assert_nothing_leaks(&self) {
        let shown = self.sh(&format!("{AS_NOBODY} sh -ec 'systemctl show \"*\"; systemctl show-environment'"));
        shown.succeeds().prints("PLAIN=shown").prints("app.service.d/environment.env");
        self.sh("systemctl show -p Id,EnvironmentFiles user@1000 getty@tty1").prints("user@1000").never_shows(".env");
        self.sh("journalctl --no-pager | grep -v ' sh.[0-9]*.: cannot log in'").succeeds().prints("[secret]");
        // One by one, since on a degraded node `status` exits 1, and would end the script.
        for command in ["status", "status --json", "plan", "history"] {
            let outcome = self.sh(&format!("nodeboot {command}"));
            assert_ne!(outcome.stdout, "", "nodeboot {command}: {}", outcome.stderr);
        }
        let patterns = String::from_iter(self.markers.iter().map(|marker| format!(" -e '{marker}'")));
        // The marker from standard input shows that the search works.
        let search = format!("{AS_NOBODY} grep -rlsF {patterns} - /etc /run /var/lib/nodeboot /var/lib/kubelet");
        let readable = self.rig.sh(&format!("echo '{}' | {search}", self.markers[0]));
        assert_eq!(readable.stdout, "(standard input)\n");
        self.assert_no_marker("the console", self.rig.console());
        for (url, bytes) in self.rig.aws.objects() {
            self.assert_no_marker(&url, bytes);
        }
        for report in [self.rig.aws.requests("http"), self.rig.aws.requests("ec2")].concat() {
            self.assert_no_marker("a report", &*report.body);
        }
    }
}

#[test]
fn services_get_their_secrets_and_nobody_else_does_through_a_boot_a_change_and_a_failure() {
    let scene = Scene::new();
    let rig = &scene.rig;
    let given = |shared: &str, stored: &str| {
        format!("psst-shared-{shared}|psst-own|psst-stored-{stored}|psst \"$a\" `b` \\ %c\npsst'd'|")
    };

    rig.boot(scene.pack("1", BROKEN));
    rig.ready_node();
    assert_eq!(rig.read("/run/app"), given("1", "1"));
    rig.sh("grep -q murmur-proxy /proc/$(systemctl show --value -p MainPID containerd)/environ").succeeds();
    scene.sh("nodeboot status").exits(1).prints("cannot log in with [secret] to postgres://me:[secret]@db");
    let heard = rig.aws.requests("http").pop().unwrap();
    assert_eq!(heard.headers["authorization"], "psst-header");
    assert_eq!(heard.headers["x-var"], "psst-stored-1");
    scene.assert_nothing_leaks();

    // A shared secret restarts the document's own services.
    let bystander = rig.unit("bystander", "MainPID");
    rig.sh(&format!("cat >/root/stub <<'END'\n{}END", scene.pack("2", BYSTANDER))).succeeds();
    scene.sh("nodeboot apply /root/stub").succeeds();
    assert_eq!(rig.read("/run/app"), given("2", "1"));
    assert_eq!(rig.unit("bystander", "MainPID"), bystander);

    // A secret that is rotated in its store restarts the one service that has it.
    let kubelet = rig.unit("kubelet", "MainPID");
    rig.aws.put_parameter("stored", "psst-stored-2");
    scene.sh("nodeboot apply").succeeds();
    assert_eq!(rig.read("/run/app"), given("2", "2"));
    assert_eq!(rig.unit("kubelet", "MainPID"), kubelet);

    rig.aws.put_parameter("stored", "psst-stored-3");
    scene.sh("touch /fail; nodeboot apply").exits(1).says("the check `tell`").says("[secret]");
    assert_eq!(rig.read("/run/app"), given("2", "2"));
    scene.assert_nothing_leaks();
}
