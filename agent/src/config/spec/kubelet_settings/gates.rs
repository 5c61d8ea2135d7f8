//! Feature gates: their names, and the settings that need one.

use serde_json::Value;

use super::given::{Form, Setting};
use super::judge::Judge;
use super::names::{self, Standing};
use super::spelling::{UnknownName, unknown_name};
use super::values;
use crate::base::problem::Severity;

/// kubelet refuses each of these fields, unless it is empty or false, while its gate is off.
const GATED: [(&str, &str); 11] = [
    ("crashLoopBackOff.maxContainerRestartPeriod", "KubeletCrashLoopBackOffMax"),
    ("enableSystemLogQuery", "NodeLogQuery"),
    ("imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages"),
    ("preloadedImagesVerificationAllowlist", "KubeletEnsureSecretPulledImages"),
    ("logging.options.json.splitStream", "LoggingAlphaOptions"),
    ("logging.options.text.splitStream", "LoggingAlphaOptions"),
    ("memorySwap.swapBehavior", "NodeSwap"),
    ("serverTLSBootstrap", "RotateKubeletServerCertificate"),
    ("shutdownGracePeriodByPodPriority", "GracefulNodeShutdownBasedOnPodPriority"),
    ("tracing.endpoint", "KubeletTracing"),
    ("tracing.samplingRatePerMillion", "KubeletTracing"),
];
/// kubelet refuses each of these durations, if it is above zero, while its gate is off.
const GATED_DURATIONS: [(&str, &str); 3] = [
    ("imageMaximumGCAge", "ImageMaximumGCAge"),
    ("shutdownGracePeriod", "GracefulNodeShutdown"),
    ("shutdownGracePeriodCriticalPods", "GracefulNodeShutdown"),
];

pub fn check(judge: &mut Judge<'_>) {
    check_names(judge);
    for (field, gate) in GATED {
        let setting = judge.get(field);
        // kubelet sets these two back to false as it reads its flags.
        let is_reset = field.ends_with("splitStream") && setting.form != Form::Flag;
        if setting.is_filled() && setting.value != false && !is_reset {
            judge.require_gate(&setting, gate);
        }
    }
    for (field, gate) in GATED_DURATIONS {
        let setting = judge.get(field);
        if setting.seconds() > 0.0 {
            judge.require_gate(&setting, gate);
        }
    }
    for field in ["logging.options.json.infoBufferSize", "logging.options.text.infoBufferSize"] {
        let size = judge.get(field);
        if values::amount(&size.value).is_some_and(|bytes| bytes > 0.0) {
            judge.require_gate(&size, "LoggingAlphaOptions");
        }
    }
    let period = judge.get("cpuCFSQuotaPeriod");
    if (period.seconds() - 0.1).abs() > 1e-10 {
        judge.require_gate(&period, "CustomCPUCFSQuotaPeriod");
    }
    let format = judge.get("logging.format");
    if format.text() == "json" {
        judge.require_gate(&format, "LoggingBetaOptions");
    }
}

fn check_names(judge: &mut Judge<'_>) {
    let kubelet = judge.setup.kubelet;
    let mut lists = Vec::from_iter(kubelet.setting("featureGates").filter(|gates| gates.form == Form::Flag));
    if let Some(value) = kubelet.config.values.get("featureGates") {
        let name = "kubelet.config.featureGates".into();
        let place = kubelet.place_of("featureGates");
        lists.push(Setting { name, value: value.clone(), place, form: Form::Field });
    }
    for (index, list) in lists.iter().enumerate() {
        for (name, value) in list.value.as_object().into_iter().flatten() {
            let is_overridden = lists.iter().take(index).any(|flags| flags.value.get(name).is_some());
            if !is_overridden && !value.is_null() {
                check_gate(name, value, list, judge);
            }
        }
    }
}

fn check_gate(name: &str, value: &Value, list: &Setting<'_>, judge: &mut Judge<'_>) {
    let what = list.name_of(name);
    if let Some(UnknownName { why, is_certain }) = unknown_name("gate", name, None, judge) {
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        judge.note(&what, severity, list.place, format!("{what} is not a known gate, and would stop kubelet; {why}"));
    }
    // A gate that is locked stays so until it goes.
    let minor = judge.minor.min(*names::minors().end());
    if let Standing::Present(mark @ ('T' | 'F')) = names::standing("gate", name, minor)
        && *value != (mark == 'T')
    {
        judge.refuse_part(list, name, &format!("it is locked to {}, so remove it", mark == 'T'));
    }
}
