//! Puts user data that is cloud-init's where the stub's include names it, before cloud-init looks there.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use crate::base::document::Document;
use crate::base::error::{Context, Error, Result};
use crate::base::warn::OrWarn;
use crate::config::format::delivery::Delivery;
use crate::config::userdata::delivery::{FOLDER, included};
use crate::host::store::folder_in_memory;
use crate::host::{Root, Store};
use crate::remote::aws::Aws;
use crate::remote::fetch::Fetcher;
use crate::remote::load::ParsedUserData;

/// cloud-init, and so the login, waits for this on every image that has the agent.
const METADATA_WAIT: Duration = Duration::from_secs(60);
/// A missing include would stop cloud-init before it makes the default user. The cause follows this.
const PLACEHOLDER: &str = "#cloud-config\n{}\n# Not delivered: ";
const NOT_DELIVERED_ADVICE: &str = "cloud-init goes on without it, and a reboot will not run it; \
                                    mend that, then replace the instance or run `cloud-init clean --reboot`";

/// Gives the paths that it wrote.
pub fn deliver(root: &Root, aws: &Aws) -> Result<Vec<String>> {
    let bytes = aws.within(METADATA_WAIT).user_data()?.unwrap_or_default();
    let parts = ParsedUserData::unpack(&bytes, "user data", None).map(|config| config.for_cloud_init);
    // cloud-init follows an include even in user data that the agent refuses.
    let whole = [Document::new("", String::from_utf8_lossy(&bytes))];
    let wanted: BTreeSet<_> = parts.as_deref().unwrap_or(&whole).iter().flat_map(|part| included(&part.text)).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let store = Store::open(root)?;
    let folder = DirBuilder::new().recursive(true).mode(0o700).create(root.resolve(FOLDER)?);
    folder.context(|| format!("cannot create {FOLDER}"))?;
    for earlier in root.list(FOLDER)?.iter().map(|name| format!("{FOLDER}/{name}")) {
        if !wanted.contains(&*earlier) {
            store.remove(&earlier)?;
        }
    }

    let deliveries = parts.clone().and_then(|parts| Delivery::all(&parts));
    let mut written = Vec::new();
    for path in wanted.iter().filter(|path| check_delivered(root, path).is_err()) {
        let find = || {
            let found = deliveries.as_ref().map_err(Error::clone)?.iter().find(|delivery| delivery.path() == *path);
            found.ok_or_else(|| Error::failed(format!("no part of the user data names the object for {path}")))
        };
        store.put_durably(path, &document_or_placeholder(root, &store, aws, || fetch(find()?, root, aws)))?;
        written.push(path.to_string());
    }
    wanted.iter().try_for_each(|path| check_delivered(root, path))?;
    Ok(written)
}

/// Once cloud-init has had a placeholder it takes its modules for done. So that is recorded among its own records of
/// the instance: it lasts exactly as long as they do, whatever becomes of the agent's.
fn document_or_placeholder(root: &Root, store: &Store, aws: &Aws, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Vec<u8> {
    let instance = aws.within(METADATA_WAIT).identity().ok().and_then(|instance| instance.id).unwrap_or_default();
    let folder = format!("/var/lib/cloud/instances/{}", instance.replace('/', "_"));
    let record = format!("{folder}/nodeboot-not-delivered");
    if let Ok(Some(placeholder)) = root.read(&record) {
        return placeholder;
    }
    fetch().unwrap_or_else(|error| {
        let cause = error.to_string().replace(|c| !matches!(c, ' '..='~'), " ");
        let placeholder = format!("{PLACEHOLDER}{cause}\n").into_bytes();
        let recorded = store.make_directory(&folder).and_then(|()| store.put_durably(&record, &placeholder));
        recorded.or_warn();
        placeholder
    })
}

fn fetch(delivery: &Delivery, root: &Root, aws: &Aws) -> Result<Vec<u8>> {
    let spool = folder_in_memory(root)?;
    let fetcher = Fetcher::new(aws);
    let what = delivery.source.to_string();
    let mut blob = fetcher.get(&delivery.resource(), &spool)?;
    if let Some(kms) = delivery.kms() {
        blob = fetcher.decrypt(&blob, &kms, None, &what, &spool)?;
    }
    blob.bytes()
}

/// Fails unless each of `deliveries` was there for cloud-init to find.
pub fn confirm(root: &Root, deliveries: &[Delivery]) -> Result<()> {
    deliveries.iter().try_for_each(|delivery| check_delivered(root, &delivery.path()))
}

fn check_delivered(root: &Root, path: &str) -> Result<()> {
    let Some(bytes) = root.read(path)? else {
        return Err(Error::failed(format!(
            "{path} was not delivered; `nodeboot deliver` must run before cloud-init's network stage, \
             which the package's drop-in sees to"
        )));
    };
    let Some(cause) = bytes.strip_prefix(PLACEHOLDER.as_bytes()) else { return Ok(()) };
    let cause = String::from_utf8_lossy(cause);
    Err(Error::failed(format!("the user data was not delivered: {}. {NOT_DELIVERED_ADVICE}", cause.trim_end())))
}
