//! Commands that run before and after kubelet.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entries, Field, Located, is_default, keyed_by, merge_by_field};
use super::file::{File, Purpose};
use super::path_pattern::PathPattern;
use super::secret_signs::is_secret_variable;
use super::source::Source;
use super::template::references;
use super::text_source::{TextSource, text_source};
use super::value::{NodePath, Opaque, Sha256, Timeout};
use crate::base::problem::{Place, Problems};

/// Linux refuses a longer argument.
const ARGUMENT_BYTES: usize = 128 * 1024 - 1;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// Run in order before kubelet starts.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub pre: Field<Entries<Hook>>,
    /// Run in order once kubelet is up.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub post: Field<Entries<Hook>>,
    /// Run in order at the end of each boot, and of each `apply` that changed something. Each is repeated until it passes.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub check: Field<Entries<Hook>>,
    /// Run in order when the boot has failed.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub failure: Field<Entries<Hook>>,
}

impl Hooks {
    /// In the order of `lists`.
    pub const LISTS: [&str; 4] = ["pre", "post", "check", "failure"];

    /// `lost` is a script of cloud-init's that would not have ended by the time of a reboot.
    pub fn check_reboots(&self, lost: Option<&Place>, problems: &mut Problems) {
        let Some(lost) = lost else { return };
        for hook in self.lists().into_iter().flatten().filter(|hook| hook.reboot) {
            let message = format!(
                "the hook `{}` reboots before cloud-init has finished {lost}, which it never runs again; \
                 put that script before the stub, or make it a hook",
                hook.name
            );
            problems.error(&hook.place, message);
        }
    }

    pub fn lists(&self) -> [&[Located<Hook>]; 4] {
        [self.pre.entries(), self.post.entries(), self.check.entries(), self.failure.entries()]
    }

    /// The script of each hook that has a `source`.
    pub fn scripts(&self) -> impl Iterator<Item = Located<File>> {
        Self::LISTS.into_iter().zip(self.lists()).flat_map(|(list, hooks)| {
            hooks.iter().filter_map(move |hook| Some(Located::new(hook.script(list)?, &hook.place)))
        })
    }

    pub fn check_order(&self, problems: &mut Problems) {
        let [_pre, post, check, failure] = self.lists();
        for hook in post.iter().chain(check).chain(failure).filter(|hook| hook.before.is_some()) {
            let name = hook.name.escape_debug();
            problems.error(&hook.place, format!("only a pre hook takes `before`; move `{name}` to hooks.pre"));
        }
        for hook in check.iter().chain(failure).filter(|hook| !hook.on_change.is_empty()) {
            problems.error(&hook.place, "only a pre or a post hook takes `onChange`; remove it");
        }
        for hook in check.iter().filter(|hook| hook.reboot) {
            problems.error(&hook.place, "a check runs in every boot, so it cannot have `reboot`; remove it");
        }
    }

    /// The place of each hook whose `env` has a secret that stands in a document.
    pub fn secret_places(&self) -> impl Iterator<Item = &Place> {
        let is_secret =
            |(name, value): (String, String)| is_secret_variable(&name, &value) && references(&value).next().is_none();
        self.lists().into_iter().flatten().filter(move |hook| hook.variables().any(is_secret)).map(|hook| &hook.place)
    }
}

merge_by_field!(Hooks { pre: merge, post: merge, check: merge, failure: merge });

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Hook {
    pub name: String,
    /// A script, run by its own `#!` line or else by `bash -e -o pipefail`; with `interpreter`, that program's last argument.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// In place of `run`: a URL, or a path relative to this document.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// The hash of the source as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The source is a sealed file. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
    /// A program and its first arguments, such as `[python3, -c]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpreter: Option<Vec<String>>,
    /// Variables for this hook. Facts and vars are filled into their values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("additionalProperties" = {"type": ["string", "number", "boolean"]}))]
    pub env: BTreeMap<String, Opaque>,
    /// For each attempt, 10m by default. Of a check it is for all attempts, and 1m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
    /// Further attempts after a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: When,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// `apply` runs the hook again when it changes one of these paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_change: Vec<PathPattern>,
    /// Once it has succeeded the machine reboots, and the boot goes on from the next hook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot: bool,
    /// With `images`: this pre hook runs first, and ends before containerd starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Before>,
    /// Drops the inherited hook with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum When {
    /// Once for the instance.
    #[default]
    Once,
    /// On every boot.
    Boot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    #[default]
    Fail,
    Continue,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Before {
    Containerd,
}

impl Hook {
    pub const CHECK_TIMEOUT: Timeout = Timeout::minutes(1);

    pub fn timeout(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::minutes(10))
    }

    /// Its `source`, as a file that is written nowhere. The path only names it.
    pub fn script(&self, list: &str) -> Option<File> {
        let path = NodePath::trusted(format!("hooks.{list}.{}", self.name));
        self.with_source(File { path, purpose: Purpose::Script, skip: self.skip, ..File::default() })
    }

    /// Each name in `env`, and its value's template.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|(name, value)| (name.clone(), value.expose_text().into()))
    }

    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        if name.trim().is_empty() || name.len() > 100 || name.contains(char::is_control) {
            return Err("a hook's `name` must be one line of 1 to 100 bytes".into());
        }
        PathPattern::check_all(&self.on_change, "onChange")?;
        for (variable, value) in self.variables() {
            let shown = variable.escape_debug();
            if variable.is_empty() || variable.contains(['=', '\0', '{']) {
                return Err(format!("`{shown}`, in the hook `{name}`, is not a variable's name; write NAME: VALUE"));
            } else if value.contains('\0') || variable.len() + value.len() >= ARGUMENT_BYTES {
                return Err(format!(
                    "{shown}, in the hook `{name}`, has a NUL character or is past 128 KiB; use a file"
                ));
            }
        }
        if self.skip {
            return Ok(());
        }
        self.check_script().map_err(|why| format!("the hook `{name}` {why}"))
    }

    fn check_script(&self) -> Result<(), String> {
        if self.reboot && self.when == When::Boot {
            return Err("would reboot on every boot; remove `when: boot`".into());
        }
        self.check_source("run", !self.run.is_empty())?;
        match self.source.get() {
            None => Ok(check_command(&self.run, self.interpreter.as_deref())?),
            Some(source) if source.is_secret_store() => {
                Err("cannot come from a secret store, since the node keeps its script; give it secrets in `env`".into())
            }
            Some(_) => Ok(()),
        }
    }
}

/// The error is the end of a sentence about the command.
pub fn check_command(run: &str, interpreter: Option<&[String]>) -> Result<(), &'static str> {
    match interpreter {
        _ if run.trim().is_empty() => Err("needs `run`, the command or script"),
        _ if run.contains('\0') => Err("has a NUL character in `run`; remove it"),
        Some(words) if words.first().is_none_or(String::is_empty) || words.iter().any(|word| word.contains('\0')) => {
            Err("needs a program as its `interpreter`, such as [/bin/sh, -c]")
        }
        Some(_) if run.len() > ARGUMENT_BYTES => {
            Err("is past the 128 KiB that an argument can hold; give it a #! line in place of `interpreter`")
        }
        _ => Ok(()),
    }
}

keyed_by!(name: Hook);

text_source!(Hook);
