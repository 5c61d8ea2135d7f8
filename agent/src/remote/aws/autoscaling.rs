//! The instance's place in its Auto Scaling group.

use std::time::Duration;

use super::{Aws, AwsService, Call, xml};
use crate::base::error::{Error, Result};
use crate::remote::net::Fault;

/// How long a launch hook may be missing when nothing shows that it is still to come.
const HOOK_WAIT: Duration = Duration::from_secs(10);
/// How long Auto Scaling may know nothing of an instance that it has just launched.
const GROUP_WAIT: Duration = Duration::from_secs(10);
const GROUP_TAG: &str = "aws:autoscaling:groupName";
/// The code of the fault for an instance that is in no group.
const UNLISTED: &str = "Unlisted";

impl Aws {
    /// The state that Auto Scaling is taking the instance to, if it has said.
    pub fn target_lifecycle_state(&self) -> Result<Option<String>> {
        Ok(self.metadata("autoscaling/target-lifecycle-state")?.map(|state| state.trim().to_owned()))
    }

    /// The state that the instance is in. `None` outside a group.
    pub fn lifecycle_state(&self, instance: &str) -> Result<Option<String>> {
        self.membership_field("cannot ask for the instance's lifecycle state", instance, "LifecycleState")
    }

    /// As far as the metadata service tells, which needs no permission.
    pub fn has_group_tag(&self) -> Result<bool> {
        Ok(self.served_tag(GROUP_TAG)?.is_some())
    }

    pub fn auto_scaling_group(&self, instance: &str) -> Result<String> {
        let tagged = match self.given_facts() {
            Some(given) => given.instance.tags.get(GROUP_TAG).cloned(),
            None => self.served_tag(GROUP_TAG)?,
        };
        if let Some(group) = tagged {
            return Ok(group);
        }
        self.membership_field("cannot find the instance's Auto Scaling group", instance, "AutoScalingGroupName")?
            .ok_or_else(|| Error::failed(format!("{instance} is in no Auto Scaling group; remove the reporter")))
    }

    /// One field of the instance's entry in its group.
    fn membership_field(&self, what: &str, instance: &str, field: &str) -> Result<Option<String>> {
        self.http.persist(what, |deadline| {
            let listed = deadline.retry(what, || {
                let text = xml::text(&self.try_call(&describe_call(instance), deadline)?, &format!("member/{field}"));
                text.ok_or_else(|| Fault::permanent("no group lists it").coded(UNLISTED).retried_for(GROUP_WAIT))
            });
            match listed {
                Ok(text) => Ok(Some(text)),
                Err(fault) if fault.code == UNLISTED => Ok(None),
                Err(fault) => Err(fault),
            }
        })
    }

    /// Does nothing if the instance is past its launch hooks, as after a reboot.
    pub fn complete_lifecycle_action(&self, group: &str, hook: &str, instance: &str, result: &str) -> Result<()> {
        let parameters = [
            ("AutoScalingGroupName", group),
            ("LifecycleHookName", hook),
            ("InstanceId", instance),
            ("LifecycleActionResult", result),
        ];
        let call = Call::query(AwsService::AutoScaling, "CompleteLifecycleAction", &parameters);
        self.call_judged(&format!("cannot complete the hook {hook} of {group}"), &call, |outcome| match outcome {
            Err(fault) if fault.code == "NoLifecycleAction" => self.judge_absent_hook(instance, fault),
            other => other.map(drop),
        })
    }

    /// Auto Scaling says the same of a hook that is over, one that has not begun, and one that does not exist.
    fn judge_absent_hook(&self, instance: &str, fault: Fault) -> Result<(), Fault> {
        let state = match self.try_call(&describe_call(instance), self.http.deadline()) {
            Err(other) if !other.is_permanent() => return Err(other),
            reply => reply.ok().and_then(|reply| xml::text(&reply, "member/LifecycleState")),
        };
        let is_leaving_pool =
            || self.target_lifecycle_state().is_ok_and(|target| target.as_deref() == Some("InService"));
        match state.as_deref() {
            Some("Pending" | "Warmed:Pending") => Err(fault.retried()),
            Some(state) if state.starts_with("Warmed:") && is_leaving_pool() => Err(fault.retried()),
            Some(state) if !state.ends_with("Pending:Wait") => Ok(()),
            _ => Err(fault.advise("check the hook's name").retried_for(HOOK_WAIT)),
        }
    }

    pub fn set_instance_health(&self, instance: &str, is_healthy: bool) -> Result<()> {
        let health = if is_healthy { "Healthy" } else { "Unhealthy" };
        // A boot always falls within the grace period.
        let parameters = [("InstanceId", instance), ("HealthStatus", health), ("ShouldRespectGracePeriod", "false")];
        let call = Call::query(AwsService::AutoScaling, "SetInstanceHealth", &parameters);
        self.call(&format!("cannot mark {instance} as {health}"), &call).map(drop)
    }
}

fn describe_call(instance: &str) -> Call {
    Call::query(AwsService::AutoScaling, "DescribeAutoScalingInstances", &[("InstanceIds.member.1", instance)])
}
