//! A native document's users, groups and SSH keys.

use std::os::unix::fs::{MetadataExt, symlink};

use nodeboot_testkit::{Agent, Aws, Outcome};

/// As [`crate::boot`], but without hooks.
fn boot(aws: &Aws, agent: &Agent, body: &str) -> Outcome {
    aws.set_user_data(format!("apiVersion: nodeboot/v1\nkind: Node\n{body}"));
    agent.run(&["run"])
}

fn is_root(agent: &Agent) -> bool {
    agent.work.path("").metadata().unwrap().uid() == 0
}

#[test]
fn keys_join_those_already_there_and_can_be_withdrawn() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    let keys = "/home/ops/.ssh/authorized_keys";
    agent.root.write(keys, "ssh-rsa the-key-pair");
    boot(&aws, &agent, "users: [{name: ops, uid: 1500, sshAuthorizedKeys: [one, two]}]").succeeds();
    assert_eq!(agent.root.read(keys), "ssh-rsa the-key-pair\none\ntwo\n");
    assert_eq!((agent.root.mode(keys), agent.root.mode("/home/ops/.ssh")), (0o600, 0o700));
    assert_eq!(agent.root.path(keys).metadata().unwrap().uid() == 1500, is_root(&agent));

    boot(&aws, &agent, "users: [{name: ops, sshAuthorizedKeys: [two, three]}]").succeeds();
    assert_eq!(agent.root.read(keys), "ssh-rsa the-key-pair\ntwo\nthree\n");
    boot(&aws, &agent, "users: [{name: ops}]").succeeds();
    assert_eq!(agent.root.read(keys), "ssh-rsa the-key-pair\n");
}

#[test]
fn links_lead_neither_out_of_the_root_nor_to_another_users_keys() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    let outside = agent.work.path("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::create_dir_all(agent.root.path(outside.to_str().unwrap())).unwrap();
    symlink(&outside, agent.root.path("/home")).unwrap();
    boot(&aws, &agent, "users: [{name: ops, sshAuthorizedKeys: [one]}]").succeeds();
    assert_eq!(agent.root.read(&format!("{}/ops/.ssh/authorized_keys", outside.display())), "one\n");
    assert_eq!(std::fs::read_dir(&outside).unwrap().count(), 0);

    agent.root.write("/srv/other/notes", "");
    symlink("/root/.ssh", agent.root.path("/srv/other/.ssh")).unwrap();
    boot(&aws, &agent, "users: [{name: other, homeDir: /srv/other, sshAuthorizedKeys: [k]}]")
        .exits(1)
        .says(".ssh is a link");
    assert!(!agent.root.exists("/root"));
}

#[test]
fn a_password_hash_is_on_no_command_line() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    for tool in ["useradd", "usermod", "groupadd", "chpasswd", "chgpasswd"] {
        agent.work.write_executable(
            tool,
            format!("#!/bin/sh\necho \"$@\" >>\"$HOME/calls\"\nexec /usr/sbin/{tool} \"$@\"\n"),
        );
    }
    let path = format!("{}:/usr/bin:/bin", agent.work.path("").display());
    let agent = agent.env("PATH", path);
    let body = "groups: [{name: g, passwordHash: $6$hunter2}]\nusers: [{name: u, passwordHash: $6$hunter2}]";
    boot(&aws, &agent, body).succeeds().never_shows("hunter2");
    assert!(agent.work.read("calls").contains("-- u") && !agent.work.read("calls").contains("hunter2"));
    let holders = if is_root(&agent) { vec!["/etc/gshadow", "/etc/gshadow-", "/etc/shadow"] } else { Vec::new() };
    assert_eq!(agent.root.files_containing("hunter2"), holders);
}

#[test]
fn an_ordinary_user_gets_accounts_in_a_folder() {
    let aws = Aws::start();
    // In a user namespace of its own, whoever runs the tests is an ordinary user who owns the folder.
    let agent = crate::agent(&aws).under(&["unshare", "--map-user=1000", "--map-group=1000"]);
    let body = "groups: [{name: g}]\nusers: [{name: u, groups: [g], passwordHash: x, sshAuthorizedKeys: [k]}]";
    boot(&aws, &agent, body).succeeds().says("the password of u is not set");
    assert!(agent.root.read("/etc/group").contains("g:x:1000:u"));
    assert_eq!(agent.root.read("/home/u/.ssh/authorized_keys"), "k\n");
}

#[test]
fn what_would_corrupt_the_account_tables_is_refused() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    let body = "users:\n- {name: --root}\n- {name: a, gecos: \"a:b\"}\n- {name: b, passwordHash: \"x\\nroot:y\"}\n- {name: c, homeDir: /../x}";
    boot(&aws, &agent, body)
        .exits(2)
        .says(":4:3: `--root`")
        .says("`gecos` of a")
        .says("`passwordHash` of b")
        .says("`homeDir` of c");
    assert!(agent.root.node_entries().is_empty());
}

#[test]
fn a_tools_refusal_names_the_user() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    boot(&aws, &agent, "users: [{name: u, groups: [absent]}]")
        .exits(1)
        .says("the user u")
        .says("'absent' does not exist");
}

#[test]
fn a_group_of_the_users_name_is_its_primary_one() {
    let passwd = r#"{"groups": [{"name": "etcd", "gid": 2380}], "users": [{"name": "etcd", "uid": 2379}]}"#;
    let native =
        format!("apiVersion: nodeboot/v1\nkind: Node\n{}", passwd.trim_matches(['{', '}']).replace("], ", "]\n"));
    for user_data in [native, format!(r#"{{"ignition": {{"version": "3.3.0"}}, "passwd": {passwd}}}"#)] {
        let aws = Aws::start();
        let agent = crate::agent(&aws);
        aws.set_user_data(user_data);

        agent.run(&["run"]).succeeds();

        assert!(agent.root.read("/etc/passwd").contains("etcd:x:2379:2380:"));
        agent.run(&["plan", "--check"]).succeeds();
    }
}

#[test]
fn new_folders_in_a_home_are_warned_of_unless_they_are_listed() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    agent.root.write(
        "/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nbin:x:2:2::/opt:/bin/sh\ncore:x:1000:1000::/home/core:/bin/sh\n",
    );
    agent.root.write("/etc/group", "root:x:0:\n");
    agent.root.write("/home/core/.cache/a", "");
    let paths =
        ["ops/.kube/a", "ops/.kube/b", "ops/.ssh/config", "ops/listed/a", "core/.cache/b", "core/x/y/z", "core/a"];
    let files = paths.map(|path| format!("{{path: /home/{path}, content: a}}")).join(", ");
    let body = format!(
        "users: [{{name: ops, sshAuthorizedKeys: [k]}}]\ndirectories: [{{path: /home/ops/listed, owner: ops}}]\n\
         files: [{files}, {{path: /opt/new/a, content: a}}]"
    );

    boot(&aws, &agent, &body)
        .succeeds()
        .says("/home/ops/.kube will belong to root, in the home of ops")
        .says("/home/core/x/y and /home/core/x will belong to root");

    assert_eq!(agent.status()["warnings"].as_array().unwrap().len(), 2);
}
