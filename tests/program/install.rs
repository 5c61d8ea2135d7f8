//! `install`: what the packages do, by the binary itself.

use std::fs;

use nodeboot_testkit::{Agent, Tree, repository};

use crate::BINARY;

#[test]
fn install_lays_out_the_units_and_can_be_repeated_and_raced() {
    let node = Agent::offline(BINARY);
    let enabled = node.root.path("/etc/systemd/system/multi-user.target.wants/nodeboot.service");

    let racing = [node.spawn(&["install"]), node.spawn(&["install"])];
    for install in racing {
        install.wait().succeeds();
    }

    let units = Tree::at(repository("units"));
    for unit in units.files() {
        assert_eq!(node.root.read(&format!("/usr/lib/systemd/system{unit}")), units.read(&unit));
    }
    assert!(node.root.bytes("/usr/bin/nodeboot") == fs::read(BINARY).unwrap());
    assert_eq!(node.root.mode("/usr/bin/nodeboot"), 0o755);
    assert_eq!(fs::read_link(&enabled).unwrap().to_str(), Some("/usr/lib/systemd/system/nodeboot.service"));
    assert_eq!(
        fs::read_link(node.root.path("/etc/eks/bootstrap.sh")).unwrap().to_str(),
        Some("/usr/share/nodeboot/bootstrap.sh")
    );
    assert_eq!(node.run(&["install"]).succeeds().stdout, "already installed\n");

    fs::remove_file(&enabled).unwrap();
    node.root.write_executable("/usr/bin/nodeboot", "another");
    assert_eq!(node.run(&["install"]).succeeds().stdout, "installed /usr/bin/nodeboot\n", "a disabled unit stays so");
}

#[test]
fn install_under_another_prefix_leaves_usr_and_the_images_own_files_alone() {
    let node = Agent::offline(BINARY);
    node.root.write("/etc/eks/bootstrap.sh", "the image's");
    fs::create_dir_all(node.root.path("/var/opt")).unwrap();
    std::os::unix::fs::symlink("/var/opt", node.root.path("/opt")).unwrap();
    for wrong in ["opt", "/a b", "/opt/../usr", "/%h"] {
        node.run(&["install", "--prefix", wrong]).exits(2).says("absolute path");
    }

    node.run(&["install", "--prefix", "/opt/"]).succeeds();

    assert!(node.root.exists("/var/opt/bin/nodeboot") && !node.root.exists("/usr"));
    assert!(node.root.read("/etc/systemd/system/nodeboot.service").contains("ExecStart=/opt/bin/nodeboot run"));
    assert!(node.root.read("/var/opt/share/nodeboot/bootstrap.sh").contains("PATH=$PATH:/opt/bin\n"));
    assert_eq!(node.root.read("/etc/eks/bootstrap.sh"), "the image's");
}
