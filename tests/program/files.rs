//! What the write step puts where.

use std::os::unix::fs::symlink;

use nodeboot_testkit::{Agent, Aws, Entry, INSTANCE_ID, base64, sha256};

use crate::{BINARY, HEADER, agent, boot};

#[test]
fn every_kind_of_source_with_modes_and_templates() {
    let aws = Aws::start();
    let agent = agent(&aws).under(&["bash", "-c", r#"umask 077 && exec "$0" "$@""#]);
    let large = "0123456789abcdef".repeat(200_000);
    let url = aws.put_file("/large", large.clone());
    let pin = sha256(&large);
    let local = agent.work.write("local", "on the image");
    aws.put_object("s3://nodes/eu-west-1a/t", "{{ instance.type }}");
    let gzip_of_hi = "H4sIAAAAAAAAA8vIBACsKpPYAgAAAA==";
    let secret = base64(aws.encrypt(nodeboot_testkit::unbase64(gzip_of_hi)));
    let document = format!(
        "files:
- {{path: /a/inline, content: '{{{{ instance.id }}}}', template: true, mode: 4755}}
- {{path: /a/plain, content: '{{{{ .Instance }}}}'}}
- {{path: /a/http, source: '{url}', sha256: {pin}}}
- {{path: /a/file, source: 'file://{local}'}}
- {{path: /a/data, source: 'data:;base64,{gzip_of_hi}', compression: gzip}}
- {{path: /a/s3, source: 's3://nodes/{{{{ instance.zone }}}}/t', template: true}}
- {{path: /a/secret, content: {secret}, encrypted: true, compression: gzip, mode: 0640}}
directories: [{{path: /d/e, mode: 0750}}]
links: [{{path: /l, target: a/file}}, {{path: /h, target: /a/data, hard: true}}]"
    );
    boot(&aws, &agent, &document).succeeds();
    let file = |mode, content: &str| Entry::File { mode, content: content.into() };
    let expected = [
        ("/a", Entry::Directory { mode: 0o755 }),
        ("/a/inline", file(0o4755, INSTANCE_ID)),
        ("/a/plain", file(0o644, "{{ .Instance }}")),
        ("/a/http", file(0o644, &large)),
        ("/a/file", file(0o644, "on the image")),
        ("/a/data", file(0o644, "hi")),
        ("/a/s3", file(0o644, "m5.large")),
        ("/a/secret", file(0o640, "hi")),
        ("/d", Entry::Directory { mode: 0o755 }),
        ("/d/e", Entry::Directory { mode: 0o750 }),
        ("/l", Entry::Link("a/file".into())),
        ("/h", file(0o644, "hi")),
    ];
    assert!(agent.root.node_entries() == expected.map(|(path, entry)| (path.to_owned(), entry)).into());
}

#[test]
fn no_link_in_the_root_leads_out_of_it() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.work.write("outside/file", "untouched");
    agent.work.write("outside/key.enc", aws.encrypt("outside"));
    let outside = agent.work.path("outside");
    let before = agent.work.entries();
    let links = [("absolute", outside.clone()), ("upward", "../work/outside".into()), ("last", outside.join("file"))];
    for (link, target) in links {
        symlink(target, agent.root.path(link)).unwrap();
    }
    for own in ["var", "run"] {
        symlink(outside.join(own), agent.root.path(own)).unwrap();
    }
    let files = "[{path: /absolute/file, content: a}, {path: /upward/file, content: b}, {path: /last, content: c}]";
    boot(&aws, &agent, "decrypt: [/absolute/*.enc]").exits(2).says("nothing on the image or in `files` matches");
    boot(&aws, &agent, &format!("files: {files}")).succeeds();
    assert_eq!(agent.work.entries(), before);
    assert_eq!(agent.root.read(&format!("{}/file", outside.display())), "a");
    assert_eq!(agent.root.read("/work/outside/file"), "b");
    assert_eq!(agent.root.entries()["/last"], Entry::File { mode: 0o644, content: "c".into() });
    assert!(aws.requests("kms").is_empty());
}

#[test]
fn what_cannot_be_written_is_found_before_anything_is() {
    let cases = [
        ("{path: /var/lib, content: x}", "/var/lib already exists, as a directory"),
        ("{path: /file/below, content: x}", "/file is not a directory"),
        ("{path: /file, content: x, overwrite: false}", "/file already exists"),
        ("{path: /alias/first, content: x}", "are both /folder/first"),
        ("{path: /loop/a, content: x}", "loop of links"),
        ("{path: /var, content: x, overwrite: true}", "the agent's own state"),
    ];
    for (entry, cause) in cases {
        let aws = Aws::start();
        let agent = agent(&aws);
        agent.root.write("/folder/first", "old");
        agent.root.write("/file", "old");
        symlink("/folder", agent.root.path("alias")).unwrap();
        symlink("loop", agent.root.path("loop")).unwrap();
        let before = agent.root.node_entries();
        boot(&aws, &agent, &format!("files: [{{path: /folder/first, content: new}}, {entry}]")).exits(1).says(cause);
        assert_eq!(agent.root.node_entries(), before);
    }
}

#[test]
fn units_are_enabled_disabled_and_masked_as_systemctl_would() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/usr/lib/systemd/system/t@.service", "[Install]\nWantedBy=multi-user.target\nAlso=t.socket");
    agent.root.write("/usr/lib/systemd/system/t.socket", "[Install]\nWantedBy=sockets.target");
    std::fs::create_dir_all(agent.root.path("/etc/systemd/system/a.target.wants")).unwrap();
    symlink("/lib/systemd/system/old.service", agent.root.path("/etc/systemd/system/a.target.wants/old.service"))
        .unwrap();
    let units = r#"units:
- name: audit.service
  content: "[Install]\nRequiredBy=kubelet.service\nAlias=log.service\n"
  dropins: [{name: 10-a.conf, content: "[Install]\nWantedBy=b.target\n"}]
  enabled: true
- {name: t@x.service, enabled: true}
- {name: old.service, enabled: false}
- {name: noisy.service, mask: true}
- {name: absent.service, enabled: true}"#;
    boot(&aws, &agent, units).succeeds().says("absent.service cannot be enabled");
    let links = agent.root.entries().into_iter().filter_map(|(path, entry)| match entry {
        Entry::Link(target) => Some(format!("{} {}", path.strip_prefix("/etc/systemd/system/")?, target.display())),
        _ => None,
    });
    let expected = [
        "b.target.wants/audit.service /etc/systemd/system/audit.service",
        "kubelet.service.requires/audit.service /etc/systemd/system/audit.service",
        "log.service /etc/systemd/system/audit.service",
        "multi-user.target.wants/t@x.service /usr/lib/systemd/system/t@.service",
        "noisy.service /dev/null",
        "sockets.target.wants/t.socket /usr/lib/systemd/system/t.socket",
    ];
    assert_eq!(links.collect::<Vec<_>>(), expected);
}

