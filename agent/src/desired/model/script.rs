//! Gives a hook the script that its `source` names.

use super::startup::Startup;
use crate::base::error::{Error, Result};
use crate::base::limits::DOCUMENT_BYTES;
use crate::base::problem::Place;
use crate::config::spec::{File, check_command};
use crate::remote::fetch::Blob;

impl Startup {
    /// `file` is one of `Hooks::scripts`, and `fetched` its bytes.
    pub(super) fn give_script(&mut self, file: &File, place: &Place, fetched: &Blob) -> Result<()> {
        let Some(hook) = self.hooks_mut().find(|hook| hook.awaited_script.as_ref() == Some(&file.path)) else {
            return Ok(());
        };
        let origin = file.source.get().map(|source| source.origin()).unwrap_or_default();
        let wrong = |why: &str| Error::config(place, format!("the hook `{}`, from {origin}, {why}", hook.name));
        let advice = "deliver a program under `files`, and `run` it";
        if fetched.size()? > DOCUMENT_BYTES as u64 {
            return Err(wrong(&format!("is past the limit of {} MiB; {advice}", DOCUMENT_BYTES >> 20)));
        }
        let text = String::from_utf8(fetched.bytes()?).map_err(|_| wrong(&format!("is not UTF-8 text; {advice}")))?;
        let script = text.trim_start_matches('\u{FEFF}');
        if script.trim().is_empty() {
            return Err(wrong("is empty; store its script again"));
        }
        check_command(script, hook.interpreter.as_deref()).map_err(wrong)?;
        hook.script = script.into();
        hook.awaited_script = None;
        Ok(())
    }
}
