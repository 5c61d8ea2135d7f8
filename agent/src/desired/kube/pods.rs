//! How many pods an EKS node takes, and what it reserves for itself.

use serde_json::json;

use super::NodeInputs;
use crate::base::problem::Problems;
use crate::config::spec::kubelet_settings::defaults::reserved_mib;
use crate::config::spec::{EniLimits, Kubelet, pods_expression};

/// Made by packaging/eni-limits.py.
const TABLE: &str = include_str!("eni-limits.txt");
/// kubelet's own default.
pub const DEFAULT_LIMIT: u32 = 110;

impl EniLimits {
    /// From the built-in table, whose lines are the two limits and then the types that have them.
    pub fn of(instance_type: &str) -> Option<Self> {
        TABLE.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let mut words = line.split(' ');
            let limits = Self { interfaces: words.next()?.parse().ok()?, addresses_each: words.next()?.parse().ok()? };
            words.any(|name| name == instance_type).then_some(limits)
        })
    }

    /// Whether kubelet's settings give both of the values that the limits would.
    pub fn decide_nothing(settings: &serde_json::Map<String, serde_json::Value>) -> bool {
        settings.contains_key("maxPods")
            && settings.get("kubeReserved").is_some_and(|reserved| reserved.get("memory").is_some())
    }

    /// Each interface keeps one address, and two pods use the host's network.
    fn max_pods(self) -> u32 {
        u32::from(self.interfaces) * u32::from(self.addresses_each.saturating_sub(1)) + 2
    }
}

pub fn limit(node: &NodeInputs, problems: &mut Problems) -> u32 {
    let Some(eks) = &node.found.eks else { return DEFAULT_LIMIT };
    let given = node.kubelet.setting("maxPods");
    let user_limit =
        given.as_ref().and_then(|given| u32::try_from(given.value.as_u64()?).ok()).filter(|pods| *pods > 0);
    let expression = node.kubelet.max_pods_expression.as_ref();
    // Karpenter and managed node groups add a `maxPods` of their own.
    if let (Some(expression), Some(given), Some(pods)) = (expression, &given, user_limit) {
        let message = format!(
            "{} at {} wins over maxPodsExpression, so the node takes {pods} pods; set the limit there",
            given.name, given.place
        );
        problems.warn(&expression.place, message);
        return pods;
    }
    let Some(limits) = eks.eni_limits else {
        if let Some(why) = &eks.failed_lookup {
            let message = format!("{why}; using kubelet's own limit of {DEFAULT_LIMIT} pods");
            match user_limit {
                Some(_) => problems.warn(&node.cluster.place, format!("{message} to reserve memory")),
                None if node.kubelet.leaves_max_pods => problems.warn(&node.cluster.place, message),
                None => problems.shortfall(&node.cluster.place, format!("{message}, which the CNI may not serve")),
            }
        }
        return DEFAULT_LIMIT;
    };
    let formula = limits.max_pods();
    let Some(expression) = expression else { return formula };
    let values = [limits.interfaces.into(), limits.addresses_each.into(), formula];
    pods_expression::evaluate(expression, values).unwrap_or_else(|why| {
        let is_native = node.kubelet.is_native(Kubelet::EXPRESSION);
        let outcome = if is_native { "mend it".into() } else { format!("using {formula}, the instance type's limit") };
        problems.ignored(&expression.place, is_native, format!("maxPodsExpression {why}; {outcome}"));
        formula
    })
}

pub fn reserved(vcpus: u32, max_pods: u32) -> serde_json::Value {
    let vcpus = u64::from(vcpus);
    let in_range = |from: u64, to: u64| vcpus.min(to).saturating_sub(from);
    let millicores = 60 * in_range(0, 1) + 10 * in_range(1, 2) + 5 * in_range(2, 4) + 5 * in_range(4, u64::MAX) / 2;
    let memory = reserved_mib(max_pods.into());
    json!({"cpu": format!("{millicores}m"), "ephemeral-storage": "1Gi", "memory": format!("{memory}Mi")})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_gives_eks_limits() {
        let known = [("t3.nano", 4), ("m7g.medium", 8), ("t4g.small", 11), ("c8g.large", 29), ("t3a.large", 35)];
        for (name, pods) in known.into_iter().chain([("p5.48xlarge", 100), ("c5.9xlarge", 234), ("m7i.48xlarge", 737)])
        {
            assert_eq!(EniLimits::of(name).map(EniLimits::max_pods), Some(pods), "{name}");
        }
        // Types that are no longer sold, and those with two network cards, of which only the first counts.
        for (name, pods) in [("a1.large", 29), ("g4ad.xlarge", 8), ("i7ie.48xlarge", 394), ("i8ge.48xlarge", 590)] {
            assert_eq!(EniLimits::of(name).map(EniLimits::max_pods), Some(pods), "{name}");
        }
        assert_eq!(EniLimits::of("m5"), None);
    }

    #[test]
    fn reserved_cpu_tapers() {
        for (vcpus, cpu) in [(1, "60m"), (2, "70m"), (3, "75m"), (4, "80m"), (5, "82m"), (16, "110m"), (192, "550m")] {
            assert_eq!(reserved(vcpus, 29)["cpu"], cpu);
        }
    }
}
