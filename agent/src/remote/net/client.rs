//! Sends one request, through the right proxy and within its time.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use ureq::config::Config;
use ureq::http::{Request, Response, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, NextTimeout, TcpConnector};
use ureq::{Agent, AsSendBody, Body};

use super::proxy::{Proxies, bare_host};
use super::tls::LazyTls;
use super::trust::{self, Trust};
use super::{Deadline, Fault};
use crate::base::error::{Context, Result};
use crate::config::spec::{Network, Opaque};

/// The most that a reply from an API may hold.
const REPLY_BYTES: u64 = 16 << 20;
const IDLE_CONNECTIONS: usize = 64;
/// How many addresses of one host ureq has room for.
const ADDRESSES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For one source or call, retries included.
    pub total: Duration,
    /// For a server's silence.
    pub stall: Duration,
    /// Whether `total` only ends the retries, and lets a transfer that is moving go on.
    pub spares_transfers: bool,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Http {
    agent: Agent,
    authorities: Vec<Opaque>,
    proxies: Arc<Proxies>,
    pub timeouts: Timeouts,
    /// Nothing is retried.
    pub tries_once: bool,
}

impl Http {
    /// With the system's certificate authorities, and the environment's proxy.
    pub fn new(timeouts: Timeouts) -> Self {
        Self::trusting(Trust::default(), &Network::default(), timeouts)
    }

    pub(super) fn trusting(trust: Trust, network: &Network, timeouts: Timeouts) -> Self {
        Self {
            agent: agent(trust),
            authorities: Vec::new(),
            proxies: Proxies::new(network).into(),
            timeouts,
            tries_once: false,
        }
    }

    /// With a document's proxy and authorities. Connections are kept unless the authorities differ.
    pub fn with(&self, network: &Network, timeouts: Timeouts) -> Result<Self> {
        let authorities = network.fetch.get().map(|fetch| fetch.authorities.clone()).unwrap_or_default();
        let agent = if authorities == self.authorities {
            self.agent.clone()
        } else {
            let parsed: Result<Vec<_>, _> = authorities.iter().map(|pem| trust::certificates(pem.expose())).collect();
            let parsed = parsed.context(|| "cannot use one of the config's certificate authorities".into())?;
            agent(Trust { authorities: parsed.concat(), ..Trust::default() })
        };
        Ok(Self { agent, authorities, proxies: Proxies::new(network).into(), timeouts, tries_once: self.tries_once })
    }

    /// The same connections, with no proxy.
    pub fn direct(&self) -> Self {
        Self { proxies: Arc::default(), ..self.clone() }
    }

    /// The same connections, with another limit on silence.
    pub fn stalling_after(&self, stall: Duration) -> Self {
        Self { timeouts: Timeouts { stall, ..self.timeouts }, ..self.clone() }
    }

    /// Starts the clock for one source or call.
    pub fn deadline(&self) -> Deadline {
        if self.tries_once {
            Deadline::for_one_attempt(self.timeouts.total)
        } else {
            Deadline::after(self.timeouts.total)
        }
    }

    /// The host and port of each proxy.
    pub fn proxies(&self) -> impl Iterator<Item = (String, u16)> {
        self.proxies.servers().map(|proxy| (bare_host(proxy.uri()).to_owned(), proxy.port()))
    }

    /// The host of `url`, unless it is reached through a proxy.
    pub fn direct_host(&self, url: &str) -> Option<String> {
        let uri: Uri = url.parse().ok()?;
        matches!(self.proxies.choose(&uri), Ok(None)).then(|| bare_host(&uri).to_owned())
    }

    /// Repeats `attempt` under a new deadline. `what` starts the log lines and the error.
    pub fn persist<T>(&self, what: &str, attempt: impl FnMut(Deadline) -> Result<T, Fault>) -> Result<T> {
        self.deadline().persist(what, attempt)
    }

    /// One attempt. Any status is a reply, and no redirect is followed.
    pub fn send(&self, request: Request<impl AsSendBody>, deadline: Deadline) -> Result<Response<Body>, Fault> {
        let proxy = self.proxies.choose(request.uri())?;
        let mut route = request.uri().host().unwrap_or_default().to_owned();
        if let Some(port) = request.uri().port_u16() {
            route += &format!(":{port}");
        }
        if let Some(proxy) = proxy {
            route += &format!(" through the proxy {}:{}", proxy.host(), proxy.port());
        }
        let stall = Some(self.timeouts.stall);
        let request = (self.agent.configure_request(request))
            .proxy(proxy.cloned())
            .timeout_global((!self.timeouts.spares_transfers).then(|| deadline.left()))
            .timeout_resolve(stall)
            .timeout_connect(stall)
            .timeout_per_read(stall)
            .timeout_per_write(stall);
        self.agent.run(request.build()).map_err(|error| Fault::from(error).during(route))
    }
}

pub fn read_whole(response: Response<Body>) -> Result<Response<Vec<u8>>, Fault> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, body.into_with_config().limit(REPLY_BYTES).read_to_vec()?))
}

pub fn header<'a, T>(response: &'a Response<T>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn agent(trust: Trust) -> Agent {
    let config = Config::builder()
        .user_agent(concat!("nodeboot/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .input_buffer_size(128 << 10)
        .output_buffer_size(32 << 10)
        .max_idle_connections(IDLE_CONNECTIONS)
        .max_idle_connections_per_host(IDLE_CONNECTIONS)
        .build();
    let tls = LazyTls::new(trust);
    let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls);
    Agent::with_parts(config, connector, NameResolver)
}

/// ureq's own resolver starts a thread for every request, even for an address, and panics if there is none to be had.
#[derive(Debug)]
struct NameResolver;

impl Resolver for NameResolver {
    fn resolve(&self, uri: &Uri, _: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let found = look_up(bare_host(uri), super::proxy::port(uri), *timeout.after);
        let found = found.ok_or(ureq::Error::Timeout(timeout.reason))?;
        let mut addresses = self.empty();
        found?.into_iter().take(ADDRESSES).for_each(|address| addresses.push(address));
        if addresses.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(addresses) }
    }
}

/// `None` if there is no answer in time.
pub fn look_up(host: &str, port: u16, time: Duration) -> Option<io::Result<Vec<SocketAddr>>> {
    let is_name = host.parse::<IpAddr>().is_err();
    let host = host.to_owned();
    let ask = move || (host.as_str(), port).to_socket_addrs().map(Vec::from_iter);
    let ask_on_thread = ask.clone();
    let (sender, answer) = mpsc::channel();
    // A lookup cannot be interrupted. Without a thread, the system's own time limit has to do.
    if is_name && thread::Builder::new().spawn(move || sender.send(ask_on_thread())).is_ok() {
        return answer.recv_timeout(time).ok();
    }
    Some(ask())
}

/// The time by the server's clock.
pub fn date_of<T>(response: &Response<T>) -> Option<SystemTime> {
    httpdate::parse_http_date(header(response, "date")?).ok()
}
