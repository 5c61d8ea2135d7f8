//! Takes the secrets out of a document, and leaves its form.

use serde_json::Value;

use crate::config::spec::template::vars_in;
use crate::config::spec::{HIDDEN, Scheme, Source, is_secret_name, without_passwords, without_secrets};
use crate::tools::search::Search;

/// Gives the number of values that it has changed.
pub fn hide(document: &mut Value, search: &Search) -> usize {
    let mut hider = Hider { search, path: Vec::new(), count: 0 };
    hider.walk(document, false);
    hider.count
}

struct Hider<'a> {
    search: &'a Search,
    /// The keys that lead to the value at hand.
    path: Vec<String>,
    count: usize,
}

impl Hider<'_> {
    /// `is_marked` is for the fields of a secret file or var, or of a webhook.
    fn walk(&mut self, value: &mut Value, is_marked: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, false)),
            Value::Object(fields) => {
                let is_set = |name: &str| fields.get(name) == Some(&Value::Bool(true));
                // Where a secret var gives a webhook's credential, the rest of it is none.
                let is_webhook = fields.get("type").is_some_and(|name| name == "webhook")
                    && !fields.values().any(|field| names_a_var(&field.to_string()));
                let is_var = self.path.first().is_some_and(|key| key == "vars");
                let is_marked = is_webhook || ((is_set("secret") || is_var) && !is_set("encrypted"));
                for (key, value) in fields {
                    self.path.push(key.clone());
                    self.walk(value, is_marked);
                    self.path.pop();
                }
            }
            Value::String(text) => {
                let shown = self.shown(text, is_marked);
                if shown != *text {
                    self.count += 1;
                }
                *text = shown;
            }
            _ => {}
        }
    }

    fn shown(&self, text: &str, is_marked: bool) -> String {
        let holds_credential = || self.search.in_bytes(text.as_bytes()).is_some();
        match self.path.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [.., "source"] => match Source::new(text) {
                source if !source.has_scheme(&[Scheme::Data]) => source.to_string(),
                _ if is_marked || holds_credential() => format!("data:,{HIDDEN}"),
                _ => text.into(),
            },
            // The number keeps two webhooks on one host apart.
            ["report", "url"] if is_marked => {
                let host = without_secrets(text).splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
                format!("{host}/{HIDDEN}{}", self.count)
            }
            ["proxy", "http" | "https"] => without_secrets(text),
            ["containerd", "config"] => text.lines().map(|line| hide_setting(line) + "\n").collect(),
            _ if is_only_a_var(text) => text.into(),
            [.., "headers", _] if names_a_var(text) => text.into(),
            [.., "headers", _] | [.., "password" | "passwordHash"] => HIDDEN.into(),
            ["environment", _, name] | [.., "env", name] if is_secret_name(name) => HIDDEN.into(),
            ["files", "content"] if is_marked => HIDDEN.into(),
            _ if holds_credential() => HIDDEN.into(),
            _ => without_passwords(text),
        }
    }
}

fn names_a_var(text: &str) -> bool {
    vars_in(text).next().is_some()
}

fn is_only_a_var(text: &str) -> bool {
    text.strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"))
        .is_some_and(|name| !name.contains('{') && name.trim().starts_with("vars."))
}

/// A line of TOML as the library writes it: a table's header, or one whole setting.
fn hide_setting(line: &str) -> String {
    let is_secret = |name: &str, value: &str| is_secret_name(name) && !is_only_a_var(value.trim_matches(['"', '\'']));
    match line.split_once(" = ").filter(|(name, value)| is_secret(name, value)) {
        Some((name, value)) if value.starts_with('[') => format!("{name} = [\"{HIDDEN}\"]"),
        Some((name, value)) if value.starts_with(['"', '\'']) => format!("{name} = \"{HIDDEN}\""),
        _ => without_passwords(line),
    }
}
