//! What is to happen at one path.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Context, Result};
use crate::config::spec::Mode;
use crate::desired::model::{Author, Contents, Item, Kind};
use crate::host::{FileAttributes, Ids, Root, is_small_and_public};
use crate::remote::fetch::Blob;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Keep,
    Remove,
    /// An edit stands in the way.
    Conflict,
    /// What is there could not be compared.
    Unknown,
}

pub struct Change<'a> {
    pub path: String,
    /// `None` for what no entry asks for.
    pub item: Option<&'a Item>,
    pub author: Author,
    pub action: Action,
    /// Where the path really is.
    pub target: PathBuf,
    /// The nearest directory above the target that exists, and stays.
    pub anchor: Arc<Path>,
    pub found: Option<Box<ExistingPath>>,
    /// What takes the place of what is found. Without it, at most the mode and the owner change.
    pub put: Option<Kind>,
    pub mode: Option<Mode>,
    pub ids: Ids,
    pub has_new_owner: bool,
    /// What is found holds a secret of the agent's.
    pub was_secret: bool,
}

pub struct ExistingPath {
    /// Not the target, if it is yet to come there with a user's home.
    pub at: PathBuf,
    pub metadata: Metadata,
}

impl<'a> Change<'a> {
    pub(super) fn of(item: &'a Item) -> Self {
        Self { item: Some(item), ..Self::unplaced(item.path.as_str(), item.author) }
    }

    pub(super) fn unplaced(path: &str, author: Author) -> Self {
        Self {
            path: path.into(),
            item: None,
            author,
            action: Action::Unknown,
            target: PathBuf::new(),
            anchor: Path::new("").into(),
            found: None,
            put: None,
            mode: None,
            ids: Ids::default(),
            has_new_owner: false,
            was_secret: false,
        }
    }

    /// At a path that no entry names.
    pub(super) fn at(root: &Root, path: &str, author: Author) -> Result<Self> {
        let target = root.resolve_entry(path)?;
        let anchor = anchor_of(root, &target);
        let found = ExistingPath::at(root, &target)?;
        Ok(Self { target, anchor, found, ..Self::unplaced(path, author) })
    }

    /// One of the agent's own files, for root alone.
    pub fn of_record(root: &Root, path: &str, contents: Blob) -> Result<Self> {
        let mut change = Self { mode: Some(Mode(0o600)), ..Self::at(root, path, Author::Internal)? };
        change.replace(Kind::File(Contents::Whole(contents)));
        Ok(change)
    }

    pub(super) fn replace(&mut self, put: Kind) {
        self.action = match (&put, &self.found) {
            (Kind::Absent, _) => Action::Remove,
            (_, None) => Action::Create,
            _ => Action::Update,
        };
        self.put = Some(put);
    }

    /// With a file or a symbolic link, as it is.
    pub(super) fn replace_with_copy(&mut self, of: &ExistingPath) -> Result<()> {
        let copy =
            if of.metadata.is_symlink() { Kind::Symlink(of.link()?) } else { Kind::File(Contents::Whole(of.blob())) };
        self.replace(copy);
        self.mode = of.metadata.is_file().then_some(of.attributes().mode);
        self.ids = of.ids();
        Ok(())
    }

    pub fn is_shown(&self) -> bool {
        self.author != Author::Internal
    }

    pub fn sets_attributes_in_place(&self) -> bool {
        self.put.is_none() && self.action == Action::Update
    }
}

impl ExistingPath {
    pub(super) fn at(root: &Root, resolved: &Path) -> Result<Option<Box<Self>>> {
        Ok(root.inspect(resolved)?.map(|metadata| Self { at: resolved.into(), metadata }.into()))
    }

    pub fn attributes(&self) -> FileAttributes {
        FileAttributes::of(&self.metadata)
    }

    pub fn blob(&self) -> Blob {
        Blob::Spooled(self.at.clone())
    }

    pub fn link(&self) -> Result<String> {
        let target = fs::read_link(&self.at).context(|| format!("cannot read the link {}", self.at.display()))?;
        Ok(target.to_string_lossy().into())
    }

    pub(super) fn ids(&self) -> Ids {
        Ids::for_copy_of(self.attributes())
    }

    pub fn may_be_copied(&self) -> bool {
        self.metadata.is_symlink() || is_small_and_public(&self.metadata)
    }
}

pub(super) fn anchor_of(root: &Root, target: &Path) -> Arc<Path> {
    target.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(root.path()).into()
}
