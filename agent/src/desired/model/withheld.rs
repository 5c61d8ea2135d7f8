//! The parts of a startup that must stay off the disk. A later boot takes them from their documents again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::item::Item;
use super::startup::{Command, Startup};
use super::volatile::{Restore, StoredVars, Volatile};
use crate::base::error::Result;
use crate::config::spec::template::references;
use crate::config::spec::{NodePath, ReporterType, is_secret_variable};

impl Startup {
    /// As the state may hold it. `secret_origins` are those of the documents from a secret store.
    pub fn withholding(&self, secret_origins: &BTreeSet<&str>) -> Self {
        let is_secret =
            |origin: &Option<Arc<str>>| origin.as_deref().is_some_and(|origin| secret_origins.contains(origin));
        // The vars of a secret document may have been filled into any other.
        let has_secret_vars = !secret_origins.is_empty();
        let mut kept = Self { opened: Vec::new(), ..self.clone() };
        for (_, command) in kept.commands_mut() {
            if is_secret(&command.origin) || command.holds_a_secret() || (has_secret_vars && !command.env.is_empty()) {
                command.withhold();
            }
        }
        for volatile in &mut kept.volatile {
            let is_withheld = match &volatile.restore {
                Restore::Inline(_) => true,
                Restore::Secret(reference) => {
                    reference.holds_a_secret()
                        || is_secret(&volatile.origin)
                        || (has_secret_vars && !reference.vars.is_empty())
                }
                _ => false,
            };
            if is_withheld {
                volatile.restore = Restore::Withheld;
            }
        }
        // Only a webhook can hold a credential. The other reporters use the instance's role.
        if has_secret_vars || self.report.iter().any(|reporter| StoredVars::from(&reporter.secrets).hold_a_secret()) {
            kept.report.retain(|reporter| reporter.r#type != ReporterType::Webhook);
        }
        kept.has_withheld_reporters = kept.report.len() < self.report.len();
        kept
    }

    pub fn has_withheld(&self) -> bool {
        self.has_withheld_reporters
            || self.withheld_paths().next().is_some()
            || self.hooks().any(|hook| hook.is_withheld)
    }

    /// The files and archives under /run whose contents are withheld.
    pub fn withheld_paths(&self) -> impl Iterator<Item = &NodePath> {
        self.volatile
            .iter()
            .filter(|volatile| matches!(volatile.restore, Restore::Withheld))
            .map(|volatile| &volatile.path)
    }

    /// With what was withheld, as far as the documents still have it. `listed` and `items` are what they come to now.
    pub fn completed(mut self, mut listed: Self, items: &[Item]) -> Result<Self> {
        let mut commands: HashMap<_, _> = listed.commands_mut().collect();
        for (key, command) in self.commands_mut().filter(|(_, command)| command.is_withheld) {
            if let Some(whole) = commands.remove(&key) {
                *command = whole.clone();
            }
        }
        if std::mem::take(&mut self.has_withheld_reporters) {
            self.report.extend(listed.report.into_iter().filter(|reporter| reporter.r#type == ReporterType::Webhook));
        }
        let withheld: BTreeSet<_> = self.withheld_paths().map(|path| path.to_string()).collect();
        let known: BTreeSet<_> = self.volatile.iter().map(|volatile| volatile.path.to_string()).collect();
        for item in items {
            let path = item.path.as_str();
            let is_member = || withheld.iter().any(|archive| path.starts_with(&format!("{archive}/")));
            let is_file = withheld.contains(path) && !matches!(item.kind, super::Kind::Directory);
            if is_file || (!known.contains(path) && is_member()) {
                self.volatile.extend(Volatile::in_memory(item)?);
            }
        }
        Ok(self)
    }
}

impl Command {
    fn holds_a_secret(&self) -> bool {
        let is_inline =
            |(name, value): (&String, &String)| is_secret_variable(name, value) && references(value).next().is_none();
        self.env.iter().any(is_inline) || self.secrets.hold_a_secret()
    }

    fn withhold(&mut self) {
        // The agent's own wait for the cluster has no script, and so nothing to hide.
        self.is_withheld = !self.script.is_empty();
        self.script.clear();
        self.env.clear();
        self.interpreter = None;
        self.secrets = Default::default();
    }
}
