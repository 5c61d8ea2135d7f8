//! Reads a tar stream, and refuses any member that could land outside its folder.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read, Write};

use tar::{Archive, Entry, EntryType};

use super::pax::{Attributes, BLOCK};
use super::stream::{self, Meter, Metered};
use crate::base::limits::{ARCHIVE_BYTES, ARCHIVE_MEMBERS};
use crate::config::spec::{Mode, NodePath, Opaque};
use crate::remote::fetch::origin::BUFFER;
use crate::remote::fetch::{Blob, SMALL, Spool};

/// One member's headers, with its long names and extensions.
const HEADER_BYTES: u64 = 1 << 20;
/// Small members stay in memory until they take up this much.
const IN_MEMORY: u64 = 4 << 20;

/// By their paths below the folder, each with a leading `/`. Every parent is among them, as a directory.
pub type Members = BTreeMap<String, Member>;

#[derive(Clone)]
pub enum Member {
    /// `checksum` tells a change without the bytes being read again.
    File {
        contents: Blob,
        mode: Mode,
        checksum: String,
    },
    /// Without a mode, the archive only implies it.
    Directory(Option<Mode>),
    Symlink(String),
    /// To a file among the members.
    HardLink(String),
}

struct MemberReader<'a> {
    strip_components: usize,
    /// Without one, the members are only checked.
    spool: Option<&'a dyn Spool>,
    members: Members,
    hard_link_targets: HashSet<String>,
    bytes: u64,
    in_memory: u64,
    buffer: Vec<u8>,
}

pub fn read(stored: impl Read, strip_components: u32, spool: Option<&dyn Spool>) -> Result<Members, String> {
    let mut reader = MemberReader {
        strip_components: strip_components as usize,
        spool,
        members: Members::new(),
        hard_link_targets: HashSet::new(),
        bytes: 0,
        in_memory: 0,
        buffer: vec![0; BUFFER],
    };
    let (plain, is_gzip) = stream::decompress(stored).map_err(|error| error.to_string())?;
    let meter = Meter::default();
    let mut count = 0;
    let mut archive = Archive::new(Metered(plain, &meter));
    meter.expect_headers(HEADER_BYTES);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        count += 1;
        reader.bytes = reader.bytes.saturating_add(entry.size());
        if reader.bytes > ARCHIVE_BYTES {
            return Err(format!("it unpacks to more than the limit of {} GiB; split it", ARCHIVE_BYTES >> 30));
        }
        let attributes = Attributes::read(&meter.end_headers(entry.size() + HEADER_BYTES));
        let mut attributes = attributes
            .filter(|attributes| attributes.size.is_none_or(|size| size == entry.size()))
            .ok_or("a member's pax attributes cannot be read; make the archive again, with --format=gnu")?;
        let name = attributes.path.take().unwrap_or_else(|| entry.path_bytes().into_owned());
        reader.add(&mut entry, &name, attributes).map_err(|why| {
            let shown: String = String::from_utf8_lossy(&name).chars().take(200).collect();
            format!("its member `{}` {why}", shown.escape_debug())
        })?;
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        meter.expect_headers(HEADER_BYTES);
        if reader.members.len().max(count) > ARCHIVE_MEMBERS {
            return Err(format!("it has more than the limit of {ARCHIVE_MEMBERS} members; split it"));
        }
    }
    let ending = meter.end_headers(ARCHIVE_BYTES - reader.bytes + HEADER_BYTES);
    if count == 0 && ending.is_empty() {
        return Err("it is empty; store the archive again".into());
    }
    // Only gzip's own end, or else tar's block of zeros, shows that nothing is missing.
    if !is_gzip && ending.len() < BLOCK {
        return Err("it is cut short after one of its members; store it again".into());
    }
    if !stream::holds_only_zeros(archive.into_inner()).map_err(damaged)? {
        return Err("it goes on after a block of zeros, so it is damaged, or is two archives; make it again".into());
    }
    if reader.members.is_empty() && count > 0 && strip_components > 0 {
        return Err(format!("`stripComponents: {strip_components}` leaves none of its members; lower it"));
    }
    Ok(reader.members)
}

/// The library's own words may quote the bytes, which may be a secret.
fn damaged(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::QuotaExceeded => {
            "a member's header, or what follows the last, is too long; make it again".into()
        }
        _ => "it is not a tar archive, gzipped or not, or it is damaged or cut short; store it again".into(),
    }
}

