//! All the local documents as one stream, in the order that they merge, so that a node fetches them in one request.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::document::Document;
use crate::base::error::{Context, Error, Result};
use crate::base::problem::Problems;
use crate::config::format;
use crate::config::spec::template::bind_source;
use crate::config::spec::{Branch, Field, IF, Layer, Located, Location, Resource, Scheme, Scope, TypicalFacts, Vars};
use crate::config::yaml;
use crate::remote::aws::Aws;
use crate::remote::fetch::Fetcher;
use crate::remote::load::{Input, ParsedUserData, local_path};

pub struct BundlePart {
    /// `None` for Ignition and NodeConfig, which can name nothing local, and go as they were written.
    pub layer: Option<Box<Layer>>,
    pub written: Document,
    /// Of the includes that lead to it.
    branch: Branch,
}

pub struct Bundle(Vec<BundlePart>);

struct Bundler<'a> {
    parts: Vec<BundlePart>,
    fetcher: Fetcher,
    /// A local path is fixed now, by the vars that are the same on every node.
    scope: Scope<'a>,
    problems: &'a mut Problems,
}

impl Bundle {
    /// The documents must have been checked: that rules out circles.
    pub fn of_inputs(inputs: Vec<Input>, fixed_vars: &Vars, aws: &Aws, problems: &mut Problems) -> Result<Self> {
        let scope = Scope::new(&TypicalFacts, fixed_vars).partial(true);
        let mut bundler = Bundler { parts: Vec::new(), fetcher: Fetcher::new(aws), scope, problems };
        bundler.add(inputs, &Branch::new())?;
        Ok(Self(bundler.parts))
    }

    pub fn parts(&self) -> &[BundlePart] {
        &self.0
    }

    /// The native ones, overridden ones too.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.0.iter().filter_map(|part| part.layer.as_deref())
    }

    pub fn layers_mut(&mut self) -> impl Iterator<Item = &mut Layer> {
        self.0.iter_mut().filter_map(|part| part.layer.as_deref_mut())
    }

    /// As a node will mark them, so that they are sealed as secrets.
    pub fn mark_secret_files(&mut self, merged: &Layer) {
        let credentials = Vec::from_iter(self.layers().chain([merged]).flat_map(Layer::credential_files).cloned());
        self.layers_mut().for_each(|layer| layer.mark_secret_files(&credentials));
    }

    /// Native layers are written afresh, so comments and layout make no difference to the hash.
    pub fn text(&self) -> Result<String> {
        stream(&self.0, 0)
    }
}

/// The parts have their first `depth` conditions in common. Those under one more become an include of their own text.
fn stream(parts: &[BundlePart], depth: usize) -> Result<String> {
    let share_a_condition = |a: &BundlePart, b: &BundlePart| match (a.branch.get(depth), b.branch.get(depth)) {
        (Some(a), Some(b)) => Arc::ptr_eq(a, b),
        _ => false,
    };
    let mut texts = Vec::new();
    for (part, chunk) in parts.chunk_by(share_a_condition).filter_map(|chunk| Some((chunk.first()?, chunk))) {
        texts.push(match (part.branch.get(depth), &part.layer) {
            (Some(condition), _) => {
                let source = format!("data:;base64,{}", BASE64_STANDARD.encode(stream(chunk, depth + 1)?));
                let include = json!({"source": source, IF: condition.text});
                as_yaml(
                    &json!({"apiVersion": "nodeboot/v1", "kind": "Node", "include": [include]}),
                    serde_json::to_string_pretty,
                )?
            }
            (None, Some(layer)) => as_yaml(&to_json(layer)?, serde_json::to_string_pretty)?,
            (None, None) => part.written.text.trim_end_matches('\n').into(),
        });
    }
    Ok(texts.join("\n---\n") + "\n")
}

/// With its conditions and templates as they were written.
pub fn to_json(layer: &Layer) -> Result<Value> {
    let mut json = serde_json::to_value(layer).context(|| "cannot write the packed document".into())?;
    if let Some(written) = &layer.pending.written {
        written.restore(&mut json);
    }
    Ok(json)
}

impl Bundler<'_> {
    fn add(&mut self, inputs: Vec<Input>, branch: &Branch) -> Result<()> {
        for Input { document, base, .. } in inputs {
            for written in format::parts(&document) {
                let mut layer = format::read_native(&written, base.as_ref(), self.problems).map(Box::new);
                if let Some(layer) = &mut layer {
                    for include in std::mem::take(&mut layer.include).or_default() {
                        let condition =
                            layer.pending.written.as_ref().and_then(|written| written.condition_of(&include.place));
                        self.include(include, &written, &branch.iter().chain(condition).cloned().collect())?;
                    }
                    layer.try_edit_sources(|file| match (local_path(file), &mut file.source) {
                        (Some(_), Field::Set(Located { value, place })) => {
                            bind_source(value, place, &self.scope).map(|bound| *value = bound)
                        }
                        _ => Ok(()),
                    })?;
                }
                self.parts.push(BundlePart { layer, written, branch: branch.clone() });
            }
        }
        Ok(())
    }

    fn include(&mut self, mut include: Located<Resource>, within: &Document, branch: &Branch) -> Result<()> {
        if !include.source.has_scheme(&[Scheme::File, Scheme::Data]) {
            let place = include.place.clone();
            let written = Document::new(within.origin.clone(), "");
            let layer = Layer { include: Field::new(vec![include], &place), ..Layer::default() };
            self.parts.push(BundlePart { layer: Some(layer.into()), written, branch: branch.clone() });
            return Ok(());
        }
        include.source = bind_source(&include.source, &include.place, &self.scope)?;
        let source = &include.source;
        if matches!(source.locate(), Ok(Location::File(_))) && source.expose().contains("{{") {
            let advice = "list each with an `if`, or upload them and name them by URL";
            return Err(Error::config(&include.place, format!("a local include cannot be chosen by a fact; {advice}")));
        }
        if include.sealed {
            let advice = "upload it and name it by URL, or include what `nodeboot unseal` makes of it";
            return Err(Error::config(&include.place, format!("a local include cannot be sealed already; {advice}")));
        }
        let config = ParsedUserData::unpack(&self.fetcher.document(&include)?, &source.origin(), Some(source))?;
        self.add(config.inputs, branch)
    }
}

/// JSON, with the few characters escaped that it allows bare and YAML does not.
pub fn as_yaml<T: Serialize>(value: &T, to_json: fn(&T) -> serde_json::Result<String>) -> Result<String> {
    let json = to_json(value).context(|| "cannot write the packed document".into())?;
    Ok(yaml::escape(&json, |c| c != '\n' && yaml::needs_escape(c)))
}
