//! What is asked of EKS and EC2, and when.

use nodeboot_testkit::Reply;
use nodeboot_testkit::eks::described_instance;

use super::*;

fn lookup_count(aws: &Aws) -> usize {
    aws.requests("eks").len() + aws.requests("ec2").len()
}

#[test]
fn a_name_alone_gives_the_same_node_through_throttling_and_creation() {
    let (aws, agent) = node();
    let (other_aws, from_details) = node();
    aws.set_cluster(described());
    aws.intercept_first(1, "eks", |_, _| Reply::json(200, &json!({"cluster": {"status": "CREATING"}})));
    aws.intercept_first(2, "eks", |_, _| Reply::new(429, "{}").header("x-amzn-ErrorType", "TooManyRequestsException"));
    aws.set_user_data(node_config("cluster: {name: prod}"));
    other_aws.set_user_data(with_cluster(""));

    agent.run(&["run"]).succeeds();
    from_details.run(&["run"]).succeeds();

    assert_eq!(aws.requests("eks").len(), 4);
    assert_eq!(agent.root.node_entries(), from_details.root.node_entries());
}

#[test]
fn no_call_is_made_whose_answer_is_at_hand() {
    for spec in ["featureGates: {InstanceIdNodeName: true}", "kubelet: {flags: [--hostname-override=mine]}"] {
        let (aws, agent) = node();
        aws.set_user_data(with_cluster(spec));
        agent.run(&["run"]).succeeds();
        assert_eq!(lookup_count(&aws), 0);
    }
}

#[test]
fn a_reboot_asks_nothing_again() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    aws.set_user_data(native("cluster: {name: prod}"));
    agent.run(&["run"]).succeeds();
    assert_eq!(lookup_count(&aws), 2);

    std::fs::remove_dir_all(agent.root.path("/run")).ok();
    agent.run(&["run"]).succeeds();

    assert_eq!(lookup_count(&aws), 2);
}

#[test]
fn an_unknown_or_forbidden_cluster_fails_with_the_cause() {
    let (aws, agent) = node();
    aws.set_cluster(described());
    aws.set_user_data(native("cluster: {name: staging}"));
    let agent = agent.impatient();
    agent.run(&["run"]).exits(1).says("cluster staging").says("name and region");

    aws.intercept_first(usize::MAX, "eks", |_, _| Reply::json_error(403, "AccessDeniedException", "no"));
    agent.run(&["run"]).exits(1).says("eks:DescribeCluster");

    assert!(!agent.root.exists(CONFIG));
}

#[test]
fn the_name_is_awaited_while_ec2_has_none() {
    let (aws, agent) = node();
    let unknown = "<Response><Errors><Error><Code>InvalidInstanceID.NotFound</Code></Error></Errors></Response>";
    aws.intercept_first(1, "ec2", |_, _| Reply::new(200, described_instance("")));
    aws.intercept_first(1, "ec2", move |_, _| Reply::new(400, unknown));
    aws.set_user_data(with_cluster(""));

    agent.run(&["run"]).succeeds();

    assert_eq!(flag(&agent, "hostname-override").unwrap(), NAME);
}

#[test]
fn an_unlisted_type_is_asked_about_and_falls_back_to_110_pods() {
    let (aws, agent) = node();
    aws.edit_instance(|instance| instance.instance_type = "z99.huge".into());
    let card = |index, count| {
        format!(
            "<item><networkCardIndex>{index}</networkCardIndex><maximumNetworkInterfaces>{count}</maximumNetworkInterfaces></item>"
        )
    };
    let reply = format!(
        "<r><networkInfo><maximumNetworkInterfaces>9</maximumNetworkInterfaces>\
         <defaultNetworkCardIndex>1</defaultNetworkCardIndex><networkCards>{}{}</networkCards>\
         <ipv4AddressesPerInterface>11</ipv4AddressesPerInterface></networkInfo></r>",
        card(0, 5),
        card(1, 4)
    );
    aws.intercept_first(1, "ec2", move |_, _| Reply::new(200, reply.clone()));
    aws.set_user_data(with_cluster(
        "featureGates: {InstanceIdNodeName: true}, kubelet: {maxPodsExpression: max_pods + 1}",
    ));

    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.json(CONFIG)["maxPods"], 43);

    aws.intercept_first(usize::MAX, "ec2", |_, _| Reply::new(403, "<Error><Code>UnauthorizedOperation</Code></Error>"));
    let agent = agent.impatient();
    agent.run(&["run", "--force"]).succeeds().says("ec2:DescribeInstanceTypes");
    assert_eq!(agent.root.json(CONFIG)["maxPods"], 110);
}

#[test]
fn an_ipv6_cluster_takes_the_first_ipv6_address_and_needs_no_other() {
    let (aws, agent) = node();
    let mut cluster = described();
    cluster["kubernetesNetworkConfig"] = json!({"ipFamily": "ipv6", "serviceIpv6Cidr": "fd00:1::/108"});
    aws.set_cluster(cluster);
    aws.set_user_data(native("cluster: {name: prod}"));
    agent.run(&["run"]).exits(1).says("no IPv6 address");

    aws.edit_instance(|instance| {
        instance.private_ip = None;
        instance.ipv6 = Some("2001:db8::5\n2001:db8::6".into());
    });
    agent.run(&["run"]).succeeds();

    assert_eq!(flag(&agent, "node-ip").unwrap(), "2001:db8::5");
    assert_eq!(agent.root.json(CONFIG)["clusterDNS"], json!(["fd00:1::a"]));
}

#[test]
fn the_default_environment_governs_the_agents_own_calls() {
    let (aws, agent) = node();
    let elsewhere = Aws::start();
    elsewhere.set_private_dns_name("from-elsewhere");
    let variables = format!("AWS_ENDPOINT_URL_EC2: '{}'", elsewhere.url());
    aws.set_user_data(with_cluster(&format!("instance: {{environment: {{default: {{{variables}}}}}}}")));

    agent.run(&["run"]).succeeds();

    assert_eq!(flag(&agent, "hostname-override").unwrap(), "from-elsewhere");
}

#[test]
fn tags_come_from_ec2_only_where_the_metadata_service_has_none() {
    let file = |names: &str| native(&format!("files: [{{path: /tags, content: '{names}', template: true}}]"));
    let aws = Aws::start();
    let tags = [("Team", "a&b"), ("aws:cloudformation:stack-name", "s")];
    aws.edit_instance(|instance| instance.tags = tags.map(|(key, value)| (key.into(), value.into())).into());
    aws.set_user_data(file("{{ instance.tags.Absent }}"));
    crate::agent(&aws).run(&["run"]).exits(2).says("tag the instance");
    assert_eq!(lookup_count(&aws), 0);

    aws.edit_instance(|instance| {
        instance.tags.insert("kubernetes.io/cluster/prod".into(), "owned".into());
    });
    let report = "report: [{type: cloudFormation, resource: r}]";
    aws.set_user_data(file("{{ instance.tags.Team }} {{ instance.tags.kubernetes.io/cluster/prod }}") + report);
    let agent = crate::agent(&aws);
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/tags"), "a&b owned");
    assert_eq!(aws.sent("SignalResource", "StackName"), ["s"]);
    assert_eq!(lookup_count(&aws), 1);

    aws.intercept(|request, next| match request.service() {
        "ec2" => Reply::new(403, "<Error><Code>UnauthorizedOperation</Code></Error>"),
        _ => next(),
    });
    crate::agent(&aws).run(&["run", "--fetch-timeout", "2s"]).exits(1).says("allow ec2:DescribeInstances");
}
