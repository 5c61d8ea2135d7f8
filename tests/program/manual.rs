//! The manual is true: its links lead somewhere, its commands exist, its messages are the agent's, and its recipes work.

use nodeboot_testkit::{Agent, Aws, Tree, base64, repository};

use crate::examples::{blocks, page, pages};
use crate::kubelet::{CONFIG, CONTAINERD, flag};
use crate::{BINARY, agent, boot};

/// As GitHub makes them from the headings.
fn anchors(text: &str) -> Vec<String> {
    let prose = text.split("```").step_by(2).flat_map(str::lines);
    let headings = prose.filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for name in pages() {
        let text = page(&name);
        let here = repository(&name);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { here.clone() } else { here.with_file_name(path) };
            let has_anchor = || anchors(&std::fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            let leads_somewhere = target.exists() && (anchor.is_empty() || has_anchor());
            if !leads_somewhere {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// A wrong command or option is refused before `--help` is reached.
#[test]
fn every_command_line_is_understood() {
    let agent = Agent::offline(BINARY);
    let mut checked = 0;
    for block in pages().iter().flat_map(|name| blocks(&page(name))) {
        let prompt = match block.language.as_str() {
            "sh" => "nodeboot ",
            "console" => "$ nodeboot ",
            _ => continue,
        };
        for line in block.text.replace("\\\n", "").lines().filter_map(|line| line.trim_start().strip_prefix(prompt)) {
            let words = line.split_whitespace().take_while(|word| ![">", "|", "#"].contains(word));
            agent.run(&Vec::from_iter(words.chain(["--help"]))).succeeds().prints("Usage");
            checked += 1;
        }
    }
    assert!(checked >= 15, "only {checked} command lines were found");
}

/// Most of them take a real cluster to provoke, so this looks for their words in the code.
#[test]
fn every_quoted_message_is_the_agents() {
    let source = Tree::at(repository("agent/src"));
    let code: String = source.files().iter().map(|path| source.read(path)).collect();
    let code = code + &page("packaging/terraform/loader/loader.sh");
    // A message may be continued over several lines of the source.
    let code = Vec::from_iter(code.split("\\\n").map(str::trim_start)).concat();
    let text = page("docs/troubleshooting.md");
    let cells = text.lines().filter(|line| line.starts_with("| `")).filter_map(|row| row.split('|').nth(1));
    let quoted = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let pieces: Vec<_> = quoted.flat_map(|message| message.split('…')).flat_map(|part| part.split(": ")).collect();
    assert!(pieces.len() >= 20, "only {} were found", pieces.len());
    let missing: Vec<_> = pieces.into_iter().filter(|piece| !code.contains(piece.trim())).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_verdict_that_is_shown_is_a_real_one() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "hooks: {pre: [{name: scratch, run: 'echo mount: /dev/xvdb does not exist; exit 1'}]}").exits(1);
    let shown = blocks(&page("docs/troubleshooting.md")).remove(1).text;
    let (before, after) = shown.split_once("31 ms").unwrap();
    agent.run(&["status"]).exits(1).prints(before).prints(after);
}

/// Boots an EKS node with the recipe under that heading.
fn boot_recipe(aws: &Aws, heading: &str) -> Agent {
    let recipes = page("docs/recipes.md");
    let (_, after_heading) = recipes.split_once(&format!("## {heading}\n")).unwrap();
    let recipe = blocks(after_heading).remove(0).text;
    let details =
        format!("endpoint: https://a.example, certificateAuthority: {}, serviceCidr: 10.100.0.0/16", base64("CA"));
    let agent = agent(aws);
    boot(aws, &agent, &format!("cluster: {{name: prod, {details}}}\nnodeName: instanceId\n{recipe}")).succeeds();
    agent
}

#[test]
fn the_recipe_for_prefix_delegation_raises_the_pods_and_their_memory() {
    for (instance_type, pods, memory) in [("m5.large", 110, "1465Mi"), ("t3.nano", 34, "629Mi")] {
        let aws = Aws::start();
        aws.edit_instance(|instance| instance.instance_type = instance_type.into());
        let config = boot_recipe(&aws, "Max pods and prefix delegation").root.json(CONFIG);
        assert_eq!((&config["maxPods"], &config["kubeReserved"]["memory"]), (&pods.into(), &memory.into()));
    }
}

#[test]
fn the_recipe_for_tags_labels_and_taints_the_node() {
    let aws = Aws::start();
    aws.edit_instance(|instance| instance.tags = [("Team".into(), "search".into())].into());
    let agent = boot_recipe(&aws, "Labels from tags");
    assert!(flag(&agent, "node-labels").unwrap().contains("example.com/team=search"));
    assert_eq!(flag(&agent, "register-with-taints").unwrap(), "dedicated=search:NoSchedule");

    aws.edit_instance(|instance| instance.tags.clear());
    crate::agent(&aws).run(&["run"]).exits(2).says("tag the instance at launch");
}

/// tests/machine has the disks themselves.
#[test]
fn the_recipe_for_disks_makes_kubelet_wait_for_its_mounts() {
    let agent = boot_recipe(&Aws::start(), "Disks");
    let guard = agent.root.read("/etc/systemd/system/kubelet.service.d/20-nodeboot-disks.conf");
    assert!(guard.contains("RequiresMountsFor=/mnt/scratch /var/lib/containerd /var/lib/kubelet\n"), "{guard}");
}

#[test]
fn the_recipe_for_a_mirror_keeps_its_password_for_root() {
    let aws = Aws::start();
    aws.put_secret("prod/mirror", r#"{"password": "a made-up one"}"#);
    let root = &boot_recipe(&aws, "A registry mirror").root;
    assert!(root.read("/etc/containerd/certs.d/docker.io/hosts.toml").contains("https://harbor.example/v2/dockerhub"));
    assert_eq!(root.files_containing("a made-up one"), [CONTAINERD]);
    assert_eq!(root.mode(CONTAINERD), 0o600);
}

#[test]
fn the_recipe_for_a_secret_rotates_it_with_apply_and_not_with_a_reboot() {
    let aws = Aws::start();
    aws.put_secret("prod/agent", r#"{"token": "the first"}"#);
    let agent = boot_recipe(&aws, "Rotating a secret");
    aws.put_secret("prod/agent", r#"{"token": "the second"}"#);
    crate::power_cycle(&agent);
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/etc/agent/token"), "the first");
    agent.run(&["apply"]).succeeds();
    assert_eq!(agent.root.read("/etc/agent/token"), "the second");
}
