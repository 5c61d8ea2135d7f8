//! `containerd.registries`: where a registry's images come from, whom to trust there, and the login.

use std::collections::HashMap;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::cluster::Certificate;
use super::field::{Field, Located, Merge, merge_by_field};
use super::marks::has_mark;
use super::template::vars_in;
use super::value::{Opaque, written_as_text};
use super::vars::Vars;
use crate::base::problem::Problems;

/// containerd's name for every registry that has no settings of its own.
const EVERY_OTHER: &str = "_default";

/// By the registry's name as it stands in an image's, such as `docker.io`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Registries(pub IndexMap<String, Field<Registry>>);

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    /// URLs that are tried in order, before the registry itself.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub mirrors: Field<Vec<Mirror>>,
    /// An authority to trust for the registry and its mirrors: PEM, or base64 of PEM.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub ca: Field<Certificate>,
    /// The login goes only to the mirrors or, without any, to the registry.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub username: Field<String>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub password: Field<Opaque>,
}

#[derive(PartialEq)]
pub struct Login<'a> {
    pub username: &'a str,
    pub password: &'a Opaque,
}

impl Registry {
    pub fn mirrors(&self) -> &[Mirror] {
        self.mirrors.get().map_or(&[], Vec::as_slice)
    }

    /// The hosts that get the login, as containerd names them when it looks for one.
    pub fn logins<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, Login<'a>)> {
        let registry_host = if name == "docker.io" { "registry-1.docker.io" } else { name };
        let unless_mirrored = self.mirrors().is_empty().then_some(registry_host);
        let hosts = self.mirrors().iter().map(Mirror::host).chain(unless_mirrored);
        hosts.filter_map(|host| Some((host, Login { username: self.username.get()?, password: self.password.get()? })))
    }
}

impl Registries {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Located<Registry>)> {
        self.0.iter().filter_map(|(name, registry)| Some((name.as_str(), registry.located()?)))
    }

    /// Where a password stands in a document, and does not come from a var with a source.
    pub fn inline_passwords<'a>(&'a self, vars: Option<&'a Vars>) -> impl Iterator<Item = &'a Located<Opaque>> {
        self.iter().filter_map(|(_, registry)| registry.password.located()).filter(move |password| {
            let text = password.expose_text();
            !has_mark(&text) && vars_in(&text).all(|name| vars.is_some_and(|vars| vars.get(&name).is_some()))
        })
    }

    /// What is `missing` is kept apart, because a layer that is not at hand may supply it.
    pub fn check(&self, problems: &mut Problems, missing: &mut Problems) {
        let mut logins = HashMap::new();
        for (name, Located { value: registry, place }) in self.iter() {
            problems.check(place, check_name(name));
            if registry.username.get().is_some() != registry.password.get().is_some() {
                missing.error(place, format!("a login for {name} needs both `username` and `password`; add the other"));
            }
            if let Some(ca) = registry.ca.located().filter(|ca| !String::from_utf8_lossy(&ca.0).contains("-----BEGIN"))
            {
                problems
                    .error(&ca.place, "ca: expected a certificate as PEM; give the file's contents and not its path");
            }
            for mirror in registry.mirrors().iter().filter(|mirror| mirror.is_private_ecr()) {
                let host = mirror.host();
                let path = mirror.0.path().trim_end_matches('/');
                if !path.is_empty() && !mirror.has_api_root() {
                    problems.error(place, format!("ECR has no API at {mirror}; write https://{host}/v2{path}"));
                }
                if registry.username.get().is_none() {
                    let message = format!(
                        "kubelet has ECR's credentials only for images that are named after ECR, so {host} will \
                         refuse these pulls and {name} will serve them; name the cache in the images themselves"
                    );
                    missing.warn(place, message);
                }
            }
            for (host, login) in registry.logins(name) {
                if host == EVERY_OTHER {
                    missing.error(place, format!("a login for {name} would go to every registry; add `mirrors`"));
                }
                if registry.mirrors().iter().any(|mirror| mirror.host() == host && mirror.0.scheme() == "http") {
                    problems.warn(place, format!("the login for {host} is sent without TLS; use https"));
                }
                match logins.get(host) {
                    Some((other, theirs)) if *theirs != login => problems.error(
                        place,
                        format!(
                            "{name} and {other} have different logins for {host}, and containerd keeps one; keep one"
                        ),
                    ),
                    _ => {
                        logins.insert(host, (name, login));
                    }
                }
            }
        }
    }
}

/// A registry's name becomes the name of a folder.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c)) && !name.starts_with('.');
    let is_host = is_plain && name.len() <= 255 && Url::parse(&format!("https://{name}")).is_ok();
    if !is_host && name != EVERY_OTHER {
        return Err(format!(
            "`{}` is not a registry's name; write HOST or HOST:PORT as in an image's name, or {EVERY_OTHER}",
            name.escape_debug()
        ));
    }
    Ok(())
}

impl Merge for Registries {
    fn merge(&mut self, later: Self) {
        for (name, registry) in later.0 {
            self.0.entry(name).or_default().merge(registry);
        }
        self.0.retain(|_, registry| !registry.is_unset());
    }
}

merge_by_field!(Registry { mirrors: replace, ca: replace, username: replace, password: replace });

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mirror(Url);

impl Mirror {
    /// With its port, unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    fn is_private_ecr(&self) -> bool {
        [".dkr.ecr.", ".dkr.ecr-fips.", ".dkr-ecr."].iter().any(|part| self.host().contains(part))
    }

    /// Whether its path is the whole root of the API, as for a project of Harbor or a prefix of ECR.
    pub fn has_api_root(&self) -> bool {
        self.0.path().split('/').any(|name| name == "v2")
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The text is not quoted: it may hold a password.
        match Url::parse(text).ok().filter(|url| ["https", "http"].contains(&url.scheme())) {
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("a mirror's URL takes no login; write `username` and `password`".into())
            }
            Some(url) if url.query().is_none() && url.fragment().is_none() => Ok(Self(url)),
            _ => Err("expected a mirror's URL, such as https://HOST or https://HOST/v2/PROJECT".into()),
        }
    }
}

impl std::fmt::Display for Mirror {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

written_as_text!(Mirror, {"type": "string", "pattern": r"^https?://|\{\{"});
