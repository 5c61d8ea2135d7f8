//! The instance metadata service, version 2 only.

use std::time::{Duration, SystemTime};

use ureq::http::{Request, Response};

use super::Aws;
use super::settings::variable;
use crate::base::error::Result;
use crate::config::spec::Opaque;
use crate::remote::net::{Deadline, Fault, date_of, read_whole};

const IPV4: &str = "http://169.254.169.254";
const IPV6: &str = "http://[fd00:ec2::254]";
const TOKEN_SECONDS: u32 = 21_600;
/// The service is on the same host, so an address that stays silent for this long is the wrong one.
const SEARCH_STALL: Duration = Duration::from_secs(1);

/// The address that answered, and its token.
#[derive(Clone, PartialEq)]
pub struct TokenSession {
    endpoint: String,
    token: Opaque,
}

impl Aws {
    /// `None` if the instance has none.
    pub fn user_data(&self) -> Result<Option<Vec<u8>>> {
        self.read_metadata("user-data")
    }

    /// An item by its path below `meta-data/`, asked for anew each time. `None` if there is no such item.
    pub fn metadata(&self, path: &str) -> Result<Option<String>> {
        let item = self.read_metadata(&format!("meta-data/{path}"))?;
        Ok(item.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn read_metadata(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.http.persist(&format!("cannot read {path}"), |deadline| self.try_metadata(path, deadline))
    }

    /// The time by the service's clock, which is the host's.
    pub fn metadata_time(&self) -> Result<Option<SystemTime>> {
        let reply = self
            .http
            .persist("cannot ask for the time", |deadline| self.ask_metadata("meta-data/instance-id", deadline));
        Ok(reply?.as_ref().and_then(date_of))
    }

    /// One attempt at a path below `latest/`.
    pub(super) fn try_metadata(&self, path: &str, deadline: Deadline) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.ask_metadata(path, deadline)?.map(Response::into_body))
    }

    fn ask_metadata(&self, path: &str, deadline: Deadline) -> Result<Option<Response<Vec<u8>>>, Fault> {
        let attempt = || {
            let session = self.known.imds_session.get(|_| true, || self.open_session(deadline))?;
            let request = Request::get(format!("{}/latest/{path}", session.endpoint));
            let request = request.header("x-aws-ec2-metadata-token", session.token.expose()).body(())?;
            let reply = read_whole(self.http.direct().send(request, deadline)?)?;
            match reply.status().as_u16() {
                200 => Ok(Some(reply)),
                404 => Ok(None),
                401 => {
                    self.known.imds_session.forget_if(|cached| *cached == session);
                    Err(Fault::from_status(401).corrected())
                }
                status => Err(refused(status)),
            }
        };
        attempt().map_err(|fault| fault.during("the instance metadata service"))
    }

    fn open_session(&self, deadline: Deadline) -> Result<TokenSession, Fault> {
        if self.settings.switch("AWS_EC2_METADATA_DISABLED") == Some(true) {
            return Err(Fault::permanent("AWS_EC2_METADATA_DISABLED turns it off"));
        }
        let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
        self.first_to_answer(&endpoints(endpoint, variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"))?, deadline)
    }

    fn first_to_answer(&self, endpoints: &[String], deadline: Deadline) -> Result<TokenSession, Fault> {
        let http = self.http.direct();
        let http = if endpoints.len() > 1 { http.stalling_after(SEARCH_STALL) } else { http };
        let mut silences = Vec::new();
        for endpoint in endpoints {
            let request = Request::put(format!("{endpoint}/latest/api/token"));
            let request = request.header("x-aws-ec2-metadata-token-ttl-seconds", TOKEN_SECONDS).body("")?;
            match http.send(request, deadline).and_then(read_whole) {
                Ok(reply) if reply.status() == 200 => {
                    return Ok(TokenSession {
                        endpoint: endpoint.clone(),
                        token: Opaque::new(reply.body().trim_ascii()),
                    });
                }
                Ok(reply) => return Err(refused(reply.status().as_u16()).during("asking for an IMDSv2 token")),
                Err(fault) => silences.push(fault),
            }
        }
        let all = silences.into_iter().reduce(Fault::advise);
        Err(all.unwrap_or_else(|| Fault::permanent("it has no address")))
    }
}

fn refused(status: u16) -> Fault {
    match status {
        403 => Fault::from_status(status).advise("set HttpEndpoint to `enabled` in the instance's metadata options"),
        _ => Fault::from_status(status),
    }
}

fn endpoints(endpoint: Option<String>, mode: Option<String>) -> Result<Vec<String>, Fault> {
    match (endpoint, mode.map(|mode| mode.to_ascii_lowercase()).as_deref()) {
        (Some(endpoint), _) => Ok(vec![endpoint.trim_end_matches('/').into()]),
        (None, None) => Ok(vec![IPV4.into(), IPV6.into()]),
        (None, Some("ipv4")) => Ok(vec![IPV4.into()]),
        (None, Some("ipv6")) => Ok(vec![IPV6.into()]),
        (None, Some(_)) => Err(Fault::permanent("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE must be IPv4 or IPv6")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_addresses_are_candidates_unless_one_is_chosen() {
        assert_eq!(endpoints(None, None).unwrap(), [IPV4, IPV6]);
        assert_eq!(endpoints(None, Some("IPv6".into())).unwrap(), [IPV6]);
        assert_eq!(endpoints(Some("http://[::1]:9/".into()), Some("IPv4".into())).unwrap(), ["http://[::1]:9"]);
        assert!(endpoints(None, Some("6".into())).is_err());
    }

    #[test]
    fn the_second_address_is_used_when_the_first_is_silent() {
        let (silent, answering) = (nodeboot_testkit::Aws::start(), nodeboot_testkit::Aws::bind("[::1]:0"));
        silent.intercept(|_, _| nodeboot_testkit::Reply::stall());
        let (aws, both) = (Aws::on_node(None, None), [silent.url(), answering.url()]);
        let session = aws.http.persist("token", |deadline| aws.first_to_answer(&both, deadline)).unwrap();
        assert_eq!(session.endpoint, answering.url());
    }
}
