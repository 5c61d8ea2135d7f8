//! What cloud-init does with one part, by its type and its first bytes.

use crate::base::document::Document;
use crate::base::problem::Place;
use crate::config::userdata::span::Span;
use crate::config::userdata::{delivery, encoding, mime};
use crate::config::yaml;

const SCRIPT: &str = "text/x-shellscript";
const CONFIG: &str = "text/cloud-config";
const JINJA: &str = "text/jinja2";
const BOOTHOOK: &str = "text/cloud-boothook";
const INCLUDE: &str = "text/x-include-url";
const HANDLER: &str = "text/part-handler";
/// A marker stands before any other that it starts with.
const MARKERS: [(&str, &str); 8] = [
    ("#!", SCRIPT),
    ("#cloud-config-archive", "text/cloud-config-archive"),
    ("#cloud-config-jsonp", "text/cloud-config-jsonp"),
    ("#cloud-config", CONFIG),
    ("#cloud-boothook", BOOTHOOK),
    ("#include", INCLUDE),
    ("#part-handler", HANDLER),
    ("## template: jinja", JINJA),
];
const RUNCMD: &str = "runcmd";
const LISTS: [&str; 7] = [RUNCMD, "bootcmd", "write_files", "packages", "users", "mounts", "ssh_authorized_keys"];

/// A part that cloud-init opens no further.
pub struct Leaf<'a> {
    pub body: &'a Span<'a>,
    pub content_type: &'a str,
    pub name: &'a str,
    /// The body goes through Python's mail library as text, which keeps only ASCII intact.
    pub is_mail: bool,
    pub merges: bool,
}

/// Where a script is saved: the type that names its folder, and its name.
pub type SavedAs = (String, String);

pub struct CloudInitPart {
    pub place: Place,
    pub action: PartAction,
    pub file: Option<SavedAs>,
    pub is_altered: bool,
    pub has_unknown_type: bool,
}

pub enum PartAction {
    /// The end of "cloud-init will not …".
    Skip(String),
    /// In the final stage, by file name.
    Run,
    /// A per-once, per-boot or per-instance script, which comes before all of those.
    RunEarly,
    Configure {
        lists: Vec<&'static str>,
        merges: bool,
    },
    /// Includes what `nodeboot deliver` has fetched.
    IncludeDelivered,
    /// A part handler, which may take parts of any type.
    Handle,
    Other,
}

impl PartAction {
    pub fn has_runcmd(&self) -> bool {
        matches!(self, Self::Configure { lists, .. } if lists.contains(&RUNCMD))
    }

    /// Whether it runs among the scripts that a stub is one of.
    pub fn is_late(&self) -> bool {
        matches!(self, Self::Run) || self.has_runcmd()
    }
}

impl CloudInitPart {
    pub fn skipped(place: Place, why: String) -> Self {
        Self { place, action: PartAction::Skip(why), file: None, is_altered: false, has_unknown_type: false }
    }

    pub fn runcmd_file() -> SavedAs {
        (SCRIPT.into(), RUNCMD.into())
    }

    pub fn new(leaf: &Leaf<'_>) -> Self {
        let skipped = |why: &str| Self::skipped(leaf.body.place(), format!("run this, because {why}"));
        if let Some(why) = leftover_wrapping(leaf.body) {
            return skipped(why);
        }
        let Ok(text) = std::str::from_utf8(&leaf.body.bytes) else {
            return skipped("it is not UTF-8; save it as UTF-8");
        };
        if leaf.is_mail && text.contains(|c| matches!(c, '\u{80}'..='\u{ff}')) {
            return skipped(
                "it has a character such as é or a no-break space, which it cannot save; \
                 keep to ASCII, or give the part `Content-Transfer-Encoding: base64`",
            );
        }
        let is_typed_by_marker = ["", "text/plain", SCRIPT].contains(&leaf.content_type);
        let mut content_type =
            if is_typed_by_marker { type_by_marker(text).unwrap_or(leaf.content_type) } else { leaf.content_type };
        let mut text = text;
        let is_template = content_type == JINJA && type_by_marker(text) == Some(JINJA) && text.starts_with('#');
        if is_template {
            text = text.split_once('\n').unwrap_or_default().1;
            // What follows a template's own statements cannot be known before it is filled.
            let unknown = if text.trim_start().starts_with('{') { BOOTHOOK } else { "" };
            content_type = type_by_marker(text).filter(|found| [SCRIPT, CONFIG].contains(found)).unwrap_or(unknown);
        }
        let is_script = content_type == SCRIPT || is_early(content_type);
        let name = file_name(leaf.name);
        let action = match content_type {
            _ if is_script && name.trim_matches('.').is_empty() => skip("its file name has no letters; rename it"),
            _ if is_script && !text.starts_with("#!") => skip(NO_SHEBANG),
            SCRIPT => PartAction::Run,
            _ if is_script => PartAction::RunEarly,
            CONFIG => configure(text, leaf, is_template),
            BOOTHOOK if !is_template && !boothook(text).starts_with("#!") => skip(NO_SHEBANG),
            INCLUDE if delivery::included(text).next().is_some() => PartAction::IncludeDelivered,
            HANDLER => PartAction::Handle,
            "" | "text/plain" | JINJA => skip(
                "it does not start with a marker that it knows; remove any byte order mark, \
                 and start it with #! or #cloud-config",
            ),
            other if is_known(other) => PartAction::Other,
            other => skip(&format!(
                "it does not know the type `{:.80}`; give the part `Content-Type: {}`",
                other.escape_debug().to_string(),
                type_by_marker(text).unwrap_or(SCRIPT)
            )),
        };
        Self {
            place: leaf.body.place(),
            action,
            file: is_script.then(|| (content_type.into(), name)),
            is_altered: leaf.is_mail && !text.is_ascii(),
            has_unknown_type: !is_script && !is_typed_by_marker && !is_known(content_type),
        }
    }
}

