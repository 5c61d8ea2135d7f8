//! An IAM policy, built up one permission at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// An operator and a condition key.
pub type Test = (&'static str, &'static str);

#[derive(Default)]
struct Statement {
    resources: BTreeSet<String>,
    values: BTreeSet<String>,
}

/// One statement for each action and test.
#[derive(Default)]
pub struct Policy(BTreeMap<(&'static str, Option<Test>), Statement>);

impl Policy {
    pub fn allow(&mut self, action: &'static str, resource: impl Into<String>) {
        self.0.entry((action, None)).or_default().resources.insert(resource.into());
    }

    pub fn allow_if(&mut self, action: &'static str, resource: String, test: Test, value: String) {
        let statement = self.0.entry((action, Some(test))).or_default();
        statement.resources.insert(resource);
        statement.values.insert(value);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn json(&self) -> Value {
        let statement = |((action, test), Statement { resources, values }): (&(&str, Option<Test>), &Statement)| {
            let resources = broadest(resources);
            match test {
                None => json!({"Effect": "Allow", "Action": action, "Resource": resources}),
                Some((operator, key)) => json!({
                    "Effect": "Allow", "Action": action, "Resource": resources, "Condition": {*operator: {*key: values}},
                }),
            }
        };
        json!({"Version": "2012-10-17", "Statement": self.0.iter().map(statement).collect::<Vec<_>>()})
    }
}

/// Leaves out each plain resource that a wildcard covers.
fn broadest(resources: &BTreeSet<String>) -> Vec<&String> {
    let pattern = |text: &String| {
        glob::Pattern::new(&text.split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*")).ok()
    };
    let wildcards: Vec<_> = resources.iter().filter(|resource| resource.contains('*')).filter_map(pattern).collect();
    let is_covered = |resource: &str| !resource.contains('*') && wildcards.iter().any(|wide| wide.matches(resource));
    resources.iter().filter(|resource| !is_covered(resource)).collect()
}
