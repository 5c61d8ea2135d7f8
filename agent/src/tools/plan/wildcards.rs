//! Which grants reach all resources of their kind, and what narrows each.

/// What the command line says of resources that a configuration does not name.
#[derive(Default)]
pub struct Narrowing {
    /// A pattern for the Auto Scaling group's name.
    pub group: Option<String>,
    /// A pattern for the CloudFormation stack's name.
    pub stack: Option<String>,
    pub allows_wildcards: bool,
}

/// What a resource's ARN covers, and the advice, if that is all of a kind.
pub fn all_of_a_kind(arn: &str) -> Option<&'static str> {
    let is_any = |name: &str| name.contains('*') && name.chars().all(|c| "*/?".contains(c));
    let name_after = |start: &str| arn.split_once(start).map_or("", |(_, name)| name);
    let bucket = name_after(":s3:::").split('/').next().unwrap_or_default();
    Some(if bucket.contains('*') {
        "every bucket with such a name, whoever owns it; write the bucket's name, or give its facts with --facts"
    } else if is_any(name_after(":secret:").trim_end_matches("-??????")) {
        "every secret; start its name with fixed text, or give its facts with --facts"
    } else if is_any(name_after(":parameter/")) {
        "every parameter; start its name with fixed text, or give its facts with --facts"
    } else if is_any(name_after(":autoScalingGroupName/")) {
        "every Auto Scaling group; pass --group PATTERN"
    } else if is_any(name_after(":stack/")) {
        "every stack; give the reporter a `stack`, or pass --stack PATTERN"
    } else {
        return None;
    })
}
