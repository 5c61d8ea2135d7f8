//! A stand-in for AWS: every service on one loopback port. It checks no signatures.
//!
//! To add a service, give it a file with its state, an `impl Aws` of setters and an
//! `answer`; then a field in `State` and an arm in `State::answer`.

mod group;
mod imds;
mod instance;
mod kms;
mod objects;
mod s3;
mod stores;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

pub use group::{GROUP, LAUNCH_HOOK};
pub use instance::{ACCESS_KEY, ACCOUNT, INSTANCE_ID, Instance, REGION};
pub use kms::KEY_ARN;

use crate::http::{Exchange, Reply, Request, Server};
use crate::lock;

/// Gives the reply that the request would have had.
pub type Next<'a> = &'a dyn Fn() -> Reply;
type Interceptor = Arc<dyn Fn(&Request, Next) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    imds: imds::Imds,
    kms: kms::Kms,
    s3: s3::S3,
    files: objects::Files,
    stores: stores::Stores,
    group: group::Group,
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        match request.service() {
            "imds" => self.imds.answer(request),
            "kms" => self.kms.answer(request),
            "s3" => self.s3.answer(request),
            "http" => self.files.answer(request),
            "ssm" | "secretsmanager" => self.stores.answer(request),
            "autoscaling" | "cloudformation" => self.group.answer(request),
            "ec2" if request.operation() == "CreateTags" => self.group.answer(request),
            "ec2" if request.operation() == "DescribeInstances" => Reply::new(200, self.imds.instance.description()),
            other => Reply::new(400, format!("the stand-in has no service {other}")),
        }
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    interceptors: Mutex<Vec<Interceptor>>,
}

impl Shared {
    fn through(&self, interceptors: &[Interceptor], request: &Request) -> Reply {
        match interceptors.split_last() {
            Some((last, rest)) => last(request, &|| self.through(rest, request)),
            None => lock(&self.state).answer(request),
        }
    }

    fn handler(self: &Arc<Self>) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
        let shared = Arc::clone(self);
        move |request| {
            let interceptors = lock(&shared.interceptors).clone();
            shared.through(&interceptors, request)
        }
    }
}

/// Stops when dropped.
pub struct Aws {
    shared: Arc<Shared>,
    server: Server,
}

impl Aws {
    pub fn start() -> Self {
        Self::bind("127.0.0.1:0")
    }

    /// Listens on a loopback address such as `[::1]:0`.
    pub fn bind(address: &str) -> Self {
        let shared = Arc::<Shared>::default();
        let server = Server::start(address, shared.handler());
        Self { shared, server }
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// `http://ADDRESS`, with no slash after it.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The same services and interceptors, for another [`Server`]: one with TLS, say.
    pub fn handler(&self) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
        self.shared.handler()
    }

    /// Puts `interceptor` in front of every request. The newest is asked first.
    pub fn intercept(&self, interceptor: impl Fn(&Request, Next) -> Reply + Send + Sync + 'static) {
        lock(&self.shared.interceptors).push(Arc::new(interceptor));
    }

    /// Intercepts only the first `count` requests to `service`.
    pub fn intercept_first(
        &self,
        count: usize,
        service: &'static str,
        interceptor: impl Fn(&Request, Next) -> Reply + Send + Sync + 'static,
    ) {
        let seen = AtomicUsize::new(0);
        self.intercept(move |request, next| {
            if request.service() == service && seen.fetch_add(1, Ordering::SeqCst) < count {
                interceptor(request, next)
            } else {
                next()
            }
        });
    }

    pub fn clear_interceptors(&self) {
        lock(&self.shared.interceptors).clear();
    }

    /// Every request so far, in order of arrival.
    pub fn log(&self) -> Vec<Exchange> {
        self.server.log()
    }

    /// The requests to one service, as [`Request::service`] names it.
    pub fn requests(&self, service: &str) -> Vec<Request> {
        let all = self.log().into_iter().map(|exchange| exchange.request);
        all.filter(|request| request.service() == service).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }
}
