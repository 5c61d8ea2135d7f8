//! Fills facts and vars, such as `{{ instance.id }}` and `{{ vars.env }}`, into text.

use std::ops::Range;

use super::facts::{Fact, FactSource};
use super::headers::Headers;
pub use super::placeholder::FactOrVar;
use super::placeholder::Placeholder;
use super::source::{Scheme, Source};
use super::vars::Scope;
use crate::base::error::{Error, Result};
use crate::base::limits::DOCUMENT_BYTES;
use crate::base::problem::{Place, Problems};

/// One plain `{`.
pub(super) const BRACE: &str = r#"{{ "{" }}"#;

pub fn fill(text: &str, place: &Place, facts: &dyn FactSource) -> Result<String> {
    fill_escaped(text, place, facts, &|value, _| Ok(value.into()))
}

/// As `fill`, for a file's contents. Whoever may tag an instance must not be able to add a line to them.
pub fn fill_file(text: &str, place: &Place, facts: &dyn FactSource) -> Result<String> {
    fill_escaped(text, place, facts, &|value, slot| {
        if slot.is_fact && value.contains(['\n', '\r']) {
            return Err("has a line break, which would add a line to this file; correct the tag".into());
        }
        Ok(value.into())
    })
}

/// As `fill`, for a flag, whose value may be a list. A fact may be the whole list, but no more than one item of it.
pub(super) fn fill_flag(text: &str, place: &Place, facts: &dyn FactSource) -> Result<String> {
    fill_escaped(text, place, facts, &|value, slot| {
        let is_whole_flag = slot.before.is_empty() && slot.after.is_empty();
        if value.contains(',') && !is_whole_flag {
            return Err("has a comma, which would add an item to this flag; correct the tag".into());
        }
        Ok(value.into())
    })
}

/// As `fill`, with each value percent-encoded.
pub fn fill_source(source: &Source, place: &Place, facts: &dyn FactSource) -> Result<Source> {
    if source.has_scheme(&[Scheme::Data]) {
        return Ok(source.clone());
    }
    let filled = fill_escaped(source.expose(), place, facts, &|value, _| Ok(Source::escape(value)))?;
    source.filled(filled).map_err(|why| Error::config(place, why))
}

/// As `fill_source`, with the vars alone.
pub fn bind_source(source: &Source, place: &Place, scope: &Scope<'_>) -> Result<Source> {
    if source.has_scheme(&[Scheme::Data]) {
        return Ok(source.clone());
    }
    let bound = bind(source.expose(), place, scope, Source::escape)?;
    source.filled(bound).map_err(|why| Error::config(place, why))
}

