//! The document's `trust`, as files in the distribution's store of certificate authorities.

use crate::base::error::{Error, Result};
use crate::config::spec::{File, authority_at, certificates};
use crate::desired::model::{Contents, Item, Kind};
use crate::host::Root;
use crate::remote::net::to_pem;

/// Starts the name of each file that the agent puts in a store.
pub const PREFIX: &str = "nodeboot-";

#[derive(Clone, Copy)]
pub struct TrustStore {
    /// For local authorities.
    pub folder: &'static str,
    ending: &'static str,
    /// Reads the folder, and writes the bundles that programs use.
    pub tool: &'static str,
}

/// For Amazon Linux and Fedora; Debian and Ubuntu; SUSE; and Flatcar.
const STORES: [TrustStore; 4] = [
    TrustStore { folder: "/etc/pki/ca-trust/source/anchors", ending: "crt", tool: "update-ca-trust" },
    TrustStore { folder: "/usr/local/share/ca-certificates", ending: "crt", tool: "update-ca-certificates" },
    TrustStore { folder: "/etc/pki/trust/anchors", ending: "crt", tool: "update-ca-certificates" },
    TrustStore { folder: "/etc/ssl/certs", ending: "pem", tool: "update-ca-certificates" },
];

impl TrustStore {
    pub fn of(image: &Root) -> Option<Self> {
        STORES.into_iter().find(|store| image.exists(store.folder))
    }

    /// Whether the agent has put this there.
    pub fn is_own(self, name: &str) -> bool {
        name.starts_with(PREFIX) && name.ends_with(self.ending)
    }
}

/// Written afresh and one to a file, since the tools join files as they are and index only a file's first certificate.
pub fn anchors(image: &Root, items: &[Item]) -> Result<Vec<Item>> {
    let mut anchors = Vec::new();
    for item in items {
        let (Some(name), Kind::File(Contents::Whole(pem))) = (authority_at(item.path.as_str()), &item.kind) else {
            continue;
        };
        let Some(TrustStore { folder, ending, .. }) = TrustStore::of(image) else { break };
        let found = certificates(&pem.bytes()?);
        let found = found.map_err(|why| Error::config(&item.place, format!("the authority `{name}` {why}")))?;
        for (certificate, number) in found.iter().zip(1..) {
            let file = File::generated(format!("{folder}/{PREFIX}{name}-{number}.{ending}"), to_pem(certificate));
            anchors.push(Item { place: item.place.clone(), ..Item::generated(&file) });
        }
    }
    Ok(anchors)
}
