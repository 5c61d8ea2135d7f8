use super::*;

const CRI: &str = "plugins.'io.containerd.grpc.v1.cri'";
const MIRROR: &str = "mirrors.'docker.io'.endpoint = ['https://mirror.example']";

fn write(node: &Node, settings: &str) -> Outcome {
    node.write(json!({"containerd": {"config": settings}}))
}

#[test]
fn cri_loads_with_mirrors_and_with_short_names_and_has_the_setting() {
    for version in ["1.6", "2.1"] {
        for (settings, shown) in [
            (format!("[{CRI}.registry]\n{MIRROR}"), "mirror.example"),
            (format!("[plugins.cri.registry]\n{MIRROR}"), "mirror.example"),
            (format!("[{CRI}.registry]\nconfigs.'a.example'.tls.insecure_skip_verify = true"), "a.example"),
            ("disabled_plugins = ['zfs']\n[plugins.cri]\nmax_container_log_line_size = 54321".into(), "54321"),
        ] {
            let node = Node::new(version);
            write(&node, &settings).succeeds();
            node.start(false).succeeds().prints(shown);
        }
    }
}

#[test]
fn what_the_agent_refuses_stops_containerd() {
    let runc = format!("[{CRI}.containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'");
    for (versions, settings, error) in [
        (&["1.6", "2.1"][..], format!("[{CRI}.registry]\nconfig_path = '/a'\n{MIRROR}"), "beside registry.mirrors"),
        (&["1.6", "2.1"], "disabled_plugins = ['other']".into(), "`other` is not a containerd plugin"),
        (&["1.6"], "[plugins.io.containerd.grpc.v1.cri]\nenable_cdi = true".into(), "whole name in quotes"),
        (&["1.6"], format!("[{CRI}]\nsystemd_cgroup = true\n{runc}"), "refuses systemd_cgroup"),
    ] {
        for version in ["1.6", "2.1"] {
            let node = Node::new(version);
            let is_refused = versions.contains(&version);
            let is_ignored = error.contains("whole name");
            write(&node, &settings).exits(if is_refused || is_ignored { 2 } else { 0 }).says(error);
            node.agent.root.write(CONTAINERD, format!("version = 2\n{settings}"));
            node.start(false).exits(is_refused.into());
        }
    }
}

#[test]
fn what_a_script_may_yet_mend_is_a_warning_and_what_containerd_ignores_is_refused() {
    let node = Node::new("2.1");
    let nvidia = format!("[{CRI}.containerd]\ndefault_runtime_name = 'nvidia'");
    write(&node, &nvidia).exits(2).says("`nvidia`, is not in");
    let hooks = json!({"pre": [{"name": "a", "run": "nvidia-ctk runtime configure"}]});
    node.write(json!({"containerd": {"config": nvidia}, "hooks": hooks})).succeeds().says("`nvidia`, is not in");
    node.start(false).exits(1).says("no corresponding runtime");

    let misplaced = format!("version = 3\n[{CRI}]\nsandbox_image = 'a'");
    write(&node, &misplaced).exits(2).says("ignores `sandbox_image`");
    node.agent.root.write(CONTAINERD, misplaced);
    node.start(false).succeeds().says("key=sandbox_image");
}
