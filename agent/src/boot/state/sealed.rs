//! A startup that holds secrets, kept so that only the documents that they came from can open it.
//!
//! A reboot reads those documents again, and so uses just what was applied, however any other has changed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::base::digest::digest;
use crate::base::error::{Context, Error, Result};
use crate::desired::model::Startup;
use crate::remote::load::Seen;
use crate::remote::seal::{self, Header, Sealed};

#[derive(Clone, Deserialize, Serialize)]
pub struct SealedStartup {
    documents: Vec<Holder>,
    sealed: String,
}

#[derive(Clone, Deserialize, Serialize)]
struct Holder {
    origin: String,
    /// Tells the document again, and nothing of the key.
    mark: String,
}

fn mark(document: &Seen) -> String {
    digest(["mark", &document.digest])
}

fn key(documents: &[&Seen]) -> Result<Vec<u8>> {
    hex::decode(digest(documents.iter().map(|document| document.digest.as_str()).chain(["key"])))
        .context(|| "cannot derive a key".into())
}

impl SealedStartup {
    pub fn new(startup: &Startup, documents: &[&Seen]) -> Result<Self> {
        let doing = || "cannot seal the agent's state".to_owned();
        let header = Header { key: "documents".into(), context: [].into(), wrapped_key: vec![0] };
        let (plaintext, mut sealed) = (serde_json::to_vec(startup).context(doing)?, Vec::new());
        seal::seal(&header, &key(documents)?, plaintext.as_slice(), &mut sealed).context(doing)?;
        let holder = |document: &&Seen| Holder { origin: document.origin.clone(), mark: mark(document) };
        Ok(Self { documents: documents.iter().map(holder).collect(), sealed: BASE64_STANDARD.encode(sealed) })
    }

    /// Its documents, found among those that have been `seen`.
    pub fn documents<'a>(&self, seen: &'a [Seen]) -> Result<Vec<&'a Seen>> {
        let find = |holder: &Holder| {
            seen.iter().find(|document| mark(document) == holder.mark).ok_or_else(|| {
                Error::failed(format!(
                    "this boot needs a secret from {}, which has changed or gone since it was applied; \
                     put it back, or take the configuration as it is now with `nodeboot apply`",
                    holder.origin
                ))
            })
        };
        self.documents.iter().map(find).collect()
    }

    pub fn open(&self, seen: &[Seen]) -> Result<Startup> {
        let doing = || format!("{} is damaged; `nodeboot apply` writes it afresh", crate::base::paths::STATE);
        let (key, sealed) = (key(&self.documents(seen)?)?, BASE64_STANDARD.decode(&self.sealed).context(doing)?);
        let mut plaintext = Vec::new();
        Sealed::read(sealed.as_slice()).and_then(|sealed| sealed.open(&key, &mut plaintext)).context(doing)?;
        serde_json::from_slice(&plaintext).context(doing)
    }
}
