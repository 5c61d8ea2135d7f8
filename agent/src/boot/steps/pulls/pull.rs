//! Pulls one image, unless it is there.

use std::time::Duration;

use super::logins::RegistryKeyring;
use crate::base::error::{Error, Result};
use crate::base::parallel::Cancel;
use crate::boot::steps::cri::{CallError, Cri};
use crate::config::spec::Timeout;
use crate::desired::model::ImageOrder;
use crate::host::poll;

/// Between attempts. The first is short, for a containerd that has only been restarted.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(3)];
const RUNTIME_TIMEOUT: Timeout = Timeout::minutes(1);

pub enum Pulled {
    There,
    /// A hook, or new settings, may yet mend it.
    Failed(Error),
    TimedOut(Error),
}

pub fn pull(image: &ImageOrder, keyring: &RegistryKeyring) -> Pulled {
    let failed = |why: &dyn std::fmt::Display| format!("the image {} was not pulled: {why}", image.name);
    match pull_with_retries(image, keyring) {
        Ok(Ok(())) => Pulled::There,
        Ok(Err((refusal @ CallError::TimedOut(_), _))) => Pulled::TimedOut(Error::outside(format!(
            "{}. Check the way to its registry, or raise its `timeout`",
            failed(&refusal)
        ))),
        Ok(Err((refusal, errors))) => {
            let notes: String = errors.iter().map(|error| format!("; and {error}")).collect();
            let advice = "Check its name, kubelet's credentials, and the way to its registry";
            Pulled::Failed(Error::outside(format!("{}{notes}. {advice}", failed(&refusal))))
        }
        Err(error) => Pulled::Failed(Error::Failed(error.cause(), failed(&error))),
    }
}

/// The last refusal comes with what went wrong in the search for logins.
fn pull_with_retries(image: &ImageOrder, keyring: &RegistryKeyring) -> Result<Result<(), (CallError, Vec<Error>)>> {
    let cri = Cri { socket: &keyring.settings.socket };
    let mut pauses = PAUSES.into_iter();
    while !is_there(&cri, &image.name)? {
        let (logins, errors) = keyring.logins(&image.name);
        let mut outcome = cri.pull(&image.name, logins.first(), image.timeout)?;
        for login in logins.iter().skip(1) {
            if matches!(outcome, Err(CallError::NotFound(_) | CallError::Other(_))) {
                outcome = cri.pull(&image.name, Some(login), image.timeout)?;
            }
        }
        match (outcome, pauses.next()) {
            (Err(CallError::Other(_)), Some(pause)) => Cancel::sleep(pause)?,
            (outcome, _) => return Ok(outcome.map_err(|refusal| (refusal, errors))),
        }
    }
    Ok(Ok(()))
}

/// Also the wait for containerd, whose CRI is ready a moment after its unit.
fn is_there(cri: &Cri, name: &str) -> Result<bool> {
    let mut is_there = false;
    let ask = || {
        Ok(match cri.has(name)? {
            Ok(has) => {
                is_there = has;
                Ok(())
            }
            Err(refusal) => Err(refusal.to_string()),
        })
    };
    poll::until(RUNTIME_TIMEOUT, ask)?.map_err(|why| {
        Error::failed(format!("CRI was not ready within {RUNTIME_TIMEOUT}: {why}; see `journalctl -u containerd`"))
    })?;
    Ok(is_there)
}

/// One try. Only an image that its registry does not know is a failure: anything else kubelet may yet overcome.
pub fn check_exists(image: &str, timeout: Timeout, keyring: &RegistryKeyring) -> Result<()> {
    let cri = Cri { socket: &keyring.settings.socket };
    if is_there(&cri, image)? {
        return Ok(());
    }
    let (logins, _) = keyring.logins(image);
    match cri.pull(image, logins.first(), timeout)? {
        // Some registries hide an image from a login that may not have it.
        Err(CallError::NotFound(why)) if logins.len() < 2 => {
            Err(Error::failed(format!("the image {image} does not exist; check its name and tag: {why}")))
        }
        _ => Ok(()),
    }
}
