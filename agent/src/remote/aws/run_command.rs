//! Systems Manager's Run Command.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::call::from_json;
use super::{Aws, AwsService, Call, Selection, Tag};
use crate::base::error::{Context, Result};

/// The most instances that a command can name, and that a page holds.
pub const NAMED_NODES: usize = 50;
/// The most tags that a command can select by.
pub const TAGS: usize = 5;
/// Systems Manager allows an account few calls a second, which others need too.
const BETWEEN_PAGES: Duration = Duration::from_millis(200);
const SHORTEST_DELIVERY_SECONDS: u64 = 30;
const LONGEST_DELIVERY_SECONDS: u64 = 30 * 24 * 3600;
pub const LONGEST_EXECUTION: Duration = Duration::from_secs(48 * 3600);

pub struct ShellCommand<'a> {
    pub script: &'a str,
    pub comment: &'a str,
    pub nodes: Selection<'a>,
    pub at_once: usize,
    pub stops_at_an_error: bool,
    /// For the whole queue: a node that has not begun by then never does.
    pub delivery: Duration,
    /// For one node.
    pub execution: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Summary {
    command_id: String,
    status: String,
    #[serde(default)]
    pub status_details: String,
    #[serde(default)]
    pub target_count: usize,
    #[serde(default)]
    pub completed_count: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Invocation {
    pub instance_id: String,
    status: String,
    #[serde(default)]
    pub status_details: String,
    #[serde(default)]
    command_plugins: Vec<Plugin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Plugin {
    output: Option<String>,
}

#[derive(PartialEq)]
pub enum InvocationEnding {
    /// The script exited with 0.
    Succeeded,
    /// It exited with another status, or was stopped for taking too long.
    Failed,
    /// It was never sent, since another node had failed.
    Withheld,
    /// It was still waiting, or under way, when the command was cancelled.
    Cancelled,
    /// Nothing has been heard from the node.
    Silent,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ManagedNode {
    instance_id: String,
    ping_status: String,
}

fn is_final(status: &str) -> bool {
    matches!(status, "Success" | "Failed" | "TimedOut" | "Cancelled")
}

impl Summary {
    /// No more nodes will be begun. Some may still be at work.
    pub fn is_over(&self) -> bool {
        is_final(&self.status)
    }

    pub fn unfinished(&self) -> usize {
        self.target_count.saturating_sub(self.completed_count)
    }
}

impl Invocation {
    pub fn is_over(&self) -> bool {
        is_final(&self.status)
    }

    pub fn has_failed(&self) -> bool {
        self.ending() == InvocationEnding::Failed
    }

    /// Only the details tell these apart, and AWS spells them both with and without spaces.
    pub fn ending(&self) -> InvocationEnding {
        match self.status_details.replace(' ', "").as_str() {
            "Success" => InvocationEnding::Succeeded,
            "Failed" | "ExecutionTimedOut" => InvocationEnding::Failed,
            "Terminated" => InvocationEnding::Withheld,
            "Pending" | "Cancelling" | "Cancelled" | "Canceled" => InvocationEnding::Cancelled,
            _ => InvocationEnding::Silent,
        }
    }

    /// Standard output, then standard error. Together they are cut to 2,500 characters, of which either may take half.
    pub fn output(&self) -> &str {
        self.command_plugins.first().and_then(|plugin| plugin.output.as_deref()).unwrap_or_default()
    }
}

impl Aws {
    /// The instances with this tag whose SSM Agent is in touch. The call takes no second tag.
    pub fn online_nodes(&self, Tag { key, value }: &Tag) -> Result<BTreeSet<String>> {
        let input = json!({"Filters": [{"Key": format!("tag:{key}"), "Values": [value]}]});
        let nodes: Vec<ManagedNode> = self.ssm_list("DescribeInstanceInformation", input, "InstanceInformationList")?;
        Ok(nodes.into_iter().filter(|node| node.ping_status == "Online").map(|node| node.instance_id).collect())
    }

    /// The command's ID. `None` if it names an instance that Systems Manager no longer has, and so was sent to none.
    pub fn send_command(&self, command: &ShellCommand<'_>) -> Result<Option<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Sent {
            command: Summary,
        }
        let target = |Tag { key, value }: &Tag| json!({"Key": format!("tag:{key}"), "Values": [value]});
        let (field, nodes) = match command.nodes {
            Selection::Tagged(tags) => ("Targets", tags.iter().map(target).collect()),
            Selection::Named(ids) => ("InstanceIds", json!(ids)),
        };
        let input = json!({
            "DocumentName": "AWS-RunShellScript",
            "Comment": command.comment,
            "Parameters": {
                "commands": Vec::from_iter(command.script.lines()),
                "executionTimeout": [command.execution.as_secs().max(1).to_string()],
            },
            field: nodes,
            "MaxConcurrency": command.at_once.max(1).to_string(),
            "MaxErrors": if command.stops_at_an_error { "0" } else { "100%" },
            "TimeoutSeconds": command.delivery.as_secs().clamp(SHORTEST_DELIVERY_SECONDS, LONGEST_DELIVERY_SECONDS),
        });
        let call = Call::json(AwsService::Ssm, "SendCommand", &input);
        self.call_judged("cannot send the command to the nodes", &call, |reply| match reply {
            Err(fault) if fault.code == "InvalidInstanceId" => Ok(None),
            reply => Ok(Some(from_json::<Sent>(&reply?)?.command.command_id)),
        })
    }

    /// `None` for a command that is too new to be listed.
    pub fn command_summary(&self, command: &str) -> Result<Option<Summary>> {
        Ok(self.ssm_list("ListCommands", json!({"CommandId": command}), "Commands")?.pop())
    }

    /// With their output. The newest may be missing, or out of date.
    pub fn invocations(&self, command: &str) -> Result<Vec<Invocation>> {
        self.ssm_list("ListCommandInvocations", json!({"CommandId": command, "Details": true}), "CommandInvocations")
    }

    /// The instances on which the command has not ended.
    pub fn unfinished_nodes(&self, command: &str) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        // In the order in which an invocation goes through them, so that none is missed on its way.
        for status in ["Pending", "Delayed", "InProgress"] {
            let input = json!({"CommandId": command, "Filters": [{"key": "Status", "value": status}]});
            let found: Vec<Invocation> = self.ssm_list("ListCommandInvocations", input, "CommandInvocations")?;
            all.extend(found.into_iter().map(|invocation| invocation.instance_id));
        }
        Ok(all)
    }

    pub fn cancel_command(&self, command: &str) -> Result<()> {
        let call = Call::json(AwsService::Ssm, "CancelCommand", &json!({"CommandId": command}));
        self.call(&format!("cannot cancel the command {command}"), &call).map(drop)
    }

    /// The entries under `field`, of every page.
    fn ssm_list<T: DeserializeOwned>(&self, operation: &'static str, mut input: Value, field: &str) -> Result<Vec<T>> {
        let what = format!("cannot call Systems Manager's {operation}");
        let mut all = Vec::new();
        input["MaxResults"] = NAMED_NODES.into();
        loop {
            let call = Call::json(AwsService::Ssm, operation, &input);
            let mut page: Map<String, Value> = self.call_judged(&what, &call, |reply| match reply {
                Err(fault) if fault.code == "InvalidCommandId" => Ok(Map::new()),
                reply => from_json(&reply?),
            })?;
            if let Some(entries) = page.remove(field) {
                all.extend(serde_json::from_value::<Vec<T>>(entries).context(|| what.clone())?);
            }
            match page.remove("NextToken") {
                Some(Value::String(token)) if !token.is_empty() && input["NextToken"] != token => {
                    input["NextToken"] = token.into();
                }
                _ => return Ok(all),
            }
            std::thread::sleep(BETWEEN_PAGES);
        }
    }
}
