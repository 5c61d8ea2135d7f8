//! An IAM policy, built up one permission at a time.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// For each operator, the values that each condition key may have.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyCondition(BTreeMap<&'static str, BTreeMap<String, [String; 1]>>);

impl PolicyCondition {
    pub fn and(mut self, operator: &'static str, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.entry(operator).or_default().insert(key.into(), [value.into()]);
        self
    }
}

/// One statement for each action and condition, with its resources.
#[derive(Default)]
pub struct Policy(BTreeMap<(&'static str, PolicyCondition), BTreeSet<String>>);

impl Policy {
    pub fn allow(&mut self, action: &'static str, resource: impl Into<String>) {
        self.allow_if(action, resource.into(), PolicyCondition::default());
    }

    pub fn allow_if(&mut self, action: &'static str, resource: String, condition: PolicyCondition) {
        self.0.entry((action, condition)).or_default().insert(resource);
    }

    /// Each action, with each of its resources.
    pub fn grants(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().flat_map(|((action, _), resources)| resources.iter().map(|resource| (*action, resource.as_str())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn json(&self) -> Value {
        let statements = self.0.iter().map(|((action, PolicyCondition(tests)), resources)| {
            if tests.is_empty() {
                json!({"Effect": "Allow", "Action": action, "Resource": broadest(resources)})
            } else {
                json!({"Effect": "Allow", "Action": action, "Resource": broadest(resources), "Condition": tests})
            }
        });
        json!({"Version": "2012-10-17", "Statement": statements.collect::<Vec<_>>()})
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
