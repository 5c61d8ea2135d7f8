//! Gathers the secrets that are to be masked: those that this run fetches, and those that earlier ones delivered.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::time::Duration;

use crate::base::error::Result;
use crate::boot::report::Redactor;
use crate::boot::report::listeners::Mask;
use crate::boot::reread::Reread;
use crate::boot::state::{State, read_manifest};
use crate::config::spec::{File, NodePath, Opaque, Timeout, is_secret_name, marks, password_in};
use crate::config::userdata::delivery;
use crate::desired::kube::ENVIRONMENT_FILE;
use crate::desired::model::{Author, Contents, Desired, Kind};
use crate::desired::resolve;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::fetch::Blob;
use crate::write::manifest::Manifest;

/// Short, since the boot can go on without a secret that it fetches only to mask it.
const REFETCH_TIMEOUT: Timeout = Timeout(Duration::from_secs(10));

#[derive(Default)]
pub struct Secrets {
    pub redactor: Redactor,
    /// Why commands' output cannot be shown.
    pub withheld: Option<String>,
    /// For each secret's path, whether its contents have been seen.
    is_known: BTreeMap<String, bool>,
}

impl Secrets {
    /// All that can be learnt from the disk, and `settings`.
    pub fn of_node(root: &Root, settings: Vec<String>) -> Self {
        let mut secrets = Self::default();
        secrets.learn_earlier(root, settings);
        secrets
    }

    /// For what leaves the node. cloud-init may have logged any part of a packed cloud-config, so that is masked too.
    pub fn mask(&self, root: &Root) -> Mask {
        let names = root.list(delivery::FOLDER).unwrap_or_default().into_iter();
        let packed = names.filter_map(|name| root.read(&format!("{}/{name}", delivery::FOLDER)).ok()?);
        let packed = Vec::from_iter(packed.map(Opaque::new));
        // One under /run that is not there has not been written in this boot.
        let is_lost = |(path, is_known): (&String, &bool)| !is_known && !NodePath::trusted(path).is_volatile();
        let is_complete = self.withheld.is_none() && !self.is_known.iter().any(is_lost);
        Mask { redactor: self.redactor.and(packed.iter()), is_complete }
    }

    /// From the disk, so that a run that has decrypted nothing masks them too.
    pub fn learn(&mut self, root: &Root, manifest: &Manifest, settings: impl IntoIterator<Item = String>) {
        settings.into_iter().for_each(|secret| self.redactor.add(secret.into()));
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
    pub fn learn_earlier(&mut self, root: &Root, settings: Vec<String>) {
        let stored = State::read(root).ok().flatten().and_then(|state| state.applied.startup).unwrap_or_default();
        self.learn(root, &read_manifest(root).unwrap_or_default(), settings.into_iter().chain(stored.secrets()));
    }

    /// Before commands run. A secret that an earlier run's hook has moved can be known only by fetching it again.
    /// Those under /run count only once this boot `has_files`.
    pub fn recall_moved(&mut self, root: &Root, aws: &Aws, has_files: bool) {
        if self.withheld.is_some() {
            return;
        }
        let counts = |path: &str| has_files || !NodePath::trusted(path).is_volatile();
        let moved = self.is_known.iter().find(|(path, is_known)| !**is_known && counts(path));
        let Some(path) = moved.map(|(path, _)| path.clone()) else { return };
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
        let aws = Aws::on_node(aws.given_facts().cloned(), Some(REFETCH_TIMEOUT));
        let state = State::read(root)?.unwrap_or_default();
        let unknown = self.is_known.iter().filter(|(_, is_known)| !**is_known);
        let moved: BTreeSet<String> = unknown.map(|(path, _)| path.clone()).collect();
        // `decrypt` makes a plaintext from the file of that name with `.enc`.
        let is_moved = |path: &str| moved.contains(path) || moved.contains(path.trim_end_matches(".enc"));
        let holds_moved =
            |folder: &NodePath| moved.iter().any(|path| path.starts_with(&format!("{}/", folder.as_prefix())));
        let is_needed = |file: &File| is_moved(file.path.as_str()) || (file.is_archive() && holds_moved(&file.path));
        Reread::load(&state, &aws, root)?.open_in_memory(is_needed, |spec, means| {
            self.learn_fetched(&resolve::desired(spec, means, root)?);
            Ok(())
        })
    }

    fn note(&mut self, path: &str, author: Author, contents: Option<&Blob>) {
        *self.is_known.entry(path.into()).or_default() |= contents.is_some();
        // What the agent cannot read, its hooks cannot print.
        let Some(bytes) = contents.and_then(|blob| searchable_bytes(blob).ok()) else { return };
        if author != Author::Agent {
            self.redactor.add(bytes);
            return;
        }
        // Of a generated file only the secret values are masked, since the rest may explain a failure.
        let text = String::from_utf8_lossy(&bytes);
        let secrets: Vec<String> = if path.ends_with(ENVIRONMENT_FILE) {
            marks::variables_in(&text).iter().map(|value| password_in(value).unwrap_or(value).into()).collect()
        } else {
            text.lines().filter_map(secret_in).collect()
        };
        secrets.into_iter().for_each(|secret| self.redactor.add(secret.into()));
    }
}

/// All of it, or as much of its start and its end as can be searched for.
fn searchable_bytes(blob: &Blob) -> io::Result<Vec<u8>> {
    let half = Redactor::SEARCHED_BYTES / 2;
    let mut bytes = Vec::new();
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
    let value = value.trim().trim_matches(['"', '\'']);
    let secret = if is_secret_name(name.trim()) { Some(value) } else { password_in(value) };
    secret.map(unescape_backslashes)
}

/// A doubled backslash becomes one, and a single one goes.
fn unescape_backslashes(escaped: &str) -> String {
    let pieces: Vec<_> = escaped.split(r"\\").map(|piece| piece.replace('\\', "")).collect();
    pieces.join("\\")
}
