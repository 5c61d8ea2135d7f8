//! Fetches the vars that have a source, each once and only if it is used, and fills them in.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use super::means::{Means, Opening};
use crate::base::error::Result;
use crate::base::limits::{Allowance, TEMPLATE_BYTES};
use crate::base::parallel::{at_once, lock};
use crate::base::problem::Place;
use crate::config::spec::template::{fill, vars_in};
use crate::config::spec::{File, Located, Opaque, Opened, Scope, SecretFilling, Vars, marks};
use crate::desired::model::{Author, Command, Contents, Desired, Item, Kind};
use crate::remote::aws::Aws;
use crate::remote::fetch::{Blob, Copies, Fetcher};

pub struct Opener {
    pub fetcher: Fetcher,
    /// Templates stay in memory once they are filled in.
    pub template_bytes: Allowance,
    /// One at a time, since a template's size is known only once it is filled in.
    pub filling: Mutex<()>,
    /// By the var's name and settings.
    known: Mutex<HashMap<String, Arc<OnceLock<Result<Opaque>>>>>,
}

impl Opener {
    pub fn new(aws: &Aws, copies: &Copies) -> Self {
        Self {
            fetcher: Fetcher::new(aws).with_copies(copies.clone()),
            template_bytes: Allowance::of(TEMPLATE_BYTES),
            filling: Mutex::default(),
            known: Mutex::default(),
        }
    }

    /// All the secrets among `vars`.
    pub fn open(&self, vars: &Vars) -> Result<Opened> {
        let files = Vec::from_iter(vars.names().filter_map(|name| Some((name, vars.file(name)?))));
        let open = |(name, file): &(&str, Located<File>)| {
            let key = serde_json::to_string(file).unwrap_or_default();
            let cell = lock(&self.known).entry(key).or_default().clone();
            Ok(((*name).to_owned(), cell.get_or_init(|| self.fetcher.secret_var(file)).clone()?))
        };
        Ok(at_once(&files, open)?.into_iter().collect())
    }

    /// `None` where the command has no need of the file that they fill, or no right to it.
    pub fn open_for(&self, filled: &File, vars: &Vars, means: &Means) -> Result<Option<Opened>> {
        match (means.opening)(&File { secret: true, ..filled.clone() }) {
            Opening::Whole => self.open(vars).map(Some),
            Opening::IfPossible => Ok(self.open(vars).ok()),
            Opening::Ciphertext | Opening::Not => Ok(None),
        }
    }

    /// Fetches the secrets that generated files and hooks name, so that one that cannot be had fails before any change.
    pub fn complete(&self, desired: &mut Desired, vars: &Vars, means: &Means) -> Result<()> {
        if !vars.has_secrets() {
            return Ok(());
        }
        for item in desired.items.iter_mut().filter(|item| item.author == Author::Agent) {
            let Kind::File(Contents::Whole(Blob::Memory(text))) = &item.kind else { continue };
            let text = text.expose_text().into_owned();
            let used = vars.only(marks::names(&text));
            if used.has_secrets() {
                let opened = self.open_for(&File { path: item.path.clone(), ..File::default() }, &used, means)?;
                let whole = |opened| Contents::Whole(Blob::Memory(Opaque::new(marks::reveal(&text, &opened))));
                *item =
                    Item { kind: Kind::File(opened.map_or(Contents::Unopened, whole)), ..item.clone().made_secret() };
            }
        }
        let startup = &mut desired.startup;
        for hook in startup.hooks_mut() {
            let used = vars.only(hook.secrets.vars().names());
            if let Some(first) = used.names().next().and_then(|name| used.file(name)) {
                hook.opened = self.open_for(&first, &used, means)?;
            }
        }
        Ok(())
    }

    /// Every value that it has fetched.
    pub fn values(&self) -> Vec<Opaque> {
        lock(&self.known).values().filter_map(|cell| cell.get()?.clone().ok()).collect()
    }
}

/// A hook's own variables, and the secrets in them. On a later boot those are fetched now.
pub fn environment_of(hook: &Command, aws: &Aws) -> Result<(Vec<(String, String)>, Opened)> {
    let vars = hook.secrets.vars();
    let opened = match &hook.opened {
        Some(opened) => opened.clone(),
        None => Opener::new(aws, &Copies::new()).open(&vars)?,
    };
    let scope = Scope::new(aws, &vars).with(SecretFilling::Opened(&opened));
    let place = Place::whole(&*hook.name);
    let filled = hook.env.iter().map(|(name, value)| Ok((name.clone(), fill(value, &place, &scope)?)));
    Ok((filled.collect::<Result<_>>()?, opened.clone()))
}

/// Those that a template names.
pub fn used_in(text: &str, vars: &Vars) -> Vars {
    vars.only(BTreeSet::from_iter(vars_in(text)))
}
