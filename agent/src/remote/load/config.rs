//! What the command line names: a configuration, and a file of facts.

use std::io::Read;
use std::path::Path;

use super::Input;
use crate::base::document::Document;
use crate::base::error::{Error, Result};
use crate::base::limits::DOCUMENT_BYTES;
use crate::base::problem::{Place, Problem};
use crate::config::spec::{Assignment, Facts, ImageUse, Resource, Scheme, Source};
use crate::config::userdata;
use crate::remote::aws::Aws;
use crate::remote::fetch::Fetcher;

/// User data, or anything that stands in for it, taken apart.
#[derive(Default)]
pub struct ParsedUserData {
    pub inputs: Vec<Input>,
    pub for_cloud_init: Vec<Document>,
    pub warnings: Vec<Problem>,
    pub(super) after_stub: Option<Place>,
    /// As given, before any unwrapping.
    pub size: usize,
}

impl ParsedUserData {
    pub fn unpack(bytes: &[u8], origin: &str, base: Option<&Source>) -> Result<Self> {
        Ok(Self::of(userdata::unpack(bytes, origin)?, bytes.len(), base))
    }

    pub(super) fn of(unpacked: userdata::UserData, size: usize, base: Option<&Source>) -> Self {
        let userdata::UserData { documents, for_cloud_init, warnings, after_stub } = unpacked;
        let inputs = documents.into_iter().map(|document| Input::new(document, base.cloned())).collect();
        Self { inputs, for_cloud_init, warnings, after_stub, size }
    }

    pub fn user_data(aws: &Aws) -> Result<Self> {
        match aws.user_data()? {
            Some(bytes) => Self::unpack(&bytes, "user data", None),
            None => Ok(Self::default()),
        }
    }

    /// cloud-init's parts but for boothooks, which have ended before the agent's unit starts.
    pub fn scripts(&self) -> impl Iterator<Item = &Document> {
        self.for_cloud_init.iter().filter(|part| !part.text.starts_with("#cloud-boothook"))
    }

    /// Whether a script may change the files that the agent generates for kubelet and containerd.
    pub fn edits_settings(&self) -> bool {
        self.for_cloud_init.iter().any(|part| ImageUse::bears_on_settings(&part.text))
    }

    /// From a URL, a path, or `-` for standard input, whose relative sources start from the working directory.
    pub fn open(uri: &str, aws: &Aws) -> Result<Self> {
        let source = Source::new(uri);
        if source.scheme() != Scheme::Relative && !Path::new(uri).exists() {
            let origin = source.to_string();
            let resource = Resource::new(source);
            let usable = resource.source.locate().and_then(|_| resource.check());
            usable.map_err(|why| Error::config(&Place::whole("--config"), why))?;
            return Self::unpack(&Fetcher::new(aws).document(&resource)?, &origin, Some(&resource.source));
        }
        Self::open_local(uri)
    }

    pub fn set(&mut self, assignments: &[Assignment]) {
        if !self.inputs.is_empty() {
            self.inputs.extend(Input::of_assignments(assignments));
        }
    }

    pub fn open_local(uri: &str) -> Result<Self> {
        let (config, _) = Self::open_local_with_bytes(uri)?;
        Ok(config)
    }

    pub fn open_local_with_bytes(uri: &str) -> Result<(Self, Vec<u8>)> {
        let base = std::path::absolute(uri).ok().and_then(|path| Source::from_path(&path));
        let origin = Self::name_of(uri);
        let bytes = read_local(uri, &origin)?;
        Ok((Self::unpack(&bytes, &origin, base.as_ref())?, bytes))
    }

    /// What messages call it.
    pub fn name_of(uri: &str) -> String {
        match uri {
            "-" => "standard input".into(),
            _ if Path::new(uri).exists() => uri.into(),
            // What is not there may be a mistyped URL, with a password in it.
            _ => Source::new(uri).to_string(),
        }
    }
}

pub fn read_facts(path: Option<&str>) -> Result<Option<Facts>> {
    let Some(path) = path else { return Ok(None) };
    let bytes = read_local(path, path)?;
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)).map(Some).map_err(|error| {
        let place = Document::new(path, "").place(error.line(), error.column());
        Error::config(
            &place,
            format!("not a file of facts: {error}; it is JSON, such as {{\"instance\": {{\"id\": \"i-1\"}}}}"),
        )
    })
}

fn read_local(path: &str, origin: &str) -> Result<Vec<u8>> {
    let wrong = |message: String| Error::config(&Place::whole(origin), message);
    let too_large =
        || wrong(format!("it is past the limit of {} MiB; move large contents to a `source`", DOCUMENT_BYTES >> 20));
    let unreadable = |error| wrong(format!("cannot read it: {error}; check the path"));
    let mut bytes = Vec::new();
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let size = usize::try_from(file.metadata().map_err(unreadable)?.len()).ok();
        bytes.reserve_exact(size.filter(|size| *size <= DOCUMENT_BYTES).ok_or_else(too_large)?);
        Box::new(file)
    };
    reader.take(DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > DOCUMENT_BYTES { Err(too_large()) } else { Ok(bytes) }
}
