//! Why one attempt failed, and whether another is worth making.

use std::fmt;
use std::io;
use std::time::Duration;

use rustls::CertificateError;

use crate::base::error::{Cause, Error};
use crate::base::parallel::Cancelled;

#[derive(Clone, Debug)]
pub struct Fault {
    pub message: String,
    /// The HTTP status, if there was a reply.
    pub status: Option<u16>,
    /// The service's name for the error, or one of the agent's own.
    pub code: String,
    pub cause: Cause,
    pub(super) remedy: Remedy,
    pub(super) follows_progress: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    None,
    /// Try again, for at most this long.
    Wait(Duration),
    /// Most likely final, but also seen for this long while a change, such as a new policy, spreads.
    Propagating(Duration),
    /// The cause has been put right: try again at once.
    Corrected,
}

impl Fault {
    /// The code of an attempt that was ended by the deadline, and so tells nothing of the cause.
    pub(super) const OUT_OF_TIME: &str = "OutOfTime";

    /// The code of a server's certificate that no trusted authority has signed.
    pub const UNTRUSTED: &str = "UntrustedCertificate";

    /// The code of a server's certificate that has expired, or is not valid yet, by this machine's clock.
    pub const OUT_OF_DATE: &str = "CertificateOutOfDate";

    /// Trying again would not help.
    pub fn permanent(message: impl Into<String>) -> Self {
        let message = message.into();
        let code = String::new();
        Self { message, status: None, code, cause: Cause::Outside, remedy: Remedy::None, follows_progress: false }
    }

    /// The node's own disk is at fault.
    pub fn on_node(message: impl Into<String>) -> Self {
        Self { cause: Cause::Node, ..Self::permanent(message) }
    }

    /// Worth trying again until the deadline.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::permanent(message).retried()
    }

    pub fn from_status(status: u16) -> Self {
        let reason = ureq::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let message = format!("the server answered {status} {}", reason.unwrap_or_default());
        let fault = Self { status: Some(status), ..Self::permanent(message.trim_end()) };
        if matches!(status, 408 | 429 | 500 | 502..) { fault.retried() } else { fault }
    }

    pub fn retried(self) -> Self {
        self.retried_for(Duration::MAX)
    }

    /// `time` counts from when this kind of fault is first met.
    pub fn retried_for(self, time: Duration) -> Self {
        Self { remedy: Remedy::Wait(time), ..self }
    }

    /// Retried for `time`, but still permanent to a caller that can do without the answer.
    pub fn propagating_within(self, time: Duration) -> Self {
        Self { remedy: Remedy::Propagating(time), ..self }
    }

    /// The attempt got part of the work done, so earlier faults no longer count against it.
    pub fn after_progress(self) -> Self {
        Self { follows_progress: true, ..self }
    }

    pub fn corrected(self) -> Self {
        Self { remedy: Remedy::Corrected, ..self }
    }

    pub fn is_permanent(&self) -> bool {
        matches!(self.remedy, Remedy::None | Remedy::Propagating(_))
    }

    pub fn coded(self, code: impl Into<String>) -> Self {
        Self { code: code.into(), ..self }
    }

    /// Puts what was being done in front.
    pub fn during(self, doing: impl fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// Puts what to do about it behind.
    pub fn advise(self, advice: impl fmt::Display) -> Self {
        Self { message: format!("{}; {advice}", self.message.trim_end_matches('.')), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.cause, fault.message)
    }
}

impl From<Cancelled> for Fault {
    fn from(cancelled: Cancelled) -> Self {
        Self { cause: Cause::Cancelled, ..Self::permanent(cancelled.to_string()) }
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::*;
        match error {
            Timeout(ureq::Timeout::Global) => {
                Self::transient("no complete reply came in time").coded(Self::OUT_OF_TIME)
            }
            Timeout(ureq::Timeout::Connect) => {
                Self::transient("connecting timed out; check the subnet's routes, the security groups and any proxy")
            }
            Timeout(ureq::Timeout::Resolve) => Self::transient("looking up the host's name timed out"),
            Timeout(_) => Self::transient("the connection stalled"),
            Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(tls) => from_tls(tls),
                None if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Self::transient("the connection closed before the reply was complete")
                }
                None => Self::transient(error.to_string()),
            },
            Rustls(tls) => from_tls(&tls),
            ConnectProxyFailed(reason) if reason.contains("responded 4") && !reason.contains("429") => {
                Self::permanent(reason).advise("check the proxy's credentials and rules, or list the host in `noProxy`")
            }
            // The library's message would quote the URL, with any secret in it.
            BadUri(_) | Http(_) => Self::permanent("the URL or a header has a character that HTTP does not allow"),
            Other(error) => Self::permanent(error.to_string()),
            BodyExceedsLimit(_) | LargeResponseHeader(..) | Tls(_) => Self::permanent(error.to_string()),
            other => Self::transient(other.to_string()),
        }
    }
}

/// For errors in reading a reply.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

fn from_tls(error: &rustls::Error) -> Fault {
    use CertificateError::*;
    let message = format!("TLS failed: {error}");
    match error {
        // Early in a boot, the clock may not have been set yet.
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => Fault::transient(message).coded(Fault::OUT_OF_DATE).advise("check this machine's clock"),
        // A new authority with the old one's name gives a bad signature.
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => Fault::permanent(message)
            .coded(Fault::UNTRUSTED)
            .advise("the server's certificate authority is not among those trusted"),
        rustls::Error::InvalidCertificate(Other(_)) => Fault::permanent(message)
            .coded(Fault::UNTRUSTED)
            .advise("a certificate that signs itself must be of X.509 version 3, and be listed as an authority"),
        rustls::Error::InvalidCertificate(_) => Fault::permanent(message),
        _ => Fault::transient(message),
    }
}

impl From<ureq::http::Error> for Fault {
    fn from(error: ureq::http::Error) -> Self {
        ureq::Error::from(error).into()
    }
}
