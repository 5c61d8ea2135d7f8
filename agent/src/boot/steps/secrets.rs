//! Gathers the secrets that are to be masked: those that this run fetches, and those that earlier ones delivered.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use crate::base::error::Result;
use crate::boot::report::Redactor;
use crate::boot::state::{State, StoredStartup};
use crate::config::spec::{Extent, File, NodePath, Timeout, is_secret_variable};
use crate::desired::given::Documents;
use crate::desired::model::{Author, Contents, Desired, Kind, Startup};
use crate::desired::resolve::{self, Means, Merged, Opening};
use crate::host::{Root, Staging};
use crate::remote::aws::Aws;
use crate::remote::fetch::Blob;
use crate::write::manifest::Manifest;

/// The boot can do without the answer.
const REFETCH: Timeout = Timeout(Duration::from_secs(10));

#[derive(Default)]
pub struct Secrets {
    pub redactor: Redactor,
    /// Why commands' output cannot be shown.
    pub withheld: Option<String>,
    /// For each secret's path, whether its contents have been seen.
    is_known: BTreeMap<String, bool>,
}

impl Secrets {
    /// From the disk, so that a run that has decrypted nothing masks them too.
    pub fn learn(&mut self, root: &Root, manifest: &Manifest, startup: &Startup) {
        startup.secrets().for_each(|secret| self.redactor.add(secret.into()));
        for (path, record) in manifest.secrets().filter(|(_, record)| !record.is_directory()) {
            let file = root.resolve(path).ok().filter(|resolved| resolved.is_file());
            self.note(path, record.author, file.map(Blob::Spooled).as_ref());
        }
    }

    pub fn learn_fetched(&mut self, desired: &Desired) {
        desired.startup.opened.iter().for_each(|value| self.redactor.add(value.expose().into()));
        for item in desired.items.iter().filter(|item| item.is_secret) {
            if let Kind::File(Contents::Whole(blob)) = &item.kind {
                self.note(item.path.as_str(), item.author, Some(blob));
            }
        }
    }

    /// After a failure, which may have come before any of the state was read.
    pub fn learn_earlier(&mut self, root: &Root, known: &Startup) {
        known.secrets().for_each(|secret| self.redactor.add(secret.into()));
        let startup = match State::read(root) {
            Ok(Some(State { startup: StoredStartup::Plain(startup), .. })) => *startup,
            _ => Startup::default(),
        };
        self.learn(root, &Manifest::read(root).unwrap_or_default(), &startup);
    }

    /// Before commands run. A secret that an earlier run's hook has moved can be known only by fetching it again.
    /// Those under /run count only once this boot `has_files`.
    pub fn recall_moved(&mut self, root: &Root, aws: &Aws, has_files: bool) {
        let counts = |path: &str| has_files || !NodePath::trusted(path).is_volatile();
        let moved = self.is_known.iter().find(|(path, is_known)| !**is_known && counts(path));
        let Some(path) = moved.map(|(path, _)| path.clone()).filter(|_| self.withheld.is_none()) else { return };
        match self.refetch(root, aws) {
            Ok(()) => self.is_known.values_mut().for_each(|is_known| *is_known = true),
            Err(error) => {
                let why = format!("the secret {path} has been moved or removed, and so cannot be masked");
                tracing::warn!("commands' output is withheld: {why}. Fetching it again failed: {error}");
                self.withheld = Some(why);
            }
        }
    }

    fn refetch(&mut self, root: &Root, aws: &Aws) -> Result<()> {
        let aws = Aws::on_node(aws.given_facts().cloned(), Some(REFETCH));
        let documents = Documents::of_node(&State::read(root)?.unwrap_or_default(), None, &aws, root)?;
        let merged = Merged::load(&documents, &aws, &aws, &mut Startup::default())?;
        let spec = merged.check(Extent::Whole, root, &aws)?.spec;
        let (aws, staging) = (aws.with(&spec.network)?, Staging::new(root)?);
        // `decrypt` makes a plaintext from the file of that name with `.enc`.
        let is_moved = |path: &str| {
            [path, path.trim_end_matches(".enc")].iter().any(|own| self.is_known.get(*own) == Some(&false))
        };
        let holds_moved = |folder: &NodePath| {
            self.is_known.iter().any(|(path, is_known)| !is_known && path.starts_with(&format!("{folder}/")))
        };
        let opening = |file: &File| {
            if is_moved(file.path.as_str()) || (file.is_archive() && holds_moved(&file.path)) {
                Opening::Whole
            } else {
                Opening::Not
            }
        };
        let spool = |path: &NodePath, _| staging.spool(path);
        let means = Means { aws: &aws, facts: &aws, spool: &spool, opening: &opening, is_workstation: false };
        let desired = resolve::desired(&spec, &means, root)?;
        self.learn_fetched(&desired);
        Ok(())
    }

    fn note(&mut self, path: &str, author: Author, contents: Option<&Blob>) {
        *self.is_known.entry(path.into()).or_default() |= contents.is_some();
        // What the agent cannot read, its hooks cannot print.
        let Some(bytes) = contents.and_then(|blob| ends(blob).ok()) else { return };
        match author {
            // The rest of a generated file is what explains a failure.
            Author::Agent => String::from_utf8_lossy(&bytes).lines().filter_map(secret_in).for_each(|secret| {
                self.redactor.add(secret.into());
            }),
            _ => self.redactor.add(bytes),
        }
    }
}

/// All of it, or as much of its start and its end as can be searched for.
fn ends(blob: &Blob) -> io::Result<Vec<u8>> {
    let (half, mut bytes) = (Redactor::SEARCHED_BYTES / 2, Vec::new());
    match blob {
        Blob::Memory(whole) => bytes.extend(whole.expose()),
        Blob::Spooled(path) => {
            let mut file = std::fs::File::open(path)?;
            file.by_ref().take(half).read_to_end(&mut bytes)?;
            let end = file.metadata()?.len().saturating_sub(half).max(half);
            io::Seek::seek(&mut file, io::SeekFrom::Start(end))?;
            file.take(half).read_to_end(&mut bytes)?;
        }
    }
    Ok(bytes)
}

/// In a line of a unit or of TOML: the value of a setting with a secret's name, or else a URL's password.
fn secret_in(line: &str) -> Option<String> {
    let variable = line.split_once("Environment=\"").map(|(_, variable)| variable.replace("%%", "%"));
    let (name, value) = variable.as_deref().unwrap_or(line).split_once('=')?;
    let password = || Some(value.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1);
    let secret =
        if is_secret_variable(name.trim()) { Some(value.trim().trim_matches(['"', '\''])) } else { password() };
    secret.map(Into::into)
}
