//! The values that kubelet decodes, and then refuses.

use std::net::IpAddr;

use super::given::{Form, Setting};
use super::judge::Judge;
use super::known::SettingKind;
use super::{names, values};
use crate::base::problem::{Severity, suggest};

const FOREVER: f64 = f64::INFINITY;
/// The least and the most seconds, and whether zero is allowed besides.
const DURATIONS: [(&str, f64, f64, bool); 7] = [
    ("containerLogMonitorInterval", 3.0, FOREVER, false),
    ("cpuCFSQuotaPeriod", 0.001, 1.0, false),
    ("crashLoopBackOff.maxContainerRestartPeriod", 1.0, 300.0, false),
    ("imageMaximumGCAge", 0.0, FOREVER, true),
    ("shutdownGracePeriod", 1.0, FOREVER, true),
    ("shutdownGracePeriodCriticalPods", 1.0, FOREVER, true),
    ("syncFrequency", 0.0, FOREVER, true),
];
/// In `config`, zero or empty text mostly stands for the default. In a flag it is taken as it is.
const NEVER_EMPTY: [&str; 13] = [
    "authorization.mode",
    "containerLogMaxSize",
    "containerRuntimeEndpoint",
    "cpuManagerPolicy",
    "hairpinMode",
    "logging.format",
    "maxOpenFiles",
    "memoryManagerPolicy",
    "port",
    "runtimeRequestTimeout",
    "syncFrequency",
    "topologyManagerPolicy",
    "topologyManagerScope",
];

/// Below TLS 1.3, HTTP/2 needs one of these.
const HTTP2_CIPHERS: [&str; 2] = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"];

pub fn check(judge: &mut Judge<'_>) {
    check_ranges(judge);
    check_durations(judge);
    check_single_values(judge);
    check_images(judge);
    check_shutdown(judge);
    check_serving(judge);
    check_addresses(judge);
    check_flags_without_fields(judge);
}

fn check_ranges(judge: &mut Judge<'_>) {
    for (known, setting) in judge.user_settings() {
        let is_zero = setting.value == 0 || values::duration(setting.text()) == Some(0.0);
        // 1.30 and 1.31 fill in their defaults before they read the drop-ins.
        let gets_no_default = setting.form == Form::Flag || (30..=31).contains(&judge.minor);
        if gets_no_default && NEVER_EMPTY.contains(&known.field) && (is_zero || !setting.is_filled()) {
            judge.refuse(&setting, "give it a value, or leave it out");
        }
        match &known.kind {
            SettingKind::Int32(range) if setting.value.as_i64().is_some_and(|number| !range.contains(&number)) => {
                judge.refuse(&setting, &format!("write {} to {}", range.start(), range.end()));
            }
            SettingKind::Choice(choices) if setting.is_filled() => {
                check_choice(&setting, &Vec::from_iter(choices.split('|')), judge);
            }
            _ => {}
        }
    }
}

fn check_choice(setting: &Setting<'_>, choices: &[&str], judge: &mut Judge<'_>) {
    if !choices.contains(&setting.text()) {
        let message = format!("kubelet does not know this {}; {}", setting.name, suggest(setting.text(), choices));
        judge.note(&setting.name, judge.severity_of_unknown_value(), setting.place, message);
    }
}

fn check_durations(judge: &mut Judge<'_>) {
    for (field, least, most, may_be_zero) in DURATIONS {
        let setting = judge.get(field);
        let is_fine = (least..=most).contains(&setting.seconds()) || (may_be_zero && setting.seconds() == 0.0);
        let is_unread = field.starts_with("shutdown") && judge.gate("GracefulNodeShutdown").value == false;
        if setting.is_filled() && !is_fine && !is_unread {
            let limit = if most == FOREVER { "or more".into() } else { format!("to {most}s") };
            judge.refuse(&setting, &format!("write {least}s {limit}"));
        }
    }
}

type IsFine<'a> = &'a dyn Fn(&Setting) -> bool;

