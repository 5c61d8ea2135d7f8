//! `images`: container images that are pulled beside the rest of a boot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::FactSource;
use super::field::{Entries, Located, is_default, keyed_by};
use super::template::{fill, record_problems};
use super::value::Timeout;
use crate::base::error::Result;
use crate::base::limits::IMAGES;
use crate::base::problem::Problems;

const DOCKER_HUB: &str = "docker.io";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "A container image to pull.")]
pub struct Pull {
    /// As in a pod's `image`. Facts and vars are filled in.
    pub name: String,
    /// Holds kubelet until the image is there. A failure then fails the boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: bool,
    /// For each attempt. The default is 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
    /// Drops the inherited image with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

impl Pull {
    pub fn timeout(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::minutes(30))
    }

    /// The merged list, with facts filled in and each name checked.
    pub fn fill_all(all: Entries<Self>, facts: &dyn FactSource, problems: &mut Problems) -> Result<Entries<Self>> {
        if let Some(extra) = all.get(IMAGES) {
            problems.error(&extra.place, format!("there are more than the limit of {IMAGES} images; list fewer"));
        }
        let mut filled = Entries::new();
        for Located { value: pull, place } in all.into_iter().take(IMAGES) {
            let Some(name) = record_problems(fill(&pull.name, &place, facts), problems)? else { continue };
            // Nobody knows a tag offline, or a var that may yet come, and either may be a digest.
            if !(facts.is_typical() && pull.name.contains("instance.tags")) {
                problems.check(&place, check_name(&name));
            }
            filled.push(Located { value: Self { name, ..pull }, place });
        }
        Ok(filled)
    }
}

keyed_by!(name: Pull);

/// An image's registry and its path there, with what Docker Hub's names leave out.
pub fn repository_of(name: &str) -> (&str, String) {
    let ImageName { registry, path, .. } = ImageName::of(name);
    match registry.filter(|host| ![DOCKER_HUB, "index.docker.io"].contains(host)) {
        Some(host) => (host, path.into()),
        None if path.contains('/') => (DOCKER_HUB, path.into()),
        None => (DOCKER_HUB, format!("library/{path}")),
    }
}

/// `[REGISTRY/]PATH[:TAG][@DIGEST]`
struct ImageName<'a> {
    registry: Option<&'a str>,
    path: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> ImageName<'a> {
    fn of(name: &'a str) -> Self {
        let cut = |text: &'a str, at: char| match text.split_once(at) {
            Some((before, after)) => (before, Some(after)),
            None => (text, None),
        };
        let (name, digest) = cut(name, '@');
        let (registry, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (Some(host), rest),
            _ => (None, name),
        };
        let (path, tag) = cut(rest, ':');
        Self { registry, path, tag, digest }
    }
}

/// The rules are those of the OCI distribution specification.
fn check_name(name: &str) -> Result<(), String> {
    let ImageName { registry, path, tag, digest } = ImageName::of(name);
    let holds_only = |text: &str, signs: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    let is_host = |host: &str| holds_only(host, ".-:[]") && url::Url::parse(&format!("https://{host}")).is_ok();
    let is_tag = |tag: &str| (1..=128).contains(&tag.len()) && holds_only(tag, "._-") && !tag.starts_with(['.', '-']);
    let why = if name.contains("://") {
        "is a URL; leave out its scheme"
    } else if digest.is_some_and(|digest| !is_digest(digest)) {
        // The name is not quoted: what stands before the `@` may be a login.
        return Err("an image's name takes only a digest after `@`: sha256: and 64 small hex digits".into());
    } else if registry.is_some_and(|host| !is_host(host)) {
        "does not begin with a registry's HOST or HOST:PORT"
    } else if path.len() > 255 || !path.split('/').all(is_path_part) {
        "needs a path of up to 255 small letters and digits, parted by / . _ or -"
    } else if tag.is_some_and(|tag| !is_tag(tag)) {
        "needs a tag of up to 128 letters, digits and ._-"
    } else {
        return Ok(());
    };
    let shown = match name.rsplit_once('@') {
        Some((_, after_login)) if name.contains("://") => after_login,
        _ => name,
    };
    Err(format!("the image `{}` {why}, as in registry.example/team/app:1.2", shown.escape_debug()))
}

fn is_path_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |signs: &str| [".", "_", "__"].contains(&signs) || signs.chars().all(|c| c == '-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator)
}

fn is_digest(digest: &str) -> bool {
    let (kind, hash) = digest.split_once(':').unwrap_or_default();
    matches!((kind, hash.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
        && hash.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kubelet_reads_them() {
        let pinned = format!("localhost/a__b/c--d.e:V_1.2-3@sha256:{}", "0".repeat(64));
        for (name, registry, path) in [
            ("busybox", "docker.io", "library/busybox"),
            ("index.docker.io/busybox:1", "docker.io", "library/busybox"),
            ("team/app:1", "docker.io", "team/app"),
            ("registry:5000/app", "registry:5000", "app"),
            ("[::1]:5000/team/app:1", "[::1]:5000", "team/app"),
            (&pinned, "localhost", "a__b/c--d.e"),
        ] {
            assert_eq!((check_name(name), repository_of(name)), (Ok(()), (registry, path.into())), "{name}");
        }
        for name in ["", " app", "App", "app:", "app:a:b", "app:-1", "a.b/", "a//b", "a..b", "a.b:x/c", "app@sha256:0"]
        {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
