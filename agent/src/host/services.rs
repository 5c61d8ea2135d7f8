//! The services that systemd has started, and the words by which each may name a file.

use std::collections::HashMap;

use crate::base::error::Result;

pub struct Service {
    pub name: String,
    /// It has a process. Otherwise it has ended, or died.
    pub is_running: bool,
    /// Its main process's, with all variables filled in.
    pub arguments: Vec<String>,
    /// What its unit says of its command, its environment files and its folder, and its process's real program.
    pub settings: String,
    pub working_directory: Option<String>,
}

/// All that are not inactive.
#[cfg(target_os = "linux")]
pub fn started() -> Result<Vec<Service>> {
    let properties = "--property=Id,MainPID,ExecStart,EnvironmentFiles,WorkingDirectory";
    let words = ["show", properties, "--state=active,activating,reloading,failed"];
    Ok(parse(&super::systemd::systemctl(&words, &["*.service"], super::systemd::QUICK_TIMEOUT)?))
}

#[cfg(not(target_os = "linux"))]
pub fn started() -> Result<Vec<Service>> {
    Ok(parse(""))
}

/// The service that this process belongs to. Its restart would end the run.
pub fn own() -> Option<String> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    groups.split(['/', '\n']).rfind(|name| name.ends_with(".service")).map(String::from)
}

fn parse(printed: &str) -> Vec<Service> {
    let mut services = Vec::new();
    let mut settings = String::new();
    // A command may have blank lines of its own, but it comes before the unit's name.
    for block in printed.split("\n\n") {
        settings.extend([block, "\n"]);
        let properties: HashMap<_, _> = settings.lines().filter_map(|line| line.split_once('=')).collect();
        let Some(name) = properties.get("Id") else { continue };
        let process = properties.get("MainPID").filter(|id| **id != "0").map(|id| format!("/proc/{id}"));
        let arguments = process.as_ref().and_then(|folder| std::fs::read(format!("{folder}/cmdline")).ok());
        let arguments = String::from_utf8_lossy(&arguments.unwrap_or_default()).into_owned();
        let program = process.as_ref().and_then(|folder| std::fs::read_link(format!("{folder}/exe")).ok());
        let folder = properties.get("WorkingDirectory").map(|folder| folder.trim_start_matches(['!', '-']));
        services.push(Service {
            name: (*name).into(),
            is_running: process.is_some(),
            arguments: arguments.split_terminator('\0').map(String::from).collect(),
            settings: format!("{settings}{}", program.unwrap_or_default().display()),
            working_directory: folder.filter(|folder| folder.starts_with('/')).map(String::from),
        });
        settings.clear();
    }
    services
}
