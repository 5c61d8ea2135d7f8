//! Names what a script expects of Amazon Linux 2's image or of nodeadm, and may not find.
//!
//! The image is not at hand, and a script is only searched, so each is a warning that says when it holds.

use super::UserData;
use crate::base::problem::{Place, Problem};

const CALL: &str = "/etc/eks/bootstrap.sh";
const AL2_KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/kubelet-config.json";
const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";
/// The lines of the original script that the agent's own has too.
const PATCHABLE: [&str; 3] = ["errexit", "KUBELET_EXTRA_ARGS", "USE_MAX_PODS"];

const NOT_WRITTEN: &str = "is not written; kubelet's flags are in /etc/eks/kubelet/environment";
const STANDS_ASIDE: &str =
    "has no effect where nodeboot owns kubelet; use a pre or post hook to run before or after kubelet";
const EDIT_LATER: &str = "is there before the call of bootstrap.sh only on Amazon Linux 2; on another image, write it \
                          whole, or edit it after the call";
const ONLY_A_HEADER: &str = "holds no settings before the call of bootstrap.sh, except on Amazon Linux 2; what is added \
                             stays, but change a default only after the call";
const TOO_EARLY: &str = "is written only after boothooks have run; edit it in a script part";
const NO_EFFECT: &str = "has no effect on nodeboot's bootstrap.sh; remove it";

#[derive(Clone, Copy)]
enum AppliesWhen {
    Always,
    WithCall,
    BeforeCall,
    /// As `BeforeCall`, unless the script writes the file whole.
    ReadBeforeCall,
    BesideNodeConfig,
    InBoothook,
}

const EXPECTED: [(&str, AppliesWhen, &str); 25] = [
    (
        "/etc/eks/max-pods-calculator.sh",
        AppliesWhen::Always,
        "is only on Amazon Linux 2; on another image, use maxPodsExpression",
    ),
    ("/etc/eks/get-ecr-uri.sh", AppliesWhen::Always, "is only on Amazon Linux 2; on another image, name the registry"),
    ("/etc/eks/containerd/pull-", AppliesWhen::Always, "is only on Amazon Linux 2; on another image, use `ctr`"),
    ("/etc/eks/containerd/containerd-config.toml", AppliesWhen::ReadBeforeCall, EDIT_LATER),
    ("/etc/eks/containerd/kubelet-containerd.service", AppliesWhen::ReadBeforeCall, EDIT_LATER),
    (
        "/etc/eks/containerd/",
        AppliesWhen::BesideNodeConfig,
        "is for bootstrap.sh; with a NodeConfig, use containerd.config",
    ),
    ("/etc/eks/eni-max-pods.txt", AppliesWhen::Always, "is not read by nodeboot; set --max-pods, or maxPodsExpression"),
    (
        "/usr/bin/aws-iam-authenticator",
        AppliesWhen::WithCall,
        "may be missing outside Amazon Linux 2; use `nodeboot token`",
    ),
    ("10-kubelet-args.conf", AppliesWhen::WithCall, NOT_WRITTEN),
    ("30-kubelet-extra-args.conf", AppliesWhen::WithCall, NOT_WRITTEN),
    (AL2_KUBELET_CONFIG, AppliesWhen::ReadBeforeCall, ONLY_A_HEADER),
    (AL2_KUBELET_CONFIG, AppliesWhen::BesideNodeConfig, "is for bootstrap.sh; with a NodeConfig, use kubelet.config"),
    (PROVIDER_CONFIG, AppliesWhen::ReadBeforeCall, EDIT_LATER),
    ("/var/lib/kubelet/kubeconfig", AppliesWhen::BeforeCall, "is written anew by bootstrap.sh; edit it after the call"),
    ("IMDS_ENDPOINT=", AppliesWhen::BeforeCall, NO_EFFECT),
    ("IMDS_RETR", AppliesWhen::BeforeCall, NO_EFFECT),
    ("PRIVATE_DNS_NAME_", AppliesWhen::BeforeCall, NO_EFFECT),
    (
        "nodeadm init",
        AppliesWhen::Always,
        "replaces nodeboot's files, and lets kubelet start before the later scripts; put that NodeConfig in \
         /etc/eks/nodeadm.d/ instead",
    ),
    (
        "/run/eks/nodeadm/config.json",
        AppliesWhen::Always,
        "is nodeadm's cache, which nodeboot does not write; read the user data",
    ),
    ("start nodeadm-run", AppliesWhen::Always, STANDS_ASIDE),
    ("Before=nodeadm-run", AppliesWhen::Always, STANDS_ASIDE),
    ("/etc/kubernetes/kubelet/config.json", AppliesWhen::InBoothook, TOO_EARLY),
    ("/etc/containerd/config.toml", AppliesWhen::InBoothook, TOO_EARLY),
    ("/etc/eks/kubelet/environment", AppliesWhen::InBoothook, TOO_EARLY),
    (PROVIDER_CONFIG, AppliesWhen::InBoothook, TOO_EARLY),
];

