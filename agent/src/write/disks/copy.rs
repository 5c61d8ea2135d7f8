//! Copies a folder onto a disk so that a power cut at any moment loses nothing.
//!
//! The original is never removed, and the copy gets its name only once it is whole and durable.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use super::tool;
use crate::base::error::{Context, Result};
use crate::host::{if_present, sync};

const PARTIAL: &str = ".nodeboot-partial-copy";
const WHOLE: &str = ".nodeboot-whole-copy";
/// mkfs.ext4 makes it.
const LOST: &str = "lost+found";

/// `to` does not exist yet.
pub fn as_new(from: &Path, to: &Path) -> Result<()> {
    let partial = to.with_file_name(PARTIAL);
    let failure = || format!("cannot copy {} to the disk", from.display());
    if_present(fs::remove_dir_all(&partial)).context(failure)?;
    tool::run("cp", &["-a", "--one-file-system", &from.to_string_lossy(), &partial.to_string_lossy()])?;
    let flushed = File::open(&partial).and_then(|copy| Ok(nix::unistd::syncfs(copy)?));
    flushed.and_then(|()| fs::rename(&partial, to)).context(failure)?;
    sync::one(to.parent().unwrap_or(to))
}

/// Gives an empty filesystem, mounted at `top`, the contents, mode and owner of `from`. Whether it did.
pub fn into_empty(from: &Path, top: &Path) -> Result<bool> {
    let whole = top.join(WHOLE);
    if is_empty(top)? {
        as_new(from, &whole)?;
    } else if !whole.is_dir() {
        return Ok(false);
    }
    let unpack = || {
        let model = fs::metadata(from)?;
        chown(top, Some(model.uid()), Some(model.gid()))?;
        fs::set_permissions(top, model.permissions())?;
        contents(&whole)?.iter().try_for_each(|name| fs::rename(whole.join(name), top.join(name)))?;
        fs::remove_dir_all(&whole)
    };
    unpack().context(|| format!("cannot copy {} to the disk", from.display()))?;
    sync::one(top)?;
    Ok(true)
}

pub fn is_empty(folder: &Path) -> Result<bool> {
    Ok(contents(folder).context(|| format!("cannot list {}", folder.display()))?.is_empty())
}

fn contents(folder: &Path) -> io::Result<Vec<OsString>> {
    let names: Vec<_> = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
    Ok(names.into_iter().filter(|name| name != LOST && name != PARTIAL).collect())
}

#[cfg(test)]
mod tests {
    use nodeboot_testkit::Tree;

    use super::*;

    #[test]
    fn a_copy_that_was_cut_at_any_stage_is_finished_and_other_data_is_left_alone() {
        let (partial, whole) = (format!("{PARTIAL}/a"), format!("{WHOLE}/b/c"));
        let copied = [("/a", "1"), ("/b/c", "2")];
        type Files<'a> = &'a [(&'a str, &'a str)];
        let stages: [(Files, Files); 4] = [
            (&[], &copied),
            (&[(&partial, "torn")], &copied),
            (&[("a", "1"), (&whole, "2")], &copied),
            (&[("theirs", "3")], &[("/theirs", "3")]),
        ];
        for (left, expected) in stages {
            let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let [from, top] = folders.each_ref().map(|folder| Tree::at(folder.path()));
            copied.iter().for_each(|(path, text)| drop(from.write(path, text)));
            left.iter().for_each(|(path, text)| drop(top.write(path, text)));

            into_empty(&from.path(""), &top.path("")).unwrap();

            assert_eq!(top.files(), Vec::from_iter(expected.iter().map(|file| file.0)));
            expected.iter().for_each(|(path, text)| assert_eq!(top.read(path), *text));
            assert_eq!(from.files(), ["/a", "/b/c"]);
        }
    }
}
