//! Which requests go through which proxy.

use std::net::IpAddr;

use ureq::http::Uri;

use crate::error::{Error, Result};
use crate::spec::{ALWAYS_DIRECT, Exemption, Network, Proxy, Source, check_proxy_url};

#[derive(Default)]
pub struct Proxies {
    http: Option<ureq::Proxy>,
    https: Option<ureq::Proxy>,
    exempt: Vec<Exemption>,
}

impl Proxies {
    /// The document's proxy, or else the environment's.
    pub fn new(network: &Network) -> Result<Self> {
        let variable = |name: &str| {
            [name.to_lowercase(), name.into()]
                .iter()
                .find_map(|name| std::env::var(name).ok().filter(|v| !v.is_empty()))
        };
        let written = |url: Option<&Source>| url.map(|url| url.expose().to_owned());
        match network.proxy.get() {
            Some(proxy) => {
                Self::parse(written(proxy.http.get()), written(proxy.https.get()), &proxy.exempt().join(","))
            }
            None => {
                Self::parse(variable("HTTP_PROXY"), variable("HTTPS_PROXY"), &variable("NO_PROXY").unwrap_or_default())
            }
        }
    }

    fn parse(http: Option<String>, https: Option<String>, exempt: &str) -> Result<Self> {
        let server = |url: Option<String>, scheme: &str| {
            let parsed = url.map(|url| check_proxy_url(&url)).transpose();
            parsed.map_err(|cause| Error::failed(format!("cannot use the proxy for {scheme}: {cause}")))
        };
        // The variable has no standard, so items that only other programs know are passed over.
        let exempt = exempt.split(',').chain(ALWAYS_DIRECT).filter_map(|item| item.parse().ok()).collect();
        Ok(Self { http: server(http, "http")?, https: server(https, "https")?, exempt })
    }

    pub fn choose(&self, uri: &Uri) -> Option<&ureq::Proxy> {
        let proxy = if uri.scheme_str() == Some("https") { self.https.as_ref() } else { self.http.as_ref() }?;
        let host = bare_host(uri).to_ascii_lowercase();
        let is_loopback = |host: &str| host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        // To a proxy on another machine, `localhost` would mean that machine.
        let is_local = is_loopback(&host) || (host == "localhost" && !is_loopback(bare_host(proxy.uri())));
        (!is_local && !self.exempt.iter().any(|exemption| exemption.covers(&host, port(uri)))).then_some(proxy)
    }
}

/// Without the brackets of an IPv6 address.
pub fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

/// The variables that pass the document's proxy on to hooks and units.
pub fn proxy_environment(network: &Network) -> Vec<(String, String)> {
    network.proxy.get().map(Proxy::environment).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(exempt: &str, url: &str) -> Option<String> {
        let proxies = Proxies::parse(Some("plain:80".into()), Some("http://me:pw@secure:3128".into()), exempt).unwrap();
        proxies.choose(&url.parse().unwrap()).map(|proxy| proxy.host().to_owned())
    }

    #[test]
    fn each_scheme_has_its_proxy() {
        assert_eq!(route("", "https://b.s3.eu-west-1.amazonaws.com/k").as_deref(), Some("secure"));
        assert_eq!(route("", "http://files.example/k").as_deref(), Some("plain"));
    }

    #[test]
    fn the_metadata_service_and_loopback_are_never_proxied() {
        for host in ["169.254.169.254", "[fd00:ec2::254]", "127.0.0.2:10248", "[::1]", "LocalHost"] {
            assert_eq!(route("", &format!("http://{host}/")), None, "{host}");
        }
    }

    #[test]
    fn exemptions_cover_domains_ranges_and_ports() {
        let exempt = "a.example, .B.example,*.c.example,10.0.0.0/8,2001:db8::/32,d.example:8443,[2001:db9::1]:443,<x>";
        let direct = ["a.example", "x.A.example.", "x.b.example", "x.c.example", "10.1.2.3", "[2001:db8::5]"];
        for host in direct.into_iter().chain(["d.example:8443", "[2001:db9::1]"]) {
            assert_eq!(route(exempt, &format!("https://{host}/")), None, "{host}");
        }
        for host in ["xa.example", "b.example", "11.0.0.1", "d.example", "[2001:db9::1]:444"] {
            assert!(route(exempt, &format!("https://{host}/")).is_some(), "{host}");
        }
        assert_eq!(route("*", "https://any.example/"), None);
    }
}