/// Lets the search for problems go on past a wrong template. A fact that could not be asked for ends it.
pub fn record_problems<T>(filled: Result<T>, problems: &mut Problems) -> Result<Option<T>> {
    match filled {
        Err(Error::Config(found)) => {
            problems.extend(found);
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Where a value goes.
pub(super) struct Slot<'a> {
    pub is_fact: bool,
    /// Filled in already.
    pub before: &'a str,
    pub after: &'a str,
}

/// Gives the value as it is to be written, or else the end of a sentence about it.
type Escape<'a> = dyn Fn(&str, &Slot<'_>) -> Result<String, String> + 'a;

pub(super) fn fill_escaped(text: &str, place: &Place, facts: &dyn FactSource, escape: &Escape<'_>) -> Result<String> {
    let wrong = |message: String| Error::config(place, message);
    let mut filled = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("{{") {
        let (name, after) = opened.split_once("}}").ok_or_else(|| wrong("a `{{` is never closed with `}}`".into()))?;
        filled.push_str(before);
        match name.trim() {
            r#""{{""# => filled.push_str("{{"),
            r#""{""# => filled.push('{'),
            name => {
                let advise = |why| wrong(format!("{why} (for plain braces, write {{{{ \"{{{{\" }}}})"));
                let found: Placeholder = name.parse().map_err(advise)?;
                let slot = Slot { is_fact: found.reference.var().is_none(), before: &filled, after };
                let escaped = escape(&found.value(place, facts)?, &slot);
                filled += &escaped.map_err(|why| wrong(format!("`{}` {why}", found.reference)))?;
            }
        }
        check_size(filled.len()).map_err(wrong)?;
        rest = after;
    }
    Ok(filled + rest)
}

/// Fills in the vars, and leaves the facts, and any secrets that `scope` allows.
/// A var that may yet come becomes a fact, which nobody knows offline either.
pub(super) fn bind(text: &str, place: &Place, scope: &Scope<'_>, escape: fn(&str) -> String) -> Result<String> {
    substitute(text, place, &|found, _| match found.reference.var() {
        Some(name) if scope.awaits(name) => Ok(Some(format!("{{{{ {} }}}}", Fact::Tag(name.into())))),
        Some(name) if scope.vars.secret(name).is_some() => {
            // The value is asked for only so that a scope which refuses secrets can say so.
            found.value(place, scope)?;
            Ok(None)
        }
        Some(_) => Ok(Some(escape(&found.value(place, scope)?))),
        None => Ok(None),
    })
}

/// Given a placeholder, and whether it is the whole text: what takes its place, if anything.
type Substitute<'a> = dyn Fn(&Placeholder, bool) -> Result<Option<String>> + 'a;

/// Replaces each fact and var for which `value` gives something. Any other braces stay text.
pub(super) fn substitute(text: &str, place: &Place, value: &Substitute<'_>) -> Result<String> {
    let mut filled = String::with_capacity(text.len());
    let mut copied_up_to = 0;
    for (span, name) in braces(text) {
        if let Ok(found) = name.parse()
            && let Some(value) = value(&found, span.len() == text.len())?
        {
            filled.extend([text.get(copied_up_to..span.start).unwrap_or_default(), &value]);
            check_size(filled.len()).map_err(|why| Error::config(place, why))?;
            copied_up_to = span.end;
        }
    }
    Ok(filled + text.get(copied_up_to..).unwrap_or_default())
}

pub fn references(text: &str) -> impl Iterator<Item = FactOrVar> {
    braces(text).filter_map(|(_, name)| name.parse::<Placeholder>().ok()).map(|found| found.reference)
}

/// The name of each var that stands in a text.
pub fn vars_in(text: &str) -> impl Iterator<Item = String> {
    references(text).filter_map(|found| found.var().map(Into::into))
}

pub fn vars_in_headers(headers: &Headers) -> Vec<String> {
    headers.values().flat_map(|value| Vec::from_iter(vars_in(&value.expose_text()))).collect()
}

/// What is wrong with the first pair of braces that looks meant for the agent.
pub(super) fn slip_in(text: &str) -> Option<String> {
    braces(text).find_map(|(_, name)| name.parse::<Placeholder>().err())
}

/// Each innermost `{{ instance.… }}` and `{{ vars.… }}`, and the name in it.
fn braces(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let opened = text.get(start..)?.strip_prefix("{{")?;
        let (inner, after) = opened.split_at(opened.find(['{', '}'])?);
        let is_ours =
            after.starts_with("}}") && ["instance.", "vars."].iter().any(|root| inner.trim().starts_with(root));
        is_ours.then(|| (start..start + inner.len() + "{{}}".len(), inner.trim()))
    })
}

pub(super) fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > DOCUMENT_BYTES {
        return Err(format!("once filled in, this is past the limit of {} MiB; use fewer vars", DOCUMENT_BYTES >> 20));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::spec::InstanceFacts;

    fn facts() -> InstanceFacts {
        let tags = [("eks:group".into(), "a b?{{ instance.id }}".into())].into();
        InstanceFacts { id: Some("i-1".into()), tags, ..Default::default() }
    }

    fn filled(text: &str) -> Result<String, String> {
        fill(text, &Place::default(), &facts()).map_err(|error| error.to_string())
    }

    #[test]
    fn values_are_filled_once_and_stay_text() {
        assert_eq!(filled("{{instance.id}}/{{ instance.tags.eks:group }}").unwrap(), "i-1/a b?{{ instance.id }}");
        assert_eq!(filled(r#"{{ "{{" }} .Values }}"#).unwrap(), "{{ .Values }}");
        let source = Source::new("https://h/{{ instance.tags.eks:group }}");
        let source = fill_source(&source, &Place::default(), &facts()).unwrap();
        assert_eq!(source.expose(), "https://h/a%20b%3F%7B%7B%20instance.id%20%7D%7D");
    }

    #[test]
    fn wrong_templates_say_why() {
        assert!(filled("{{ instance.zoen }}").unwrap_err().contains("did you mean `instance.zone`"));
        assert!(filled("{{ instance.id").unwrap_err().contains("never closed"));
        assert!(filled("{{ instance.tags.Team }}").unwrap_err().contains("tag the instance"));
    }
}
