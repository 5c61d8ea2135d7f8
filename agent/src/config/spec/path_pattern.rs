//! The patterns of `restartOn`, `reloadOn` and `onChange`, and those of an archive's `only`.

use std::collections::BTreeSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In a pattern, `*` stays within one name.
pub const WITHIN_NAMES: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

/// An absolute path, in which `*`, `**`, `?` and `[…]` may stand. A folder covers what is in it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct PathPattern(String);

impl PathPattern {
    /// `field` is the list that has them, for the error.
    pub fn check_all(patterns: &[Self], field: &str) -> Result<(), String> {
        for pattern in patterns {
            let shown = pattern.0.escape_debug();
            if !pattern.0.starts_with('/') || pattern.0.split('/').any(|name| name == "..") {
                return Err(format!("`{shown}` in {field} is not an absolute path; start it with /, and use no .."));
            }
            if let Err(error) = Pattern::new(&pattern.plain()) {
                return Err(format!("`{shown}` in {field} is not a pattern: {}", error.msg));
            }
        }
        Ok(())
    }

    /// The first of `paths` that it covers.
    pub fn first_of<'a>(&self, paths: &'a BTreeSet<String>) -> Option<&'a String> {
        let plain = self.plain();
        let pattern = Pattern::new(&plain).ok()?;
        // Only a path that begins with the text before the first wildcard can match.
        let start = plain.split(['*', '?', '[']).next()?;
        let mut candidates = paths.range(start.to_owned()..).take_while(|path| path.starts_with(start));
        candidates
            .find(|path| Path::new(path).ancestors().any(|ancestor| pattern.matches_path_with(ancestor, WITHIN_NAMES)))
    }

    /// As a node's paths are written: with no doubled or final slash.
    fn plain(&self) -> String {
        let names = Vec::from_iter(self.0.split('/').filter(|name| !["", "."].contains(name)));
        format!("/{}", names.join("/"))
    }
}

/// An item of `only`, for paths that start with `/` at the archive's folder.
pub fn member_pattern(name: &str) -> Result<Pattern, String> {
    let shown = name.escape_debug();
    let plain = PathPattern(name.into()).plain();
    if plain == "/" || name.starts_with('/') || name.split('/').any(|part| part == "..") {
        return Err(format!("`{shown}` in `only` is not a member's path; write one such as bin/tool, with no .."));
    }
    Pattern::new(&plain).map_err(|error| format!("`{shown}` in `only` is not a pattern: {}", error.msg))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_matches_and_what_is_in_that() {
        let paths = BTreeSet::from(["/etc/app/conf.d/a.conf".to_owned()]);
        let covers = |pattern: &str| PathPattern(pattern.into()).first_of(&paths).is_some();
        for pattern in ["/", "/etc/app", "/etc//app/", "/etc/app/*", "/etc/app/**", "/etc/**/*.conf", "/etc/a?p/conf.d"]
        {
            assert!(covers(pattern), "{pattern}");
        }
        for pattern in ["/etc/ap", "/etc/*.conf", "/etc/app/*.conf", "/etc/App", "/etc/app/conf.d/a.conf/more"] {
            assert!(!covers(pattern), "{pattern}");
        }
    }
}
