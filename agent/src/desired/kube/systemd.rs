//! Settings for systemd itself: services' variables, and the resolver.

use std::fmt::Write;

use crate::config::spec::{Environment, File, Resolver, Spec, UNIT_DIRECTORY, is_secret_name};
use crate::desired::task::Task;

pub fn systemd_files(spec: &Spec) -> Vec<File> {
    let environment = spec.environment.services().map(|(service, variables)| {
        let secret = variables.iter().any(|(name, _)| is_secret_name(name));
        let file = match service {
            Environment::EVERY_SERVICE => File::generated(
                "/etc/systemd/system.conf.d/environment.conf",
                section("Manager", "DefaultEnvironment", variables),
            ),
            _ => environment_dropin(&format!("{service}.service"), "environment.conf", variables),
        };
        File { secret, ..file }
    });
    environment.chain(resolver(&spec.resolver)).collect()
}

fn resolver(resolver: &Resolver) -> Option<File> {
    let (servers, domains) = (resolver.nameservers.get(), resolver.domains.get());
    servers.or(domains)?;
    let line = |list: Option<&Vec<String>>| list.map(|list| list.join(" ")).unwrap_or_default();
    let text = format!("[Resolve]\nDNS={}\nDomains={}\n", line(servers), line(domains));
    Some(File::generated(Task::RESOLVER_FILE, text))
}

/// A drop-in that gives `unit` these variables, whatever characters they hold.
pub fn environment_dropin(
    unit: &str,
    file_name: &str,
    variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> File {
    File::generated(format!("{UNIT_DIRECTORY}/{unit}.d/{file_name}"), section("Service", "Environment", variables))
}

fn section(name: &str, key: &str, variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let lines = variables
        .into_iter()
        .map(|(name, value)| format!("{key}=\"{}={}\"\n", escape(name.as_ref()), escape(value.as_ref())));
    format!("[{name}]\n{}", lines.collect::<String>())
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '%' => escaped.push_str("%%"),
            '\\' | '"' | '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            _ if c.is_ascii_control() => drop(write!(escaped, "\\x{:02x}", u32::from(c))),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_inside_its_quotes() {
        let text = section("Service", "Environment", [("A", "100% é\\\n\u{1}\"")]);
        assert_eq!(text, "[Service]\nEnvironment=\"A=100%% é\\\\\\n\\x01\\\"\"\n");
    }
}
