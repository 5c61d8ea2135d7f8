//! Layers as they were read → layers as they are for one node: `if` decided, and values filled in.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::base::error::{Error, Result};
use crate::base::problem::Problems;
use crate::config::format;
use crate::config::spec::template::vars_in;
use crate::config::spec::{
    Branch, Condition, Entry, FactSource, Field, Layer, Merge, Scope, Vars, check_condition_count,
};

#[derive(Clone, Copy)]
pub struct Chooser<'a> {
    pub facts: &'a dyn FactSource,
    /// Some layers are not at hand.
    pub is_partial: bool,
}

impl Chooser<'_> {
    /// For the instance whose facts these are.
    pub fn choose(self, layers: &[Layer], problems: &mut Problems) -> Result<Vec<Layer>> {
        let mut different = BTreeSet::new();
        for condition in layers.iter().flat_map(|layer| &layer.pending.written).flat_map(|written| written.conditions())
        {
            different.insert(&condition.text);
            check_condition_count(different.len()).map_err(|why| Error::config(&condition.place, why))?;
        }
        let vars = self.vars(layers);
        let scope = Scope::new(self.facts, &vars).partial(self.is_partial);
        let kept = layers.iter().filter(|layer| !layer.pending.is_dropped);
        resolve(kept, &scope, &|condition| condition.holds(&scope), problems)
    }

    /// A typical instance may be none of those that the configuration is for, so it also gets
    /// the vars of the layers that a fact has dropped.
    pub fn vars(self, layers: &[Layer]) -> Vars {
        let is_lent = |layer: &&Layer| self.facts.is_typical() && layer.pending.is_dropped && depends_on_facts(layer);
        merge_vars(layers.iter().filter(is_lent).chain(layers.iter().filter(|layer| !layer.pending.is_dropped)))
    }

    /// Each different set of conditions that some entry or layer depends on, and that this instance does not meet.
    pub fn other_branches(self, layers: &[Layer]) -> Vec<Branch> {
        let mut all = BTreeMap::new();
        for pending in layers.iter().map(|layer| &layer.pending) {
            let of_entries = pending.written.iter().flat_map(|written| written.branches());
            let of_entries = of_entries.map(|inner| [&pending.branch[..], inner].concat());
            for branch in of_entries.chain([pending.branch.clone()]) {
                let texts = BTreeSet::from_iter(branch.iter().map(|condition| condition.text.clone()));
                all.entry(texts).or_insert(branch);
            }
        }
        let vars = self.vars(layers);
        let scope = Scope::new(self.facts, &vars).partial(self.is_partial);
        all.into_values()
            .filter(|branch| !branch.iter().all(|condition| condition.holds(&scope).unwrap_or(false)))
            .collect()
    }

    /// As if the conditions of `branch` held, and no others. The flag says whether unknown vars are allowed.
    pub fn assume(
        self,
        layers: &[Layer],
        branch: &Branch,
        problems: &mut Problems,
    ) -> Result<(Vec<Layer>, Vars, bool)> {
        let kept = layers.iter().filter(|layer| is_within(&layer.pending.branch, branch));
        // Conditions that are worded differently may well hold together, so every layer's vars are known.
        let vars = merge_vars(layers.iter().chain(kept));
        let (resolved, is_partial) = self.assume_with(layers, &vars, branch, problems)?;
        Ok((resolved, vars, is_partial))
    }

    /// The same, given the vars.
    pub fn assume_with(
        self,
        layers: &[Layer],
        vars: &Vars,
        branch: &Branch,
        problems: &mut Problems,
    ) -> Result<(Vec<Layer>, bool)> {
        let holds = |condition: &Condition| Ok(branch.iter().any(|assumed| assumed.text == condition.text));
        let kept = layers.iter().filter(|layer| is_within(&layer.pending.branch, branch));
        let is_partial = self.is_partial || branch.iter().any(|condition| condition.asks_for_a_var());
        let scope = Scope::new(self.facts, vars).partial(is_partial);
        for condition in branch {
            problems.check(&condition.place, condition.check(&scope));
        }
        Ok((resolve(kept, &scope, &holds, problems)?, is_partial))
    }

    /// The layers of each other branch that an instance could take, given the vars.
    pub fn alternatives(self, layers: &[Layer]) -> Result<Vec<Vec<Layer>>> {
        let fixed = fixed_vars(layers);
        let scope = Scope::new(self.facts, &fixed);
        let is_open = |name: &str| fixed.find(name).is_none() && layers.iter().any(|layer| defines(layer, name));
        let may_hold = |condition: &Condition| {
            condition.names_a_fact() || condition.vars().any(is_open) || condition.holds(&scope).unwrap_or(true)
        };
        let branches =
            self.other_branches(layers).into_iter().filter(|branch| branch.iter().all(|condition| may_hold(condition)));
        branches.map(|branch| Ok(self.assume(layers, &branch, &mut Problems::default())?.0)).collect()
    }
}

