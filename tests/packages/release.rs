//! A release's files, and the README's way from one of them to a Ready node.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use nodeboot_testkit::eks::token_webhook;
use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Agent, Outcome, Tree, base64, code_blocks, repository, tool};
use serde_json::json;

use crate::build;
use crate::rig::{ENDPOINT, Rig, SERVICE_CIDR, pki};

const NAME: &str = concat!("nodeboot-", env!("CARGO_PKG_VERSION"));
const README: &str = include_str!("../../README.md");

/// A release's folder. /bin/true and /bin/false stand for the macOS and Windows binaries.
static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    let out = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("release");
    let _ = std::fs::remove_dir_all(&out);
    let mut release = Command::new(repository("packaging/release"));
    release.args(["--command", "macos-aarch64=/bin/true", "--command", "windows-x86_64=/bin/false"]);
    release.args(["--profile", "dev", "--out"]).arg(&out);
    build(release);
    out
});

fn sh(script: &str) -> Outcome {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).current_dir(&*RELEASE);
    Outcome::of(sh).succeeds()
}

#[test]
fn every_file_has_its_sum_and_every_archive_the_command_and_both_agents() {
    let checked = sh("sha256sum --check --strict SHA256SUMS").stdout.lines().count();
    assert_eq!(checked, 8);
    assert_eq!(Tree::at(&*RELEASE).files().len(), 9);

    for (list, command) in [
        (format!("tar -tzf {NAME}-linux-aarch64.tar.gz"), "nodeboot\n"),
        (format!("tar -tzf {NAME}-macos-aarch64.tar.gz"), "nodeboot\n"),
        (format!("python3 -m zipfile --list {NAME}-windows-x86_64.zip"), "nodeboot.exe "),
    ] {
        let listed = sh(&list).stdout;
        for path in
            [command, "agents/nodeboot-x86_64", "agents/nodeboot-aarch64", "packaging/terraform/main.tf", "LICENSE"]
        {
            assert!(listed.contains(&format!("{NAME}/{path}")), "{list} lacks {path}");
        }
    }
}

#[test]
fn from_the_linux_archive_alone_the_readmes_steps_give_a_ready_node_on_a_stock_image() {
    const NODE: &str = "ip-10-0-1-23.ec2.internal";
    let archive = format!("{NAME}-linux-x86_64.tar.gz");
    let downloaded = Tree::at(&*RELEASE).bytes(&archive);
    let rig = Rig::without_agent();
    rig.bake_file("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
    rig.aws.set_private_dns_name(NODE);
    rig.aws.set_cluster(json!({
        "name": "prod", "status": "ACTIVE", "endpoint": ENDPOINT,
        "certificateAuthority": {"data": base64(pki("ca.crt"))},
        "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": SERVICE_CIDR},
    }));
    let _webhook = Server::start("127.0.0.1:9443", token_webhook("prod", rig.aws.instance(), NODE));
    let from_heading_on = README.split("## From a folder to a node").nth(1).unwrap();
    let section = from_heading_on.split("\n## ").next().unwrap();
    // The code blocks are indented, as parts of a numbered list.
    let steps = section.replace("\n   ", "\n");
    let shell = Agent::new("/bin/sh", &rig.aws).with_credentials().env("PATH", "/usr/bin:/bin");
    shell.work.write(&archive, downloaded);
    shell.work.write("workers.yaml", code_blocks(&steps, "yaml").concat());
    shell.work.write("registry-token", "a made-up token");

    shell
        .run(&["-ec", &format!("if command -v cargo; then exit 9; fi\n{}", code_blocks(&steps, "sh").concat())])
        .succeeds();
    rig.boot(shell.work.bytes("user-data"));

    let policy = shell.work.read("node-policy.json");
    for action in ["s3:GetObject", "s3:PutObject", "kms:Decrypt", "eks:DescribeCluster", "ec2:DescribeInstances"] {
        assert!(policy.contains(action), "{policy}");
    }
    let node = rig.joined();
    assert_eq!([&node["metadata"]["name"], &node["metadata"]["labels"]["team"]], [NODE, "payments"]);
    assert!(node["spec"]["taints"].to_string().contains("dedicated"), "{node:#}");
    assert_eq!(rig.read("/etc/registry/token"), "a made-up token");
    rig.sh("test -d /mnt/scratch; journalctl -t announce").prints("i-0123456789abcdef0 is up");
    let status = format!("{NAME}/nodeboot status s3://acme-nodes/status/");
    shell.run(&["-ec", &status]).succeeds().prints("1 of 1 nodes came up");
}

/// The tool cache's compilers stand for the user's own. No tool of Debian's or micromamba may be called.
#[test]
fn rust_and_zig_are_enough_to_build_the_binaries() {
    let folder = tempfile::tempdir().unwrap();
    let tree = Tree::at(folder.path());
    let cross = tool("cross");
    tree.write_executable("bin/zig", "#!/bin/sh\nexec python3 -m ziglang \"$@\"\n");
    for name in ["micromamba", "apt-get", "dpkg-deb", "realpath"] {
        tree.write_executable(&format!("bin/{name}"), "#!/bin/sh\necho \"$0 was called\" >&2; exit 1\n");
    }
    let folders = [tree.path("bin"), cross.join("venv/bin"), cross.join("bin"), "/usr/bin".into(), "/bin".into()];
    let mut command = Command::new(repository("packaging/build"));
    command.args(["--format", "binary", "--profile", "dev", "--out", "agents"]).current_dir(folder.path());
    command.env("PATH", std::env::join_paths(folders).unwrap());

    build(command).never_shows("was called");

    // Byte 18 of an ELF header names the architecture.
    let elf_machine = |arch: &str| tree.bytes(&format!("agents/nodeboot-{arch}"))[18];
    assert_eq!(elf_machine("x86_64"), 62);
    assert_eq!(elf_machine("aarch64"), 183);
}
