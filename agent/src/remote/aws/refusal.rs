//! Reads an error reply of any protocol, and decides what is to be done about it.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ureq::http::Response;

use super::sign::Signer;
use super::{Aws, xml};
use crate::remote::net::{Fault, date_of, header};

/// The codes that are worth a retry, whatever their HTTP status.
const TRANSIENT: &[&str] = &[
    "ConditionalRequestConflict",
    "DependencyTimeoutException",
    "InternalError",
    "InternalServerError",
    "InternalServiceError",
    "KMSInternalException",
    "KeyUnavailableException",
    "LimitExceededException",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestTimeout",
    "RequestTimeoutException",
    "ResourceContention",
    "SlowDown",
    "TooManyRequestsException",
];
const BAD_CREDENTIALS: &[&str] = &[
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidToken",
    "RequestExpired",
    "UnrecognizedClientException",
];
pub const DENIED: &[&str] = &["AccessDenied", "AccessDeniedException", "UnauthorizedOperation"];
/// Refusals that share the code `ValidationError`: the words that mark each, and the code that it gets here.
const CODES_BY_MESSAGE: [(&str, &str); 2] =
    [("cannot be signaled", "StackSettled"), ("No active Lifecycle Action", "NoLifecycleAction")];
const MISSING: &[&str] = &[
    "NoSuchBucket",
    "NoSuchKey",
    "NoSuchVersion",
    "NotFoundException",
    "ParameterNotFound",
    "ParameterVersionNotFound",
    "ResourceNotFoundException",
];
/// A node is often launched by the very change that makes its policy and its objects, which take a while to spread.
const PROPAGATION_WAIT: Duration = Duration::from_secs(60);
/// The strictest services allow five minutes.
const SKEW_SECONDS: u64 = 240;
const MESSAGE_CHARACTERS: usize = 500;

impl Aws {
    /// `operation` is as IAM names it, less the service.
    pub(super) fn refusal(&self, reply: &Response<Vec<u8>>, signer: &Signer, operation: &str) -> Fault {
        let fault = read_fault(reply);
        let is_on_node = self.known.profile.is_none();
        let may_be_propagating =
            is_on_node && [DENIED, MISSING].iter().any(|codes| codes.contains(&fault.code.as_str()));
        let fault =
            if may_be_propagating && fault.is_permanent() { fault.propagating_within(PROPAGATION_WAIT) } else { fault };
        let code = fault.code.as_str();
        if let Some(skew) = skew(reply).filter(|skew| skew.abs_diff(signer.skew) > SKEW_SECONDS)
            && matches!(fault.status, Some(400 | 401 | 403))
        {
            if self.known.skew.swap(skew, Ordering::Relaxed).abs_diff(skew) > SKEW_SECONDS {
                tracing::warn!("this machine's clock is {}s off; signing by AWS's clock", skew.unsigned_abs());
            }
            fault.corrected()
        } else if BAD_CREDENTIALS.contains(&code) {
            self.renew_credentials(&signer.credentials, fault)
        } else if DENIED.contains(&code) {
            let who = if is_on_node { "the node's role" } else { "your AWS identity" };
            fault.advise(format!("allow {}:{operation} for {who}", signer.service.name()))
        } else {
            fault
        }
    }
}

fn read_fault(reply: &Response<Vec<u8>>) -> Fault {
    let json: serde_json::Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let field = |name: &str| json.get(name)?.as_str().map(str::to_owned);
    let code = (field("__type").or_else(|| header(reply, "x-amzn-errortype").map(Into::into)))
        .or_else(|| xml::text(reply.body(), "Error/Code"));
    let message = field("message").or_else(|| field("Message")).or_else(|| xml::text(reply.body(), "Error/Message"));

    let mut fault = Fault::from_status(reply.status().as_u16());
    // A code may come as `namespace#Code:address`.
    let Some(code) = code.as_deref().and_then(|code| code.split(':').next()?.rsplit('#').next()) else { return fault };
    let said =
        message.filter(|message| !message.is_empty()).map_or(code.into(), |message| format!("{code}: {message}"));
    fault.message = said.replace(char::is_control, " ").chars().take(MESSAGE_CHARACTERS).collect();
    let code =
        CODES_BY_MESSAGE.iter().find(|(words, _)| said.contains(words)).map_or(code, |(_, agent_code)| agent_code);
    if TRANSIENT.contains(&code) || code.contains("Throttl") {
        fault = fault.retried();
    }
    fault.coded(code)
}

fn skew(reply: &Response<Vec<u8>>) -> Option<i64> {
    let seconds = |time: SystemTime| i64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_secs()).ok();
    Some(seconds(date_of(reply)?)? - seconds(SystemTime::now())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(status: u16, body: &str) -> Fault {
        read_fault(&Response::builder().status(status).body(body.into()).unwrap())
    }

    #[test]
    fn throttling_passes_in_every_protocol_and_under_any_status() {
        for body in [
            r#"{"__type": "com.amazonaws.kms#ThrottlingException"}"#,
            "<ErrorResponse xmlns='urn:x'><Error><Code>Throttling</Code></Error></ErrorResponse>",
            "<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>",
            "<?xml version='1.0'?>\n<Error><Code>SlowDown</Code></Error>",
        ] {
            assert!([400, 403, 503].into_iter().all(|status| !fault(status, body).is_permanent()), "{body}");
        }
        let rest = Response::builder().status(400).header("x-amzn-errortype", "TooManyRequestsException:urn:x");
        assert!(!read_fault(&rest.body(Vec::new()).unwrap()).is_permanent());
    }

    #[test]
    fn other_refusals_are_final_and_keep_their_words() {
        let missing = fault(404, "<Error><Code>NoSuchKey</Code><Message>Not\nhere</Message></Error>");
        assert!(missing.is_permanent());
        assert_eq!(missing.message, "NoSuchKey: Not here");
        assert_eq!(fault(403, "<html>").message, "the server answered 403 Forbidden");
    }
}
