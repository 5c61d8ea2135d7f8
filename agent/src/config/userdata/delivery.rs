//! How the two parts of a stub for cloud-init's own user data are recognised.

/// Holds what `nodeboot deliver` has fetched, under the object's hash.
pub const FOLDER: &str = "/var/lib/nodeboot/user-data";

/// Whether this is the part that names the object. It is one of cloud-init's scripts, and no document.
pub fn is_call(text: &str) -> bool {
    let line = text.trim_start().lines().next().unwrap_or_default();
    let mut words = line.strip_prefix("#!").unwrap_or_default().split_whitespace();
    words.next().is_some_and(|program| program.ends_with("/nodeboot")) && words.eq(["deliver"])
}

/// The files in `FOLDER` that a text tells cloud-init to include.
pub fn included(text: &str) -> impl Iterator<Item = &str> {
    let is_hash = |name: &str| name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let paths = text.lines().filter_map(|line| line.trim().strip_prefix("file://"));
    paths.filter(move |path| path.rsplit_once('/').is_some_and(|(folder, name)| folder == FOLDER && is_hash(name)))
}
