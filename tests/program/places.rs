//! The places that nodes boot in: other regions, a wrong clock, IPv6, a proxy, and the secret stores.

use std::time::{Duration, SystemTime};

use nodeboot_testkit::aws::REGION;
use nodeboot_testkit::http::Tunnel;
use nodeboot_testkit::{Aws, KEY_ARN, Reply, Request};

use crate::{HEADER, agent, boot};

/// An instance whose user data is `more`, and an include with one encrypted file.
fn with_secret(aws: Aws, key: &str, more: &str) -> Aws {
    aws.put_object("s3://b/key.enc", aws.encrypt_with(key, &[], "plain"));
    aws.put_object("s3://b/node.yaml", format!("{HEADER}files: [{{path: /key, source: key.enc, encrypted: true}}]"));
    aws.set_user_data(format!("{HEADER}include: [{{source: 's3://b/node.yaml'}}]\n{more}"));
    aws
}

#[track_caller]
fn assert_boots(aws: &Aws) {
    let agent = agent(aws);
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/key"), "plain");
}

fn regions(aws: &Aws, service: &str) -> Vec<String> {
    aws.requests(service).iter().map(|request| request.region().unwrap().to_owned()).collect()
}

#[test]
fn a_bucket_in_another_region_is_found_once_however_s3_says_so() {
    const HOME: &str = "ap-south-1";
    let redirect = || Reply::s3_error(301, "PermanentRedirect", "Use another endpoint");
    let named = redirect().header("x-amz-bucket-region", HOME);
    let in_body = format!("<Error><Code>AuthorizationHeaderMalformed</Code><Region>{HOME}</Region></Error>");
    for (reply, misses) in [(named.clone(), 1), (Reply::new(400, in_body), 1), (redirect(), 2)] {
        let aws = with_secret(Aws::start(), KEY_ARN, "");
        let named = named.clone();
        aws.intercept_first(usize::MAX, "s3", move |request, next| match request.region() {
            Some(HOME) => next(),
            _ if request.method == "HEAD" => named.clone(),
            _ => reply.clone(),
        });
        assert_boots(&aws);
        assert_eq!(regions(&aws, "s3"), [vec![REGION; misses], vec![HOME; 2]].concat());
        assert_eq!(regions(&aws, "kms"), [REGION]);
    }
}

#[test]
fn a_key_in_another_region_is_reached_by_its_arn_or_by_region() {
    let key = KEY_ARN.replace(REGION, "us-east-2");
    for kms in [format!("kms: {{key: '{key}'}}"), "kms: {region: us-east-2}".into()] {
        let aws = with_secret(Aws::start(), &key, &kms);
        assert_boots(&aws);
        assert_eq!(regions(&aws, "kms"), ["us-east-2"]);
    }
    agent(&with_secret(Aws::start(), &key, ""))
        .impatient()
        .run(&["run"])
        .exits(1)
        .says("not in eu-west-1, give its ARN");
}

#[test]
fn requests_are_signed_for_the_instances_own_partition() {
    for region in ["us-gov-west-1", "cn-north-1"] {
        let aws = with_secret(Aws::start(), &KEY_ARN.replace(REGION, region), "");
        aws.edit_instance(|instance| instance.region = region.into());
        assert_boots(&aws);
        assert_eq!([regions(&aws, "s3"), regions(&aws, "kms")].concat(), [region; 3]);
    }
}

fn signed_at(request: &Request) -> Option<SystemTime> {
    // From 20260102T030405Z to 2026-01-02T03:04:05Z.
    let date = request.header("x-amz-date")?;
    let time = format!("{}-{}-{}:{}:{}", &date[..4], &date[4..6], &date[6..11], &date[11..13], &date[13..]);
    Some(humantime::parse_rfc3339(&time).unwrap())
}

#[test]
fn a_skewed_clock_is_corrected_from_the_first_refusal() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    // S3 accepts a skew of ten minutes, and KMS does not.
    for now in [SystemTime::now() + minutes(180), SystemTime::now() - minutes(180), SystemTime::now() + minutes(10)] {
        let aws = with_secret(Aws::start(), KEY_ARN, "");
        aws.intercept(move |request, next| {
            let skew = signed_at(request).map(|time| time.duration_since(now).unwrap_or_else(|early| early.duration()));
            let reply = match request.service() {
                "s3" if skew > Some(minutes(15)) => Reply::s3_error(403, "RequestTimeTooSkewed", "Too large"),
                "kms" if skew > Some(minutes(5)) => {
                    Reply::json_error(400, "InvalidSignatureException", "Signature expired")
                }
                _ => next(),
            };
            reply.header("date", httpdate::fmt_http_date(now))
        });
        assert_boots(&aws);
        assert_eq!(aws.log().iter().filter(|exchange| exchange.status == 400 || exchange.status == 403).count(), 1);
    }
}

#[test]
fn an_instance_with_only_ipv6_boots_and_knows_its_address() {
    let aws = Aws::bind("[::1]:0");
    let file = "files: [{path: /address, content: '{{ instance.privateIp }}', template: true}]";
    let aws = with_secret(aws, KEY_ARN, file);
    aws.edit_instance(|instance| {
        instance.private_ip = None;
        instance.ipv6 = Some("2001:db8::5".into());
    });
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds();
    assert_eq!([agent.root.read("/key"), agent.root.read("/address")], ["plain", "2001:db8::5"]);
}