fn check_single_values(judge: &mut Judge<'_>) {
    let previous = format!("1.{}", judge.minor.saturating_sub(1));
    let is_endpoint = |setting: &Setting| !setting.text().contains("://") || setting.text().starts_with("unix://");
    let rules: [(&str, IsFine<'_>, &str); 14] = [
        ("address", &|setting| setting.text().parse::<IpAddr>().is_ok(), "write an IP address"),
        ("containerLogMaxSize", &|setting| values::amount(&setting.value).is_some(), "write a quantity such as 50Mi"),
        ("containerRuntimeEndpoint", &is_endpoint, "write unix:// and the socket's path"),
        ("imageServiceEndpoint", &is_endpoint, "write unix:// and the socket's path"),
        (
            "logging.vmodule",
            &|setting| setting.items().iter().all(|item| item.get("filePattern").is_some_and(|pattern| pattern != "")),
            "give each a filePattern",
        ),
        ("maxOpenFiles", &|setting| setting.value.as_i64() >= Some(0), "write 0 or more"),
        (
            "memoryThrottlingFactor",
            &|setting| setting.value.as_f64().is_some_and(|factor| factor > 0.0 && factor <= 1.0),
            "write a number above 0, and up to 1",
        ),
        (
            "podLogsDir",
            &|setting| is_plain_path(setting.text()),
            "write an absolute path in ASCII, without `..` or a final /",
        ),
        ("runOnce", &|setting| setting.value == false, "remove it"),
        (
            "showHiddenMetricsForVersion",
            &|setting| setting.text() == previous,
            "write the minor version before kubelet's",
        ),
        ("systemCgroups", &|setting| setting.text() != "/", "name a cgroup below the root"),
        (
            "tracing.endpoint",
            &|setting| is_grpc_target(setting.text()),
            "write HOST:PORT, or unix:// and a socket's path",
        ),
        (
            "userNamespaces.idsPerPod",
            &|setting| setting.value.as_u64().is_some_and(|ids| ids % 65536 == 0 && (1..1 << 32).contains(&ids)),
            "write a multiple of 65536",
        ),
        (
            "registerWithTaints",
            &|setting| setting.items().iter().all(|taint| taint.get("timeAdded").is_none_or(|time| time.is_null())),
            "remove `timeAdded`",
        ),
    ];
    for (field, is_fine, advice) in rules {
        let setting = judge.get(field);
        if setting.is_set_by_user() && setting.is_filled() && !is_fine(&setting) {
            judge.refuse(&setting, advice);
        }
    }
    let swap = judge.get("memorySwap.swapBehavior");
    if swap.is_filled() {
        check_choice(&swap, &["LimitedSwap", if judge.minor < 30 { "UnlimitedSwap" } else { "NoSwap" }], judge);
    }
    let modules = judge.get("logging.vmodule");
    let format = judge.get("logging.format");
    if modules.is_filled() && format.text() == "json" {
        refuse_both(&modules, &format, judge);
    }
    let query = judge.get("enableSystemLogQuery");
    let handler = judge.get("enableSystemLogHandler");
    if query.value == true && handler.value == false {
        refuse_both(&query, &handler, judge);
    }
}

fn is_grpc_target(target: &str) -> bool {
    target.split_once("://").is_none_or(|(scheme, _)| ["dns", "unix", "unix-abstract"].contains(&scheme))
}

fn is_plain_path(path: &str) -> bool {
    let is_simplest = |rest: &str| rest.is_empty() || rest.split('/').all(|name| !["", ".", ".."].contains(&name));
    path.is_ascii() && path.strip_prefix('/').is_some_and(is_simplest)
}

pub fn refuse_both(one: &Setting<'_>, other: &Setting<'_>, judge: &mut Judge<'_>) {
    judge.clash(&[one, other], format!("kubelet refuses {} beside {}; keep one", one.name, other.name));
}

fn check_images(judge: &mut Judge<'_>) {
    let low = judge.get("imageGCLowThresholdPercent");
    let high = judge.get("imageGCHighThresholdPercent");
    if low.value.as_f64() >= high.value.as_f64() {
        let message = format!(
            "kubelet refuses an imageGCLowThresholdPercent of {} with an imageGCHighThresholdPercent of {}; \
             set both, with the first below the second",
            low.value, high.value
        );
        if !low.is_set_by_user() && !judge.setup.kubelet.is_native(high.name.trim_start_matches("kubelet.config.")) {
            // nodeadm writes its files for this, and so does the agent.
            judge.note(&high.name, Severity::Warning, high.place, message);
        } else {
            judge.clash(&[&high, &low], message);
        }
    }
    let oldest = judge.get("imageMaximumGCAge");
    let youngest = judge.get("imageMinimumGCAge");
    let is_defaulted = youngest.form != Form::Flag && youngest.seconds() == 0.0;
    let least = if is_defaulted { 120.0 } else { youngest.seconds() };
    if oldest.seconds() > 0.0 && oldest.seconds() <= least {
        let message = format!("kubelet refuses a {} of no more than {}; lengthen it", oldest.name, youngest.name);
        judge.clash(&[&oldest, &youngest], message);
    }
    let serial = judge.get("serializeImagePulls");
    let most = judge.get("maxParallelImagePulls");
    if serial.value == true && most.value.as_i64() > Some(1) {
        refuse_both(&most, &serial, judge);
    }
    let list = judge.get("preloadedImagesVerificationAllowlist");
    let policy = judge.get("imagePullCredentialsVerificationPolicy");
    if list.is_filled() && policy.text() != "NeverVerifyAllowlistedImages" {
        let message = format!("kubelet refuses {} unless {} is NeverVerifyAllowlistedImages", list.name, policy.name);
        judge.clash(&[&list, &policy], format!("{message}; set that, or remove the list"));
    }
}

fn check_shutdown(judge: &mut Judge<'_>) {
    let whole = judge.get("shutdownGracePeriod");
    let part = judge.get("shutdownGracePeriodCriticalPods");
    if part.seconds() > whole.seconds() && judge.gate("GracefulNodeShutdown").value != false {
        let message = format!("kubelet refuses a {} longer than {}; shorten it", part.name, whole.name);
        judge.clash(&[&part, &whole], message);
    }
    let by_priority = judge.get("shutdownGracePeriodByPodPriority");
    if by_priority.is_filled() && whole.seconds() > 0.0 {
        refuse_both(&by_priority, &whole, judge);
    }
}

fn check_serving(judge: &mut Judge<'_>) {
    let ciphers = judge.get("tlsCipherSuites");
    let known = names::all("cipher");
    for cipher in ciphers.texts().filter(|cipher| !known.contains(cipher)) {
        judge.refuse_unknown(&ciphers, cipher, &known);
    }
    if judge.get("enableServer").value == false {
        return;
    }
    let certificate = judge.get("tlsCertFile");
    let key = judge.get("tlsPrivateKeyFile");
    if certificate.is_filled() != key.is_filled() {
        let message = format!("kubelet cannot serve with only one of {} and {}; set both", certificate.name, key.name);
        judge.clash(&[&certificate, &key], message);
    }
    let least = judge.get("tlsMinVersion");
    let serves_http2 = ciphers.texts().any(|cipher| HTTP2_CIPHERS.contains(&cipher));
    if ciphers.is_filled() && !serves_http2 && least.text() != "VersionTLS13" {
        let message = format!("kubelet cannot serve with this {}; add {}", ciphers.name, HTTP2_CIPHERS.join(" and "));
        judge.clash(&[&ciphers, &least], message);
    }
    let port = judge.get("port");
    let read_only = judge.get("readOnlyPort");
    if port.value == read_only.value && port.value != 0 {
        judge.clash(&[&read_only, &port], format!("{} and {} are the same; change one", read_only.name, port.name));
    }
}

fn check_addresses(judge: &mut Judge<'_>) {
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    let dns = judge.get("clusterDNS");
    if dns.texts().any(|item| !item.is_empty() && !is_address(item)) {
        let severity =
            if dns.texts().any(is_address) { judge.severity_of_ignored("clusterDNS") } else { Severity::Error };
        let message = format!("{} holds something that is not an IP address, so pods cannot use it; mend it", dns.name);
        judge.note(&dns.name, severity, dns.place, message);
    }
    let Some(flag) = judge.setup.kubelet.flags.iter().rfind(|flag| flag.name == "node-ip") else { return };
    let addresses = Vec::from_iter(flag.items().flat_map(str::parse::<IpAddr>));
    let is_wrong_pair =
        |[one, other]: [IpAddr; 2]| one.is_ipv4() == other.is_ipv4() || one.is_unspecified() || other.is_unspecified();
    let advice = "give one address, or one of each family";
    if addresses.len() > 2 || addresses.as_slice().try_into().is_ok_and(is_wrong_pair) {
        judge.note("--node-ip", Severity::Error, &flag.place, format!("kubelet refuses this --node-ip; {advice}"));
    } else if addresses.len() < flag.items().count() {
        let message = format!("--node-ip holds something that is not an IP address; {advice}");
        judge.note("--node-ip", judge.severity_of_ignored("--node-ip"), &flag.place, message);
    }
}

/// The flags that have no field in KubeletConfiguration.
fn check_flags_without_fields(judge: &mut Judge<'_>) {
    let kubelet = judge.setup.kubelet;
    let flag = |name: &str| {
        let flag = kubelet.flags.iter().rfind(|flag| flag.name == name)?;
        let value = super::known::read_flag(name, flag.value.value.as_deref())?;
        Some(Setting { name: format!("--{name}"), value, place: &flag.place, form: Form::Flag })
    };
    // AWS's own provider went in 1.27, and the last of the others in 1.31.
    if let Some(provider) = flag("cloud-provider")
        && !["", "external"].contains(&provider.text())
        && judge.minor >= 27
    {
        judge.refuse(&provider, "write `external`, and run AWS's cloud controller manager in the cluster");
    }
    if let Some(exits) = flag("exit-on-lock-contention")
        && exits.value == true
        && !flag("lock-file").is_some_and(|file| file.is_filled())
    {
        judge.refuse(&exits, "add --lock-file");
    }
    if let Some(age) = flag("minimum-container-ttl-duration").filter(|age| age.seconds() < 0.0) {
        judge.refuse(&age, "write 0s or more");
    }
    if let Some(folder) = flag("root-dir").filter(|folder| !folder.is_filled()) {
        judge.refuse(&folder, "give it a folder, or leave it out");
    }
}
