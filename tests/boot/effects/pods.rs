//! Static pods.

use serde_json::json;

use super::{apply, boot, publish, restarted_by};
use crate::rig::{NODE, REGISTRY, Registry, Rig, static_pod};

const ASK: &str = "curl -fsS http://127.0.0.1:8080/index.html";

#[test]
fn a_static_pod_gets_its_new_file_and_one_that_cannot_run_is_undone() {
    let rig = Rig::new();
    let registry = Registry::start();
    registry.push("app", 1);
    registry.push("next", 1);
    rig.bake_pods();
    let cluster = rig.bake_cluster();
    let document = |image: &str, word: &str| {
        let files = json!([
            {"path": "/etc/kubernetes/manifests/web.yaml", "content": static_pod(&format!("{REGISTRY}/{image}:1"))},
            {"path": "/etc/web/word", "content": format!("{word}\n")},
        ]);
        format!("{cluster}files: {files}\nkubelet: {{config: {{staticPodPath: /etc/kubernetes/manifests}}}}")
    };
    let answer = || rig.sh(ASK).succeeds().stdout;
    let running_image = || {
        let script = "for id in $(ctr -n k8s.io tasks ls | awk '/RUNNING/ {print $1}'); do
            ctr -n k8s.io containers ls id==$id; done";
        rig.sh(script).succeeds()
    };
    boot(&rig, &document("app", "first"));
    rig.joined();
    rig.wait_for(ASK);

    let restarted = restarted_by(&rig, &["containerd", "kubelet"], || {
        publish(&rig, &document("app", "second"));
        rig.sh("nodeboot plan").prints(&format!("static pod web-{NODE} (for /etc/web/word)"));
        rig.sh("nodeboot apply").succeeds();
        assert_eq!(answer(), "second\n");

        apply(&rig, &document("missing", "third")).exits(1).says("cannot run").says("missing:1").never_shows("But ");
        assert_eq!(answer(), "second\n");

        apply(&rig, &document("app", "die")).exits(1).says("keeps dying").says("told to die").never_shows("But ");
        assert_eq!(answer(), "second\n");

        apply(&rig, &document("next", "second")).succeeds();
        running_image().prints("/next:1").never_shows("/app:1");
    });
    assert_eq!(restarted, [""; 0]);
}