impl MemberReader<'_> {
    /// The error is the end of a sentence about the member.
    fn add(&mut self, entry: &mut Entry<impl Read>, name: &[u8], attributes: Attributes) -> Result<(), String> {
        let kind = entry.header().entry_type();
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        if attributes.is_sparse {
            return Err("is a sparse file in the pax format; make the archive without --sparse".into());
        }
        if kind.is_character_special() || kind.is_block_special() || kind.is_fifo() {
            return Err("is a device node or a pipe; leave it out".into());
        }
        let Some(path) = self.path(name)? else { return Ok(()) };
        // Root will own the member, so a setuid or setgid bit that was meant for another owner is dropped.
        let mode = Mode(entry.header().mode().map_err(unreadable)? & 0o777);
        let target = attributes.link_target.unwrap_or_else(|| entry.link_name_bytes().unwrap_or_default().into_owned());
        let member = match kind {
            EntryType::Directory => Member::Directory(Some(mode)),
            // In the oldest tar format, only the final slash marks a directory.
            EntryType::Regular if name.ends_with(b"/") => Member::Directory(Some(mode)),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => self.file(entry, mode)?,
            EntryType::Symlink => {
                let is_usable =
                    |target: &String| (1..4096).contains(&target.len()) && !target.contains(char::is_control);
                Member::Symlink(
                    String::from_utf8(target).ok().filter(is_usable).ok_or("has no usable target; leave it out")?,
                )
            }
            EntryType::Link => {
                let target = self.path(&target).ok().flatten().unwrap_or_default();
                match self.members.get(&target) {
                    // tar stores a file that it was given twice as a link to itself.
                    Some(_) if target == path => return Ok(()),
                    Some(Member::File { .. }) => {
                        self.hard_link_targets.insert(target.clone());
                        Member::HardLink(target)
                    }
                    Some(link @ (Member::HardLink(_) | Member::Symlink(_))) => link.clone(),
                    _ => return Err("is a hard link to something that is not an earlier member; leave it out".into()),
                }
            }
            _ => return Err("is neither a file, a directory nor a link; leave it out".into()),
        };
        self.insert(path, member)
    }

    /// `None` if nothing is left of it. As for tar itself, a leading `.` is a name to strip.
    fn path(&self, name: &[u8]) -> Result<Option<String>, String> {
        let name = str::from_utf8(name).map_err(|_| "has a name that is not UTF-8; rename it")?;
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(
                "would land outside the folder; make the archive without `..` or a leading / in its names".into()
            );
        }
        let kept =
            name.split('/').filter(|part| !part.is_empty()).skip(self.strip_components).filter(|part| *part != ".");
        let path: String = kept.flat_map(|part| ["/", part]).collect();
        if !path.is_empty() && path.parse::<NodePath>().is_err() {
            return Err("has a control character in its name, or too long a name; rename it".into());
        }
        Ok(if path.is_empty() { None } else { Some(path) })
    }

    /// A later member replaces an earlier one, but nothing is ever written through a link.
    fn insert(&mut self, path: String, member: Member) -> Result<(), String> {
        let parents = path.rmatch_indices('/').filter_map(|(end, _)| path.get(..end));
        for parent in parents.filter(|parent| !parent.is_empty()) {
            match self.members.get(parent) {
                Some(Member::Directory(_)) => break,
                Some(_) => {
                    return Err(
                        "lies below a link or a file, and so could land outside the folder; leave one out".into()
                    );
                }
                None => {
                    self.members.insert(parent.into(), Member::Directory(None));
                }
            }
        }
        let is_directory = |member: &Member| matches!(member, Member::Directory(_));
        let earlier = self.members.get(&path);
        if self.hard_link_targets.contains(&path)
            || earlier.is_some_and(|earlier| is_directory(earlier) != is_directory(&member))
        {
            return Err("is in the archive twice, as different things; keep one".into());
        }
        self.members.insert(path, member);
        Ok(())
    }

    fn file(&mut self, entry: &mut Entry<impl Read>, mode: Mode) -> Result<Member, String> {
        let size = entry.size();
        let mut memory = Vec::new();
        let mut crc = flate2::Crc::new();
        let unstaged = |error: &dyn std::fmt::Display| format!("cannot be staged: {error}");
        let is_small = size <= SMALL as u64 && self.in_memory + size <= IN_MEMORY;
        if is_small {
            self.in_memory += size;
        }
        let mut staged = match self.spool {
            Some(spool) if !is_small => Some(spool.create().map_err(|error| unstaged(&error))?),
            _ => None,
        };
        let mut nowhere = io::sink();
        let mut left = size;
        let output: &mut dyn Write = match &mut staged {
            Some((file, _)) => file,
            None if is_small => &mut memory,
            None => &mut nowhere,
        };
        while let count @ 1.. = entry.read(&mut self.buffer).map_err(unreadable)? {
            let bytes = self.buffer.get(..count).unwrap_or_default();
            crc.update(bytes);
            output.write_all(bytes).map_err(|error| unstaged(&error))?;
            left = left.saturating_sub(count as u64);
        }
        if left > 0 {
            return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
        }
        let contents = match staged {
            Some((_, path)) => Blob::Spooled(path),
            None => Blob::Memory(Opaque::new(memory)),
        };
        Ok(Member::File { contents, mode, checksum: format!("{size} bytes, CRC {:08x}", crc.sum()) })
    }
}

fn unreadable(_: io::Error) -> String {
    "is damaged or cut short; store the archive again".into()
}
