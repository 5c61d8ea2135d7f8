//! Fills `{{ instance.id }}` and its fellows into text.

use super::facts::{Fact, FactSource};
use super::source::{Scheme, Source};
use crate::error::{Error, Result};
use crate::problem::{Place, Problems};

pub fn fill(text: &str, place: &Place, facts: &dyn FactSource) -> Result<String> {
    fill_escaped(text, place, facts, str::to_owned)
}

/// As `fill`, with each value percent-encoded.
pub fn fill_source(source: &Source, place: &Place, facts: &dyn FactSource) -> Result<Source> {
    if source.has_scheme(&[Scheme::Data]) {
        return Ok(source.clone());
    }
    let filled = fill_escaped(source.expose(), place, facts, Source::escape)?;
    source.filled(filled).map_err(|why| Error::config(place, why))
}

/// Lets the search for problems go on past a wrong template. A fact that could not be asked for ends it.
pub fn gather<T>(filled: Result<T>, problems: &mut Problems) -> Result<Option<T>> {
    match filled {
        Err(Error::Config(found)) => {
            problems.extend(found.iter().cloned());
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn fill_escaped(text: &str, place: &Place, facts: &dyn FactSource, escape: fn(&str) -> String) -> Result<String> {
    let wrong = |message: String| Error::config(place, message);
    let mut filled = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("{{") {
        let (name, after) = opened.split_once("}}").ok_or_else(|| wrong("a `{{` is never closed with `}}`".into()))?;
        filled.push_str(before);
        if name.trim() == r#""{{""# {
            filled.push_str("{{");
        } else {
            let fact: Fact = name.trim().parse().map_err(wrong)?;
            filled.push_str(&escape(&facts.fact(&fact)?.ok_or_else(|| wrong(absent(&fact)))?));
        }
        rest = after;
    }
    Ok(filled + rest)
}

fn absent(fact: &Fact) -> String {
    let advice = match fact {
        Fact::Tag(_) => "tag the instance at launch, or correct the name",
        _ => "neither the metadata service nor --facts gives it",
    };
    format!("the fact `{fact}` has no value on this instance: {advice}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::InstanceFacts;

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
