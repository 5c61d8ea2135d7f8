//! Generated settings, given to the agent and to the real program. `NODEBOOT_SEEDS=0..2000` makes the long run.

use nodeboot_testkit::dice::{Dice, seeds};

use super::generate::{Generator, table};
use super::*;

/// The sandbox has no cgroups for these to act on.
const CGROUP_SETTINGS: [&str; 4] =
    ["cgroupsPerQOS", "cgroups-per-qos", "enforceNodeAllocatable", "enforce-node-allocatable"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Takes,
    Ignores,
    Stops,
}

#[derive(Default)]
struct Tally {
    cases: usize,
    refused: usize,
    missed: Vec<String>,
    wrongly_refused: Vec<String>,
}

impl Tally {
    fn add(&mut self, case: &str, agent: &Outcome, real: Verdict) {
        assert!([0, 2].contains(&agent.code), "{case}\n{}", agent.stderr);
        self.cases += 1;
        self.refused += usize::from(agent.code == 2);
        match (agent.code, real) {
            (0, Verdict::Ignores | Verdict::Stops) => self.missed.push(case.into()),
            (2, Verdict::Takes) => self.wrongly_refused.push(format!("{case}\n{}", agent.stderr)),
            _ => {}
        }
    }

    fn conclude(self) {
        let Self { cases, refused, missed, wrongly_refused } = self;
        println!(
            "{cases} cases, {refused} refused, {} missed, {} wrongly refused",
            missed.len(),
            wrongly_refused.len()
        );
        for case in &missed {
            println!("missed: {case}");
        }
        assert!(cases > 0, "every seed was passed over");
        assert!(wrongly_refused.is_empty(), "{}", wrongly_refused.join("\n"));
        assert!(missed.len() * 100 <= cases, "{}", missed.join("\n"));
    }
}

#[test]
fn validate_and_kubelet_agree() {
    let generator = Generator::new();
    let mut tally = Tally::default();
    for seed in seeds(36) {
        let mut dice = Dice::new(seed);
        let minor = 29 + dice.below(6);
        let is_eks = dice.chance(70);
        let section = generator.section(seed, &mut dice);
        let node = Node::with_kubelet(minor, is_eks);
        let validated = node.validate(&section);
        let (real, why) = kubelets_verdict(&node, &section);
        let case = json!({"seed": seed, "kubelet": minor, "eks": is_eks, "settings": section, "real": format!("{real:?}"), "why": why});
        println!("{case}");
        tally.add(&case.to_string(), &validated, real);
    }
    tally.conclude();
}

/// What kubelet does with `section`, and the line of its log that says why.
fn kubelets_verdict(node: &Node, section: &Value) -> (Verdict, String) {
    let is_refused = node.write(json!({"kubelet": section})).code != 0;
    if is_refused {
        node.write_unchecked(section);
    }
    let bears_on_cgroups = CGROUP_SETTINGS.iter().any(|name| section.to_string().contains(name));
    // A second such flag would add to this one, and not override it.
    let can_start = section["flags"].get("enforce-node-allocatable").is_none();
    let checked = bears_on_cgroups.then(|| node.check_kubelets_settings());
    let checked = checked.filter(|checked| checked.code != 0 || !can_start);
    let Outcome { code, stderr: mut log, .. } = checked.unwrap_or_else(|| node.start(true));
    if code == 0 && is_refused {
        // kubelet names the fields that it ignores only in its main file.
        let mut config = node.agent.root.json(CONFIG);
        lay_over(&mut config, &section["config"]);
        node.agent.root.write(CONFIG, config.to_string());
        log += &node.check_kubelets_settings().stderr;
    }
    let line_with = |signs: &[&str]| {
        let line = log.lines().find(|line| signs.iter().any(|sign| line.contains(sign)))?;
        Some(line.chars().take(500).collect::<String>())
    };
    let why = line_with(&["command failed", "panic: ", "Failed to start", "Failed to listen", "Error:"]);
    // One that does not rotate its certificate waits for the API server, which is not there.
    let is_waiting = why.is_none() && log.contains("Failed to connect to apiserver");
    if code != 0 && !is_waiting {
        return (Verdict::Stops, why.unwrap_or_else(|| log.lines().last().unwrap_or_default().into()));
    }
    let drivers = [&section["config"]["cgroupDriver"], &section["flags"]["cgroup-driver"]];
    if drivers.contains(&&json!("Other")) {
        return (Verdict::Ignores, "kubelet takes any driver but systemd for cgroupfs, and says nothing".into());
    }
    match line_with(&["unknown field", "Could not parse"]) {
        Some(why) => (Verdict::Ignores, why),
        None => (Verdict::Takes, String::new()),
    }
}

