//! DescribeInstances, with filters and pages.

use super::{Condition, Member, State};
use crate::{Reply, Request};

impl State {
    pub(super) fn describe(&self, request: &Request) -> Reply {
        let numbered = |field: &dyn Fn(usize) -> String| Vec::from_iter((1..).map_while(|n| request.form(&field(n))));
        let names = numbered(&|filter| format!("Filter.{filter}.Name"));
        let values = |filter: usize| numbered(&|value| format!("Filter.{filter}.Value.{value}"));
        let filters = Vec::from_iter((1..).zip(names).map(|(filter, name)| (name, values(filter))));
        let is_wanted = |(id, member): &(&String, &Member)| {
            filters.iter().all(|(name, values)| match name.strip_prefix("tag:") {
                Some(key) => values.iter().any(|value| member.tag == format!("{key}={value}")),
                None => name == "instance-id" && values.contains(id),
            })
        };
        let size = request.form("MaxResults").map_or(1000, |size| size.parse().expect("a number"));
        let mut found = self.members.range(request.form("NextToken").unwrap_or_default()..).filter(is_wanted);
        let items = String::from_iter(found.by_ref().take(size).map(item));
        let token = found.next().map(|(id, _)| format!("<nextToken>{id}</nextToken>")).unwrap_or_default();
        let body = format!("<reservationSet>{items}</reservationSet>{token}");
        Reply::new(200, format!("<DescribeInstancesResponse>{body}</DescribeInstancesResponse>"))
    }
}

/// With as many other fields as a real one has.
fn item((id, member): (&String, &Member)) -> String {
    let state = match member.condition {
        Condition::Stopped => "stopped",
        Condition::Terminated => "terminated",
        _ => "running",
    };
    let time = humantime::format_rfc3339_millis(member.launched);
    let filler = "<other>a field of no use</other>".repeat(200);
    let fields = format!("<instanceState><name>{state}</name></instanceState><launchTime>{time}</launchTime>{filler}");
    format!("<item><instancesSet><item><instanceId>{id}</instanceId>{fields}</item></instancesSet></item>")
}
