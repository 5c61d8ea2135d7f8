//! Finds all that can be found wrong with a configuration offline.

use std::collections::HashSet;

use super::{Config, Loaded, Loader};
use crate::aws::Aws;
use crate::error::Result;
use crate::problem::{Place, Problems};
use crate::spec::template::gather;
use crate::spec::{Extent, Source, Spec, TypicalFacts};

pub struct Checked {
    pub problems: Problems,
    /// The remote includes, which were not read.
    pub unread: Vec<Source>,
}

/// One result for each file. A file that another includes is a layer, and need not be whole.
pub fn check(files: &[String], extent: Extent) -> Result<Vec<Checked>> {
    let aws = Aws::on_workstation()?;
    let mut read = Vec::new();
    for file in files {
        let mut problems = Problems::default();
        let mut loaded = gather(load(file, &aws, &mut problems), &mut problems)?.unwrap_or_default();
        loaded.problems.extend(problems.iter().cloned());
        read.push(loaded);
    }
    let included: HashSet<_> =
        read.iter().flat_map(|loaded| &loaded.included).map(|source| canonical(&source.origin())).collect();
    let check = |(file, mut loaded): (&String, Loaded)| {
        let extent = if loaded.is_partial || included.contains(&canonical(file)) { Extent::Partial } else { extent };
        let spec = Spec::new(Loaded::merge(loaded.layers), extent, &TypicalFacts, &mut loaded.problems);
        gather(spec, &mut loaded.problems)?;
        loaded.included.retain(|source| !source.has_scheme(&["file", "data"]));
        Ok(Checked { problems: loaded.problems, unread: loaded.included })
    };
    files.iter().zip(read).map(check).collect()
}

fn load(file: &str, aws: &Aws, problems: &mut Problems) -> Result<Loaded> {
    let config = Config::open_local(file)?;
    problems.extend(config.warnings);
    if config.inputs.is_empty() {
        problems.warn(&Place::whole(file), "there is nothing in it for nodeboot");
    }
    let loader = Loader::new(aws, &TypicalFacts).offline();
    loader.follow(loader.read(config.inputs)?)
}

fn canonical(path: &str) -> std::path::PathBuf {
    std::fs::canonicalize(path).unwrap_or_else(|_| path.into())
}
