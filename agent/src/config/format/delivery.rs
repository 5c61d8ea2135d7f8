//! The stub for user data that is cloud-init's: the agent only carries it, and cloud-init includes the file.

use serde::Deserialize;
use serde_json::json;

use crate::base::document::Document;
use crate::base::error::{Error, Result};
use crate::base::problem::Problems;
use crate::config::spec::{Kms, Located, Resource, Sha256, Source};
use crate::config::userdata::delivery::{FOLDER, is_call};
use crate::config::yaml::{self, Dialect};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delivery {
    pub source: Source,
    /// The hash of the object as it is stored.
    pub sha256: Sha256,
    /// The KMS key that it is sealed with, if it is.
    pub key: Option<String>,
}

impl Delivery {
    /// The deliveries that cloud-init's `parts` ask for.
    pub fn all(parts: &[Document]) -> Result<Vec<Self>> {
        let mut problems = Problems::default();
        let read = |part| {
            let tree = yaml::parse(part).map_err(|problem| problems.push(problem)).ok()?.pop()?;
            let mut delivery: Located<Self> = yaml::read(&tree, Dialect::Native, &mut problems)?;
            let checked = delivery.source.resolve(None).and_then(|()| delivery.resource().check());
            problems.check(&delivery.place, checked).map(|()| delivery.value)
        };
        let all = parts.iter().filter(|part| is_call(&part.text)).filter_map(read).collect();
        if problems.has_errors() { Err(Error::Config(problems)) } else { Ok(all) }
    }

    pub fn path(&self) -> String {
        format!("{FOLDER}/{}", self.sha256)
    }

    pub fn resource(&self) -> Resource {
        Resource { sha256: Some(self.sha256.clone()), ..Resource::new(self.source.clone()) }
    }

    pub fn kms(&self) -> Option<Kms> {
        Some(Kms::new(Some(self.key.clone()?), Default::default()))
    }

    /// A native document that takes the same permissions.
    pub fn as_document(&self) -> Document {
        let source = self.source.expose();
        let encrypted = self.key.is_some();
        let file = json!({"path": self.path(), "source": source, "encrypted": encrypted, "kms": self.kms()});
        Document::new("the stub", json!({"apiVersion": "nodeboot/v1", "kind": "Node", "files": [file]}).to_string())
    }

    /// It has no cloud-config part, which would replace the `runcmd` and `write_files` of the included one.
    pub fn stub(&self) -> String {
        let path = self.path();
        let Self { source, sha256, key } = self;
        let key = key.as_ref().map(|key| format!("key: {key}\n")).unwrap_or_default();
        format!(
            "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
             --//\nContent-Type: text/x-include-url\n\n#include\nfile://{path}\n\n\
             --//\nContent-Type: text/x-shellscript\n\n\
             #!/usr/bin/nodeboot deliver\nsource: {source}\nsha256: {sha256}\n{key}\n--//--\n"
        )
    }
}