#[test]
fn the_agent_and_containerd_agree() {
    let rows = table("containerd_settings/keys.txt");
    let mut tally = Tally::default();
    for seed in seeds(24) {
        let mut dice = Dice::new(seed);
        let (version, major, layout) = dice.pick(&[("1.6", '1', 2), ("2.1", '2', 3)]);
        // Those that say where containerd is, or that the test sets itself, are left alone.
        let is_usable = |row: &&Vec<String>| {
            let is_of_cri = row.get(3).is_some_and(|plugin| plugin.contains("cri"));
            row[0].contains(major)
                && row[1] != "table"
                && (is_of_cri || ["oom_score", "debug", "metrics"].contains(&&*row[2]))
        };
        let row = dice.pick(&Vec::from_iter(rows.iter().filter(is_usable)));
        let mut keys = Vec::from_iter(row[2..].iter().map(|key| key.replace('*', "runc")));
        let plain = Node::new(version);
        plain.write(json!({"containerd": {"config": format!("version = {layout}")}})).succeeds();
        let Some(usual) = dumped(&plain.start(false).succeeds(), &keys) else { continue };
        let value = match (dice.below(4), usual) {
            (0, toml::Value::String(_)) => true.into(),
            (0, _) => "text".into(),
            (_, toml::Value::Boolean(is_on)) => (!is_on).into(),
            (_, toml::Value::Integer(number)) => (number + 1).into(),
            (_, usual) => usual,
        };
        if dice.chance(25) {
            keys.last_mut().unwrap().insert(1, 'x');
        }
        let path = Vec::from_iter(keys.iter().map(|key| format!("{key:?}"))).join(".");
        let settings = format!("version = {layout}\n{path} = {value}");

        let node = Node::new(version);
        let written = node.write(json!({"containerd": {"config": settings}}));
        if written.code != 0 {
            let mut config = toml::Value::Table(plain.agent.root.read(CONTAINERD).parse().unwrap());
            let mut slot = &mut config;
            for key in &keys {
                slot = slot.as_table_mut().unwrap().entry(key).or_insert(toml::Table::new().into());
            }
            *slot = value.clone();
            plain.agent.root.write(CONTAINERD, toml::to_string(&config).unwrap());
        }
        let started = if written.code == 0 { node } else { plain }.start(false);
        let real = match started.code {
            // The runtime's options are passed on unread, and judged only as a pod starts.
            0 if keys.contains(&"options".into()) => continue,
            0 if dumped(&started, &keys) == Some(value) && !started.stderr.contains("unknown key") => Verdict::Takes,
            0 => Verdict::Ignores,
            _ => Verdict::Stops,
        };
        let why =
            if real == Verdict::Stops { started.stderr.lines().rfind(|line| line.contains("failed")) } else { None };
        tally.add(&format!("seed {seed}, containerd {version}: {settings:?}: {real:?} {why:?}"), &written, real);
    }
    tally.conclude();
}

/// From the output of `containerd config dump`.
fn dumped(started: &Outcome, keys: &[String]) -> Option<toml::Value> {
    let all = toml::Value::Table(started.stdout.parse().unwrap());
    keys.iter().try_fold(&all, |table, key| table.get(key)).cloned()
}
