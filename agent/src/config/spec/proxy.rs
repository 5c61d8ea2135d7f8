//! The `proxy` section: its rules, and the variables that pass it on.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Merge};
use super::source::Source;
use crate::base::problem::Problems;

/// The metadata service.
pub const ALWAYS_DIRECT: [&str; 2] = ["169.254.169.254", "fd00:ec2::254"];

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy's URL for http requests.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub http: Field<Source>,
    /// The proxy's URL for https requests.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub https: Field<Source>,
    /// Hosts, domains, addresses and ranges that are reached directly.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub no_proxy: Field<Vec<String>>,
    #[serde(skip)]
    pub reach: ProxyReach,
}

/// How far a proxy serves, which depends on the format that named it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProxyReach {
    /// Ignition's: the agent's requests, but not those to the cluster.
    Fetches,
    /// A NodeConfig's: all of the agent's requests. The units have it from the NodeConfig's own environment.
    Agent,
    /// Also passed on to hooks, containerd and kubelet.
    #[default]
    Node,
}

impl Merge for Proxy {
    fn merge(&mut self, Self { http, https, no_proxy, reach }: Self) {
        let is_first = self.http.is_unset() && self.https.is_unset();
        self.reach = if is_first { reach } else { reach.max(self.reach) };
        self.http.replace(http);
        self.https.replace(https);
        self.no_proxy.replace(no_proxy);
    }
}

impl Proxy {
    pub fn check(&self, problems: &mut Problems) {
        for url in [&self.http, &self.https].into_iter().filter_map(Field::located) {
            problems.check(&url.place, check_proxy_url(url.expose()));
        }
        if let Some(list) = self.no_proxy.located() {
            for item in self.exempt() {
                problems.check(&list.place, item.parse::<Exemption>());
            }
        }
    }

    /// The items of `noProxy`, also where several were written as one, with commas.
    pub fn exempt(&self) -> Vec<&str> {
        let items = self.no_proxy.get().into_iter().flatten().flat_map(|item| item.split(','));
        items.map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// The password of each proxy's URL, as written and as decoded.
    pub fn passwords(&self) -> Vec<String> {
        let urls = [&self.http, &self.https].into_iter().filter_map(|url| Some(url.get()?.expose()));
        let written = urls.filter_map(|url| {
            let (before_host, _) = url.rsplit_once('@')?;
            let login = before_host.rsplit("://").next()?;
            let (_, password) = login.split_once(':')?;
            Some(password)
        });
        written.flat_map(|text| [text.into(), percent_decode_str(text).decode_utf8_lossy().into_owned()]).collect()
    }

    /// The variables that pass the proxy on. They come in both letter cases, since programs differ in which they read.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.environment_sparing(&[])
    }

    /// As `environment`, with `more` to be reached directly.
    pub fn environment_sparing(&self, more: &[String]) -> Vec<(String, String)> {
        let urls = [("HTTP_PROXY", &self.http), ("HTTPS_PROXY", &self.https)];
        let mut all: Vec<_> =
            urls.iter().filter_map(|(name, url)| Some((*name, url.get()?.expose().to_owned()))).collect();
        if all.is_empty() || self.reach < ProxyReach::Node {
            return Vec::new();
        }
        let local = ["localhost", "127.0.0.1", "::1"].into_iter().chain(ALWAYS_DIRECT);
        let direct: indexmap::IndexSet<&str> =
            local.chain(self.exempt()).chain(more.iter().map(String::as_str)).collect();
        // Most programs know `*` only when it stands alone.
        all.push(("NO_PROXY", if direct.contains("*") { "*".into() } else { Vec::from_iter(direct).join(",") }));
        all.into_iter().flat_map(|(name, value)| [(name.into(), value.clone()), (name.to_lowercase(), value)]).collect()
    }
}

/// The message never quotes the URL, which may hold a password.
pub fn check_proxy_url(url: &str) -> Result<ureq::Proxy, String> {
    let whole = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let is_plain =
        url::Url::parse(&whole).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    match ureq::Proxy::new(&whole) {
        Ok(proxy) if is_plain => Ok(proxy),
        _ => Err("this is not a proxy's URL; write http://HOST:PORT or https://HOST:PORT, \
                  with any USER:PASSWORD@ percent-encoded"
            .into()),
    }
}

/// One item of `noProxy`.
pub struct Exemption {
    hosts: Hosts,
    port: Option<u16>,
}

enum Hosts {
    All,
    Range(IpNet),
    /// The name and all below it.
    Domain(String),
    /// All below the name, and not the name itself.
    Below(String),
}

impl Exemption {
    /// `host` is in lower case, with no brackets.
    pub fn covers(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.');
        let is_below = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        self.port.is_none_or(|only| only == port)
            && match &self.hosts {
                Hosts::All => true,
                Hosts::Range(range) => host.parse().is_ok_and(|address: IpAddr| range.contains(&address)),
                Hosts::Domain(domain) => host == domain || is_below(domain),
                Hosts::Below(domain) => is_below(domain),
            }
    }
}

impl FromStr for Exemption {
    type Err = String;

    fn from_str(item: &str) -> Result<Self, String> {
        let item = item.trim().to_ascii_lowercase();
        let wrong = || {
            let forms = "a host, a .domain, an address or a range such as 10.0.0.0/8";
            format!("`{}` cannot stand in noProxy; write {forms}", item.escape_debug())
        };
        let address = item.trim_matches(['[', ']']).parse::<IpAddr>();
        if let Ok(range) = address.map(IpNet::from).or_else(|_| item.parse()) {
            return Ok(Self { hosts: Hosts::Range(range), port: None });
        }
        if let Ok(socket) = item.parse::<SocketAddr>() {
            return Ok(Self { hosts: Hosts::Range(socket.ip().into()), port: Some(socket.port()) });
        }
        let (name, port) = match item.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (item.as_str(), None),
        };
        let domain = |name: &str| {
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            if is_name { Ok(name.trim_end_matches('.').to_owned()) } else { Err(wrong()) }
        };
        let hosts = match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
            Some(parent) => Hosts::Below(domain(parent)?),
            None if name == "*" => Hosts::All,
            None => Hosts::Domain(domain(name)?),
        };
        Ok(Self { hosts, port })
    }
}
