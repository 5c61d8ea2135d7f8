//! Finds a script's call of bootstrap.sh in the user data.

use super::ParsedUserData;
use crate::base::problem::Place;

const SCRIPT: &str = "/etc/eks/bootstrap.sh";
/// Commands that are given the script's path without running it.
const NOT_CALLERS: [&str; 24] = [
    "[", "[[", "awk", "cat", "chmod", "chown", "cp", "diff", "echo", "file", "grep", "head", "ln", "ls", "mv", "patch",
    "printf", "rm", "sed", "stat", "tail", "test", "type", "which",
];

impl ParsedUserData {
    pub fn calls_bootstrap(&self) -> bool {
        self.scripts().any(|part| part.text.lines().any(calls))
    }
}

/// A script that has not ended while the agent runs its hooks, and so would be lost in a reboot.
pub fn unfinished_script(user_data: &ParsedUserData) -> Option<Place> {
    let caller = || user_data.for_cloud_init.iter().find(|part| part.text.lines().any(calls));
    user_data.after_stub.clone().or_else(|| Some(Place::whole(caller()?.origin.clone())))
}

/// Whether the line can run bootstrap.sh, and does not just name it.
fn calls(line: &str) -> bool {
    let code = line.split(" #").next().filter(|code| !code.trim_start().starts_with('#')).unwrap_or_default();
    let mut commands = code.split([';', '&', '|', '(', '`']).filter_map(|command| command.split_once(SCRIPT));
    commands.any(|(before, after)| {
        let is_other_file = after.starts_with(|c: char| c.is_alphanumeric() || ".-_".contains(c));
        let mut words = before.split_whitespace().map(|word| word.trim_matches(['"', '\'', ',']));
        let program =
            words.find(|word| !["-", "!", "if", "elif", "then", "else", "do", "while", "sudo"].contains(word));
        let is_mention = program.is_some_and(|program| {
            // In cloud-config, `- [` opens a list of words.
            let is_list =
                program == "[" && before.trim_start().strip_prefix('-').is_some_and(|rest| !rest.contains(" -"));
            !is_list && NOT_CALLERS.contains(&program.rsplit('/').next().unwrap_or(program))
        });
        !is_other_file && !is_mention && !before.trim_end().ends_with(['>', '<'])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_can_run_the_script_calls_it() {
        let calling =
            ["@ prod", "sudo -E bash @ prod", "test -f @ && @ prod", "- [ @, prod ]", "B=@", "echo a; @ 'a;b'"];
        let naming = ["test -f @", "if [ -x @ ]; then", "# @ prod", "sed -i s/a/b/ @", "cat >@", "@.orig", "true # @"];
        for (lines, is_call) in [(&calling[..], true), (&naming[..], false)] {
            lines.iter().for_each(|line| assert_eq!(calls(&line.replace('@', SCRIPT)), is_call, "{line}"));
        }
    }
}
