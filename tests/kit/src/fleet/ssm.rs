//! Systems Manager's calls, with the limits of its API. Every seventh is throttled, and its lists are always behind at first.

use std::time::Duration;

use serde_json::{Value, json};

use super::command::{Command, Invocation};
use super::{Condition, Member, State};
use crate::Reply;

const PAGE: usize = 50;

type Answer = Result<Value, &'static str>;

impl State {
    pub(super) fn answer(&mut self, operation: &str, input: &Value) -> Reply {
        self.calls += 1;
        let answer = match operation {
            _ if self.calls.is_multiple_of(7) => Err("ThrottlingException"),
            "DescribeInstanceInformation" => self.managed_nodes(input),
            "SendCommand" => self.send(input),
            "ListCommands" => self.summary(input),
            "ListCommandInvocations" => self.invocations(input),
            "CancelCommand" => self.command(input).map(Command::cancel).map(|()| json!({})),
            _ => Err("UnknownOperationException"),
        };
        match answer {
            Ok(output) => Reply::json(200, &output),
            Err(code) => Reply::json_error(400, code, ""),
        }
    }

    fn managed_nodes(&self, input: &Value) -> Answer {
        let filters = list(&input["Filters"]);
        if filters.len() != 1 {
            return Err("InvalidFilterKey");
        }
        let listed = self.members.iter().filter(|(_, member)| has_tags(member, filters)).filter_map(|(id, member)| {
            let ping = match member.condition {
                Condition::Online | Condition::Silent => "Online",
                Condition::Offline => "ConnectionLost",
                _ => return None,
            };
            Some((id, ping))
        });
        page(input, "InstanceInformationList", listed, |(id, ping)| json!({"InstanceId": id, "PingStatus": ping}))
    }

    fn send(&mut self, input: &Value) -> Answer {
        let named = texts(&input["InstanceIds"]);
        let targets = list(&input["Targets"]);
        let execution = input["Parameters"]["executionTimeout"][0].as_str().and_then(|seconds| seconds.parse().ok());
        let execution = execution.unwrap_or(3600);
        let is_valid = input["DocumentName"] == "AWS-RunShellScript"
            && named.is_empty() != targets.is_empty()
            && named.len() <= PAGE
            && targets.len() <= 5
            && input["Comment"].as_str().is_none_or(|comment| comment.len() <= 100)
            && input["TimeoutSeconds"].as_u64().is_none_or(|seconds| (30..=2_592_000).contains(&seconds))
            && (1..=172_800).contains(&execution);
        if !is_valid {
            return Err("ValidationException");
        }
        let is_managed = |member: &Member| ![Condition::Unmanaged, Condition::Terminated].contains(&member.condition);
        if !named.iter().all(|id| self.members.get(id).is_some_and(is_managed)) {
            return Err("InvalidInstanceId");
        }
        let tagged = self.members.iter().filter(|(_, member)| is_managed(member) && has_tags(member, targets));
        let ids = if named.is_empty() { tagged.map(|(id, _)| id.clone()).collect() } else { named };
        let amount = |field: &str, usual: &str| {
            let text = input[field].as_str().unwrap_or(usual);
            let number: usize = text.trim_end_matches('%').parse().map_err(|_| "ValidationException")?;
            Ok::<_, &'static str>(if text.ends_with('%') { ids.len() * number / 100 } else { number })
        };
        let concurrency = amount("MaxConcurrency", "50")?.max(1);
        let allowed_errors = amount("MaxErrors", "0")?;
        let script = texts(&input["Parameters"]["commands"]).join("\n");
        self.commands.push(Command::new(script, ids, concurrency, allowed_errors, Duration::from_secs(execution)));
        let id = format!("00000000-0000-4000-8000-{:012}", self.commands.len() - 1);
        // The counts are not known yet.
        Ok(json!({"Command": {"CommandId": id, "Status": "Pending", "TargetCount": 0, "CompletedCount": 0}}))
    }

    fn summary(&mut self, input: &Value) -> Answer {
        let command = self.command(input)?;
        command.summary_requests += 1;
        if command.summary_requests == 1 {
            return Ok(json!({"Commands": []}));
        }
        let (status, details) = command.status();
        Ok(json!({"Commands": [{
            "CommandId": input["CommandId"],
            "Status": status,
            "StatusDetails": details,
            "TargetCount": command.invocations.len(),
            "CompletedCount": command.invocations.values().filter(|invocation| invocation.has_ended()).count(),
        }]}))
    }

    fn invocations(&mut self, input: &Value) -> Answer {
        let command = self.command(input)?;
        let has_details = input["Details"] == true;
        if has_details && input["NextToken"].is_null() {
            command.result_requests += 1;
        }
        // The first listing of results lacks an invocation, as when AWS's list is behind.
        let missing = usize::from(has_details && command.result_requests == 1);
        let filters = list(&input["Filters"]);
        let is_wanted = |invocation: &Invocation| filters.iter().all(|filter| filter["value"] == invocation.status.0);
        let listed = command.invocations.iter().skip(missing).filter(|(_, invocation)| is_wanted(invocation));
        page(input, "CommandInvocations", listed, |(id, Invocation { status: (status, details), output })| {
            let plugins = Vec::from_iter(has_details.then(|| json!({"Name": "aws:runShellScript", "Output": output})));
            json!({"InstanceId": id, "Status": status, "StatusDetails": details, "CommandPlugins": plugins})
        })
    }

    fn command(&mut self, input: &Value) -> Result<&mut Command, &'static str> {
        let index = input["CommandId"].as_str().and_then(|id| id.rsplit('-').next()?.parse::<usize>().ok());
        index.and_then(|index| self.commands.get_mut(index)).ok_or("InvalidCommandId")
    }
}

fn page<T>(input: &Value, field: &str, all: impl Iterator<Item = T>, show: impl Fn(T) -> Value) -> Answer {
    let size = input["MaxResults"].as_u64().unwrap_or(10) as usize;
    if size > PAGE {
        return Err("ValidationException");
    }
    let start: usize = input["NextToken"].as_str().map_or(Ok(0), str::parse).map_err(|_| "InvalidNextToken")?;
    let mut rest = all.skip(start);
    let mut output = json!({field: Vec::from_iter(rest.by_ref().take(size).map(show))});
    if rest.next().is_some() {
        output["NextToken"] = (start + size).to_string().into();
    }
    Ok(output)
}

fn has_tags(member: &Member, filters: &[Value]) -> bool {
    filters.iter().all(|filter| {
        let key = filter["Key"].as_str().and_then(|key| key.strip_prefix("tag:")).expect("a tag");
        texts(&filter["Values"]).iter().any(|value| member.tag == format!("{key}={value}"))
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn texts(value: &Value) -> Vec<String> {
    list(value).iter().map(|text| text.as_str().expect("text").into()).collect()
}