#[test]
fn the_stubs_proxy_carries_every_aws_call_but_not_the_metadata_service() {
    let (imds, behind) = (Aws::start(), with_secret(Aws::start(), KEY_ARN, ""));
    let proxy = Tunnel::to(behind.address());
    let url = format!("http://me:p%40ss@{}", proxy.address());
    let hook = r#"hooks: {pre: [{name: env, run: 'echo "$HTTP_PROXY $no_proxy" > "$NODEBOOT_ROOT/env"'}]}"#;
    let stub = format!("proxy: {{http: '{url}', noProxy: [.internal]}}\nreport: [{{type: tag}}]\n{hook}");
    imds.set_user_data(format!("{HEADER}include: [{{source: 's3://b/node.yaml'}}]\n{stub}"));
    // Only the proxy can make anything of this endpoint.
    let agent = agent(&imds).env("AWS_ENDPOINT_URL", "http://localhost:1");
    let agent = agent.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://localhost:{}", imds.address().port()));
    agent.run(&["run", "--with-hooks"]).succeeds().never_shows("p%40ss");

    assert_eq!(agent.root.read("/key"), "plain");
    assert_eq!(behind.sent("CreateTags", "Tag.1.Value"), ["succeeded"]);
    assert!(behind.requests("imds").is_empty());
    for head in proxy.heads() {
        assert!(head.starts_with("CONNECT localhost:1 ") && head.contains("Basic bWU6cEBzcw=="), "{head}");
    }
    assert_eq!(
        agent.root.read("/env"),
        format!("{url} localhost,127.0.0.1,::1,169.254.169.254,fd00:ec2::254,.internal\n")
    );
}

#[test]
fn a_proxy_that_is_down_is_named() {
    let aws = with_secret(Aws::start(), KEY_ARN, "proxy: {http: 'http://me:hush@127.0.0.1:1'}");
    let agent = agent(&aws).env("AWS_ENDPOINT_URL", format!("http://localhost:{}", aws.address().port()));
    agent.run(&["run", "--fetch-timeout", "2s"]).exits(1).says("through the proxy 127.0.0.1:1").never_shows("hush");
}

#[test]
fn a_wrong_proxy_is_refused_with_its_place() {
    let aws = Aws::start();
    aws.set_user_data(format!(
        "{HEADER}include: [{{source: 's3://b/k'}}]\nproxy:\n  https: socks5://me:hush@localhost:1\n  noProxy: [a b]\n"
    ));
    let refused = agent(&aws).run(&["run"]).exits(2).never_shows("hush");
    refused.says(":5:10: this is not a proxy's URL").says(":6:12: `a b` cannot stand in noProxy");
}

#[test]
fn parameters_and_secrets_arrive_as_secrets() {
    let aws = Aws::start();
    let arn = "arn:aws:secretsmanager:us-east-2:111122223333:secret:pki-AbCdEf";
    aws.put_parameter("/prod/token", "hush-parameter");
    aws.put_parameter("node", &format!("{HEADER}files: [{{path: /inline, content: hush-inline}}]"));
    aws.put_secret("prod/key", "hush-string");
    aws.put_secret(arn, b"hush-\xFF".as_slice());
    aws.set_user_data(format!(
        "{HEADER}include: [{{source: 'ssm://node'}}]\nfiles:
  - {{path: /a, source: 'ssm:///prod/token'}}
  - {{path: /b, source: 'ssm://prod/token'}}
  - {{path: /c, source: 'secretsmanager://prod/key'}}
  - {{path: /d, source: 'secretsmanager://{arn}'}}\n"
    ));
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds().never_shows("hush");
    assert_eq!(
        ["/a", "/b", "/c"].map(|path| agent.root.read(path)),
        ["hush-parameter", "hush-parameter", "hush-string"]
    );
    assert_eq!(agent.root.bytes("/d"), b"hush-\xFF");
    assert_eq!(["/a", "/b", "/c", "/d"].map(|path| agent.root.mode(path)), [0o600; 4]);
    assert_eq!(agent.root.files_containing("hush"), ["/a", "/b", "/c", "/d", "/inline"]);
    assert!(regions(&aws, "secretsmanager").contains(&"us-east-2".into()));
}

#[test]
fn a_missing_parameter_is_named() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}files: [{{path: /a, source: 'ssm:///prod/token'}}]"));
    agent(&aws).impatient().run(&["run"]).exits(1).says("ssm:///prod/token: ParameterNotFound");
}

#[test]
fn a_tag_cannot_lead_a_source_to_another_path() {
    for tag in ["..", "../other", "."] {
        let aws = Aws::start();
        aws.edit_instance(|instance| {
            instance.tags.insert("team".into(), tag.into());
        });
        let agent = agent(&aws);
        for start in ["https://localhost:1", "file:///srv"] {
            let source = format!("source: '{start}/teams/{{{{ instance.tags.team }}}}/a'");
            for fields in [format!("files: [{{path: /a, {source}}}]"), format!("include: [{{{source}}}]")] {
                boot(&aws, &agent, &fields).exits(2).says("would lead elsewhere");
            }
        }
        // To S3, dots are text.
        aws.put_object(&format!("s3://b/teams/{tag}/a"), "as named");
        boot(&aws, &agent, "files: [{path: /a, source: 's3://b/teams/{{ instance.tags.team }}/a'}]").succeeds();
        assert_eq!(agent.root.read("/a"), "as named");
    }
}
