//! The values of vars that have a source.

use super::{Fetcher, SMALL, Spool, pick};
use crate::base::error::{Error, Result};
use crate::base::parallel::at_once;
use crate::base::problem::Place;
use crate::config::spec::template::fill_source;
use crate::config::spec::{FactSource, Field, File, Located, Opaque, Opened, Resource, Vars, headers};

impl Fetcher {
    /// `file` is `Vars::file`.
    pub fn secret_var(&self, file: &File) -> Result<Opaque> {
        let resource = file.resource().unwrap_or_default();
        let what = format!("{} (from {})", file.path, resource.source);
        let key = file.key.as_ref();
        let stored = self.get(&resource, &NoSpool)?;
        let value = if file.encrypted {
            self.decrypt(&stored, &file.kms.clone().unwrap_or_default(), key, &what, &NoSpool)?
        } else {
            pick(stored, key, &what)?
        };
        let text = String::from_utf8(value.bytes()?).ok().filter(|text| !text.contains('\0'));
        let binary = || Error::failed(format!("{what} is not UTF-8 text, or has a NUL character; make it a file"));
        Ok(Opaque::new(text.ok_or_else(binary)?.trim_start_matches('\u{FEFF}')))
    }

    /// All the secrets among `vars`, whose sources may still name facts.
    pub fn secret_vars(&self, vars: &Vars, facts: &dyn FactSource) -> Result<Opened> {
        let files = Vec::from_iter(vars.names().filter_map(|name| Some((name, vars.file(name)?))));
        let open = |(name, Located { value: file, place }): &(&str, Located<File>)| {
            let source = fill_source(&file.source.clone().or_default(), place, facts)?;
            Ok(((*name).to_owned(), self.secret_var(&File { source: Field::new(source, place), ..file.clone() })?))
        };
        Ok(at_once(&files, open)?.into_iter().collect())
    }

    /// With the values of the secret vars that its headers name.
    pub fn with_header_values(&self, resource: Resource, vars: &Vars, facts: &dyn FactSource) -> Result<Resource> {
        let values = self.secret_vars(&vars.only(headers::secret_vars(&resource.headers)), facts)?;
        let place = Place::whole(resource.source.to_string());
        Ok(Resource { headers: headers::reveal(&resource.headers, &values, &place)?, ..resource })
    }
}

/// A var is never staged on a disk.
struct NoSpool;

impl Spool for NoSpool {
    fn create(&self) -> Result<(std::fs::File, std::path::PathBuf)> {
        Err(Error::failed(format!("it is past the limit of {} KiB for a var's source; make it a file", SMALL >> 10)))
    }
}
