//! Workstations get nodeboot from source.

use std::fs;
use std::process::Command;

use nodeboot_testkit::{Agent, repository, tool};

use crate::{build, does_the_main_job};

#[test]
fn cargo_install_from_a_git_url_gives_a_working_binary() {
    let home = tempfile::tempdir().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--locked", "--debug", "--git", &format!("file://{}", repository("").display())]);
    install.arg("--root").arg(home.path()).current_dir(home.path());
    // Reuses the dependencies that are already compiled. The target folder is its own, since cargo moves the binary
    // out of that, and other tests may be running the one in ours.
    install.env("CARGO_BUILD_BUILD_DIR", repository("target")).arg("--target-dir").arg(home.path().join("target"));
    build(install);

    does_the_main_job(|aws| Agent::new(home.path().join("bin/nodeboot"), aws));
}

/// A type check, which finds Linux-only code. Linking needs those systems' SDKs, and so do the
/// C halves of aws-lc and ring: their build scripts are replaced with what they would have said.
#[test]
fn the_crate_passes_cargo_check_for_windows_and_macos() {
    let aws_lc = format!("aws_lc_{}", locked_version("aws-lc-sys"));
    let settings = [
        format!(r#"{aws_lc}.rustc-cfg=["universal", "aws_lc_has_native_private_seed"]"#),
        format!(r#"{aws_lc}.include="none""#),
        format!("ring_core_{}_.rustc-cfg=[]", locked_version("ring")),
    ];
    let rust = tool("cross").join("bin");
    let mut check = Command::new(rust.join("cargo"));
    check.env("RUSTC", rust.join("rustc")).current_dir(repository(""));
    check.args(["check", "--locked", "--bin", "nodeboot", "--target-dir", "target/cross"]);
    for target in ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"] {
        check.args(["--target", target]);
        for setting in &settings {
            check.args(["--config", &format!("target.{target}.{setting}")]);
        }
    }
    build(check);
}

/// As it stands in the name of the crate's C library, such as `0_17_14`.
fn locked_version(name: &str) -> String {
    let lock = fs::read_to_string(repository("Cargo.lock")).unwrap();
    let (_, from_version_on) = lock.split_once(&format!("name = \"{name}\"\nversion = \"")).unwrap();
    let (version, _) = from_version_on.split_once('"').unwrap();
    version.replace('.', "_")
}
