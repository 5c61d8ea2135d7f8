//! Runs the AWS SDK over the agent's own HTTP stack, and reads the AWS CLI's configuration with it.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use ureq::http::{Method, Response};

use super::Aws;
use crate::remote::net::{Deadline, Fault, Http, read_whole};

type HttpReply = Response<Vec<u8>>;

/// Blocks inside the SDK's future, which has a thread and a runtime to itself.
#[derive(Clone)]
struct Connector {
    http: Http,
    deadline: Option<Deadline>,
    judge: Arc<dyn Fn(HttpReply) -> Result<HttpReply, Fault> + Send + Sync>,
}

impl Connector {
    fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let deadline = self.deadline.unwrap_or_else(|| self.http.deadline());
        let (head, body) = request.try_into_http1x().map_err(|error| cause(&error))?.into_parts();
        let request = ureq::http::Request::from_parts(head, ());
        let reply = match *request.method() {
            Method::GET => self.http.send(request, deadline),
            _ => self.http.send(request.map(|()| body.bytes().unwrap_or_default()), deadline),
        };
        let reply = (self.judge)(read_whole(reply?)?)?;
        reply.map(SdkBody::from).try_into().map_err(|error| cause(&error))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.exchange(request).map_err(|fault| ConnectorError::other(fault.into(), None)))
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

/// A fault from `judge` or from the wire comes back out of the SDK's error through `cause`.
pub fn http_client(
    http: &Http,
    deadline: Option<Deadline>,
    judge: impl Fn(HttpReply) -> Result<HttpReply, Fault> + Send + Sync + 'static,
) -> SharedHttpClient {
    let connector = Connector { http: http.clone(), deadline, judge: Arc::new(judge) };
    http_client_fn(move |settings, _| {
        // The SDK's look for a metadata service must stay short on a machine that has none.
        let http = connector.http.stalling_after(settings.read_timeout().unwrap_or(connector.http.timeouts.stall));
        SharedHttpConnector::new(Connector { http, ..connector.clone() })
    })
}

pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Fault> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(runtime.map_err(|error| cause(&error))?.block_on(future))
}

pub fn cause(error: &(dyn Error + 'static)) -> Fault {
    let chain = || std::iter::successors(Some(error), |&error| error.source());
    let words = || Fault::permanent(chain().map(ToString::to_string).collect::<Vec<_>>().join(": "));
    chain().find_map(|error| error.downcast_ref().cloned()).unwrap_or_else(words)
}

impl Aws {
    /// `None` on a node, whose boot never waits for this.
    pub(super) fn profile(&self) -> Result<Option<&SdkConfig>, Fault> {
        let load = || {
            let loader = aws_config::defaults(BehaviorVersion::latest());
            let mut loader = loader.http_client(http_client(&self.http, None, Ok));
            if let Some(name) = &self.known.profile_name {
                loader = loader.profile_name(name);
            }
            block_on(loader.load())
        };
        let Some(profile) = &self.known.profile else { return Ok(None) };
        profile.get_or_init(load).as_ref().map(Some).map_err(Fault::clone)
    }

    pub(super) fn profile_credentials(&self) -> Result<Credentials, Fault> {
        const ADVICE: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`";
        if let Some(name) = &self.known.profile_name {
            return self.named_credentials(name);
        }
        let provider = self.profile()?.and_then(SdkConfig::credentials_provider);
        let provider = provider.ok_or_else(|| Fault::permanent("there are no AWS credentials").advise(ADVICE))?;
        let credentials = block_on(provider.provide_credentials())?;
        credentials.map_err(|error| cause(&error).during("there are no AWS credentials").advise(ADVICE))
    }

    /// The standard chain would try the environment first, and the metadata service after a mistyped name.
    fn named_credentials(&self, name: &str) -> Result<Credentials, Fault> {
        let region = self.profile()?.and_then(SdkConfig::region).cloned();
        let settings = ProviderConfig::without_region().with_region(region);
        let settings = settings.with_http_client(http_client(&self.http, None, Ok));
        let provider = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(name).build();
        block_on(provider.provide_credentials())?.map_err(|error| {
            cause(&error).during(format!("the AWS profile `{name}`")).advise("see `aws configure list-profiles`")
        })
    }
}
