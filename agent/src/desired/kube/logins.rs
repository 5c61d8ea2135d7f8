//! Which logins kubelet has for an image: the formats of Docker's config.json and of credential providers.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::base::document::Document;
use crate::base::problem::Problem;
use crate::config::spec::{Opaque, repository_of};
use crate::config::yaml::{self, Node};

pub struct RegistryLogin {
    pub username: Opaque,
    pub password: Opaque,
}

/// One call of a credential provider.
pub struct ProviderCall {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub request: String,
}

/// Of the providers in a CredentialProviderConfig that match the image.
pub fn provider_calls(config: &Document, image: &str) -> Result<Vec<ProviderCall>, Problem> {
    fn list<'a>(map: &'a Node, key: &str) -> impl Iterator<Item = &'a Node> + use<'a> {
        map.get(key).and_then(Node::items).unwrap_or_default().iter()
    }
    let text = |map: &Node, key: &str| map.get(key).and_then(Node::text).unwrap_or_default().to_owned();
    let (registry, path) = repository_of(image);
    let applies = |provider: &&Node| {
        let needs_a_pod = provider.get("tokenAttributes").and_then(|token| token.get("requireServiceAccount"));
        !needs_a_pod.is_some_and(Node::is_true)
            && list(provider, "matchImages").filter_map(Node::text).any(|pattern| matches(pattern, registry, &path))
    };
    let call = |provider: &Node| {
        let version = text(provider, "apiVersion");
        let image = format!("{registry}/{path}");
        ProviderCall {
            program: text(provider, "name"),
            arguments: list(provider, "args").filter_map(Node::text).map(Into::into).collect(),
            environment: list(provider, "env").map(|pair| (text(pair, "name"), text(pair, "value"))).collect(),
            request: json!({"kind": "CredentialProviderRequest", "apiVersion": version, "image": image}).to_string(),
        }
    };
    let trees = yaml::parse(config)?;
    let providers = trees.iter().flat_map(|tree| list(&tree.root, "providers"));
    Ok(providers.filter(applies).map(call).collect())
}

/// From a config.json, a .dockercfg or a provider's answer, the most specific first. `None` if it is not JSON.
pub fn logins_in(json: &[u8], image: &str) -> Option<Vec<RegistryLogin>> {
    let whole: Value = serde_json::from_slice(json).ok()?;
    let entries = whole.get("auths").or(whole.get("auth")).unwrap_or(&whole).as_object().into_iter().flatten();
    let entries: BTreeMap<_, _> = entries.map(|(key, entry)| (pattern_of(key), entry)).collect();
    let (registry, path) = repository_of(image);
    let mut found = Vec::from_iter(entries.iter().rev().filter(|(pattern, _)| matches(pattern, registry, &path)));
    if found.is_empty() && registry == "docker.io" {
        found.extend(entries.get_key_value("index.docker.io"));
    }
    Some(found.into_iter().filter_map(|(_, entry)| login(entry)).collect())
}

fn login(entry: &Value) -> Option<RegistryLogin> {
    let field = |name: &str| entry.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let login = |username, password| RegistryLogin { username: Opaque::new(username), password: Opaque::new(password) };
    let Some(both) = field("auth") else {
        return Some(login(field("username").unwrap_or_default().to_owned(), field("password")?.to_owned()));
    };
    let both = BASE64_STANDARD_NO_PAD.decode(both.replace(['\r', '\n', '='], "")).ok()?;
    let both = String::from_utf8(both).ok()?;
    let (username, password) = both.split_once(':')?;
    Some(login(username.into(), password.into()))
}

/// A key may be a URL, with the API's version before its path.
fn pattern_of(key: &str) -> String {
    let key = key.trim_start_matches("https://").trim_start_matches("http://");
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    match ["v1/", "v2/"].iter().find_map(|version| path.strip_prefix(version)).unwrap_or(path) {
        "" => host.into(),
        path => format!("{host}/{path}"),
    }
}

/// A `*` stays within one label of the host, the ports are equal, and the pattern's path begins the image's.
fn matches(pattern: &str, registry: &str, path: &str) -> bool {
    let (hosts, start) = pattern.split_once('/').unwrap_or((pattern, ""));
    let [patterns, labels] = [hosts, registry].map(|host| Vec::from_iter(host.split_inclusive(['.', ':'])));
    let fits = |(pattern, label): (&&str, &&str)| {
        pattern == label || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(label))
    };
    path.starts_with(start) && patterns.len() == labels.len() && patterns.iter().zip(&labels).all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usernames(config: &Value, image: &str) -> Vec<String> {
        let logins = logins_in(config.to_string().as_bytes(), image).unwrap();
        logins.iter().map(|login| login.username.expose_text().into()).collect()
    }

    #[test]
    fn a_login_goes_only_to_the_images_that_its_key_matches() {
        let entry = |name: &str| json!({"username": name, "password": "x"});
        let entries = json!({
            "https://index.docker.io/v1/": {"auth": "aHViOmE6Yg=="},
            "*.example.com": entry("any"),
            "a.example.com/team": entry("team"),
            "http://a.example.com:5000/v2/": entry("port"),
        });
        for config in
            [json!({"auths": entries}), json!({"kind": "CredentialProviderResponse", "auth": entries}), entries]
        {
            for (image, expected) in [
                ("busybox", &["hub"][..]),
                ("a.example.com/team/app:1", &["team", "any"]),
                ("a.example.com/app", &["any"]),
                ("a.example.com:5000/app", &["port"]),
                ("a.b.example.com/app", &[]),
                ("example.com/app", &[]),
                ("a.example.com.other/app", &[]),
            ] {
                assert_eq!(usernames(&config, image), expected, "{image}");
            }
        }
    }

    #[test]
    fn a_provider_is_asked_for_its_own_images_unless_it_needs_a_pod() {
        let config = "providers:
          - {name: ecr, matchImages: ['*.dkr.ecr.*.amazonaws.com'], apiVersion: v, args: [a], env: [{name: B, value: c}]}
          - {name: pods, matchImages: ['*.dkr.ecr.*.amazonaws.com'], tokenAttributes: {requireServiceAccount: true}}";
        let calls = |image| provider_calls(&Document::new("config", config), image).unwrap();
        assert!(calls("registry.example/app").is_empty());
        let [call] = &calls("1.dkr.ecr.eu-west-1.amazonaws.com/app:1")[..] else { panic!("not one call") };
        assert_eq!((&*call.program, &call.arguments[..]), ("ecr", &["a".to_owned()][..]));
        assert_eq!(call.environment, [("B".into(), "c".into())]);
        assert!(call.request.ends_with(r#""apiVersion":"v","image":"1.dkr.ecr.eu-west-1.amazonaws.com/app"}"#));
    }
}
