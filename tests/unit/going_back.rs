//! What going back does to a unit, against a stand-in for systemd. It is compiled into the agent's own tests.

use std::sync::Mutex;

use super::*;

/// Has one unit, and notes the commands that it is given.
struct OneUnit {
    state: &'static str,
    start_mark: &'static str,
    file: &'static str,
    commands: Mutex<Vec<String>>,
}

impl Systemd for OneUnit {
    fn show(&self, units: &[&str]) -> Result<Vec<UnitState>> {
        let load = if self.file == "gone" { "not-found" } else { "loaded" };
        let pairs = [
            ("ActiveState", self.state),
            ("InactiveExitTimestampMonotonic", self.start_mark),
            ("UnitFileState", self.file),
            ("LoadState", load),
        ];
        Ok(units.iter().map(|_| UnitState(pairs.map(|(key, value)| (key.into(), value.into())).into())).collect())
    }

    fn command(&self, words: &[&str], _: &[&str], _: Timeout) -> Result<()> {
        if words[0] != "reset-failed" {
            self.commands.lock().unwrap().push(words.join(" "));
        }
        Ok(())
    }

    fn last_lines(&self, _: &str, _: usize) -> String {
        String::new()
    }
}

#[test]
fn a_unit_goes_back_to_how_it_was_and_is_otherwise_left_alone() {
    for (situation, is_same_boot, was_running, state, start_mark, file, expected) in [
        ("not reached", true, true, "active", "1", "enabled", ""),
        ("restarted", true, true, "active", "2", "enabled", "restart"),
        ("dead of the change", true, true, "failed", "2", "enabled", "restart"),
        ("stopped", true, true, "inactive", "1", "enabled", "restart"),
        ("started", true, false, "active", "2", "enabled", "stop"),
        ("started, and dead", true, false, "failed", "2", "gone", ""),
        ("started by the next boot", false, false, "active", "2", "gone", "stop --no-block"),
        ("running with the change's files", false, true, "active", "1", "static", "try-restart --no-block"),
        ("yet to be started by the next boot", false, true, "inactive", "0", "enabled", ""),
    ] {
        let systemd = OneUnit { state, start_mark, file, commands: Mutex::default() };
        let before = UnitBefore { name: "app.service".into(), was_running, start_mark: "1".into() };
        put_units_back(&[&before], is_same_boot, &systemd).unwrap();
        assert_eq!(systemd.commands.into_inner().unwrap().join(", "), expected, "{situation}");
    }
}
