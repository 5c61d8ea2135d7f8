//! Makes kubelet.service use the generated flags, whichever unit the image has.

use super::{FLAGS_VARIABLE, HEADER, NodeInputs, UnitFile, al2, path};
use crate::base::problem::Problems;
use crate::config::spec::File;

const UNIT: &str = "/etc/systemd/system/kubelet.service";
/// Read after kubeadm's 10-kubeadm.conf.
const DROPIN: &str = "/etc/systemd/system/kubelet.service.d/90-nodeboot-flags.conf";
const EKS_COMMAND: &str = "/usr/bin/kubelet $NODEADM_KUBELET_ARGS";
const SEARCH_PATH: &str = "Environment=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin\n";
const EXTRA: &str = "KUBELET_EXTRA_ARGS";

pub fn files(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let mut files = needed(node, problems);
    // If a drop-in from an earlier configuration stayed, it would still replace the command, so it is emptied.
    let had_dropin = node.image.kubelet_unit.iter().any(|file| file.path == DROPIN);
    if had_dropin && files.iter().all(|file| file.path.as_str() != DROPIN) {
        files.push(File::generated(DROPIN, HEADER));
    }
    files
}

fn needed(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let is_ours = |file: &&UnitFile| file.text.as_ref().is_some_and(|text| text.starts_with(HEADER));
    let theirs: Vec<_> = node.image.kubelet_unit.iter().filter(|file| !is_ours(file)).collect();
    let is_unit = |file: &UnitFile| file.path.ends_with(".service");
    let command = theirs.iter().rev().find_map(|file| file.command());
    let command = command.as_deref();
    let uses_flags = command.is_some_and(|command| command.contains(FLAGS_VARIABLE));
    if theirs.iter().any(|file| file.is_delivered && (is_unit(file) || file.command().is_some())) {
        if command.is_some_and(|command| !uses_flags && !command.contains("--config") && !command.contains('$')) {
            let message = format!(
                "the delivered kubelet.service ignores the cluster's configuration; \
                 give it EnvironmentFile={} and pass ${} to kubelet",
                path::FLAGS,
                FLAGS_VARIABLE
            );
            if node.kubelet.has_settings() {
                problems.shortfall(&node.cluster.place, message);
            } else {
                problems.warn(&node.cluster.place, message);
            }
        }
        return Vec::new();
    }
    if let Some(files) = al2::kubelet_units(node) {
        return files;
    }
    // AL2's own unit needs Docker.
    let has_unit = theirs.iter().any(|file| is_unit(file)) && !al2::is_the_image(node);
    if !has_unit && node.image.has(path::KUBELET_SNAP) {
        let message = "this is Canonical's Ubuntu image for EKS, whose kubelet is the snap kubelet-eks, which nodeboot \
                       can neither configure nor hold; use EKS's Amazon Linux image, or an Ubuntu with a kubelet.service";
        problems.error(&node.cluster.place, message);
    }
    // An empty folder stands for EKS's image, whose unit reads the flags.
    let is_stock = node.is_eks() && !node.image.is_live && !has_unit && node.image.kubelet_path.is_none();
    if (has_unit && uses_flags) || is_stock {
        // Scripts that were written for Amazon Linux 2 give flags in a drop-in that sets this variable.
        let sets_extra = theirs.iter().flat_map(|file| file.values("Environment")).any(|line| line.contains(EXTRA));
        let command = command.unwrap_or(EKS_COMMAND);
        if !sets_extra || command.contains(EXTRA) {
            return Vec::new();
        }
        let start = format!("{HEADER}[Service]\nExecStart=\nExecStart={command} ${EXTRA}\n");
        return vec![File::generated(DROPIN, start)];
    }
    let program = command.and_then(kubelet_in).or(node.image.kubelet_path.as_deref());
    // Where /usr is read-only, the tools that kubelet calls are put in /opt/bin too.
    let has_path = theirs.iter().flat_map(|file| file.values("Environment")).any(|line| line.contains("PATH="));
    let uses_opt = node.image.text(path::FLATCAR_CONTAINERD_CONFIG).is_some() || node.delivers_into("/opt/bin");
    let search_path = if uses_opt && !has_path { SEARCH_PATH } else { "" };
    let start = format!(
        "{search_path}EnvironmentFile={}\nExecStart=\nExecStart={} ${} ${EXTRA}\n",
        path::FLAGS,
        program.unwrap_or("/usr/bin/env kubelet"),
        FLAGS_VARIABLE
    );
    let mut files = Vec::new();
    if !has_unit {
        files.push(File::generated(UNIT, whole_unit(&start)));
    }
    // A hook that installs kubelet may bring kubeadm's drop-in along.
    if command.is_some() || has_unit || program.is_none() {
        files.push(File::generated(DROPIN, format!("{HEADER}[Service]\n{start}")));
    }
    files
}

fn whole_unit(start: &str) -> String {
    format!(
        "{HEADER}\
[Unit]
Description=Kubernetes node agent
Wants=containerd.service
After=containerd.service

[Service]
{start}Restart=always
RestartSec=5
KillMode=process

[Install]
WantedBy=multi-user.target
"
    )
}

/// The program, unless the command is a shell or another wrapper.
fn kubelet_in(command: &str) -> Option<&str> {
    command.split_whitespace().next().filter(|program| program.starts_with('/') && program.ends_with("/kubelet"))
}
