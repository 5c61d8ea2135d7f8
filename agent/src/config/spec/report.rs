//! Where the verdict of a boot is sent.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{FactSource, TypicalFacts};
use super::field::{Entry, is_default};
use super::headers::{self, Headers};
use super::marks::{self, Opened};
use super::source::{Location, Source};
use super::template::{fill, fill_source, vars_in, vars_in_headers};
use super::vars::Vars;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;

const DEFAULT_TAG: &str = "nodeboot:status";
const LOG_NAME: &str = "{{ instance.id }}.log.gz";

/// A reporter as written. Its texts may hold facts.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reporter {
    pub r#type: ReporterType,
    /// For `s3`, the object, or a prefix that ends in `/`. For `webhook`, where to POST.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Source>,
    /// For `s3`: `false` stores no log beside the report of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<bool>,
    /// For `webhook`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: Headers,
    /// For `tag`. The default is `nodeboot:status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// For `cloudFormation`: the stack's name or ID. The default comes from the instance's tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// For `cloudFormation`: the logical ID that waits for the signal. The default comes from the instance's tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// For `lifecycleHook`: the launch hook's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    /// For `lifecycleHook`: the Auto Scaling group. The default is the instance's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Drops the inherited reporter with this type and target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// The secret vars whose marks are in a webhook. They are fetched when a report is sent.
    #[serde(skip)]
    pub secrets: Vars,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ReporterType {
    /// Stores the status document.
    S3,
    /// Tags the instance with the state and a short reason.
    Tag,
    /// Signals SUCCESS or FAILURE to a stack.
    CloudFormation,
    /// Completes an Auto Scaling launch hook with CONTINUE or ABANDON.
    LifecycleHook,
    /// Has Auto Scaling replace a failed node.
    InstanceHealth,
    /// POSTs the status document.
    Webhook,
}

impl ReporterType {
    /// Its name, and the fields that it takes.
    fn form(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::S3 => ("s3", &["url", "logs"]),
            Self::Tag => ("tag", &["key"]),
            Self::CloudFormation => ("cloudFormation", &["stack", "resource"]),
            Self::LifecycleHook => ("lifecycleHook", &["hook", "group"]),
            Self::InstanceHealth => ("instanceHealth", &[]),
            Self::Webhook => ("webhook", &["url", "headers"]),
        }
    }

    pub fn can_end_the_instance(self) -> bool {
        matches!(self, Self::CloudFormation | Self::LifecycleHook | Self::InstanceHealth)
    }

    pub fn name(self) -> &'static str {
        self.form().0
    }
}

/// A reporter that is checked and filled in.
pub enum ReportTarget {
    S3 { bucket: String, key: String, log_key: Option<String> },
    Tag { key: String },
    CloudFormation { stack: Option<String>, resource: Option<String> },
    LifecycleHook { hook: String, group: Option<String> },
    InstanceHealth,
    Webhook { url: Source, headers: Headers },
}

