//! Whether the API server has this boot's Node, at the level that was asked for.

use serde_json::Value;

use crate::base::error::Result;
use crate::boot::reach::NodeApi;
use crate::config::spec::Readiness;
use crate::host;
use crate::host::poll::Check;

pub fn check(api: &mut NodeApi, level: Readiness) -> Result<Check> {
    Ok(api.ask(None)?.and_then(|(status, reply)| judge(&api.name, status, &reply, level, host::boot_id().as_deref())))
}

/// Why the API server has not shown the Node.
pub fn refusal(name: &str, status: u16, reply: &Value) -> String {
    let message = reply.get("message").and_then(Value::as_str).unwrap_or_default();
    match status {
        401 => "the API server does not accept the node's credentials (401); check the certificate, or on EKS the role's access entry".into(),
        403 => format!("the API server answers 403 for the Node {name}: {message}; its name must be the one that its credentials are for"),
        _ => format!("the API server answers {status} for the Node {name}: {message}"),
    }
}

fn judge(name: &str, status: u16, reply: &Value, level: Readiness, boot_id: Option<&str>) -> Check {
    let text =
        |value: &Value, pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    match status {
        200 => {}
        404 => return Err(format!("the API server has no Node named {name}")),
        _ => return Err(refusal(name, status, reply)),
    }
    // A Node outlives a reboot, and is still Ready from the boot before.
    if boot_id.is_some_and(|id| id != text(reply, "/status/nodeInfo/bootID")) {
        return Err(format!("the Node {name} has not heard from this boot's kubelet"));
    }
    let mut conditions = reply.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
    match conditions.find(|condition| text(condition, "/type") == "Ready") {
        _ if level < Readiness::Ready => Ok(()),
        Some(ready) if text(ready, "/status") == "True" => Ok(()),
        ready => Err(format!(
            "the Node {name} is not Ready: {}",
            ready.map(|ready| text(ready, "/message")).unwrap_or_default()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(boot: &str, ready: &str) -> Value {
        let condition = serde_json::json!({"type": "Ready", "status": ready, "message": "no CNI"});
        serde_json::json!({"status": {"nodeInfo": {"bootID": boot}, "conditions": [condition]}})
    }

    #[test]
    fn only_this_boots_node_counts() {
        let judged = |body: Value, level| judge("n", 200, &body, level, Some("now"));
        assert_eq!(judged(node("now", "False"), Readiness::Registered), Ok(()));
        assert_eq!(judged(node("now", "True"), Readiness::Ready), Ok(()));
        assert_eq!(judged(node("now", "False"), Readiness::Ready), Err("the Node n is not Ready: no CNI".into()));
        assert!(judged(node("before", "True"), Readiness::Registered).is_err());
    }
}
