//! The same user data by `validate` and by cloud-init, which really runs the scripts.
//! There is a warning for each that it skips or runs out of turn, and for no other.

mod generate;

use std::process::Command;

use nodeboot_testkit::{Agent, Outcome, isolated, repository, tool};

use crate::BINARY;
use crate::dice::{Dice, seeds};
use generate::{Generator, Kind, Script};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    AsWritten,
    Skipped,
    AfterKubelet,
    BeforeKubelet,
    Overtaken,
}

/// `ran` has the scripts' indices, in the order that cloud-init ran them.
fn observed(scripts: &[Script], ran: &[usize], index: usize) -> Fate {
    let turn = |index: usize| ran.iter().position(|other| *other == index);
    let is_late = |index: usize| !scripts[index].is_early && scripts[index].kind != Kind::Boothook;
    let stub = scripts.iter().position(|script| script.kind == Kind::Stub);
    let Some(own) = turn(index) else { return Fate::Skipped };
    if scripts[index].kind == Kind::Boothook {
        return Fate::AsWritten;
    }
    if let Some(stub) = stub
        && is_late(stub)
        && let Some(stubs_turn) = turn(stub)
    {
        if index < stub && own > stubs_turn {
            return Fate::AfterKubelet;
        }
        if index > stub && own < stubs_turn {
            return Fate::BeforeKubelet;
        }
    }
    let overtakes = |later: usize| Some(later) != stub && is_late(later) && turn(later).is_some_and(|its| its < own);
    if is_late(index) && (index + 1..scripts.len()).any(overtakes) { Fate::Overtaken } else { Fate::AsWritten }
}

fn foretold(warnings: &[(&str, &str)], script: &Script) -> Fate {
    let says = |text: &str| {
        let covers = |origin: &str| format!("{},", script.origin).starts_with(&format!("{origin},"));
        warnings.iter().any(|(origin, message)| covers(origin) && message.contains(text))
    };
    let fates = [
        ("cloud-init will not", Fate::Skipped),
        ("after kubelet has started", Fate::AfterKubelet),
        ("before kubelet starts", Fate::BeforeKubelet),
        ("sorts scripts", Fate::Overtaken),
    ];
    fates.into_iter().find(|(text, _)| says(text)).map_or(Fate::AsWritten, |(_, fate)| fate)
}

#[test]
fn validate_foretells_what_cloud_init_does() {
    isolated(|| {
        let agent = Agent::offline(BINARY);
        let interpreter = &agent.work.write_executable("nodeboot", "#!/bin/sh\ntail -n 1 \"$1\" | cut -c 2- | sh\n");
        let mut files = Vec::new();
        let mut cases = Vec::new();
        for seed in seeds(400) {
            let mut generator = Generator { dice: Dice::new(seed), interpreter, scripts: Vec::new() };
            let file = format!("seed-{seed}");
            agent.work.write(&file, generator.user_data(&file));
            files.push(file);
            cases.push(generator.scripts);
        }
        let mut python = Command::new(tool("cloud-init").join("bin/python"));
        python.arg(repository("tests/peers/cloud_init/consume.py")).args(&files).current_dir(agent.work.path(""));
        let ran: Vec<Vec<String>> = serde_json::from_value(Outcome::of(python).succeeds().json()).unwrap();
        let arguments: Vec<&str> = ["validate"].into_iter().chain(files.iter().map(String::as_str)).collect();
        let said = agent.run(&arguments).succeeds().stderr;
        let warnings: Vec<_> = said.lines().filter_map(|line| line.split_once(": warning: ")).collect();

        let mut fates = Vec::new();
        let mut differing = Vec::new();
        for ((file, scripts), ran) in files.iter().zip(&cases).zip(ran) {
            let ran: Vec<usize> = ran.iter().map(|index| index.parse().unwrap()).collect();
            for (index, script) in scripts.iter().enumerate().filter(|(_, script)| script.kind != Kind::Stub) {
                let (theirs, ours) = (observed(scripts, &ran, index), foretold(&warnings, script));
                fates.push(theirs);
                if theirs != ours {
                    let data = String::from_utf8_lossy(&agent.work.bytes(file)).into_owned();
                    differing.push(format!("{script:?}: {theirs:?}, foretold {ours:?}; ran {ran:?}\n{data}"));
                }
            }
        }
        assert!(
            differing.is_empty(),
            "{} differ:\n{}",
            differing.len(),
            differing[..differing.len().min(8)].join("\n\n")
        );
        for fate in [Fate::AsWritten, Fate::Skipped, Fate::AfterKubelet, Fate::BeforeKubelet, Fate::Overtaken] {
            let count = fates.iter().filter(|found| **found == fate).count();
            println!("{fate:?}: {count}");
            assert!(count > 0, "the generator no longer covers {fate:?}");
        }
    });
}
