//! A change takes effect on a live node, or is undone. Each test looks at processes, pods and the Node.

mod degraded;
mod kubelet;
mod pods;
mod units;

use nodeboot_testkit::Outcome;

use crate::rig::{HEADER, Rig};

const DOCUMENT: &str = "s3://nodes/node.yaml";

/// Boots a node that includes a document with these fields.
fn boot(rig: &Rig, fields: &str) {
    publish(rig, fields);
    rig.boot(format!("{HEADER}include: [{{source: {DOCUMENT}}}]"));
}

fn publish(rig: &Rig, fields: &str) {
    rig.aws.put_object(DOCUMENT, format!("{HEADER}{fields}"));
}

fn apply(rig: &Rig, fields: &str) -> Outcome {
    publish(rig, fields);
    rig.sh("nodeboot apply")
}

/// Those of `units` that have another process once `change` is done.
fn restarted_by<'a>(rig: &Rig, units: &[&'a str], change: impl FnOnce()) -> Vec<&'a str> {
    let before = Vec::from_iter(units.iter().map(|unit| rig.unit(unit, "MainPID")));
    change();
    let mut restarted = Vec::new();
    for (unit, earlier) in units.iter().zip(before) {
        let now = rig.unit(unit, "MainPID");
        assert_ne!(now, "0", "{unit} is not running");
        if now != earlier {
            restarted.push(*unit);
        }
    }
    restarted
}