impl Reporter {
    /// Facts are filled in only when a report is sent, so that one which is missing fails no boot.
    pub fn target(&self, place: &Place, facts: &dyn FactSource) -> Result<ReportTarget> {
        let name = self.r#type.name();
        let wrong = |message: &str| Error::config(place, format!("the `{name}` reporter {message}"));
        let text = |field: &Option<String>| {
            let filled = field.as_deref().map(|text| fill(text.trim(), place, facts)).transpose()?;
            if filled.as_deref() == Some("") {
                Err(wrong("has an empty field; fill it in or remove it"))
            } else {
                Ok(filled)
            }
        };
        let url = self.url.clone().unwrap_or_default();
        Ok(match self.r#type {
            ReporterType::S3 if marks::has_mark(url.expose()) => {
                return Err(wrong("takes no secret var in its `url`; only a webhook does"));
            }
            ReporterType::S3 => {
                let object = if url.expose().ends_with('/') { "{{ instance.id }}.json" } else { "" };
                match fill_source(&Source::new(format!("{}{object}", url.expose())), place, facts)?.locate() {
                    Ok(Location::S3 { bucket, key, version: None }) => {
                        let folder = key.rfind('/').and_then(|end| key.get(..=end)).unwrap_or_default();
                        // Where the instance's ID is not known, the report can do without its log.
                        let name = if self.stores_logs() { fill(LOG_NAME, place, facts).ok() } else { None };
                        let log_key = name.map(|name| format!("{folder}{name}"));
                        ReportTarget::S3 { bucket, key, log_key }
                    }
                    _ => return Err(wrong("needs a `url` such as s3://BUCKET/PREFIX/{{ instance.id }}.json")),
                }
            }
            ReporterType::Tag => match text(&self.key)?.unwrap_or_else(|| DEFAULT_TAG.into()) {
                key if key.chars().count() < 128 && !key.to_lowercase().starts_with("aws:") => {
                    ReportTarget::Tag { key }
                }
                _ => return Err(wrong("needs a `key` of at most 127 characters that does not start with aws:")),
            },
            ReporterType::CloudFormation => {
                ReportTarget::CloudFormation { stack: text(&self.stack)?, resource: text(&self.resource)? }
            }
            ReporterType::LifecycleHook => ReportTarget::LifecycleHook {
                hook: text(&self.hook)?.ok_or_else(|| wrong("needs `hook`, the name of the group's launch hook"))?,
                group: text(&self.group)?,
            },
            ReporterType::InstanceHealth => ReportTarget::InstanceHealth,
            ReporterType::Webhook => {
                // A report is sent only once `revealed` has left no mark. Until then the rest can be checked.
                let example = if marks::is_one_mark(url.expose()) { "https://example.invalid" } else { "1" };
                let url = fill_source(&Source::new(marks::with_examples(url.expose(), example)), place, facts)?;
                let Ok(Location::Http(parsed)) = url.locate() else {
                    return Err(wrong("needs a `url` such as https://HOST/PATH"));
                };
                headers::check(&self.headers).map_err(|message| Error::config(place, message))?;
                ReportTarget::Webhook { url: Source::new(parsed), headers: self.headers.clone() }
            }
        })
    }

    pub fn stores_logs(&self) -> bool {
        self.r#type == ReporterType::S3 && self.logs != Some(false)
    }

    /// The names of the vars whose marks it has.
    pub fn secret_vars(&self) -> Vec<String> {
        let in_url = self.url.iter().flat_map(|url| marks::names(url.expose())).map(String::from);
        in_url.chain(headers::secret_vars(&self.headers)).collect()
    }

    /// Whether it needs a var that has not been filled in.
    pub fn awaits_a_var(&self) -> bool {
        let is_in_url = self.url.as_ref().is_some_and(|url| vars_in(url.expose()).next().is_some());
        is_in_url || !vars_in_headers(&self.headers).is_empty() || !self.secret_vars().is_empty()
    }

    /// With the values of its `secrets`. One may be the whole URL; as a part of it, a value is percent-encoded.
    pub fn revealed(&self, values: &Opened, place: &Place) -> Result<Self> {
        let url = self.url.as_ref().map(|url| {
            let escape: fn(&str) -> String = if marks::is_one_mark(url.expose()) {
                |whole| whole.trim().replace('{', "%7B")
            } else {
                Source::escape
            };
            marks::reveal_in_value(url.expose(), values, escape)
        });
        if url.as_deref().is_some_and(marks::has_mark) {
            return Err(Error::config(
                place,
                "the webhook's `url` names a var that no document gives; add it to `vars`",
            ));
        }
        Ok(Self { url: url.map(Source::new), headers: headers::reveal(&self.headers, values, place)?, ..self.clone() })
    }

    pub fn check(&self) -> Result<(), String> {
        let (name, takes) = self.r#type.form();
        let given = [
            ("key", self.key.is_some()),
            ("stack", self.stack.is_some()),
            ("resource", self.resource.is_some()),
            ("hook", self.hook.is_some()),
            ("group", self.group.is_some()),
            ("url", self.url.is_some()),
            ("logs", self.logs.is_some()),
            ("headers", !self.headers.is_empty()),
        ];
        if let Some((field, _)) = given.into_iter().find(|(field, is_given)| *is_given && !takes.contains(field)) {
            return Err(format!("the `{name}` reporter takes no `{field}`; remove it"));
        }
        match self.target(&Place::default(), &TypicalFacts) {
            Err(Error::Config(problems)) => Err(problems.iter().map(|problem| problem.message.as_str()).collect()),
            _ => Ok(()),
        }
    }
}

impl Entry for Reporter {
    /// The type and the target. It is shown in messages, so a webhook's URL, often a secret, stands as its hash.
    fn key(&self) -> String {
        let url = self.url.as_ref().map(|url| match self.r#type {
            ReporterType::Webhook => {
                let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, url.expose().as_bytes());
                hex::encode(hash).chars().take(12).collect()
            }
            _ => url.to_string(),
        });
        let key = self.key.as_deref().filter(|key| *key != DEFAULT_TAG);
        let words = [
            Some(self.r#type.name()),
            url.as_deref(),
            key,
            self.stack.as_deref(),
            self.resource.as_deref(),
            self.hook.as_deref(),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn is_skipped(&self) -> bool {
        self.skip
    }
}
