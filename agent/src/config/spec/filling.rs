//! Which values of a native document take facts and vars, and how each keeps a filled value text.

use super::facts::Fact;
use super::field::{Field, Located};
use super::headers::{self, Headers};
use super::marks;
use super::source::Source;
use super::template::{self, FactOrVar, bind, substitute};
use super::unit_template::fill_unit;
use super::value::Opaque;
use super::vars::{Scope, SecretFilling, Var, Vars};
use crate::base::error::Result;
use crate::base::problem::Place;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// Vars go in now, and facts when the value is used.
    Name,
    /// As `Name`, with each value percent-encoded.
    Source,
    /// As `Source`, and a secret leaves its mark.
    ReporterUrl,
    /// As `Name`, and secrets go in with the facts.
    Contents,
    /// It is only tried now, and filled when its file is made.
    Unit,
    /// In a setting, any other braces stay text, and a secret leaves its mark.
    Setting,
    /// A setting without the final line break of the file that a var comes from.
    Line,
    /// As `Line`, but a secret is refused: no secret var may be needed to fetch another.
    PublicLine,
    /// A setting that is read as a path, a range or the like, and so cannot be read until it is filled.
    Typed,
    /// As `Typed`, and a value that is only a part of the URL is percent-encoded.
    Url,
    /// Settings that are the strings of a TOML text.
    Toml,
    /// A var's value, which stays text whatever it holds.
    Never,
}

impl Filling {
    /// `keys` lead to the value, without the indexes of lists. `is_template` is its entry's `template`.
    pub fn of(keys: &[&str], is_template: bool) -> Option<Self> {
        Some(match keys {
            ["include" | "files" | "directories" | "trust", "source"] => Self::Source,
            ["vars" | "hooks", _, "source"] | ["units", .., "source"] => Self::Source,
            ["report", "url"] => Self::ReporterUrl,
            ["include" | "files" | "directories" | "report", "headers", _] => Self::Line,
            ["vars", _, "headers", _] => Self::PublicLine,
            ["vars", _] => Self::Never,
            ["files", "content"] if is_template => Self::Contents,
            ["hooks", _, "env", _] => Self::Contents,
            ["kubelet", "labels" | "taints" | "flags", _] => Self::Name,
            ["report", "key" | "stack" | "resource" | "hook" | "group"] | ["images", "name"] => Self::Name,
            ["units", .., "content"] if is_template => Self::Unit,
            ["cluster", "wait", "run" | "interpreter"] => return None,
            ["cluster", "endpoint"] | ["containerd", "registries", _, "mirrors"] => Self::Url,
            ["containerd", "registries", _, "username" | "password"] | ["environment", _, _] => Self::Line,
            ["cluster", ..] | ["containerd", "registries", ..] => Self::Typed,
            ["containerd", "config"] => Self::Toml,
            ["kubelet", "config", ..] | ["containerd", ..] => Self::Setting,
            _ => return None,
        })
    }

    pub fn is_typed(self) -> bool {
        matches!(self, Self::Typed | Self::Url)
    }

    /// Whether braces that name no fact or var stay text.
    pub fn spares_other_braces(self) -> bool {
        matches!(self, Self::Setting | Self::Line | Self::PublicLine | Self::Typed | Self::Url | Self::Toml)
    }

    /// Whether `fill` would have anything to do.
    pub fn applies_to(self, text: &str) -> bool {
        match self {
            Self::Source if Source::new(text).has_scheme(&[super::Scheme::Data]) => false,
            Self::Name | Self::Source | Self::ReporterUrl | Self::Contents => template::vars_in(text).next().is_some(),
            Self::Unit => text.contains("{{"),
            Self::Never => false,
            _ => template::references(text).next().is_some(),
        }
    }

