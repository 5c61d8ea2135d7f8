//! What each type of reporter does.

use std::time::Duration;

use ureq::http::Request;

use super::notice::{Event, Notice};
use crate::base::error::{Error, Result};
use crate::config::spec::{Fact, FactSource, Headers, ReportTarget, Source};
use crate::remote::aws::{Aws, AwsService, Call, Object, PutIf, arn_region};
use crate::remote::net::Fault;

const LOG_TIMEOUT: Duration = Duration::from_secs(3);
/// EC2's limit for a tag's value.
const TAG_LENGTH: usize = 256;
/// EC2 may not know of a new instance at once.
const INSTANCE_WAIT: Duration = Duration::from_secs(30);

pub fn send(target: &ReportTarget, notice: &Notice, aws: &Aws) -> Result<()> {
    let is_well = notice.event != Event::Failed;
    let instance = || required_fact(aws, &Fact::Id, "the instance's ID is not known; give instance.id in --facts");
    match target {
        ReportTarget::S3 { bucket, key, log_key } => {
            let document = format!("{:#}\n", notice.document);
            aws.s3_put_bytes(&Object::new(bucket, key), document.as_bytes(), "application/json", PutIf::Always)?;
            if let (Some(log), Some(key)) = (&notice.log, log_key) {
                // S3 has just answered, so a refusal will not pass, and the other reporters are not to wait for that.
                let stored = aws.once_within(LOG_TIMEOUT).s3_put_bytes(
                    &Object::new(bucket, key),
                    log,
                    "application/gzip",
                    PutIf::Always,
                );
                if let Err(error) = stored {
                    tracing::warn!("the log was not stored: {error}");
                }
            }
            Ok(())
        }
        ReportTarget::Tag { key } => tag(aws, &instance()?, key, &shorten(&notice.summary())),
        ReportTarget::Webhook { url, headers } => post(aws, url, headers, notice),
        ReportTarget::LifecycleHook { hook, group } => {
            let instance = instance()?;
            let group = match group {
                Some(group) => group.clone(),
                None => aws.auto_scaling_group(&instance)?,
            };
            aws.complete_lifecycle_action(&group, hook, &instance, if is_well { "CONTINUE" } else { "ABANDON" })
        }
        // A node in a warm pool is not yet one that a stack can count, or that is known to be healthy.
        ReportTarget::InstanceHealth | ReportTarget::CloudFormation { .. } if notice.event == Event::Warm => Ok(()),
        ReportTarget::InstanceHealth => aws.set_instance_health(&instance()?, is_well),
        ReportTarget::CloudFormation { stack, resource } => {
            let or_tag = |given: &Option<String>, tag: &str| {
                let advice = "the instance's tags name no stack; give `stack` and `resource`";
                match given {
                    Some(given) => Ok(given.clone()),
                    None => required_fact(aws, &Fact::Tag(format!("aws:cloudformation:{tag}")), advice),
                }
            };
            signal(aws, &or_tag(stack, "stack-name")?, &or_tag(resource, "logical-id")?, &instance()?, is_well)
        }
    }
}

fn required_fact(aws: &Aws, fact: &Fact, otherwise: &str) -> Result<String> {
    aws.fact(fact)?.ok_or_else(|| Error::failed(otherwise))
}

/// By bytes, which is within the limit however EC2 counts characters.
fn shorten(text: &str) -> String {
    match text.len() {
        ..=TAG_LENGTH => text.into(),
        _ => format!("{}...", text.get(..text.floor_char_boundary(TAG_LENGTH - 3)).unwrap_or_default()),
    }
}

fn tag(aws: &Aws, instance: &str, key: &str, value: &str) -> Result<()> {
    let parameters = [("ResourceId.1", instance), ("Tag.1.Key", key), ("Tag.1.Value", value)];
    let call = Call::query(AwsService::Ec2, "CreateTags", &parameters);
    aws.call_judged(&format!("cannot tag {instance}"), &call, |outcome| match outcome {
        Err(fault) if fault.code == "InvalidInstanceID.NotFound" => Err(fault.retried_for(INSTANCE_WAIT)),
        other => other.map(drop),
    })
}

fn signal(aws: &Aws, stack: &str, resource: &str, instance: &str, is_well: bool) -> Result<()> {
    let status = if is_well { "SUCCESS" } else { "FAILURE" };
    let parameters =
        [("StackName", stack), ("LogicalResourceId", resource), ("UniqueId", instance), ("Status", status)];
    let call = Call::query(AwsService::CloudFormation, "SignalResource", &parameters).in_region(arn_region(stack));
    aws.call_judged(&format!("cannot signal {resource} of the stack {stack}"), &call, |outcome| match outcome {
        // A stack that has settled waits for nobody, as at every later scale-out.
        Err(fault) if fault.code == "StackSettled" => Ok(()),
        other => other.map(drop),
    })
}

fn post(aws: &Aws, url: &Source, headers: &Headers, notice: &Notice) -> Result<()> {
    let mut document = notice.document.clone();
    if let Some(fields) = document.as_object_mut() {
        // Chat services show this field and pass over the rest.
        let instance = fields.get("instanceId").and_then(|id| id.as_str()).unwrap_or("a node");
        fields.insert("text".into(), format!("nodeboot on {instance} {}", notice.summary()).into());
    }
    let body = document.to_string();
    let attempt = |deadline| {
        let mut request = Request::post(url.expose());
        if !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
            request = request.header("content-type", "application/json");
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value.expose()));
        let status = aws.http().send(request.body(body.as_str())?, deadline)?.status();
        if status.is_success() { Ok(()) } else { Err(Fault::from_status(status.as_u16())) }
    };
    // A webhook's path is often its password.
    let host = url::Url::parse(url.expose()).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    aws.http().persist(&format!("cannot post to {host}"), attempt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_cut_between_characters() {
        assert_eq!(shorten(&"a".repeat(256)), "a".repeat(256));
        assert_eq!(shorten(&"é".repeat(200)), "é".repeat(126) + "...");
    }
}
