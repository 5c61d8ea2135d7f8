//! Which requests go through which proxy.

use std::net::IpAddr;

use ureq::http::Uri;

use super::Fault;
use crate::config::spec::{ALWAYS_DIRECT, Exemption, Network, Source, check_proxy_url};

/// A URL that cannot be used is a fault only of the requests that need it.
type ProxyServer = Option<Result<ureq::Proxy, String>>;

#[derive(Default)]
pub struct Proxies {
    http: ProxyServer,
    https: ProxyServer,
    exempt: Vec<Exemption>,
}

impl Proxies {
    /// The document's proxy, or else the environment's.
    pub fn new(network: &Network) -> Self {
        let variable = |name: &str| {
            [name.to_lowercase(), name.into()]
                .iter()
                .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
        };
        match network.proxy.get() {
            Some(proxy) => {
                let [http, https] = [&proxy.http, &proxy.https].map(|url| url.get().map(Source::expose));
                Self::parse(http, https, &proxy.exempt().join(","))
            }
            None => {
                let [http, https, exempt] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].map(variable);
                Self::parse(http.as_deref(), https.as_deref(), &exempt.unwrap_or_default())
            }
        }
    }

    fn parse(http: Option<&str>, https: Option<&str>, exempt: &str) -> Self {
        // The variable has no standard, so items that only other programs know are passed over.
        let exempt = exempt.split(',').chain(ALWAYS_DIRECT).filter_map(|item| item.parse().ok()).collect();
        Self { http: http.map(check_proxy_url), https: https.map(check_proxy_url), exempt }
    }

    pub fn servers(&self) -> impl Iterator<Item = &ureq::Proxy> {
        [&self.http, &self.https].into_iter().flatten().flatten()
    }

    pub fn choose(&self, uri: &Uri) -> Result<Option<&ureq::Proxy>, Fault> {
        let scheme = uri.scheme_str().unwrap_or_default();
        let Some(server) = (if scheme == "https" { &self.https } else { &self.http }) else { return Ok(None) };
        let host = bare_host(uri).to_ascii_lowercase();
        let is_loopback = |host: &str| host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        // To a proxy on another machine, `localhost` would mean that machine.
        let is_proxy_here = server.as_ref().is_ok_and(|proxy| is_loopback(bare_host(proxy.uri())));
        let is_local = is_loopback(&host) || (host == "localhost" && !is_proxy_here);
        if is_local || self.exempt.iter().any(|exemption| exemption.covers(&host, port(uri))) {
            return Ok(None);
        }
        match server {
            Ok(proxy) => Ok(Some(proxy)),
            Err(cause) => Err(Fault::permanent(format!("cannot use the proxy for {scheme}: {cause}"))),
        }
    }
}

/// Without the brackets of an IPv6 address.
pub fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn port(uri: &Uri) -> u16 {
    uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(exempt: &str, url: &str) -> Option<String> {
        let proxies = Proxies::parse(Some("plain:80"), Some("http://me:pw@secure:3128"), exempt);
        proxies.choose(&url.parse().unwrap()).unwrap().map(|proxy| proxy.host().to_owned())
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
