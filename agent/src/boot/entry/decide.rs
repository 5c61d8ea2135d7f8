//! What a boot has to do, given what earlier runs have done.

use crate::boot::state::{Phase, Session, State, Verdict, once};

/// What this run of the agent was called for, and by whom.
#[derive(Clone, Copy, Default)]
pub struct AgentInvocation<'a> {
    /// The digest of the documents. `None` if there are none.
    pub input: Option<&'a str>,
    pub is_user_data: bool,
    pub force: bool,
    /// Another process's failure is this one's too.
    pub joins: bool,
    /// If the boot waits in a warm pool, this run takes up that wait and does not just report it.
    pub waits_in_pool: bool,
    /// If the boot's checks wait for cloud-init, this run takes up that wait and does not just report it.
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
pub fn decide(invocation: AgentInvocation, session: &Session, state: Option<&State>) -> Decision {
    let is_warm = session.phase == Phase::Warm;
    let is_same_work = session.is_about(invocation.input) && !invocation.force;
    let is_over = is_same_work
        && !(is_warm && invocation.waits_in_pool)
        && !(session.phase == Phase::AwaitingChecks && invocation.waits_for_checks);
    // Whoever has run the agent on other documents since has taken the node in hand.
    let is_superseded = invocation.is_retry && !session.is_new() && !is_same_work;
    if let Some(verdict) = session.verdict() {
        let shares_its_result = is_over && (invocation.joins || verdict.exit_status == 0);
        if shares_its_result || (is_superseded && !verdict.is_retried) {
            return Decision::Join(verdict);
        }
    }
    let continues_this_boot = is_same_work || is_warm || session.is_new();
    let is_written = |state: &State| {
        // What was run by hand stands across reboots, for as long as the user data does not change.
        let stands = invocation.is_user_data && continues_this_boot && state.user_data.as_deref() == invocation.input;
        let missed_call = state.done.contains(once::AWAITS_CALL) && !invocation.awaits_call;
        (Some(state.input.as_str()) == invocation.input || stands) && !missed_call && !invocation.force
    };
    if state.is_some_and(is_written) {
        Decision::Resume
    } else if invocation.input.is_some() {
        Decision::Write
    } else {
        Decision::Idle
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::{Idle, Join, Resume, Write};
    use super::*;

    #[test]
    fn each_situation_has_its_decision() {
        let boot = AgentInvocation { input: Some("a"), is_user_data: true, ..AgentInvocation::default() };
        let by_hand = AgentInvocation { input: Some("b"), is_user_data: false, ..boot };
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

        for (situation, invocation, session, state, decision) in [
            ("a first boot", boot, &new, None, Write),
            ("no user data", AgentInvocation { input: None, ..boot }, &new, None, Idle),
            ("user data taken away", AgentInvocation { input: None, ..boot }, &new, Some(&written), Idle),
            ("a reboot", boot, &new, Some(&written), Resume),
            ("new user data", AgentInvocation { input: Some("c"), ..boot }, &new, Some(&written), Write),
            ("--force", AgentInvocation { force: true, ..boot }, &succeeded, Some(&written), Write),
            ("again after a success", boot, &succeeded, Some(&written), Join(good.clone())),
            ("again after a failure", boot, &failed, Some(&written), Resume),
            ("again after a failure to fetch", boot, &failed, None, Write),
            ("the stub after a failure", AgentInvocation { joins: true, ..boot }, &failed, None, Join(bad.clone())),
            (
                "the stub in a pool",
                AgentInvocation { joins: true, ..boot },
                &warm,
                Some(&written),
                Join(Verdict::success(Verdict::WARM)),
            ),
            ("the unit in a pool", AgentInvocation { waits_in_pool: true, ..boot }, &warm, Some(&written), Resume),
            ("a hotfix", by_hand, &succeeded, Some(&written), Write),
            ("a reboot after it", boot, &new, Some(&hotfixed), Resume),
            ("the user data by hand after it", boot, &rescued, Some(&hotfixed), Write),
            ("a retry", AgentInvocation { is_retry: true, ..boot }, &ended("a", &retried, false), None, Write),
            (
                "a retry after a rescue",
                AgentInvocation { is_retry: true, ..boot },
                &rescued,
                Some(&hotfixed),
                Join(good.clone()),
            ),
            ("a call that is to come", AgentInvocation { awaits_call: true, ..boot }, &new, Some(&put_off), Resume),
            ("a call that never came", boot, &new, Some(&put_off), Write),
        ] {
            assert_eq!(decide(invocation, session, state), decision, "{situation}");
        }
    }
}
