//! Reads only what it takes to report a failure, from documents that may be wrong in any other way.

use serde::Deserialize;

use crate::base::document::Document;
use crate::base::error::{Error, Result};
use crate::base::problem::{Place, Problems};
use crate::config::spec::{
    Condition, DeferredDocument, Entries, Fact, FactSource, FetchSettings, Field, Layer, Merge, Proxy, Reporter,
    ReporterType, Scope, Vars,
};
use crate::config::yaml::{self, Dialect, Tree};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fallback {
    vars: Field<Vars>,
    report: Field<Entries<Reporter>>,
    proxy: Field<Proxy>,
    fetch: Field<FetchSettings>,
}

/// Refuses every fact, since the failure to report may be that of the metadata service.
struct NoFacts;

impl FactSource for NoFacts {
    fn fact(&self, _: &Fact) -> Result<Option<String>> {
        Err(Error::config(&Place::default(), "no facts are asked for"))
    }
}

/// A layer with nothing but `report`, `proxy` and `fetch`. A reporter is left out if its `if` needs a fact,
/// and a webhook if it needs a secret var or another document's.
pub fn fallback<'a>(documents: impl Iterator<Item = &'a Document>) -> Layer {
    let trees: Vec<_> = documents.filter_map(|document| yaml::parse(document).ok()).flatten().collect();
    let read =
        |tree: &Tree| yaml::read::<Fallback>(tree, Dialect::Native, &mut Problems::default()).unwrap_or_default();
    let mut vars = Field::Unset;
    trees.iter().for_each(|tree| vars.merge(read(tree).vars));
    let vars = vars.or_default();
    let scope = Scope::new(&NoFacts, &vars);
    let mut merged = Layer::default();
    let mut ignored = Problems::default();
    for mut tree in trees {
        if let Some((_, written)) = DeferredDocument::survey(&tree.root, None, &mut ignored) {
            let holds = |condition: &Condition| condition.holds(&scope);
            tree.root = written.resolve(&scope, &holds, &mut 0, &mut ignored).unwrap_or(tree.root);
        }
        let Fallback { report, proxy, fetch, .. } = read(&tree);
        merged.merge(Layer { report, proxy, fetch, ..Layer::default() });
    }
    if let Some(reporters) = merged.report.get_mut() {
        reporters.retain(|reporter| reporter.r#type != ReporterType::Webhook || !reporter.awaits_a_var());
    }
    merged
}