#[test]
fn a_local_file_with_facts_needs_no_network() {
    let agent = Agent::offline(BINARY);
    agent.work.write("facts.json", r#"{"instance": {"zone": "z1", "tags": {"Name": "web"}}}"#);
    agent.work.write("config/motd", "{{ instance.tags.Name }} in {{ instance.zone }}");
    agent.work.write("config/node.yaml", format!("{HEADER}files: [{{path: /motd, source: motd, template: true}}]"));
    agent.run(&["run", "--config", "config/node.yaml", "--facts", "facts.json"]).succeeds();
    assert_eq!(agent.root.read("/motd"), "web in z1");
}

#[test]
fn away_from_ec2_a_local_file_is_applied_with_no_facts() {
    let agent = Agent::offline(BINARY);
    let cluster = "cluster: {endpoint: 'https://a', caFile: /ca, auth: {type: bootstrapToken, tokenFile: /token}}";
    agent.work.write("node.yaml", format!("{HEADER}{cluster}"));
    agent.run(&["run", "--config", "node.yaml"]).succeeds().says("--facts");
    assert!(agent.root.exists("/var/lib/kubelet/bootstrap-kubeconfig"));
}

#[test]
fn a_thousand_files_each_get_their_own_contents() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let folder = |n: usize| ["a", "run/b"][n % 2];
    let files: String = (0..1000).map(|n| format!("- {{path: /{}/{n}, content: '{n}'}}\n", folder(n))).collect();
    boot(&aws, &agent, &format!("files:\n{files}")).succeeds();
    for n in 0..1000 {
        assert_eq!(agent.root.read(&format!("/{}/{n}", folder(n))), n.to_string());
    }
    assert!(!agent.root.exists("/var/lib/nodeboot/staging"));
}