pub const STILL_BASE64: &str = "it is still base64; encode it once less. (From version 23.3, and on Amazon Linux, it \
                                does undo one layer around the whole user data, if that is a single line)";
pub const NO_SHEBANG: &str = "the script's very first bytes are not #!, which only Amazon Linux 2 forgives; \
                          start it with a line such as #!/bin/bash, with no blank line, space or byte order mark before";

fn skip(why: &str) -> PartAction {
    PartAction::Skip(format!("run this, because {why}"))
}

fn is_early(content_type: &str) -> bool {
    matches!(content_type.strip_prefix(SCRIPT), Some("-per-once" | "-per-boot" | "-per-instance"))
}

fn is_known(content_type: &str) -> bool {
    content_type == "text/x-include-once-url" || MARKERS.iter().any(|(_, known)| *known == content_type)
}

fn type_by_marker(text: &str) -> Option<&'static str> {
    let starts = |marker: &str| text.trim_start().get(..marker.len()).is_some_and(|s| s.eq_ignore_ascii_case(marker));
    MARKERS.iter().find(|(marker, _)| starts(marker)).map(|(_, content_type)| *content_type)
}

fn boothook(text: &str) -> &str {
    text.strip_prefix("#cloud-boothook").unwrap_or(text).trim_start()
}

fn file_name(given: &str) -> String {
    given.replace('/', "_").chars().filter(|c| c.is_ascii_alphanumeric() || "_-.()".contains(*c)).collect()
}

/// Why cloud-init cannot read the body, if it has a wrapping that only the agent takes off.
fn leftover_wrapping(body: &Span<'_>) -> Option<&'static str> {
    let mut tidied = body.slice(0..body.bytes.len(), 0);
    tidied.tidy();
    if encoding::is_gzip(&body.bytes) {
        Some("it is still gzipped; compress once, and give a compressed part `Content-Type: application/x-gzip`")
    } else if encoding::undo_base64(&tidied.bytes).is_some() {
        Some(STILL_BASE64)
    } else if mime::has_headers(&tidied.bytes) {
        Some("it is MIME inside a part whose type is not multipart; move its headers up, in place of that part's")
    } else {
        None
    }
}

fn configure(text: &str, leaf: &Leaf<'_>, is_template: bool) -> PartAction {
    // Templates and PyYAML's own tags are beyond the agent's parser.
    let is_beyond_parser = is_template || text.contains("!!");
    let parsed = yaml::parse(&Document::new("", text.replace("\r\n", "\n")));
    let root = parsed.as_ref().ok().and_then(|trees| trees.first()).map(|tree| &tree.root);
    if type_by_marker(text) == Some(SCRIPT) && !text.contains("#cloud-config") {
        return skip(
            "it is a script with the type text/cloud-config; give the part `Content-Type: text/x-shellscript`",
        );
    } else if leaf.is_mail && text.starts_with('\u{feff}') {
        return skip("it starts with a byte order mark; remove that");
    } else if !is_beyond_parser && let Err(problem) = &parsed {
        return skip(&format!("its line {} is not valid YAML; mend that", problem.place.line));
    } else if !is_beyond_parser && root.is_some_and(|root| root.text().is_some()) {
        return skip("a cloud-config must be a YAML map; put commands under `runcmd`");
    }
    let has = |key: &str| match root {
        Some(root) => root.get(key).is_some(),
        None => text.lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':'))),
    };
    PartAction::Configure {
        lists: LISTS.into_iter().filter(|list| has(list)).collect(),
        merges: leaf.merges || has("merge_how") || has("merge_type"),
    }
}
