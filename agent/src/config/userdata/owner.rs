//! Whose a part is, by its content. The text is not parsed, so a document with a syntax error still has an owner.

/// How cloud-init's formats start, in any letter case.
const CLOUD_INIT_MARKERS: [&str; 6] =
    ["#!", "#cloud-config", "#cloud-boothook", "#include", "#part-handler", "#upstart-job"];

pub enum UserDataOwner {
    Nodeboot,
    CloudInit,
    /// Only blank lines and comments.
    Empty,
    Nobody,
}

/// What a part's MIME type says. It matters only when the content does not tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// No type, a general one, or one of ours.
    Neutral,
    /// One that cloud-init, or a part handler in it, acts on.
    Foreign,
}

impl Label {
    pub fn of(content_type: &str) -> Self {
        const NEUTRAL: [&str; 8] =
            ["text/plain", "octet-stream", "gzip", "yaml", "json", "nodeboot", "ignition", "node.eks"];
        let is_neutral = content_type.is_empty() || NEUTRAL.iter().any(|word| content_type.contains(word));
        if is_neutral && !content_type.contains("cloud-config") { Self::Neutral } else { Self::Foreign }
    }
}

pub fn of(text: &str, label: Label) -> UserDataOwner {
    let text = text.trim_start();
    let start: String = text.chars().take_while(|c| *c != '\n').take(200).flat_map(char::to_lowercase).collect();
    let names_nodeboot = |word: &str| word.rsplit('/').next() == Some("nodeboot");
    if start.strip_prefix("#!").is_some_and(|command| command.split_whitespace().take(2).any(names_nodeboot)) {
        return if super::delivery::is_call(text) { UserDataOwner::CloudInit } else { UserDataOwner::Nodeboot };
    }
    let is_jinja = start.starts_with("##") && start.replace(' ', "").starts_with("##template:jinja");
    if is_jinja || CLOUD_INIT_MARKERS.iter().any(|marker| start.starts_with(marker)) {
        return UserDataOwner::CloudInit;
    }
    let Some(first) = first_content(text) else { return UserDataOwner::Empty };
    let is_ours = if first.starts_with('{') {
        is_ignition(first) || api_versions_in_braces(first).any(is_our_api)
    } else if label == Label::Foreign {
        // Indented lines do not count: a script or a cloud-config may only be writing one of our documents.
        starts_with_key(first) && text.lines().filter_map(api_version).any(is_our_api)
    } else {
        starts_with_key(first) && text.lines().map(str::trim_start).filter_map(api_version).any(is_our_api)
    };
    if is_ours { UserDataOwner::Nodeboot } else { UserDataOwner::Nobody }
}

/// The text from its first line that is not blank, a comment or a YAML marker.
pub fn first_content(mut text: &str) -> Option<&str> {
    loop {
        text = text.trim_start();
        if text.starts_with('#') || text.starts_with("%YAML") {
            text = text.split_once('\n')?.1;
        } else if let Some(rest) = text.strip_prefix("---").filter(|rest| rest.starts_with(char::is_whitespace)) {
            text = rest;
        } else {
            return if text.is_empty() { None } else { Some(text) };
        }
    }
}

pub fn starts_with_key(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "\"'_-.".contains(c));
    rest.len() < text.len() && rest.trim_start_matches(' ').starts_with(':')
}

/// The value, if `text` starts with that key.
pub fn api_version(text: &str) -> Option<&str> {
    const KEY: &str = "apiVersion";
    let (key, rest) = text.trim_start_matches(['"', '\'']).split_at_checked(KEY.len())?;
    if !key.eq_ignore_ascii_case(KEY) {
        return None;
    }
    let value = rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?;
    value.trim_start().trim_start_matches(['"', '\'']).split(|c: char| c.is_whitespace() || "\"',".contains(c)).next()
}

fn api_versions_in_braces(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("apiVersion").filter_map(|(start, _)| {
        let (before, rest) = text.split_at_checked(start)?;
        let is_key = before.trim_end_matches(['"', '\'']).trim_end().ends_with(['{', ',']);
        if !is_key {
            return None;
        }
        // Bounded, or a text that is all keys would be read once for each.
        api_version(rest.get(..rest.floor_char_boundary(200))?)
    })
}

pub fn is_our_api(version: &str) -> bool {
    let version = version.to_lowercase();
    version.contains("nodeboot") || version.contains("node.eks.aws")
}

fn is_ignition(text: &str) -> bool {
    let is_at =
        |at: usize, key: &str| text.get(at..at + key.len()).is_some_and(|found| found.eq_ignore_ascii_case(key));
    text.match_indices('"').any(|(at, _)| is_at(at, "\"ignition\"") || is_at(at, "\"ignitionVersion\""))
}
