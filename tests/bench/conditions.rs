//! `validate` on a document with many vars and conditions.

use std::path::Path;

use nodeboot_testkit::Agent;

use crate::measure::{judge, median, wall_ms};

/// Each var fills a file, and each condition adds one.
fn document(vars: usize, conditions: usize) -> String {
    let values: String = (0..vars).map(|n| format!("  v{n}: value-{n}\n")).collect();
    let filled =
        (0..vars).map(|n| format!("  - {{path: /etc/v{n}, content: '{{{{ vars.v{n} }}}}', template: true}}\n"));
    let chosen = (0..conditions).map(|n| format!("  - {{path: /etc/c{n}, content: a, if: vars.v{n} == 'other'}}\n"));
    format!("apiVersion: nodeboot/v1\nkind: Node\nvars:\n{values}files:\n{}", filled.chain(chosen).collect::<String>())
}

pub fn validate(binary: &Path) {
    let agent = Agent::offline(binary);
    let [usual, tenfold] = [(300, 25), (3000, 250)].map(|(vars, conditions)| {
        let file = agent.work.write("node.yaml", document(vars, conditions));
        let ms = median((0..11).map(|_| wall_ms(vec![agent.command(&["validate", &file])])));
        println!("{vars} vars and {conditions} conditions: {ms:.1} ms");
        ms
    });
    judge("times as long, for ten times the document", tenfold / usual, 12.0);
}
