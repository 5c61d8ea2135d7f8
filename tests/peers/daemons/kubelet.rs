use super::*;

/// A field takes one type, so one value of each shows them all.
#[test]
fn kubelet_decodes_every_known_field_in_its_known_type() {
    let mut config = json!({});
    for row in generate::fields() {
        let field = &row[0];
        let kind = row[2].as_str();
        *field_at(&mut config, field) = match kind {
            "bool" => json!(true),
            "int64" => json!(1_i64 << 40),
            "number" => json!(0.5),
            "duration" | "period" => json!("5s"),
            "quantity" => json!("1Mi"),
            "texts" => json!(["a"]),
            "text-map" | "thresholds" => json!({"a": "b"}),
            "bool-map" => json!({"AllBeta": true}),
            "list" => json!([{}]),
            "headers" => json!({"a": ["b"]}),
            _ if kind.contains("..") => json!(5),
            _ => json!("text"),
        };
    }
    config["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
    config["kind"] = "KubeletConfiguration".into();
    config["control"] = true.into();
    let node = Node::new("1.6");
    node.write(json!({})).succeeds();
    node.agent.root.write(CONFIG, config.to_string());

    let log = node.start(true).says("control").never_shows("failed to load kubelet config").stderr;

    assert_eq!(log.matches("unknown field").count(), 1, "{log}");
}

#[test]
fn what_the_agent_refuses_stops_kubelet() {
    let cases = json!([
        [{"maxPods": "110"}, {}, "kubelet.config.maxPods; write a whole number, without quotes"],
        [{"maxPods": "110"}, {"max-pods": "20"}, "kubelet.config.maxPods"],
        [{"evictionHard": 5}, {}, "evictionHard; write a map"],
        [{"kubeReserved": {"cpu": 1}}, {}, "quotes around a number"],
        [{"authentication": {"webhook": {"cacheTTL": "1d"}}}, {}, "authentication.webhook.cacheTTL; write a time"],
        [{}, {"max-pods": ""}, "--max-pods; give it a whole number"],
        [{}, {"max_pods": "-1"}, "--max-pods; write 0 to"],
        [{}, {"feature-gates": "A"}, "--feature-gates"],
        [{}, {"container-runtime": "remote"}, "went in 1.27"],
        [{}, {"node-ip": "10.0.0.1,10.0.0.2"}, "one of each family"],
        [{"kubeReserved": {"memory": "1GB"}}, {}, "`memory` in kubelet.config.kubeReserved; write a quantity"],
        [{}, {"eviction-hard": "memory.available<120%"}, "`memory.available` in --eviction-hard"],
        [{"containerLogMaxFiles": 1}, {}, "write 2 to"],
        [{"containerLogMaxSize": "10MB"}, {}, "containerLogMaxSize; write a quantity"],
        [{"imageGCLowThresholdPercent": 70}, {"image-gc-high-threshold": "70"}, "the first below the second"],
        [{"shutdownGracePeriod": "1m", "shutdownGracePeriodCriticalPods": "2m"}, {}, "longer than"],
        [{"serializeImagePulls": true, "maxParallelImagePulls": 2}, {}, "keep one"],
        [{"kubeReservedCgroup": "/a"}, {"reserved-cpus": "0"}, "beside --reserved-cpus"],
        [{"reservedSystemCPUs": "4095", "kubeReservedCgroup": "", "systemReservedCgroup": ""}, {}, "this machine lacks"],
        [{}, {"eviction-hard": "memory.available=300Mi"}, "--eviction-hard; give it SIGNAL<AMOUNT"],
        [{}, {"feature-gates": "KubeletCredentialProviders=true"}, "went in 1.28"],
        [{"memorySwap": {"swapBehavior": "UnlimitedSwap"}}, {}, "memorySwap.swapBehavior"],
        [{}, {"cloud-provider": "aws"}, "--cloud-provider; write `external`"],
        [{"memoryManagerPolicy": "Static", "reservedMemory": [{"limits": {"memory": "1Gi"}}]}, {}, "reserve 674Mi"],
        [{"imageGCHighThresholdPercent": 70}, {}, "set both"],
        [{"evictionSoft": {"memory.available": "1Gi"}}, {}, "without a grace period"],
        [{}, {"max-pod": "20"}, "did you mean `max-pods`?"],
        [{}, {"system-reserved": "memory=100Ti"}, "of this machine's 8192 MiB"],
        [{"kubeReserved": {"cpu": "4096"}}, {}, "of this machine's 2 CPUs"],
    ]);
    for case in cases.as_array().unwrap() {
        println!("{case}");
        let node = Node::new("1.6");
        node.write(json!({"kubelet": {"config": case[0], "flags": case[1]}})).exits(2).says(case[2].as_str().unwrap());
        assert!(!node.agent.root.exists(CONFIG));

        node.write_unchecked(&json!({"config": case[0], "flags": case[1]}));
        node.start(true).exits(1).says("containerd successfully booted");
    }
}

#[test]
fn the_agents_defaults_make_way_for_what_kubelet_refuses_beside_them() {
    for section in [
        json!({}),
        json!({"config": {"reservedSystemCPUs": "0", "shutdownGracePeriod": "20s"}}),
        json!({"flags": {"reserved-cpus": "0", "feature-gates": "GracefulNodeShutdown=false,GracefulNodeShutdownBasedOnPodPriority=false"}}),
        json!({"config": {"shutdownGracePeriodByPodPriority": [{"priority": 0, "shutdownGracePeriodSeconds": 9}]}}),
        json!({"config": {"maxPods": -1, "clusterDNS": null, "hairpinMode": ""}, "flags": {"max_pods": "0x10"}}),
    ] {
        println!("{section}");
        let node = Node::new("1.6");
        let dual_stack = json!({"serviceCidr": "172.20.0.0/16,fd00:96::/108"});
        node.write(json!({"kubelet": section, "cluster": dual_stack})).succeeds().never_shows("kubelet refuses");
        assert!(node.agent.root.read(FLAGS).contains("--node-ip=10.0.1.17,2001:db8::5 "));
        node.start(true).succeeds();
    }
}
