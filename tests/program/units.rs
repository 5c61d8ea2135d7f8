//! What is said of units that cannot be as the document asks. tests/peers compares the links with systemctl's.

use std::os::unix::fs::symlink;

use nodeboot_testkit::{Agent, Aws};

use crate::{agent, boot};

fn link(agent: &Agent, path: &str, target: &str) {
    std::fs::create_dir_all(agent.root.path(path).parent().unwrap()).unwrap();
    symlink(target, agent.root.path(path)).unwrap();
}

#[test]
fn a_unit_is_disabled_by_its_alias() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/usr/lib/systemd/system/ssh.service", "[Install]\nWantedBy=a.target\nAlias=sshd.service");
    let links = ["/etc/systemd/system/sshd.service", "/etc/systemd/system/a.target.wants/ssh.service"];
    for path in links {
        link(&agent, path, "/lib/systemd/system/ssh.service");
    }

    boot(&aws, &agent, "units: [{name: sshd.service, enabled: false}]").succeeds().never_shows("warning");

    assert!(!links.iter().any(|path| agent.root.exists(path)));
}

#[test]
fn what_the_image_enables_or_masks_is_warned_of() {
    let aws = Aws::start();
    let agent = agent(&aws);
    for name in ["a.service", "b.service", "c.service"] {
        agent.root.write(&format!("/usr/lib/systemd/system/{name}"), "[Install]\nWantedBy=a.target");
        link(&agent, &format!("/usr/lib/systemd/system/z.target.wants/{name}"), &format!("../{name}"));
    }
    link(&agent, "/lib", "usr/lib");
    link(&agent, "/etc/systemd/system/c.service", "/dev/null");
    let units = "units: [{name: a.service, enabled: false}, {name: b.service, enabled: false, mask: true}, \
                 {name: c.service, enabled: true}]";

    boot(&aws, &agent, units)
        .succeeds()
        .says("a.service stays enabled by the image's /usr/lib/systemd/system/z.target.wants/a.service")
        .says("use `mask: true`")
        .says("c.service cannot be enabled: it is masked");

    assert_eq!(agent.status()["warnings"].as_array().unwrap().len(), 2);
}
