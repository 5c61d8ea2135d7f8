//! The example at the end of each command's help.

use clap::Command;

const EXAMPLES: [&str; 22] = [
    "run --config node.yaml --root /tmp/node --facts facts.json",
    "apply s3://acme-nodes/prod/user-data",
    "rollback 3",
    "history --json",
    "validate workers.yaml defaults.yaml",
    "show user-data.mime",
    "plan workers.yaml --root /tmp/node",
    "pack workers.yaml --to s3://acme-nodes/prod --output stub.yaml",
    "rollout s3://acme-nodes/prod/channels/workers --tag karpenter.sh/nodepool=general",
    "seal --key alias/nodes pki/node-key.pem",
    "unseal pki/node-key.pem.enc",
    "status s3://acme-nodes/status/ --since 1h",
    "doctor --json",
    "clean --root /mnt/image",
    "install --prefix /opt",
    "deliver --root /tmp/node",
    "token --cluster prod",
    "bootstrap prod --kubelet-extra-args --node-labels=team=payments",
    "mount-disks",
    "schema",
    "completions bash",
    "man",
];

pub fn add(command: Command) -> Command {
    let Some(example) = EXAMPLES.iter().find(|example| example.split(' ').next() == Some(command.get_name())) else {
        return command;
    };
    let before = command.get_after_help().map(|text| format!("{}\n\n", text.to_string().trim_end()));
    command.after_help(format!("{}Example:\n  nodeboot {example}", before.unwrap_or_default()))
}
