//! Ignition configs, specs 2.0 to 2.3 and 3.0 to 3.6.
//!
//! Every spec is read into the types of the newest, checked, merged with its children, and lowered to a layer.

mod check;
mod children;
mod config;
mod data_url;
mod filesystem;
mod json;
mod lower;
mod merge;
mod outline;
mod resource;
mod spec2;
#[cfg(test)]
mod tests;
mod unit_file;
mod version;

use super::Children;
use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::limits::{Budget, VALUES};
use crate::base::problem::{Place, Problems};
use crate::config::spec::{Layer, Network, Source};
use crate::config::userdata;
use check::Checker;
use config::Config;
use outline::Outline;
use version::IgnitionVersion;

/// A text that is meant as an Ignition config.
pub struct ConfigText<'a> {
    outline: Outline<'a>,
    /// Where the JSON begins, after any `#!` line or comments.
    start: usize,
}

/// The parts between `---` lines, if there are several and one is an Ignition config. YAML would misread that.
pub fn split(document: &Document) -> Option<Vec<Document>> {
    let text = &document.text;
    memchr::memmem::find(text.as_bytes(), b"\n---\n")?;
    let mut lines_before = document.lines_before;
    let part = |text: &str| {
        let origin = document.origin.clone();
        let part = Document { origin, text: format!("{text}\n"), lines_before, indent: document.indent };
        lines_before = lines_before.saturating_add(u32::try_from(text.matches('\n').count() + 2).unwrap_or(u32::MAX));
        part
    };
    let texts = text.splitn(crate::base::limits::DOCUMENTS + 1, "\n---\n");
    let parts: Vec<_> = texts.map(part).collect();
    let has_config = parts.iter().any(|part| ConfigText::within(part).is_some());
    has_config.then_some(parts)
}

impl<'a> ConfigText<'a> {
    pub fn within(document: &'a Document) -> Option<Self> {
        let json = userdata::first_content(&document.text).filter(|json| json.starts_with('{'))?;
        let start = document.text.len() - json.len();
        let outline = Outline::scan(document, start);
        let has = |key: &str| outline.root().is_some_and(|root| root.child(key).is_some());
        let is_config = (has("ignition") || has("ignitionVersion")) && !has("apiVersion");
        is_config.then_some(Self { outline, start })
    }

    /// With its children merged in. `base` is the config's own URL.
    pub fn read(
        mut self,
        base: Option<&Source>,
        children: &dyn Children,
        problems: &mut Problems,
    ) -> Result<Option<Layer>> {
        let mut found = Problems::default();
        let layer = self.layer(base, children, &mut found);
        let is_sound = !found.has_errors();
        problems.extend(found);
        let layer = layer?;
        Ok(if is_sound { layer } else { None })
    }

    fn layer(
        &mut self,
        base: Option<&Source>,
        children: &dyn Children,
        problems: &mut Problems,
    ) -> Result<Option<Layer>> {
        let Some(config) = self.parse(children.budget(), problems) else { return Ok(None) };
        let is_alone = config.replace.is_none() && config.children.is_empty();
        if !is_alone || config.version.is_spec_2() || problems.has_errors() {
            Checker::new(config.version, Some(&self.outline), problems).data_urls(&config);
        }
        if problems.has_errors() {
            return Ok(None);
        }
        let mut config = children::ChildResolver::new(base, children, problems).resolve(config, &Network::default())?;
        let outline = if is_alone { Some(&self.outline) } else { None };
        let mut checker = Checker::new(IgnitionVersion::NEWEST, outline, problems);
        if config.version.is_spec_2() {
            spec2::collapse(&mut config, &mut checker);
        } else if !is_alone {
            checker.config(&config);
        }
        Ok(Some(lower::layer(config, &Place::whole(self.outline.document.origin.clone()), &mut checker)))
    }

    /// One config by itself, checked under its own spec.
    fn parse(&mut self, budget: &Budget, problems: &mut Problems) -> Option<Config> {
        let version = self.version(problems)?;
        if !budget.values.take(self.outline.all().count()) {
            let message =
                format!("this config, with the others, is past the limit of {VALUES} values; make it simpler");
            problems.error(&self.outline.root()?.place(), message);
            return None;
        }
        let unsupported = json::unsupported(self.outline.root()?);
        json::prepare(&mut self.outline, version, problems);
        let outline = &self.outline;
        let root = outline.root()?;
        let config = if version.is_spec_2() {
            json::parse(outline, self.start, problems).map(|parsed| {
                spec2::translate(parsed, version, root, &mut Checker::new(version, Some(outline), problems))
            })
        } else {
            json::parse(outline, self.start, problems).map(|parsed| Config::from_spec3(parsed, version, root))
        };
        if config.as_ref().is_none_or(|config| config.replace.is_none()) {
            problems.extend(unsupported);
        }
        let mut config = config?;
        let mut checker = Checker::new(version, Some(outline), problems);
        checker.config(&config);
        check::clear_special_bits(&mut config, &mut checker);
        Some(config)
    }

    /// `None` if the text is not worth reading further.
    fn version(&mut self, problems: &mut Problems) -> Option<IgnitionVersion> {
        let mut found = Problems::default();
        found.extend(self.outline.excess.take());
        json::find_placeholders(&self.outline, &mut found);
        let root = self.outline.root()?;
        let written = root.find("ignition.version").map_or("", |version| version.text());
        // Spec 1 has `ignitionVersion` in place of the `ignition` section.
        let written = if root.child("ignition").is_some() { written } else { "1" };
        let version = written.parse::<IgnitionVersion>();
        // Broken JSON may be why there is no version.
        if !found.has_errors() && version.is_err() {
            json::parse::<serde_json::Map<String, serde_json::Value>>(&self.outline, self.start, &mut found);
        }
        let has_errors = found.has_errors();
        problems.extend(found);
        if has_errors {
            return None;
        }
        problems.check(&root.nearest("ignition.version").place(), version)
    }
}
