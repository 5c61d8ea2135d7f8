//! A case is written once, in spec 3's words, and run under every spec that can express it.

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::{Value, json};

const VERSIONS: [&str; 11] = ["2.0", "2.1", "2.2", "2.3", "3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6"];

pub struct Node {
    pub version: &'static str,
    pub aws: Aws,
    pub agent: Agent,
}

/// Runs `case` on a new node for each version from `first` to `last`.
pub fn for_specs(first: &str, last: &str, case: impl Fn(&Node)) {
    let versions: Vec<_> = VERSIONS.into_iter().filter(|version| (first..=last).contains(version)).collect();
    assert!(!versions.is_empty());
    for version in versions {
        println!("spec {version}");
        let aws = Aws::start();
        case(&Node { version, agent: crate::agent(&aws), aws });
    }
}

impl Node {
    pub fn is_spec_2(&self) -> bool {
        self.version.starts_with('2')
    }

    pub fn config(&self, mut body: Value) -> String {
        body["ignition"]["version"] = format!("{}.0", self.version).into();
        if self.is_spec_2() {
            rewrite_for_spec_2(&mut body, self.version);
        }
        body.to_string()
    }

    /// Runs the config as user data.
    pub fn boot(&self, body: Value) -> Outcome {
        self.aws.set_user_data(self.config(body));
        self.agent.run(&["run"])
    }
}

fn entries<'a>(body: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    body.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn rename(object: &mut Value, from: &str, to: &str) {
    if let Some(value) = object.as_object_mut().and_then(|object| object.remove(from)) {
        object[to] = value;
    }
}

fn rewrite_for_spec_2(body: &mut Value, version: &str) {
    if let Some(config) = body.pointer_mut("/ignition/config") {
        rename(config, "merge", "append");
    }
    for list in ["/storage/files", "/storage/directories", "/storage/links"] {
        for entry in entries(body, list) {
            entry["filesystem"] = "root".into();
        }
    }
    for file in entries(body, "/storage/files").filter(|file| file.get("append").is_some()) {
        // In spec 2, `append` is a flag and the text is in `contents`.
        file["contents"] = file["append"][0].take();
        file["append"] = true.into();
    }
    if version == "2.0" {
        for unit in entries(body, "/systemd/units") {
            rename(unit, "enabled", "enable");
        }
        for user in entries(body, "/passwd/users") {
            let fields = user.as_object_mut().unwrap();
            user["create"] = json!({"uid": fields.remove("uid"), "groups": fields.remove("groups")});
        }
    }
}
