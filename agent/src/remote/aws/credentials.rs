//! The keys that requests are signed with.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;

use super::Aws;
use super::settings::variable;
use crate::remote::net::{Deadline, Fault};

/// The code of the fault for an instance with no role.
pub const NO_ROLE: &str = "NoRole";
/// A role can be missing for a moment at boot, and new keys can take one to be known everywhere.
const ROLE_WAIT: Duration = Duration::from_secs(60);
const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// Keys that came already old are used for this long before asking again.
const KEEP_AT_LEAST: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct CachedCredentials {
    credentials: Credentials,
    /// Not an `Instant`, which stands still while an instance hibernates.
    fetched_at: SystemTime,
}

impl Aws {
    /// Starts on what the first signed request will need. A failure shows when that request is made.
    pub fn prefetch_credentials(&self) {
        if from_environment().is_none() && self.given_facts().is_none() {
            let aws = self.clone();
            std::thread::Builder::new().spawn(move || aws.try_credentials(aws.http.deadline()).is_ok()).ok();
        }
    }

    /// Says only whether there are any.
    pub fn check_credentials(&self) -> crate::base::error::Result<()> {
        self.http.persist("cannot get AWS credentials", |deadline| self.try_credentials(deadline)).map(drop)
    }

    pub(super) fn try_credentials(&self, deadline: Deadline) -> Result<Credentials, Fault> {
        let is_good = |cached: &CachedCredentials| {
            cached.credentials.expiry().is_none_or(|expiry| self.now() + RENEW_BEFORE < expiry)
                || cached.fetched_at.elapsed().is_ok_and(|age| age < KEEP_AT_LEAST)
        };
        let load = || {
            let credentials = match from_environment() {
                // `--profile` wins over the environment.
                Some(credentials) if self.known.profile_name.is_none() => credentials,
                _ if self.known.profile.is_some() => self.profile_credentials()?,
                _ => self.role_credentials(deadline)?,
            };
            Ok(CachedCredentials { credentials, fetched_at: SystemTime::now() })
        };
        Ok(self.known.credentials.get(is_good, load)?.credentials)
    }

    /// After AWS has called `used` expired or unknown. Only an instance role can give new credentials.
    pub(super) fn renew_credentials(&self, used: &Credentials, fault: Fault) -> Fault {
        if self.known.profile.is_some() || from_environment().is_some() {
            return fault.advise("renew the AWS credentials");
        }
        self.known.credentials.forget_if(|cached| cached.credentials == *used);
        fault.retried_for(ROLE_WAIT)
    }

    fn role_credentials(&self, deadline: Deadline) -> Result<Credentials, Fault> {
        let read = |role: &str| {
            let item = self.try_metadata(&format!("meta-data/iam/security-credentials/{role}"), deadline)?;
            item.filter(|item| !item.is_empty()).ok_or_else(|| {
                let fault = Fault::permanent("the instance has no IAM role; give it an instance profile");
                fault.coded(NO_ROLE).retried_for(ROLE_WAIT)
            })
        };
        let roles = read("")?;
        let roles = String::from_utf8_lossy(&roles);
        let role = roles.lines().next().unwrap_or_default().trim();
        let document: serde_json::Value = serde_json::from_slice(&read(role)?).unwrap_or_default();
        let text = |name: &str| document.get(name)?.as_str();
        let (Some("Success"), Some(id), Some(secret)) = (text("Code"), text("AccessKeyId"), text("SecretAccessKey"))
        else {
            let cause = [text("Code"), text("Message")].into_iter().flatten().collect::<Vec<_>>().join(": ");
            let fault = Fault::permanent(format!("the role {role} gave no credentials ({cause})"));
            return Err(fault.advise("its trust policy must allow ec2.amazonaws.com").retried_for(ROLE_WAIT));
        };
        let expiry = text("Expiration").and_then(|time| humantime::parse_rfc3339(time).ok());
        Ok(Credentials::new(id, secret, text("Token").map(Into::into), expiry, "instance role"))
    }
}

fn from_environment() -> Option<Credentials> {
    let id = variable("AWS_ACCESS_KEY_ID")?;
    let secret = variable("AWS_SECRET_ACCESS_KEY")?;
    Some(Credentials::new(id, secret, variable("AWS_SESSION_TOKEN"), None, "environment"))
}
