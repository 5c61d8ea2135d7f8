//! User data that is nobody's: what it probably is, and what to do.
//!
//! Only what looks like a path or a placeholder is quoted. Anything else may be a secret.

use super::{encoding, owner};
use crate::base::document::Document;
use crate::base::problem::{Place, Problem};
use crate::config::yaml;

const PASS_CONTENTS: &str = "In Terraform, write file(PATH), or templatefile(PATH, VARIABLES) for a template; \
                             with the AWS CLI, file://PATH";
const OUR_HEADER: &str = "`apiVersion: nodeboot/v1` and `kind: Node`";

pub fn explain(document: &Document, bytes: &[u8]) -> Problem {
    let whole = Place::whole(document.origin.clone());
    let text = owner::first_content(&document.text).unwrap_or_default().trim_end();
    if let Some(cause) = binary(bytes).map(String::from).or_else(|| reference(text)) {
        return Problem::error(&whole, cause);
    }
    let mut head =
        document.text.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with(['#', '-']));
    if head.any(|line| line == "#cloud-config") {
        let message = "cloud-init needs `#cloud-config` as the very first line; remove the `---` or comment above it";
        return Problem::error(&document.place(1, 1), message);
    }
    unfilled_placeholder(document, text).unwrap_or_else(|| Problem::error(&document.place(1, 1), other_format(text)))
}

/// A placeholder that starts a line or stands for the `apiVersion`. `text` is the document from its first content.
fn unfilled_placeholder(document: &Document, text: &str) -> Option<Problem> {
    let is_suspect = |line: &str| line.starts_with(['$', '%']) || owner::api_version(line).is_some();
    document.text.lines().zip(1..).find_map(|(line, number)| {
        let is_cause = is_suspect(line.trim_start()) && (owner::starts_with_key(text) || text.starts_with(['$', '%']));
        let found = yaml::first_placeholder(line)?;
        if !is_cause || is_butane(text) {
            return None;
        }
        let column = line.split(found).next()?.chars().count() + 1;
        Some(yaml::unfilled(&document.place(number, column), found))
    })
}

/// Warns if a part that its MIME type gives to cloud-init is only the path of a template.
/// Any other path may be a script of one command.
pub fn template_path_warning(document: &Document) -> Option<Problem> {
    let text = document.text.trim();
    let is_template = [".tpl", ".tftpl", ".tmpl", ".yaml", ".yml", ".ign"].iter().any(|end| text.ends_with(end));
    if !is_template {
        return None;
    }
    let cause = reference(text)?;
    Some(Problem::warning(&Place::whole(document.origin.clone()), cause))
}

fn binary(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x1f, 0xef, 0xbf, 0xbd, ..] | [0x1f, 0xc2, 0x8b, ..] | [0x1f, b'?', ..] => Some(
            "this is gzip data that was damaged by being handled as text; pass it as base64 \
             (in Terraform, base64gzip() into user_data_base64)",
        ),
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..] => Some("this is compressed with zstd, xz, bzip2 or zip; use gzip"),
        _ if bytes.contains(&0) => Some("this is binary data, and not gzip; pass a document as UTF-8 text"),
        _ => None,
    }
}

/// One line that names the configuration in place of holding it.
fn reference(text: &str) -> Option<String> {
    let line = text.trim_matches(['"', '\'']);
    if line.len() > 500 || line.contains('\n') {
        return None;
    }
    let shown: String = line.chars().filter(|c| !c.is_control()).collect();
    let has_extension = line.rsplit_once('.').is_some_and(|(stem, end)| {
        !stem.is_empty() && (1..=8).contains(&end.len()) && end.chars().all(|c| c.is_ascii_alphanumeric())
    });
    let is_rooted = ["./", "../", "~/", "/", ".\\", "${path."].iter().any(|start| line.starts_with(start))
        || line.get(1..3).is_some_and(|drive| drive == ":\\" || drive == ":/");
    let is_word = !line.contains(char::is_whitespace) && !line.starts_with(['{', '<', '[']);
    if ["s3://", "https://", "http://"].iter().any(|scheme| line.starts_with(scheme)) {
        Some(format!("this is a URL and not a document; write {OUR_HEADER}, then `include: [{{source: URL}}]`"))
    } else if ["file(", "templatefile(", "filebase64("].iter().any(|call| line.starts_with(call)) {
        Some(format!("this is a Terraform expression that was not evaluated; remove its quotes. {PASS_CONTENTS}"))
    } else if (is_rooted && (is_word || has_extension))
        || (is_word && (has_extension || line.len() < 60 && line.contains('/')))
    {
        Some(format!("`{shown}` looks like the path of a file or template, and not its contents. {PASS_CONTENTS}"))
    } else {
        None
    }
}

fn is_butane(text: &str) -> bool {
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    ["variant:", "storage:", "systemd:", "ignition:"].into_iter().any(has_line) && !has_line("apiVersion")
}

fn other_format(text: &str) -> String {
    let is_json = text.starts_with('{');
    let version = text.lines().find_map(|line| owner::api_version(line.trim_start_matches([' ', '{'])));
    if let Some(version) = version.filter(|version| version.len() <= 80 && !owner::is_our_api(version)) {
        format!(
            "the apiVersion `{}` is not one that nodeboot reads; write nodeboot/v1, or node.eks.aws/v1alpha1 for a NodeConfig",
            version.escape_debug()
        )
    } else if text.starts_with("```") {
        "the document is still in its Markdown fence; remove the ``` lines".into()
    } else if text.starts_with("//") || text.starts_with("/*") {
        "the document starts with a comment that neither JSON nor YAML allows; remove it".into()
    } else if text.starts_with("--") && text.trim_end().ends_with("--") {
        "broken MIME: the top headers are missing; start with `MIME-Version: 1.0` and \
         `Content-Type: multipart/mixed; boundary=\"…\"`"
            .into()
    } else if text.to_lowercase().contains("content-type: multipart/") {
        "broken MIME: something comes before the top headers; remove it".into()
    } else if is_butane(text) {
        "this looks like a Butane or Container Linux config; turn it into Ignition's JSON with butane or ct".into()
    } else if text.starts_with("[settings") {
        "this is Bottlerocket's TOML, which only Bottlerocket reads; use a NodeConfig or a nodeboot document".into()
    } else if text.starts_with("<powershell>") || text.starts_with("<script>") {
        "this is user data for Windows; use a NodeConfig, a nodeboot document or a script that starts with #!".into()
    } else if text.starts_with('"') && text.contains("\\") && !text.contains('\n') {
        "this is a document inside a JSON string; encode it once less (in Terraform, drop a jsonencode())".into()
    } else if version.is_some() {
        "this document starts with something that is neither a key nor a comment; remove it".into()
    } else if is_json {
        format!("this JSON has no `apiVersion`, and no `ignition.version`; for a nodeboot document, add {OUR_HEADER}")
    } else if owner::starts_with_key(text) {
        format!("this YAML has no `apiVersion`; add {OUR_HEADER}, or for cloud-init a first line `#cloud-config`")
    } else if text.len() >= 24 && !text.contains(' ') && encoding::is_base64_alphabet(text.as_bytes()) {
        "this looks like base64, but is damaged or does not hold text or gzip; encode the document again".into()
    } else {
        format!(
            "this is not a document that nodeboot or cloud-init reads; start a script with #!, \
             a cloud-config with #cloud-config, and a nodeboot document with {OUR_HEADER}"
        )
    }
}
