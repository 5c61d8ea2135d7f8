//! What a node reports to: its Auto Scaling group with one launch hook, its tags and its stack.

use super::Aws;
use crate::{Reply, Request};

pub const GROUP: &str = "workers";
pub const LAUNCH_HOOK: &str = "launch";

#[derive(Default)]
pub(super) struct Group {
    /// `None` outside a group.
    lifecycle_state: Option<String>,
}

impl Aws {
    /// Puts the instance in [`GROUP`]. The hook is open while `state` ends in `:Wait`.
    /// `target` is what the metadata service says.
    pub fn set_lifecycle(&self, state: &str, target: Option<&str>) {
        let mut all = self.state();
        all.group.lifecycle_state = Some(state.into());
        all.imds.instance.target_lifecycle_state = target.map(Into::into);
    }

    pub fn lifecycle_state(&self) -> Option<String> {
        self.state().group.lifecycle_state.clone()
    }

    /// One form field of every call of `operation` so far.
    pub fn sent(&self, operation: &str, field: &str) -> Vec<String> {
        let calls = self.log().into_iter().filter(|exchange| exchange.request.operation() == operation);
        calls.filter_map(|exchange| exchange.request.form(field)).collect()
    }
}

impl Reply {
    /// An error as Auto Scaling, CloudFormation and STS send it.
    pub fn query_error(status: u16, code: &str, message: &str) -> Self {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        Self::new(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
    }
}

impl Group {
    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        let is = |field: &str, value: &str| request.form(field).as_deref() == Some(value);
        match (request.operation().as_str(), &mut self.lifecycle_state) {
            ("DescribeAutoScalingInstances", Some(state)) => {
                let member = format!(
                    "<AutoScalingGroupName>{GROUP}</AutoScalingGroupName><LifecycleState>{state}</LifecycleState>"
                );
                Reply::new(200, format!("<AutoScalingInstances><member>{member}</member></AutoScalingInstances>"))
            }
            ("CompleteLifecycleAction", Some(state))
                if state.ends_with(":Wait")
                    && is("AutoScalingGroupName", GROUP)
                    && is("LifecycleHookName", LAUNCH_HOOK) =>
            {
                let abandoned = is("LifecycleActionResult", "ABANDON");
                *state = if abandoned { "Terminating".into() } else { state.replace(":Wait", ":Proceed") };
                Reply::new(200, "<Response/>")
            }
            ("CompleteLifecycleAction", _) => {
                Reply::query_error(400, "ValidationError", "No active Lifecycle Action found with instance ID")
            }
            _ => Reply::new(200, "<Response/>"),
        }
    }
}
