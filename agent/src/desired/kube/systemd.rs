//! Settings for systemd itself: services' variables, and the resolver.

use std::fmt::Write;

use super::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::config::spec::marks::escape_variable;
use crate::config::spec::{Environment, File, Resolver, Spec, UNIT_DIRECTORY, is_secret_variable};
use crate::desired::task::Task;

type Variable = (String, String);

/// How the name ends of a file that has a service's secret variables.
pub const ENVIRONMENT_FILE: &str = ".env";
/// It sorts before the other drop-ins, so that a service's own variables win.
const SHARED_DROPIN: &str = "00-nodeboot-environment.conf";
const SHARED_SECRETS: &str = "/etc/systemd/system/service.d/00-nodeboot-environment.env";
/// These hand their variables on to whoever logs in.
const LOGINS: [&str; 5] =
    ["user@.service", "getty@.service", "serial-getty@.service", "console-getty.service", "container-getty@.service"];

pub fn systemd_files(spec: &Spec) -> Vec<File> {
    let mut files = Vec::new();
    for (service, variables) in spec.environment.services() {
        files.extend(match service {
            Environment::EVERY_SERVICE => for_every_service(variables),
            _ => environment_dropin(spec, &format!("{service}.service"), "environment", variables),
        });
    }
    files.extend(resolver(&spec.resolver));
    files
}

/// `systemctl show-environment` gives the manager's variables to every user, so secrets go by a drop-in for all services.
fn for_every_service(variables: Vec<Variable>) -> Vec<File> {
    let (secret, public): (Vec<_>, Vec<_>) =
        variables.into_iter().partition(|(name, value)| is_secret_variable(name, value));
    let manager = section("Manager", "DefaultEnvironment", public);
    let mut files = vec![File::generated("/etc/systemd/system.conf.d/environment.conf", manager)];
    if !secret.is_empty() {
        // systemd before 244 has no such drop-ins. There, the two services that a node needs still get theirs.
        let dropin = |unit| {
            let text = format!("[Service]\n{}", environment_file_line(SHARED_SECRETS));
            File::generated(format!("{UNIT_DIRECTORY}/{unit}.d/{SHARED_DROPIN}"), text)
        };
        files.extend(["service", RUNTIME_UNIT, KUBELET_UNIT].map(dropin));
        // A unit's own drop-in takes the place of the one for all services that has the same name.
        let exemption = |unit| File::generated(format!("{UNIT_DIRECTORY}/{unit}.d/{SHARED_DROPIN}"), "[Service]\n");
        files.extend(LOGINS.map(exemption));
        files.push(environment_file(SHARED_SECRETS, &secret));
    }
    files
}

/// Whether people log in through this unit, which may be an instance such as `getty@tty1.service`.
pub fn is_login(unit: &str) -> bool {
    match unit.split_once('@') {
        Some((template, _)) => LOGINS.iter().any(|login| login.strip_suffix("@.service") == Some(template)),
        None => LOGINS.contains(&unit),
    }
}

/// Whether it is the empty drop-in that keeps the shared secrets from those who log in.
pub fn is_login_exemption(unit: &str, dropin: &str) -> bool {
    dropin == SHARED_DROPIN && is_login(unit)
}

fn resolver(resolver: &Resolver) -> Option<File> {
    let (servers, domains) = (resolver.nameservers.get(), resolver.domains.get());
    if servers.is_none() && domains.is_none() {
        return None;
    }
    let line = |list: Option<&Vec<String>>| list.map(|list| list.join(" ")).unwrap_or_default();
    let text = format!("[Resolve]\nDNS={}\nDomains={}\n", line(servers), line(domains));
    Some(File::generated(Task::RESOLVER_FILE, text))
}

/// A drop-in that gives `unit` these variables, whatever characters they hold.
/// `systemctl show` gives a drop-in's settings to every user, so secrets go in a file that it only names.
pub(super) fn environment_dropin(spec: &Spec, unit: &str, stem: &str, variables: Vec<Variable>) -> Vec<File> {
    // A file's variable wins over `Environment=`, so only a later file can override one.
    let inherited = spec.environment.shared().chain(spec.network.environment());
    let inherited_secrets = inherited.filter(|(name, value)| is_secret_variable(name, value));
    let in_files = Vec::from_iter(inherited_secrets.map(|(name, _)| name));
    let (secret, public): (Vec<_>, Vec<_>) =
        variables.into_iter().partition(|(name, value)| is_secret_variable(name, value) || in_files.contains(name));
    let path = |suffix| format!("{UNIT_DIRECTORY}/{unit}.d/{stem}{suffix}");
    let text = section("Service", "Environment", public);
    if secret.is_empty() {
        return vec![File::generated(path(".conf"), text)];
    }
    vec![
        File::generated(path(".conf"), text + &environment_file_line(&path(ENVIRONMENT_FILE))),
        environment_file(&path(ENVIRONMENT_FILE), &secret),
    ]
}

/// With the `-`, the service still starts once `clean` has removed the file.
fn environment_file_line(path: &str) -> String {
    format!("EnvironmentFile=-{path}\n")
}

fn environment_file(path: &str, variables: &[Variable]) -> File {
    let line = |(name, value): &Variable| format!("{name}=\"{}\"\n", escape_variable(value));
    File { secret: true, ..File::generated(path, variables.iter().map(line).collect::<String>()) }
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
