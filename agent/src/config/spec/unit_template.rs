//! Fills values into a unit. systemd reads each kind of setting in its own way, so what a value may hold depends on its line.

use super::template::{self, Slot};
use super::vars::Scope;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;

/// Programs that take a script as the word after `-c`, less any version at the end of their names.
const SHELLS: [&str; 12] =
    ["sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "su", "runuser", "flock", "script", "python"];
/// Programs that take a script as the word after `-e`.
const OTHER_INTERPRETERS: [&str; 3] = ["perl", "ruby", "node"];
/// With letters and digits, what a shell takes as plain text, in quotes or not.
const PLAIN_IN_A_SCRIPT: &str = "_.,:/@%+=-";

/// How the names end of the settings whose value is a list of words.
const LIST_ENDINGS: [&str; 14] = [
    "Wants",
    "Requires",
    "Requisite",
    "By",
    "Before",
    "After",
    "To",
    "From",
    "Of",
    "For",
    "Paths",
    "Groups",
    "Capabilities",
    "Environment",
];
const OTHER_LISTS: [&str; 21] = [
    "Alias",
    "Also",
    "CacheDirectory",
    "CapabilityBoundingSet",
    "ConfigurationDirectory",
    "Conflicts",
    "DeviceAllow",
    "Documentation",
    "IPAddressAllow",
    "IPAddressDeny",
    "LogsDirectory",
    "OnFailure",
    "OnSuccess",
    "RestrictAddressFamilies",
    "RuntimeDirectory",
    "Sockets",
    "StateDirectory",
    "Symlinks",
    "SystemCallFilter",
    "TemporaryFileSystem",
    "Upholds",
];

pub fn fill_unit(text: &str, place: &Place, scope: &Scope<'_>) -> Result<String> {
    let mut filled = String::new();
    // The setting at hand, as far as earlier lines have it.
    let mut earlier = String::new();
    for line in text.split_inclusive('\n') {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let start = if earlier.is_empty() { line } else { &earlier };
        let setting = if is_comment { "" } else { start.split_once('=').map_or("", |(name, _)| name.trim()) };
        if let Some(name) = template::vars_in(line).find(|name| scope.vars.secret(name).is_some())
            && !setting.is_empty()
        {
            return Err(Error::config(place, secret_refusal(&name)));
        }
        let filled_line =
            template::fill_escaped(line, place, scope, &|value, slot| escape(value, setting, &earlier, slot))?;
        filled += &filled_line;
        template::check_size(filled.len()).map_err(|why| Error::config(place, why))?;
        match filled_line.trim_end().strip_suffix('\\') {
            _ if is_comment => {}
            Some(continued) => earlier.extend([continued, " "]),
            None => earlier.clear(),
        }
    }
    Ok(filled)
}

fn secret_refusal(name: &str) -> String {
    format!(
        "the var `{name}` is a secret, and `systemctl show` gives a unit's settings to every user; \
         fill it into a file with `template: true`, and name that file in EnvironmentFile= or LoadCredential="
    )
}

fn escape(value: &str, setting: &str, earlier: &str, slot: &Slot<'_>) -> Result<String, String> {
    let is_command =
        ["ExecStart", "ExecStop", "ExecReload", "ExecCondition"].iter().any(|start| setting.starts_with(start));
    let has_quoting = is_command || setting == "Environment";
    let breaks_the_line = value.contains(char::is_control) || value.trim_end().ends_with('\\');
    if value.contains('\0') || (breaks_the_line && !has_quoting) {
        return Err("has a line break, a control character or a final \\, which this line of a unit cannot hold".into());
    }
    if !has_quoting && is_list(setting) && value.contains(char::is_whitespace) {
        return Err(format!("has a space, which would add an item to {setting}=; use one value for each item"));
    }
    if is_command {
        let so_far = format!("{earlier}{}", slot.before);
        let (whole, current) = words(so_far.split_once('=').map_or("", |(_, command)| command));
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || PLAIN_IN_A_SCRIPT.contains(c));
        if is_script(&whole, &current) && (value.is_empty() || !is_plain) {
            return Err(format!(
                "stands in a script, where it must be letters, digits and {PLAIN_IN_A_SCRIPT}; \
                 pass it as an argument, as in sh -c 'echo \"$$1\"' sh VALUE"
            ));
        }
        let ends_a_word = slot.after.trim_end() == "\\" || slot.after.chars().next().is_none_or(char::is_whitespace);
        if value.is_empty() && current.is_empty() && ends_a_word {
            return Ok("\"\"".into());
        }
    }
    let escape = |c: char| match c {
        '%' => "%%".into(),
        '$' if is_command => "$$".into(),
        _ if has_quoting && (c.is_ascii_control() || " \"'\\;".contains(c)) => format!("\\x{:02x}", u32::from(c)),
        _ => String::from(c),
    };
    Ok(value.chars().map(escape).collect())
}

fn is_list(setting: &str) -> bool {
    OTHER_LISTS.contains(&setting) || LIST_ENDINGS.iter().any(|ending| setting.ends_with(ending))
}

/// The whole words of the last command in the start of a command line, and the word that has been begun. Quotes stay.
fn words(line: &str) -> (Vec<String>, String) {
    let mut whole = Vec::new();
    let mut current = String::new();
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(c) = characters.next() {
        if quote.is_none() && c.is_whitespace() {
            match std::mem::take(&mut current) {
                word if word == ";" => whole.clear(),
                word if word.is_empty() => {}
                word => whole.push(word),
            }
            continue;
        }
        current.push(c);
        match c {
            '\\' => current.extend(characters.next()),
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    (whole, current)
}

/// Whether an interpreter takes the word after the `whole` ones for its script.
fn is_script(whole: &[String], current: &str) -> bool {
    // With the prefix `|`, systemd itself gives the whole line to a shell.
    let program = whole.first().map_or(current, String::as_str);
    if program.trim_start_matches(['-', '@', ':', '+', '!']).starts_with('|') {
        return true;
    }
    let mut script_option = None;
    let mut awaits_script = false;
    let mut is_setting_name = false;
    for word in whole.iter().map(|word| word.trim_matches(['"', '\''])) {
        let name = word.rsplit('/').next().unwrap_or(word).trim_start_matches(['@', ':', '+', '!', '-']);
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let letters = word.strip_prefix('-').filter(|letters| letters.chars().all(|c| c.is_ascii_alphabetic()));
        if SHELLS.contains(&name) {
            script_option = Some('c');
        } else if OTHER_INTERPRETERS.contains(&name) {
            script_option = Some('e');
        }
        let is_script_option = script_option
            .is_some_and(|option| word == "--command" || letters.is_some_and(|letters| letters.contains(option)));
        awaits_script = is_script_option || (awaits_script && (word.starts_with('-') || is_setting_name));
        // As in `bash -co pipefail SCRIPT`.
        is_setting_name = letters.is_some_and(|letters| letters.ends_with(['o', 'O']));
    }
    awaits_script || (script_option.is_some() && current.trim_start_matches(['"', '\'']).starts_with("--command="))
}
