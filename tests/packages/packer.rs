//! The Packer template, as far as it goes without AWS. tests/boot runs its provisioning script.

use std::process::Command;

use nodeboot_testkit::{DEADLINE, Outcome, Running, isolated, repository, tool};

fn packer(args: &[&str], input: &str) -> Outcome {
    let mut command = Command::new(tool("packer").join("bin/packer"));
    command.args(args).arg(repository("packaging/packer")).env("CHECKPOINT_DISABLE", "1");
    Running::start(command, input.as_bytes(), DEADLINE).wait()
}

#[test]
fn the_template_parses_and_the_package_chooses_the_image() {
    isolated(|| {
        packer(&["validate", "-syntax-only"], "").succeeds();
        packer(&["fmt", "-check", "-diff"], "").succeeds();
        let choice = |package: &str| {
            let args = ["console", "-var=region=eu-west-1", &format!("-var=package=out/{package}")];
            packer(&args, r#""${local.arch} ${local.user} ${local.searches} ${local.image}""#)
        };
        choice("nodeboot-0.1.0-1.aarch64.rpm").prints("arm64 ec2-user true amazon-eks-node-al2023-arm64-");
        choice("nodeboot_0.1.0_amd64.deb").prints("x86_64 ubuntu false");
    });
}
