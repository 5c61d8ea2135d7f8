//! What a boot has to do, given what earlier runs have done.

use crate::boot::state::{Phase, Session, State, Verdict, once};

#[derive(Clone, Copy, Default)]
pub struct Asked<'a> {
    /// The digest of the documents. `None` if there are none.
    pub input: Option<&'a str>,
    pub is_user_data: bool,
    pub force: bool,
    /// Another process's failure is this one's too.
    pub joins: bool,
    /// In a warm pool the work is not over, and this run is one to see it through.
    pub waits_in_pool: bool,
    /// The same, of a boot whose checks wait for cloud-init.
    pub waits_for_checks: bool,
    pub is_retry: bool,
    pub awaits_call: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// This boot's work has been done.
    Join(Verdict),
    /// There is nothing for the agent.
    Idle,
    /// The configuration has been written: only what lived under /run can be missing.
    Resume,
    Write,
}

/// `state` is this instance's.
pub fn decide(asked: Asked, session: &Session, state: Option<&State>) -> Decision {
    let is_warm = session.phase == Phase::Warm;
    let is_same_work = session.is_about(asked.input) && !asked.force;
    let is_over = is_same_work
        && !(is_warm && asked.waits_in_pool)
        && !(session.phase == Phase::AwaitingChecks && asked.waits_for_checks);
    // Whoever has run the agent on other documents since has taken the node in hand.
    let is_superseded = asked.is_retry && !session.is_new() && !is_same_work;
    match &session.verdict() {
        Some(verdict) if is_over && (asked.joins || verdict.exit_status == 0) => {
            return Decision::Join(verdict.clone());
        }
        Some(verdict) if is_superseded && !verdict.is_retried => return Decision::Join(verdict.clone()),
        _ => {}
    }
    let continues_this_boot = is_same_work || is_warm || session.is_new();
    let is_written = |state: &&State| {
        // What was run by hand stands across reboots, for as long as the user data does not change.
        let stands = asked.is_user_data && continues_this_boot && state.user_data.as_deref() == asked.input;
        let missed_call = state.done.contains(once::AWAITS_CALL) && !asked.awaits_call;
        (Some(state.input.as_str()) == asked.input || stands) && !missed_call && !asked.force
    };
    match state.filter(is_written) {
        Some(_) => Decision::Resume,
        None if asked.input.is_some() => Decision::Write,
        None => Decision::Idle,
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::{Idle, Join, Resume, Write};
    use super::*;

    #[test]
    fn each_situation_has_its_decision() {
        let boot = Asked { input: Some("a"), is_user_data: true, ..Asked::default() };
        let by_hand = Asked { input: Some("b"), is_user_data: false, ..boot };
        let (good, bad) = (Verdict::success("good"), Verdict { exit_status: 1, ..Verdict::default() });
        let retried = Verdict { is_retried: true, ..bad.clone() };
        let ended = |input: &str, verdict: &Verdict, is_warm| {
            let mut session = Session::about(Some(input.into()));
            session.phase = if is_warm { Phase::Warm } else { Phase::Ended(verdict.clone()) };
            session
        };
        let (new, succeeded, failed) = (Session::default(), ended("a", &good, false), ended("a", &bad, false));
        let (warm, rescued) = (ended("a", &good, true), ended("b", &good, false));
        let written = State { input: "a".into(), user_data: Some("a".into()), ..State::default() };
        let hotfixed = State { input: "b".into(), ..written.clone() };
        let put_off = State { done: [once::AWAITS_CALL.into()].into(), ..written.clone() };

        for (situation, asked, session, state, decision) in [
            ("a first boot", boot, &new, None, Write),
            ("no user data", Asked { input: None, ..boot }, &new, None, Idle),
            ("user data taken away", Asked { input: None, ..boot }, &new, Some(&written), Idle),
            ("a reboot", boot, &new, Some(&written), Resume),
            ("new user data", Asked { input: Some("c"), ..boot }, &new, Some(&written), Write),
            ("--force", Asked { force: true, ..boot }, &succeeded, Some(&written), Write),
            ("again after a success", boot, &succeeded, Some(&written), Join(good.clone())),
            ("again after a failure", boot, &failed, Some(&written), Resume),
            ("again after a failure to fetch", boot, &failed, None, Write),
            ("the stub after a failure", Asked { joins: true, ..boot }, &failed, None, Join(bad.clone())),
            (
                "the stub in a pool",
                Asked { joins: true, ..boot },
                &warm,
                Some(&written),
                Join(Verdict::success(Verdict::WARM)),
            ),
            ("the unit in a pool", Asked { waits_in_pool: true, ..boot }, &warm, Some(&written), Resume),
            ("a hotfix", by_hand, &succeeded, Some(&written), Write),
            ("a reboot after it", boot, &new, Some(&hotfixed), Resume),
            ("the user data by hand after it", boot, &rescued, Some(&hotfixed), Write),
            ("a retry", Asked { is_retry: true, ..boot }, &ended("a", &retried, false), None, Write),
            ("a retry after a rescue", Asked { is_retry: true, ..boot }, &rescued, Some(&hotfixed), Join(good.clone())),
            ("a call that is to come", Asked { awaits_call: true, ..boot }, &new, Some(&put_off), Resume),
            ("a call that never came", boot, &new, Some(&put_off), Write),
        ] {
            assert_eq!(decide(asked, session, state), decision, "{situation}");
        }
    }
}
