//! What `show` writes in the place of a secret. No node may take it for the secret itself.

use crate::base::problem::Problems;
use crate::config::yaml::Node;

pub const HIDDEN: &str = "[secret]";
pub const HIDDEN_REFUSAL: &str = "`nodeboot show` wrote [secret] here, in the place of a secret; put it back";

pub fn refuse_hidden(node: &Node, problems: &mut Problems) {
    if node.text().is_some_and(was_hidden) {
        problems.error(&node.place, HIDDEN_REFUSAL);
    }
    let values = node.entries().unwrap_or_default().iter().map(|(_, value)| value);
    for below in values.chain(node.items().unwrap_or_default()) {
        refuse_hidden(below, problems);
    }
}

/// Whether `[secret]` stands where `show` writes it: alone, or as a source, a URL's login, a webhook's path or a value
/// in TOML. Anywhere else it may be the user's own text, such as a header in an INI file.
fn was_hidden(text: &str) -> bool {
    text.match_indices(HIDDEN).any(|(at, _)| {
        let before = text.get(..at).unwrap_or_default();
        let after = text.get(at + HIDDEN.len()..).unwrap_or_default();
        let is_path = before.starts_with("http") && before.ends_with('/') && after.parse::<usize>().is_ok();
        let is_toml = (before.ends_with(" = \"") || before.ends_with(" = [\"")) && after.starts_with('"');
        let is_login = before.ends_with("://") && after.starts_with('@');
        let is_whole_value = after.is_empty() && ["", "data:,"].contains(&before);
        is_path || is_toml || is_login || is_whole_value
    })
}
