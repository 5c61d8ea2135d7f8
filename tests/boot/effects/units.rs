//! Units, hooks and checks.

use std::collections::BTreeMap;

use serde_json::json;

use super::{apply, boot, publish, restarted_by};
use crate::rig::Rig;

/// It notes what it has read as it starts, and when it is reloaded.
const PROGRAM: &str = r#"#!/bin/sh
test ! -e /etc/app/poison || { echo poisoned >&2; exit 1; }
echo "program-1 $(cat /etc/app/conf) $(cat /etc/app/tls.crt) $WORD $(cat /etc/app/conf.d/a)" >/run/app-read
trap 'cp /etc/app/a.rules /run/app-rules' HUP
while :; do sleep 0.1; done
"#;
const UNIT: &str = "[Service]
EnvironmentFile=/etc/app/env
ExecStart=/opt/app/run --config /etc/app/conf --cert=/etc/app/tls.crt
ExecReload=/bin/kill -HUP $MAINPID
";
const SLEEPER: &str = "[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target\n";
const UNITS: [&str; 5] = ["app", "baked", "bystander", "containerd", "kubelet"];

#[derive(Clone)]
struct Document {
    cluster: String,
    files: BTreeMap<&'static str, String>,
    unit: String,
    check: &'static str,
}

impl Document {
    fn new(rig: &Rig) -> Self {
        let files = [
            ("/opt/app/run", PROGRAM),
            ("/etc/app/conf", "conf-1"),
            ("/etc/app/tls.crt", "cert-1"),
            ("/etc/app/env", "WORD=word-1"),
            ("/etc/app/conf.d/a", "extra-1"),
            ("/etc/app/a.rules", "rules-1"),
        ];
        let files = files.into_iter().map(|(path, text)| (path, text.to_owned())).collect();
        Self { cluster: rig.bake_cluster(), files, unit: UNIT.into(), check: "note check" }
    }

    fn with(mut self, path: &'static str, content: &str) -> Self {
        self.files.insert(path, content.into());
        self
    }

    fn text(&self) -> String {
        let file = |(path, content)| json!({"path": path, "content": content, "mode": "0755"});
        let units = json!([
            {"name": "app.service", "content": self.unit, "start": true,
             "restartOn": ["/etc/app/conf.d"], "reloadOn": ["/etc/app/*.rules"]},
            {"name": "baked.service", "restartOn": ["/etc/baked/**/*.conf"]},
            {"name": "bystander.service", "content": SLEEPER, "enabled": true},
        ]);
        let hooks = json!({
            "post": [{"name": "index", "run": "note index", "onChange": ["/srv/data"]}],
            "check": [{"name": "works", "run": self.check, "timeout": "2s"}],
        });
        let files = json!(Vec::from_iter(self.files.iter().map(file)));
        format!("{}files: {files}\nunits: {units}\nhooks: {hooks}\nreport: [{{type: instanceHealth}}]", self.cluster)
    }
}

fn booted() -> (Rig, Document) {
    let rig = Rig::new();
    rig.bake_file("/usr/lib/systemd/system/baked.service", SLEEPER);
    rig.bake("systemctl enable baked");
    let document = Document::new(&rig);
    boot(&rig, &document.text());
    rig.joined();
    (rig, document)
}

#[test]
fn a_change_restarts_what_reads_it_and_nothing_else() {
    let (rig, mut document) = booted();
    assert_eq!(rig.notes(), ["index after kubelet", "check after kubelet"]);

    let apply_published = || {
        rig.sh("nodeboot apply").succeeds();
    };
    let restarted = restarted_by(&rig, &UNITS, apply_published);
    assert_eq!((restarted.len(), rig.notes().len()), (0, 2), "no restart, and no check");

    let program = PROGRAM.replace("program-1", "program-2");
    let changes: [(&str, &str, &[&str]); 11] = [
        ("/opt/app/run", &program, &["app"]),
        ("/etc/app/conf", "conf-2", &["app"]),
        ("/etc/app/tls.crt", "cert-2", &["app"]),
        ("/etc/app/env", "WORD=word-2", &["app"]),
        ("/etc/app/conf.d/a", "extra-2", &["app"]),
        ("/etc/app/a.rules", "rules-2", &[]),
        ("/etc/app/unread", "", &[]),
        ("/etc/baked/a/b.conf", "", &["baked"]),
        ("/etc/default/containerd", "A=1", &["containerd"]),
        ("/etc/sysconfig/containerd", "A=1", &["containerd"]),
        ("/srv/data/new", "", &[]),
    ];
    for (path, content, expected) in changes {
        document = document.with(path, content);
        publish(&rig, &document.text());
        let plan = rig.sh("nodeboot plan").succeeds().stdout;
        let restarted = restarted_by(&rig, &UNITS, apply_published);

        assert_eq!(restarted, expected, "{path}");
        let planned = UNITS.into_iter().filter(|unit| plan.contains(&format!("restart {unit}.service (for {path})")));
        assert_eq!(Vec::from_iter(planned), expected, "{plan}");
    }
    assert_eq!(rig.read("/run/app-read"), "program-2 conf-2 cert-2 word-2 extra-2\n");
    assert_eq!(rig.read("/run/app-rules"), "rules-2");
    let runs = |hook: &str| rig.notes().iter().filter(|note| note.starts_with(hook)).count();
    assert_eq!(runs("index"), 2);
    assert_eq!(runs("check"), 1 + changes.len());
}

#[test]
fn a_unit_that_dies_or_a_check_that_fails_is_undone() {
    let (rig, document) = booted();
    let read_at_boot = rig.read("/run/app-read");
    let is_undone = |broken: Document, cause: &str| {
        let fail = || {
            apply(&rig, &broken.text()).exits(1).says(cause).says("The earlier files are back");
        };
        assert_eq!(restarted_by(&rig, &UNITS, fail), ["app"]);
        assert_eq!(rig.read("/etc/systemd/system/app.service"), UNIT);
        assert_eq!(rig.read("/run/app-read"), read_at_boot);
    };

    is_undone(Document { unit: UNIT.replace("/opt/app/run", "/opt/app/rnu"), ..document.clone() }, "app.service died");
    is_undone(document.clone().with("/opt/app/run", "#!/bin/sh\nsleep 0.5; echo last words; exit 3"), "last words");
    let check = "grep -q conf-1 /run/app-read";
    is_undone(Document { check, ..document.clone() }.with("/etc/app/conf", "bad"), "`works` did not pass within 2s");

    // Something that the agent does not deliver keeps the unit from coming back.
    rig.sh("touch /etc/app/poison").succeeds();
    let stuck = apply(&rig, &document.with("/etc/app/conf", "conf-2").text()).exits(1);
    stuck.says("The earlier files are back").says("But app.service is down").says("poisoned");
    assert_eq!(rig.read("/etc/app/conf"), "conf-1");
    assert_eq!(rig.unit("app", "ActiveState"), "failed");
    assert!(!rig.aws.sent("SetInstanceHealth", "HealthStatus").contains(&"Unhealthy".into()));
}
