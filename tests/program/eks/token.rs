//! `nodeboot token`.

use nodeboot_testkit::eks::verify_token;

use super::*;

#[test]
fn the_token_is_the_roles_and_only_for_its_cluster() {
    let (aws, agent) = node();

    let credential = agent.run(&["token", "--cluster", "prod", "--region", "eu-west-1"]).succeeds().json();

    assert_eq!(credential["kind"], "ExecCredential");
    assert_eq!(credential["apiVersion"], "client.authentication.k8s.io/v1beta1");
    let token = credential["status"]["token"].as_str().unwrap();
    assert_eq!(verify_token(token, "prod", &aws.instance()), Ok(()));
    assert_eq!(verify_token(token, "staging", &aws.instance()), Err("wrong signature"));
    let expiry = humantime::parse_rfc3339(credential["status"]["expirationTimestamp"].as_str().unwrap()).unwrap();
    let lifetime = expiry.duration_since(std::time::SystemTime::now()).unwrap();
    assert!((600..=840).contains(&lifetime.as_secs()));
    assert_eq!(aws.log().len(), 3, "a session, the role's name and its keys");
}

#[test]
fn the_region_is_the_instances_in_any_partition_and_the_version_is_the_callers() {
    let (aws, agent) = node();
    aws.edit_instance(|instance| {
        instance.region = "cn-north-1".into();
        instance.domain = "amazonaws.com.cn".into();
    });
    let agent = agent.env("KUBERNETES_EXEC_INFO", r#"{"apiVersion": "client.authentication.k8s.io/v1"}"#);

    let credential = agent.run(&["token", "--cluster", "prod"]).succeeds().json();

    assert_eq!(credential["apiVersion"], "client.authentication.k8s.io/v1");
    assert_eq!(verify_token(credential["status"]["token"].as_str().unwrap(), "prod", &aws.instance()), Ok(()));
}

#[test]
fn a_name_that_no_cluster_has_is_refused() {
    let (_aws, agent) = node();
    for name in ["", "a\nb"] {
        agent.run(&["token", "--cluster", name]).exits(2);
    }
}
