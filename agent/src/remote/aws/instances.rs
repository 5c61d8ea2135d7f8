//! The instances of a fleet, as EC2 lists them.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use super::{Aws, AwsService, Call, xml};
use crate::base::error::Result;
use crate::remote::net::Fault;

/// An instance takes about 8 KB of a reply.
const PAGE_SIZE: &str = "200";

/// A tag that both EC2 and Systems Manager can select by.
#[derive(Clone)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// The instances that have all of these tags.
    Tagged(&'a [Tag]),
    Named(&'a [String]),
}

pub struct Ec2Instance {
    pub id: String,
    pub life: Life,
    /// When it was launched, or last started.
    pub launched: SystemTime,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    Stopped,
    Gone,
}

impl Aws {
    pub fn instances(&self, selection: Selection<'_>) -> Result<Vec<Ec2Instance>> {
        let mut fields = vec![("MaxResults".to_owned(), PAGE_SIZE.to_owned())];
        match selection {
            Selection::Tagged(tags) => {
                for (number, Tag { key, value }) in (1..).zip(tags) {
                    fields.push((format!("Filter.{number}.Name"), format!("tag:{key}")));
                    fields.push((format!("Filter.{number}.Value.1"), value.clone()));
                }
            }
            // As a filter, an ID that EC2 has forgotten is no error.
            Selection::Named(ids) => {
                fields.push(("Filter.1.Name".into(), "instance-id".into()));
                fields.extend((1..).zip(ids).map(|(number, id)| (format!("Filter.1.Value.{number}"), id.clone())));
            }
        }
        let mut all = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let mut parameters = Vec::from_iter(fields.iter().map(|(name, value)| (name.as_str(), value.as_str())));
            parameters.extend(token.as_deref().map(|token| ("NextToken", token)));
            let call = Call::query(AwsService::Ec2, "DescribeInstances", &parameters);
            let (page, next) = self.call_judged("cannot list the instances", &call, |reply| read_page(&reply?))?;
            all.extend(page);
            if next.is_none() || next == token {
                return Ok(all);
            }
            token = next;
        }
    }
}

/// The instances of one page, and the token of the next page.
fn read_page(reply: &[u8]) -> Result<(Vec<Ec2Instance>, Option<String>), Fault> {
    let [ids, states, times, list, tokens] = xml::texts_of_each(
        reply,
        [
            "instancesSet/item/instanceId",
            "instancesSet/item/instanceState/name",
            "instancesSet/item/launchTime",
            "reservationSet",
            "nextToken",
        ],
    );
    if list.is_empty() || states.len() != ids.len() || times.len() != ids.len() {
        return Err(Fault::transient("the reply from EC2 is incomplete"));
    }
    let instances = ids.into_iter().zip(states).zip(times).map(|((id, state), time)| {
        let life = match state.as_str() {
            "stopping" | "stopped" => Life::Stopped,
            "shutting-down" | "terminated" => Life::Gone,
            _ => Life::Running,
        };
        Ec2Instance { id, life, launched: humantime::parse_rfc3339(&time).unwrap_or(SystemTime::UNIX_EPOCH) }
    });
    Ok((instances.collect(), tokens.into_iter().find(|token| !token.is_empty())))
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        if key.is_empty() || value.is_empty() {
            Err("write KEY=VALUE")
        } else if key.chars().count() > 128 || value.chars().count() > 256 {
            Err("a tag's key has at most 128 characters, and its value 256")
        } else if !key.chars().all(|c| c.is_alphanumeric() || " _.:/-@".contains(c)) {
            Err("Run Command takes only letters, digits, spaces and any of `_.:/-@` in a tag's key")
        } else if value.contains(['*', '?', '\\']) {
            Err("EC2 takes `*`, `?` and `\\` for a pattern, and Run Command does not; select by another tag")
        } else {
            Ok(Self { key: key.into(), value: value.into() })
        }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}
