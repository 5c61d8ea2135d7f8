//! `show`: a configuration in any formats → one native document, without its secrets.

mod hide;
mod native;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use hide::hide;
use serde_json::Value;

use super::search::Search;
use crate::base::document::Document;
use crate::base::error::{Context, Error, Result};
use crate::base::problem::{Place, Problems};
use crate::config::format;
use crate::config::spec::merge_all;
use crate::config::spec::{
    Assignment, Extent, Fact, FactSource, Field, HIDDEN_REFUSAL, Layer, Opaque, Source, Spec, TypicalFacts, marks,
};
use crate::config::yaml;
use crate::remote::aws::Aws;
use crate::remote::load::{Loaded, Loader, ParsedUserData};

/// The text, and warnings of where it is not the same as the configuration.
pub fn show(uri: &str, set: &[Assignment], aws: &Aws) -> Result<(String, Problems)> {
    let whole = Place::whole(Source::new(uri).to_string());
    if Source::new(uri).is_secret_store() {
        return Err(Error::config(&whole, "all of this document is a secret; read it with the AWS CLI"));
    }
    let mut config = ParsedUserData::open(uri, aws)?;
    config.set(set);
    let base = config.inputs.first().and_then(|input| input.base.clone());
    let (mut layer, mut problems) = merged(config, aws, &whole)?;
    native::convert(&mut layer, base.as_ref(), &whole, &mut problems);

    let mut document = with_vars_named(&layer)?;
    let hidden = hide(&mut document, &Search::new()?);
    if hidden > 0 {
        problems
            .warn(&whole, format!("secrets are left out of {hidden} of its values; put them back before you use it"));
    }
    let text = yaml::write(&document);
    let mut refused = Problems::default();
    format::read_native(&Document::new("the result", &*text), base.as_ref(), &mut refused);
    // One warning has told of all that is hidden.
    for problem in refused.iter().filter(|problem| problem.message != HIDDEN_REFUSAL) {
        problems.warn(&problem.place, &problem.message);
    }
    Ok((text, problems))
}

fn merged(config: ParsedUserData, aws: &Aws, whole: &Place) -> Result<(Layer, Problems)> {
    let facts = GivenOrTypical { given: aws.given_facts().map(|_| aws), was_asked: false.into() };
    let loader = Loader::new(aws, &facts).sparing_secret_stores();
    let Loaded { layers, mut problems, .. } = loader.follow(loader.read(config.inputs)?)?;
    problems.extend(config.warnings);
    if layers.is_empty() && !problems.has_errors() {
        problems.warn(whole, "there is nothing in it for nodeboot");
    }
    for part in config.for_cloud_init {
        problems.warn(&Place::whole(part.origin), "this part is for cloud-init, and is left out");
    }
    if facts.given.is_none() && facts.was_asked.load(Relaxed) {
        problems.warn(whole, "it depends on facts, and is shown for a typical instance; --facts gives others");
    }
    let includes = layers.iter().flat_map(|layer| layer.include.entries());
    let unread = Vec::from_iter(includes.filter(|include| include.source.is_secret_store()).cloned());
    for include in &unread {
        problems
            .warn(&include.place, "this document is a secret, so it stays an include, and comes below all the rest");
    }
    let mut layer = merge_all(layers);
    Spec::new(layer.clone(), Extent::Partial, &TypicalFacts, &mut problems)?;
    layer.include = if unread.is_empty() { Field::Unset } else { Field::new(unread, whole) };
    Ok((layer, problems))
}

/// With `{{ vars.NAME }}` again where a secret var's mark stands.
pub fn with_vars_named(layer: &Layer) -> Result<Value> {
    let failure = || "cannot write the document".into();
    let names = layer.vars.get().into_iter().flat_map(|vars| vars.names());
    let named = names.map(|name| (name.to_owned(), Opaque::new(format!("{{{{ vars.{name} }}}}")))).collect();
    let json = serde_json::to_string(layer).context(failure)?;
    let mut document: Value = serde_json::from_str(&marks::reveal(&json, &named)).context(failure)?;
    if let Some(Value::String(toml)) = document.pointer_mut("/containerd/config") {
        *toml = marks::reveal(toml, &named);
    }
    Ok(document)
}

/// The given facts, or else typical ones.
struct GivenOrTypical<'a> {
    given: Option<&'a Aws>,
    was_asked: AtomicBool,
}

impl FactSource for GivenOrTypical<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        self.was_asked.store(true, Relaxed);
        self.given.map_or_else(|| TypicalFacts.fact(fact), |given| given.fact(fact))
    }

    fn is_typical(&self) -> bool {
        self.given.is_none()
    }
}
