//! The branches that a typical instance does not take, each with only as much of the rest as it can clash with.
//!
//! The rest has been checked once. To check it again for each condition would cost their product.

use std::borrow::Cow;
use std::collections::HashSet;

use super::choose::{Chooser, merge_vars};
use crate::base::error::Result;
use crate::base::problem::Problems;
use crate::config::spec::{Branch, Entries, Field, Layer, Vars};

pub struct Rehearsal<'a> {
    chooser: Chooser<'a>,
    whole: &'a [Layer],
    /// The conditions of the includes. A branch with one of these has other layers, and so other vars.
    of_includes: HashSet<&'a str>,
    /// The layers that every instance has, without their vars and the entries that no condition bears on.
    thinned: Vec<Layer>,
    vars: Vars,
}

impl<'a> Rehearsal<'a> {
    pub fn new(chooser: Chooser<'a>, whole: &'a [Layer]) -> Self {
        let common = Vec::from_iter(whole.iter().filter(|layer| layer.pending.branch.is_empty()));
        let written = common.iter().flat_map(|layer| &layer.pending.written);
        let mut near = HashSet::new();
        let mut above = HashSet::new();
        for (list, name) in written.flat_map(|written| written.conditional_entries()) {
            near.extend(parents(name).chain([name]));
            if list != "directories" {
                above.insert(name);
            }
        }
        let matters = |name: &str| near.contains(name) || parents(name).any(|parent| above.contains(parent));
        let conditions = whole.iter().flat_map(|layer| &layer.pending.branch);
        Self {
            chooser,
            whole,
            of_includes: conditions.map(|condition| condition.text.as_str()).collect(),
            thinned: common.iter().map(|layer| thin(layer, &matters)).collect(),
            vars: merge_vars(whole.iter().chain(common.iter().copied())),
        }
    }

    /// As `Chooser::assume`.
    pub fn assume(&self, branch: &Branch, problems: &mut Problems) -> Result<(Vec<Layer>, Cow<'_, Vars>, bool)> {
        if branch.iter().any(|condition| self.of_includes.contains(condition.text.as_str())) {
            let (layers, vars, is_partial) = self.chooser.assume(self.whole, branch, problems)?;
            return Ok((layers, Cow::Owned(vars), is_partial));
        }
        let (layers, is_partial) = self.chooser.assume_with(&self.thinned, &self.vars, branch, problems)?;
        Ok((layers, Cow::Borrowed(&self.vars), is_partial))
    }
}

fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').filter_map(|(end, _)| path.get(..end))
}

fn thin(layer: &Layer, matters: &dyn Fn(&str) -> bool) -> Layer {
    fn keep<T>(list: &mut Field<Entries<T>>, name: fn(&T) -> &str, matters: &dyn Fn(&str) -> bool) {
        if let Some(entries) = list.get_mut() {
            entries.retain(|entry| matters(name(entry)));
        }
    }
    let mut layer = Layer { vars: Field::Unset, ..layer.clone() };
    keep(&mut layer.files, |file| file.path.as_str(), matters);
    keep(&mut layer.directories, |directory| directory.path.as_str(), matters);
    keep(&mut layer.links, |link| link.path.as_str(), matters);
    keep(&mut layer.units, |unit| &unit.name, matters);
    keep(&mut layer.users, |user| &user.name, matters);
    keep(&mut layer.groups, |group| &group.name, matters);
    layer.pending.written = layer.pending.written.map(|written| written.thinned(matters).into());
    layer
}