struct ScriptLine<'a> {
    text: &'a str,
    place: Place,
    is_in_boothook: bool,
}

pub fn warnings(found: &UserData) -> Vec<Problem> {
    let is_of_interest = |text: &str| {
        !text.trim_start().starts_with('#')
            && (text.contains(CALL) || EXPECTED.iter().any(|(name, ..)| text.contains(name)))
    };
    let lines = Vec::from_iter(found.for_cloud_init.iter().flat_map(|part| {
        let is_in_boothook = part.text.starts_with("#cloud-boothook");
        let lines = part.text.lines().zip(1..).filter(|(text, _)| is_of_interest(text));
        lines.map(move |(text, number)| ScriptLine { text, place: part.place(number, 1), is_in_boothook })
    }));
    if lines.is_empty() {
        return Vec::new();
    }
    let is_patch =
        |line: &ScriptLine| line.text.contains(CALL) && line.text.split_whitespace().any(|word| word == "sed");
    let call = lines.iter().rposition(|line| line.text.contains(CALL) && !is_patch(line));
    let has_node_config = found.documents.iter().any(|document| document.text.contains("node.eks.aws"));
    let before_call = lines.get(..call.unwrap_or_default()).unwrap_or_default();

    let named = EXPECTED.iter().filter_map(|(name, when, what)| {
        let searched = match when {
            AppliesWhen::BeforeCall | AppliesWhen::ReadBeforeCall => before_call,
            AppliesWhen::WithCall if call.is_none() => &[],
            AppliesWhen::BesideNodeConfig | AppliesWhen::InBoothook if !has_node_config || call.is_some() => &[],
            _ => &lines,
        };
        let counts = |line: &&ScriptLine| line.is_in_boothook || !matches!(when, AppliesWhen::InBoothook);
        let (line, at) = searched.iter().filter(counts).find_map(|line| Some((line, line.text.find(name)?)))?;
        let (before, rest) = line.text.split_at(at);
        let is_written =
            [">", "tee", "path:"].iter().any(|end| before.trim_end_matches([' ', '"', '\'']).ends_with(end));
        let is_fine = matches!(when, AppliesWhen::ReadBeforeCall) && is_written && !before.contains(">>");
        (!is_fine).then(|| Problem::warning(&line.place, format!("{} {what}", whole_name(name, rest))))
    });
    // A `sed` with a variable in it may go by a line number that another command found, so it is not judged.
    let is_lost = |line: &&ScriptLine| {
        is_patch(line) && !line.text.contains("\"$") && !PATCHABLE.iter().any(|known| line.text.contains(known))
    };
    let lost = lines.iter().find(is_lost).map(|line| {
        let message = "this edit of /etc/eks/bootstrap.sh may find nothing to change in nodeboot's; export the option's \
                       variable, or pass the option";
        Problem::warning(&line.place, message)
    });
    named.chain(lost).collect()
}

/// `text` starts with `name`, which may be only the start of a file's or a variable's name.
fn whole_name<'a>(name: &str, text: &'a str) -> &'a str {
    let rest = if name.ends_with('=') { "" } else { text.get(name.len()..).unwrap_or_default() };
    let more = rest.chars().take(40).take_while(|c| c.is_ascii_alphanumeric() || "_-.".contains(*c)).count();
    text.get(..name.len() + more).unwrap_or_default().trim_end_matches('=')
}
