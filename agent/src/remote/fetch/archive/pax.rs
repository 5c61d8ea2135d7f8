//! A member's pax attributes. The tar library splits them at line breaks, which a value may hold.

use tar::Header;

pub const BLOCK: usize = 512;

#[derive(Default)]
pub struct Attributes {
    pub path: Option<Vec<u8>>,
    pub link_target: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub is_sparse: bool,
}

impl Attributes {
    /// `headers` is all that stands between two members' contents. `None` if it is damaged.
    pub fn read(headers: &[u8]) -> Option<Self> {
        let padding = headers.len() % BLOCK;
        let mut rest = headers.get(padding..)?;
        loop {
            let (header, after) = rest.split_at_checked(BLOCK)?;
            let header = Header::from_byte_slice(header);
            let kind = header.entry_type();
            if !(kind.is_pax_local_extensions() || kind.is_gnu_longname() || kind.is_gnu_longlink()) {
                return Some(Self::default());
            }
            let size = usize::try_from(header.entry_size().ok()?).ok()?;
            if kind.is_pax_local_extensions() {
                return Self::of_records(after.get(..size)?);
            }
            rest = after.get(size.checked_next_multiple_of(BLOCK)?..)?;
        }
    }

    /// Each is `LENGTH KEY=VALUE` and a line break, and its length counts all of it.
    fn of_records(mut records: &[u8]) -> Option<Self> {
        let mut found = Self::default();
        while records.first().is_some_and(|byte| *byte != 0) {
            let digits = records.iter().position(|byte| *byte == b' ')?;
            let length = str::from_utf8(records.get(..digits)?).ok()?.parse().ok()?;
            let (record, rest) = records.split_at_checked(length)?;
            let mut halves = record.get(digits + 1..)?.strip_suffix(b"\n")?.splitn(2, |byte| *byte == b'=');
            match (halves.next()?, halves.next()?) {
                (b"path", value) => found.path = Some(value.into()),
                (b"linkpath", value) => found.link_target = Some(value.into()),
                (b"size", value) => found.size = Some(str::from_utf8(value).ok()?.parse().ok()?),
                (key, _) => found.is_sparse |= key.starts_with(b"GNU.sparse"),
            }
            records = rest;
        }
        Some(found)
    }
}