    /// `None` for a typed value that needs a var which may yet come. No key of a map takes a secret.
    pub fn fill(self, text: &str, is_key: bool, place: &Place, scope: &Scope<'_>) -> Result<Option<String>> {
        if self.is_typed() && template::vars_in(text).any(|name| scope.awaits(&name)) {
            return Ok(None);
        }
        let scope_of = |is_key: bool| match self {
            Self::Contents | Self::Unit if !is_key => scope.with(SecretFilling::Example),
            Self::Setting | Self::Line | Self::Toml if !is_key => scope.with(SecretFilling::Marked),
            _ => scope.with(SecretFilling::Refused),
        };
        let fill_setting = |text: &str, is_key: bool| {
            substitute(text, place, &|found, is_whole| match &found.reference {
                FactOrVar::Var(name) if scope.awaits(name) => Ok(None),
                // A tag may hold anything. Its braces stay, so that kubelet's rules do not judge the example value.
                FactOrVar::Fact(Fact::Tag(_)) if self == Self::Setting && scope.facts.is_typical() => Ok(None),
                // A colon stays, for a port or an IPv6 address.
                _ if self == Self::Url && !is_whole => {
                    Ok(Some(Source::escape(&found.value(place, &scope_of(is_key))?).replace("%3A", ":")))
                }
                _ if matches!(self, Self::Line | Self::PublicLine) => {
                    Ok(Some(marks::without_line_end(&found.value(place, &scope_of(is_key))?)))
                }
                _ => found.value(place, &scope_of(is_key)).map(Some),
            })
        };
        let scope = &scope_of(is_key);
        Ok(Some(match self {
            Self::Name | Self::Contents => bind(text, place, scope, |value| value.replace('{', template::BRACE))?,
            Self::Source => template::bind_source(&Source::new(text), place, scope)?.expose().into(),
            Self::ReporterUrl => {
                let marked = Source::new(mark_secrets(text, place, scope)?);
                template::bind_source(&marked, place, scope)?.expose().into()
            }
            Self::Never => text.into(),
            Self::Unit => {
                fill_unit(text, place, scope)?;
                text.into()
            }
            Self::Setting | Self::Line | Self::PublicLine | Self::Typed | Self::Url => fill_setting(text, is_key)?,
            // What is not TOML is reported when it is read.
            Self::Toml => match text.parse::<toml::Table>() {
                Ok(table) => fill_table(table, &fill_setting)?.to_string(),
                Err(_) => text.into(),
            },
        }))
    }
}

/// An include is fetched before any document's second reading, which fills all else.
/// Gives its headers, and the secret vars whose marks they then have.
pub fn fill_include_headers(written: &Headers, place: &Place, scope: &Scope<'_>) -> Result<(Headers, Vars)> {
    let filled = fill_headers(written, Filling::Line, place, scope)?;
    let mut vars = scope.vars.only(headers::secret_vars(&filled));
    for var in vars.0.values_mut() {
        if let Field::Set(Located { value: Var::Secret(secret), place }) = var {
            secret.source = template::bind_source(&secret.source, place, scope)?;
            secret.headers = fill_headers(&secret.headers, Filling::PublicLine, place, scope)?;
        }
    }
    Ok((filled, vars))
}

fn fill_headers(headers: &Headers, filling: Filling, place: &Place, scope: &Scope<'_>) -> Result<Headers> {
    let fill_header = |(name, value): (&String, &Opaque)| {
        let filled = filling.fill(&value.expose_text(), false, place, scope)?;
        Ok((name.clone(), Opaque::new(filled.unwrap_or_default())))
    };
    headers.iter().map(fill_header).collect()
}

/// Only a secret var may be a whole URL, so one that may yet come is taken for that.
fn mark_secrets(url: &str, place: &Place, scope: &Scope<'_>) -> Result<String> {
    substitute(url, place, &|found, is_whole| {
        let marked = match found.reference.var() {
            Some(name) if scope.vars.secret(name).is_some() => {
                found.value(place, &scope.with(SecretFilling::Marked))?
            }
            Some(name) if is_whole && scope.awaits(name) => marks::mark(name),
            _ => return Ok(None),
        };
        Ok(Some(marks::without_line_end(&marked)))
    })
}

/// Fills one string of a TOML text, given whether that is a key.
type FillString<'a> = dyn Fn(&str, bool) -> Result<String> + 'a;

fn fill_table(table: toml::Table, fill: &FillString<'_>) -> Result<toml::Table> {
    fn fill_value(old: toml::Value, fill: &FillString<'_>) -> Result<toml::Value> {
        Ok(match old {
            toml::Value::String(text) => fill(&text, false)?.into(),
            toml::Value::Array(items) => {
                toml::Value::Array(items.into_iter().map(|item| fill_value(item, fill)).collect::<Result<_>>()?)
            }
            toml::Value::Table(table) => fill_table(table, fill)?.into(),
            other => other,
        })
    }
    table.into_iter().map(|(key, old)| Ok((fill(&key, true)?, fill_value(old, fill)?))).collect()
}
