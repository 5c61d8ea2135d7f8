//! Settings for systemd itself: services' variables, and the resolver.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Merge, merge_by_field};
use super::marks::has_mark;
use super::secret_signs::is_secret_variable;
use super::template::vars_in;
use super::unit::Unit;
use super::value::Opaque;
use crate::base::problem::{Place, Problems};

/// Variables by name. A proxy's URL may hold a password.
pub type Variables = BTreeMap<String, Opaque>;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Environment(pub BTreeMap<String, Field<BTreeMap<String, Field<Opaque>>>>);

impl Environment {
    pub const EVERY_SERVICE: &str = "default";

    /// Each service that has variables, by its name without the suffix.
    pub fn services(&self) -> impl Iterator<Item = (&str, Vec<(String, String)>)> {
        let services = self.0.iter().map(|(service, variables)| {
            let set = variables.get().into_iter().flatten().filter_map(|(name, value)| Some((name, value.get()?)));
            let texts = set.map(|(name, value)| (name.clone(), value.expose_text().into_owned()));
            (service.as_str(), texts.collect::<Vec<_>>())
        });
        services.filter(|(_, variables)| !variables.is_empty())
    }

    /// The variables for every service. The agent was started before they were set, and has to pass them on itself.
    pub fn shared(&self) -> impl Iterator<Item = (String, String)> {
        self.services().filter(|(service, _)| *service == Self::EVERY_SERVICE).flat_map(|(_, variables)| variables)
    }

    /// Where a secret is set, and does not come from a secret var.
    pub fn secret_places(&self) -> impl Iterator<Item = &Place> {
        let variables = self.0.values().filter_map(Field::get).flatten();
        let set = variables.filter_map(|(name, value)| Some((name, value.located()?)));
        let is_inline = |value: &str| !has_mark(value) && vars_in(value).next().is_none();
        let secrets = set.filter(move |(name, value)| {
            let text = value.expose_text();
            is_secret_variable(name, &text) && is_inline(&text)
        });
        secrets.map(|(_, value)| &value.place)
    }

    pub fn check(&self, problems: &mut Problems) {
        for (service, variables) in self.0.iter().filter_map(|(service, all)| Some((service, all.located()?))) {
            let place = &variables.place;
            problems.check(place, Unit { name: format!("{service}.service"), ..Unit::default() }.check_names());
            let has_secret_var = variables.values().filter_map(Field::get).any(|value| has_mark(&value.expose_text()));
            if service == Self::EVERY_SERVICE && has_secret_var {
                let advice = "put it under each service that needs it, or in a hook's `env`";
                problems.error(place, format!("under `default`, a secret var would reach every service; {advice}"));
            }
            for name in variables.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
                problems.error(place, format!("`{}` is not a variable's name; write NAME: VALUE", name.escape_debug()));
            }
        }
    }
}

impl Merge for Environment {
    fn merge(&mut self, later: Self) {
        for (service, variables) in later.0 {
            let name = service.strip_suffix(".service").unwrap_or(&service);
            self.0.entry(name.into()).or_default().merge(variables);
        }
    }
}

impl Merge for BTreeMap<String, Field<Opaque>> {
    fn merge(&mut self, later: Self) {
        self.extend(later);
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resolver {
    /// The name servers' addresses.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub nameservers: Field<Vec<String>>,
    /// The search domains.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub domains: Field<Vec<String>>,
}

impl Resolver {
    pub fn is_given(&self) -> bool {
        self.nameservers.get().or(self.domains.get()).is_some()
    }

    /// The items go on one line of a file.
    pub fn check(&self, problems: &mut Problems) {
        for list in [&self.nameservers, &self.domains].into_iter().filter_map(Field::located) {
            for item in list.iter().filter(|item| item.contains(|c: char| c.is_control() || c == '\\')) {
                let item = item.escape_debug();
                problems.error(&list.place, format!("`{item}` is neither an address nor a domain; mend it"));
            }
        }
    }
}

merge_by_field!(Resolver { nameservers: replace, domains: replace });