fn is_within(part: &Branch, whole: &Branch) -> bool {
    part.iter().all(|condition| whole.iter().any(|other| other.text == condition.text))
}

fn resolve<'a>(
    layers: impl Iterator<Item = &'a Layer>,
    scope: &Scope<'_>,
    holds: &dyn Fn(&Condition) -> Result<bool>,
    problems: &mut Problems,
) -> Result<Vec<Layer>> {
    let mut filled_bytes = 0;
    let resolve = |layer: &Layer| {
        let Some(written) = &layer.pending.written else { return Ok(layer.clone()) };
        let tree = written.resolve(scope, holds, &mut filled_bytes, problems)?;
        let mut layer = format::read_resolved(tree, written.base.as_ref(), problems).unwrap_or_default();
        if written.base.as_ref().is_some_and(|base| base.is_secret_store()) {
            mark_secret(&mut layer);
        }
        Ok(layer)
    };
    layers.map(resolve).collect()
}

/// For a layer from a secret store.
pub(super) fn mark_secret(layer: &mut Layer) {
    for file in layer.files.entries_mut() {
        file.secret = true;
    }
    for directory in layer.directories.entries_mut() {
        directory.secret |= directory.source.get().is_some();
    }
    for unit in layer.units.entries_mut() {
        unit.is_secret = true;
    }
}

/// The vars that are the same on every node, whatever its facts.
pub fn fixed_vars(layers: &[Layer]) -> Vars {
    let mut vars = merge_vars(layers.iter().filter(|layer| !layer.pending.is_dropped));
    let deciding_layer = |name: &str| {
        layers.iter().rfind(|layer| defines(layer, name) && (depends_on_facts(layer) || !layer.pending.is_dropped))
    };
    vars.retain(|name| !deciding_layer(name).is_some_and(depends_on_facts));
    vars
}

/// Leaves in `merged` only the reporters that every node has, just as they are there.
pub fn keep_fixed_reporters(merged: &mut Layer, layers: &[Layer]) {
    let vars = fixed_vars(layers);
    let mut places = HashSet::new();
    let mut keys = HashSet::new();
    for Layer { report, pending, .. } in layers {
        for reporter in report.entries() {
            let reporter_condition = pending.written.as_ref().and_then(|written| written.condition_of(&reporter.place));
            let is_open = |name: &str| vars.get(name).is_none();
            let text = serde_json::to_string(reporter).unwrap_or_default();
            let varies = |condition: &Condition| condition.names_a_fact() || condition.vars().any(is_open);
            if pending.branch.iter().chain(reporter_condition).any(|condition| varies(condition))
                || vars_in(&text).any(|name| is_open(&name))
            {
                places.insert(&reporter.place);
                keys.insert(reporter.key());
            }
        }
    }
    if let Some(reporters) = merged.report.get_mut() {
        reporters.retain(|reporter| !places.contains(&reporter.place) && !keys.contains(&reporter.key()));
    }
}

fn depends_on_facts(layer: &Layer) -> bool {
    layer.pending.branch.iter().any(|condition| condition.names_a_fact())
}

fn defines(layer: &Layer, name: &str) -> bool {
    layer.vars.get().is_some_and(|vars| vars.mentions(name))
}

pub fn merge_vars<'a>(layers: impl Iterator<Item = &'a Layer>) -> Vars {
    let mut merged = Field::Unset;
    for layer in layers {
        merged.merge(layer.vars.clone());
    }
    merged.or_default()
}
