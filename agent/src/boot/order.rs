//! What follows the files, in order. A boot and `apply` do what this lists, and `plan` prints it.

#[derive(Clone, Copy, PartialEq)]
pub enum StepAction {
    /// The tasks that come before any unit, script or hook.
    EarlyTasks,
    Units,
    /// The wait for cloud-init's scripts.
    Scripts,
    /// With the early pulls beside them.
    PreHooks,
    /// The wait in a warm pool.
    Pool,
    /// Follows a cluster whose certificate authority has been rotated.
    Authority,
    /// The wait for the required units and the API server.
    Cluster,
    /// Restarts containerd on a running node. A boot starts it with the pulls, or with kubelet.
    Runtime,
    Images,
    /// Stops the static pods that a change reaches, so that kubelet starts them afresh.
    StopPods,
    Kubelet,
    /// The wait for those pods.
    Pods,
    Labels,
    PostHooks,
    /// kubelet, the required units, and those that a change has touched, are still up.
    Verify,
    /// The wait for the commands of a packed cloud-config, if there are checks.
    CloudInit,
    Checks,
}

pub const ORDER: [StepAction; 17] = [
    StepAction::EarlyTasks,
    StepAction::Units,
    StepAction::Scripts,
    StepAction::PreHooks,
    StepAction::Pool,
    StepAction::Authority,
    StepAction::Cluster,
    StepAction::Runtime,
    StepAction::Images,
    StepAction::StopPods,
    StepAction::Kubelet,
    StepAction::Pods,
    StepAction::Labels,
    StepAction::PostHooks,
    StepAction::Verify,
    StepAction::CloudInit,
    StepAction::Checks,
];
