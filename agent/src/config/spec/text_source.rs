//! A unit, a drop-in and a hook may each name a `source` in place of their text. It is fetched as a file's is.

use super::file::File;

pub trait TextSource {
    /// `file`, with the entry's source. `None` for an entry that has none.
    fn with_source(&self, file: File) -> Option<File>;

    fn set_source(&mut self, file: File);

    /// `text_field` is the field that `source` stands in for. The error is the end of a sentence about the entry.
    fn check_source(&self, text_field: &str, has_text: bool) -> Result<(), String>;
}

macro_rules! text_source {
    ($($entry:ty),*) => {$(
        impl TextSource for $entry {
            fn with_source(&self, file: File) -> Option<File> {
                self.source.get()?;
                Some(File {
                    content: None,
                    source: self.source.clone(),
                    sha256: self.sha256.clone(),
                    sealed: self.sealed,
                    is_beside_document: self.is_beside_document,
                    ..file
                })
            }

            fn set_source(&mut self, file: File) {
                self.source = file.source;
                self.sha256 = file.sha256;
                self.sealed = file.sealed;
                self.is_beside_document = file.is_beside_document;
            }

            fn check_source(&self, text_field: &str, has_text: bool) -> Result<(), String> {
                match self.source.get() {
                    Some(_) if has_text => Err(format!("has both `{text_field}` and `source`; keep one")),
                    None if self.sha256.is_some() || self.sealed => {
                        Err("has `sha256` or `sealed`, which go only with `source`; remove them".into())
                    }
                    _ => Ok(()),
                }
            }
        }
    )*};
}

pub(super) use text_source;
