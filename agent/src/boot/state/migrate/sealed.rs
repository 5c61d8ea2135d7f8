//! Version 2 encrypted a startup that held secrets, with a key made from the documents that they came from.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::base::digest::digest;
use crate::desired::model::Startup;
use crate::remote::load::Seen;
use crate::remote::seal::Sealed;

/// It cannot be migrated without those documents, so it is carried along as it is.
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

impl SealedStartup {
    /// `None` unless its documents are among those that have been `seen`.
    pub fn open(&self, seen: &[Seen]) -> Option<Startup> {
        let find = |holder: &Holder| seen.iter().find(|document| digest(["mark", &document.digest]) == holder.mark);
        let holders = self.documents.iter().map(find).collect::<Option<Vec<_>>>()?;
        let key = hex::decode(digest(holders.iter().map(|document| document.digest.as_str()).chain(["key"]))).ok()?;
        let sealed = BASE64_STANDARD.decode(&self.sealed).ok()?;
        let mut plaintext = Vec::new();
        Sealed::read(sealed.as_slice()).and_then(|sealed| sealed.open(&key, &mut plaintext)).ok()?;
        serde_json::from_slice(&plaintext).ok()
    }
}
