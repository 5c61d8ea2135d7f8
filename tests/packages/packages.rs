//! The deb and the rpm, for both architectures. tests/boot installs them on a running machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nodeboot_testkit::{Agent, Outcome, Tree, repository, sha256, tool};

use crate::{build, does_the_main_job};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Each architecture's name for rpm, and for Debian.
const ARCHES: [(&str, &str); 2] = [("x86_64", "amd64"), ("aarch64", "arm64")];

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let mut command = Command::new(repository("packaging/build"));
    command.args(["--profile", "dev", "--out"]).arg(&out);
    let printed = build(command).stdout;
    assert_eq!(printed.lines().count(), 4, "{printed}");
    out
});

/// Both formats hold these and the units. zsh's completions and the licence have a different path in each.
const FILES: [(&str, u32); 5] = [
    ("/usr/bin/nodeboot", 0o755),
    ("/usr/share/bash-completion/completions/nodeboot", 0o644),
    ("/usr/share/fish/vendor_completions.d/nodeboot.fish", 0o644),
    ("/usr/share/man/man1/nodeboot.1.gz", 0o644),
    ("/usr/share/nodeboot/bootstrap.sh", 0o755),
];

fn expected_files(zsh_folder: &str, licence: &str) -> Vec<String> {
    let units = Tree::at(repository("units")).files();
    assert!(units.contains(&"/nodeboot.service".into()));
    let mut files: Vec<_> = FILES.iter().map(|(path, mode)| format!("{path} {mode:o}")).collect();
    files.extend(units.iter().map(|unit| format!("/usr/lib/systemd/system{unit} 644")));
    files.push(format!("/usr/share/zsh/{zsh_folder}/_nodeboot 644"));
    files.push(format!("/usr/share/{licence} 644"));
    files.sort();
    files
}

#[track_caller]
fn run(program: impl AsRef<Path>, args: &[&str], path: impl AsRef<Path>) -> Outcome {
    let mut command = Command::new(program.as_ref());
    command.args(args).arg(path.as_ref());
    Outcome::of(command).succeeds()
}

fn with_unpacked_deb(arch: &str, check: impl FnOnce(&Path, Tree)) {
    let deb = BUILT.join(format!("nodeboot_{VERSION}_{arch}.deb"));
    let folder = tempfile::tempdir().unwrap();
    run("dpkg-deb", &["--extract", deb.to_str().unwrap()], &folder);
    check(&deb, Tree::at(folder.path()));
}

#[test]
fn each_deb_holds_what_a_node_needs() {
    for (_, arch) in ARCHES {
        with_unpacked_deb(arch, |deb, tree| {
            run("dpkg-deb", &["--field"], deb).prints(&format!("Architecture: {arch}\n")).prints("libc6 (>= 2.26)");
            let files = tree.files().into_iter().map(|path| format!("{path} {:o}", tree.mode(&path)));
            assert_eq!(Vec::from_iter(files), expected_files("vendor-completions", "doc/nodeboot/copyright"));
            run("zcat", &[], tree.path("/usr/share/man/man1/nodeboot.1.gz")).prints(".TH nodeboot");
            assert!(tree.read("/usr/share/bash-completion/completions/nodeboot").contains("--with-hooks"));
        });
    }
}

#[test]
fn each_rpm_holds_what_a_node_needs() {
    for (arch, _) in ARCHES {
        let package = BUILT.join(format!("nodeboot-{VERSION}-1.{arch}.rpm"));
        let folder = tempfile::tempdir().unwrap();
        let database = ["--dbpath", folder.path().to_str().unwrap()];
        let rpm = |args: &[&str]| run(tool("rpm").join("bin/rpm"), &[&database, args].concat(), &package);

        run(tool("rpm").join("bin/rpmkeys"), &[&database[..], &["--checksig"]].concat(), &package).prints("digests OK");
        rpm(&["-qp", "--qf", "%{OS} %{ARCH} %{PAYLOADCOMPRESSOR}"]).prints(&format!("linux {arch} gzip"));
        rpm(&["-qp", "--requires"]).prints("glibc >= 2.26");
        rpm(&["-qp", "--scripts"]).prints("enable nodeboot.service").prints("rm -f /run/nodeboot/hold");
        let listing = rpm(&["-qp", "--qf", "[%{FILENAMES} %{FILEMODES:octal} %{FILEUSERNAME}\n]"]).stdout;
        // In octal, a regular file's mode starts with 100.
        let regular = listing.lines().filter_map(|line| line.strip_suffix(" root")?.split_once(" 100"));
        let files: Vec<_> = regular.map(|(path, mode)| format!("{path} {mode}")).collect();
        assert_eq!(files, expected_files("site-functions", "licenses/nodeboot/LICENSE"));
        rpm(&["-qp", "--qf", "%{LICENSE}"]).prints("Apache-2.0");
    }
}

#[test]
fn each_binary_does_the_main_job_and_needs_no_glibc_past_2_26() {
    for (arch, debian_arch) in ARCHES {
        with_unpacked_deb(debian_arch, |_, tree| {
            let binary = tree.path("/usr/bin/nodeboot");
            assert!(Tree::at(&*BUILT).bytes(&format!("nodeboot-{arch}")) == tree.bytes("/usr/bin/nodeboot"));
            let sum = format!("{}  nodeboot-{arch}\n", sha256(tree.bytes("/usr/bin/nodeboot")));
            assert_eq!(Tree::at(&*BUILT).read(&format!("nodeboot-{arch}.sha256")), sum);
            let needs = run("readelf", &["--version-info"], &binary).stdout;
            let versions = needs.split("Name: GLIBC_2.").skip(1);
            let minors = versions.map(|rest| rest.split(['.', ' ']).next().unwrap().parse::<u32>().unwrap());
            assert!(minors.max().unwrap() <= 26, "{needs}");

            let qemu = tool("qemu").join(format!("bin/qemu-{arch}"));
            let emulator = if arch == std::env::consts::ARCH { vec![] } else { vec![qemu.to_str().unwrap()] };
            does_the_main_job(|aws| Agent::new(&binary, aws).under(&emulator));
        });
    }
}
