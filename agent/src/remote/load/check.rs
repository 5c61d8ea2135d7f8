//! Finds all that can be found wrong with a configuration offline.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::local::check_local_sources;
use super::rehearsal::Rehearsal;
use super::{Loaded, Loader, ParsedUserData, call};
use crate::base::error::Result;
use crate::base::limits::USER_DATA_BYTES;
use crate::base::problem::{Place, Problem, Problems};
use crate::config::format::delivery::Delivery;
use crate::config::spec::template::record_problems;
use crate::config::spec::{Assignment, Extent, Field, Layer, Scheme, Scope, Source, Spec, TypicalFacts, merge_all};
use crate::remote::aws::Aws;

/// What the files to be checked are meant as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckedAs {
    Layer,
    Configuration,
    UserData,
}

pub struct Checked {
    pub problems: Problems,
    /// The remote includes, which were not read.
    pub unread: Vec<Source>,
    pub merged: Layer,
    /// As in `Loaded`.
    pub as_written: Vec<Layer>,
    /// What it would take up in user data. `None` for a layer.
    pub size: Option<usize>,
}

/// One result for each file. A file that another includes is a layer, and need not be whole.
pub fn check(files: &[String], role: CheckedAs, set: &[Assignment]) -> Result<Vec<Checked>> {
    let aws = Aws::on_workstation(None, None);
    let mut read = Vec::new();
    for file in files {
        let mut problems = Problems::default();
        let mut config = record_problems(ParsedUserData::open_local(file), &mut problems)?.unwrap_or_default();
        let deliveries = record_problems(Delivery::all(&config.for_cloud_init), &mut problems)?.unwrap_or_default();
        if config.inputs.is_empty() && deliveries.is_empty() && !problems.has_errors() {
            problems.warn(&Place::whole(file.as_str()), "there is nothing in it for nodeboot");
        }
        if role == CheckedAs::UserData {
            config.inputs.iter_mut().for_each(|input| input.base = None);
        }
        config.set(set);
        read.push((config.size, load(config, &aws, problems)?));
    }
    let included = read.iter().flat_map(|(_, loaded)| &loaded.included);
    let included: HashSet<_> = included.map(|source| canonical(&source.origin())).collect();
    let check = |(file, (size, mut loaded)): (&String, (usize, Loaded))| {
        if role == CheckedAs::Layer || included.contains(&canonical(file)) {
            return check_branches(loaded, Extent::Partial);
        }
        if size > USER_DATA_BYTES {
            loaded.problems.extend([too_large(file, size, role)]);
        }
        Ok(Checked { size: Some(size), ..check_branches(loaded, Extent::Whole)? })
    };
    files.iter().zip(read).map(check).collect()
}

pub fn check_config(config: ParsedUserData, aws: &Aws, extent: Extent) -> Result<Checked> {
    check_branches(load(config, aws, Problems::default())?, extent)
}

/// `Loaded::choose` is left for when it is known whether this is a layer.
fn load(config: ParsedUserData, aws: &Aws, mut problems: Problems) -> Result<Loaded> {
    let unfinished_script = call::unfinished_script(&config);
    let edits_settings = config.edits_settings();
    problems.extend(config.warnings);
    let loader = Loader::new(aws, &TypicalFacts).offline();
    let loaded = loader.read(config.inputs).and_then(|read| loader.follow_includes(read));
    let mut loaded = record_problems(loaded, &mut problems)?.unwrap_or_default();
    if unfinished_script.is_some() {
        let hooks = merge_all(loaded.layers.iter().cloned()).hooks.or_default();
        hooks.check_reboots(unfinished_script.as_ref(), &mut problems);
    }
    loaded.problems.extend(problems);
    loaded.scripts_edit_settings = edits_settings;
    Ok(loaded)
}

/// Once for a typical instance, and once for each branch that it does not take.
fn check_branches(mut loaded: Loaded, extent: Extent) -> Result<Checked> {
    let extent = if loaded.is_partial { Extent::Partial } else { extent };
    let chooser = loaded.chooser(&TypicalFacts, extent);
    let vars = chooser.vars(&loaded.layers);
    let chosen = loaded.choose(chooser);
    let Loaded { layers, as_written, mut problems, mut included, scripts_edit_settings, .. } = loaded;
    let is_usable = record_problems(chosen, &mut problems)?.is_some();
    let scope = Scope::new(&TypicalFacts, &vars).partial(chooser.is_partial);
    let mut checker = LayerChecker { seen_sources: HashSet::new(), scripts_edit_settings };
    let merged = checker.check(layers, extent, &scope, &mut problems)?;
    let branches = if is_usable { chooser.other_branches(&as_written) } else { Vec::new() };
    let rehearsal = LazyCell::new(|| Rehearsal::new(chooser, &as_written));
    for branch in &branches {
        let assumed = rehearsal.assume(branch, &mut problems);
        let Some((layers, vars, is_partial)) = record_problems(assumed, &mut problems)? else { break };
        let scope = Scope::new(&TypicalFacts, &vars).partial(is_partial);
        checker.check(layers, Extent::Partial, &scope, &mut problems)?;
    }
    included.retain(|source| !source.has_scheme(&[Scheme::File, Scheme::Data]));
    Ok(Checked { problems, unread: included, merged, as_written, size: None })
}

struct LayerChecker {
    /// A source that has been read for another branch is not read again, unless it is a template.
    seen_sources: HashSet<(Place, Option<Source>)>,
    scripts_edit_settings: bool,
}

impl LayerChecker {
    fn check(
        &mut self,
        layers: Vec<Layer>,
        extent: Extent,
        scope: &Scope<'_>,
        problems: &mut Problems,
    ) -> Result<Layer> {
        let mut merged = merge_all(layers.iter().cloned());
        merged.image.is_edited_by_scripts = Field::of(self.scripts_edit_settings.then_some(()), &Place::default());
        record_problems(Spec::new(merged.clone(), extent, &TypicalFacts, problems), problems)?;
        for mut layer in layers {
            layer.edit_sources(|file| {
                file.template || self.seen_sources.insert((file.place.clone(), file.source.get().cloned()))
            });
            check_local_sources(&layer, &merged, scope, problems)?;
        }
        Ok(merged)
    }
}

fn too_large(file: &str, size: usize, role: CheckedAs) -> Problem {
    let message = format!(
        "at {size} bytes it would not fit in user data, which holds {USER_DATA_BYTES} (16 KB); \
         `nodeboot pack` puts it in S3 and prints a stub that does"
    );
    let problem = if role == CheckedAs::UserData { Problem::error } else { Problem::warning };
    problem(&Place::whole(file), message)
}

fn canonical(path: &str) -> std::path::PathBuf {
    std::fs::canonicalize(path).unwrap_or_else(|_| path.into())
}
