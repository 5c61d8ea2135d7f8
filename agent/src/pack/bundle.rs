//! All the local documents as one stream, in the order that they merge, so that a node fetches them in one request.

use serde::Serialize;

use crate::aws::Aws;
use crate::document::Document;
use crate::error::{Context, Error, Result};
use crate::fetch::Fetcher;
use crate::format;
use crate::load::{Config, Input};
use crate::problem::Problems;
use crate::spec::{Field, File, Layer, Located, Location, Resource, Scheme, TrustAnchor};

pub enum Part {
    /// With the text that it was read from.
    Native(Box<Layer>, Document),
    /// Ignition and NodeConfig can name nothing local, and go as they were written.
    Foreign(Document),
}

pub struct Bundle(Vec<Part>);

impl Bundle {
    /// The documents must have been checked: that rules out circles.
    pub fn gather(inputs: Vec<Input>, aws: &Aws, problems: &mut Problems) -> Result<Self> {
        let mut bundle = Self(Vec::new());
        bundle.add(inputs, &Fetcher::new(aws), problems)?;
        Ok(bundle)
    }

    fn add(&mut self, inputs: Vec<Input>, fetcher: &Fetcher, problems: &mut Problems) -> Result<()> {
        for Input { document, base, .. } in inputs {
            for part in format::parts(&document) {
                let Some(mut layer) = format::read_native(&part, base.as_ref(), problems) else {
                    self.0.push(Part::Foreign(part));
                    continue;
                };
                for include in std::mem::take(&mut layer.include).or_default() {
                    self.include(include, &part, fetcher, problems)?;
                }
                self.0.push(Part::Native(layer.into(), part));
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        include: Located<Resource>,
        within: &Document,
        fetcher: &Fetcher,
        problems: &mut Problems,
    ) -> Result<()> {
        let source = &include.source;
        if !source.has_scheme(&[Scheme::File, Scheme::Data]) {
            let place = include.place.clone();
            let layer = Layer { include: Field::new(vec![include], &place), ..Layer::default() };
            self.0.push(Part::Native(layer.into(), Document::new(within.origin.clone(), "")));
            return Ok(());
        }
        if matches!(source.locate(), Ok(Location::File(_))) && source.expose().contains("{{") {
            let message = "a local include cannot be chosen by a fact; upload the documents, and name them by URL";
            return Err(Error::config(&include.place, message));
        }
        let config = Config::unpack(&fetcher.document(&include)?, &source.origin(), Some(source))?;
        self.add(config.inputs, fetcher, problems)
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// The files of the native layers, overridden ones too.
    pub fn files(&self) -> impl Iterator<Item = &Located<File>> {
        self.0.iter().flat_map(|part| match part {
            Part::Native(layer, _) => layer.files.entries(),
            Part::Foreign(_) => &[],
        })
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut Located<File>> {
        self.0.iter_mut().flat_map(|part| match part {
            Part::Native(layer, _) => layer.files.entries_mut(),
            Part::Foreign(_) => &mut [],
        })
    }

    pub fn authorities_mut(&mut self) -> impl Iterator<Item = &mut Located<TrustAnchor>> {
        self.0.iter_mut().flat_map(|part| match part {
            Part::Native(layer, _) => layer.trust.entries_mut(),
            Part::Foreign(_) => &mut [],
        })
    }

    /// Native layers are written afresh, so comments and layout make no difference to the hash.
    pub fn text(&self) -> Result<String> {
        let text = |part: &Part| match part {
            Part::Native(layer, _) => as_yaml(layer, serde_json::to_string_pretty),
            Part::Foreign(written) => Ok(written.text.trim_end_matches('\n').into()),
        };
        Ok(self.0.iter().map(text).collect::<Result<Vec<_>>>()?.join("\n---\n") + "\n")
    }
}

/// JSON, with the few characters escaped that it allows bare and YAML does not.
pub fn as_yaml<T: Serialize>(value: &T, to_json: fn(&T) -> serde_json::Result<String>) -> Result<String> {
    let json = to_json(value).context(|| "cannot write the packed document".into())?;
    let mut yaml = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {
                yaml.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => yaml.push(character),
        }
    }
    Ok(yaml)
}
