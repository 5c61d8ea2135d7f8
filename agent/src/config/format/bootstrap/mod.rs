//! A call of AL2's /etc/eks/bootstrap.sh.

mod arguments;
mod extra_args;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

pub use arguments::{Arguments, OPTIONS};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::command_line;
use super::nodeconfig::Server;
use crate::base::document::Document;
use crate::base::problem::{Place, Problems, suggest};
use crate::config::spec::{
    Cidr, ClusterSection, Field, ImageUse, InstanceStore, IpFamily, KubeletSection, Layer, Located, ServiceRanges,
};
use crate::config::yaml::{self, Dialect};

const KIND: &str = "BootstrapCall";

#[derive(Deserialize)]
struct RecordedCall {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    words: Vec<String>,
    options: BTreeMap<String, String>,
}

/// `record` is the agent's own, from `Arguments::to_document`.
pub fn read(record: &Document, problems: &mut Problems) -> Option<Layer> {
    let tree = &yaml::parse(record).map_err(|problem| problems.push(problem)).ok()?.pop()?;
    let RecordedCall { words, options, .. } = yaml::read(tree, Dialect::Native, problems)?;
    // Lines of the record would mean nothing to whoever wrote the call.
    let place = Place::whole(tree.root.place.origin.clone());
    let mut call = CallReader { options, place, problems };
    call.check_runtime();
    let mut layer = Layer::default();
    let is_ipv6 = call.is_ipv6();
    let cluster = ClusterSection {
        name: call.cluster_name(&words),
        endpoint: call.field("--apiserver-endpoint", |Server(endpoint)| endpoint),
        certificate_authority: call.field("--b64-cluster-ca", |certificate| certificate),
        service_cidr: call.service_range(is_ipv6),
        dns: call.dns(),
        ip_family: Field::of(is_ipv6.map(|is_ipv6| if is_ipv6 { IpFamily::Ipv6 } else { IpFamily::Ipv4 }), &call.place),
        outpost: call.field("--enable-local-outpost", |text: String| text == "true"),
        id: call.field("--cluster-id", |id| id),
        range_is_optional: true,
        ..ClusterSection::default()
    };
    let can_look_up = cluster.endpoint.is_unset() || cluster.certificate_authority.is_unset();
    if is_ipv6 == Some(true) && !call.has("--service-ipv6-cidr") && !call.has("--dns-cluster-ip") && !can_look_up {
        call.error("--ip-family ipv6 needs --service-ipv6-cidr or --dns-cluster-ip; add one");
    }
    layer.image = ImageUse {
        al2_layout: Field::new((), &call.place),
        containerd_template: call.field("--containerd-config-file", |path| path),
        pause_account: call.field("--pause-container-account", |account| account),
        pause_version: call.field("--pause-container-version", |version| version),
        pause_image: call.field("--pause-container-image", |image| image),
        mounts_bpf: Field::new(call.is_on("--mount-bpf-fs"), &call.place),
        storage: call.storage(),
        ..ImageUse::default()
    };
    layer.kubelet = Field::new(call.kubelet(), &call.place);
    layer.cluster = Field::new(cluster, &call.place);
    Some(layer)
}

struct CallReader<'a> {
    options: BTreeMap<String, String>,
    place: Place,
    problems: &'a mut Problems,
}

impl CallReader<'_> {
    fn has(&self, option: &str) -> bool {
        self.options.contains_key(option)
    }

    fn error(&mut self, message: impl Into<String>) {
        self.problems.error(&self.place, message);
    }

    fn get<T: FromStr<Err: Display>>(&mut self, option: &str) -> Option<T> {
        let parsed = self.options.get(option)?.parse().map_err(|why| format!("{option}: {why}"));
        self.problems.check(&self.place, parsed)
    }

    fn field<T: FromStr<Err: Display>, U>(&mut self, option: &str, convert: impl FnOnce(T) -> U) -> Field<U> {
        Field::of(self.get(option).map(convert), &self.place)
    }

    /// One of a few words, in any letter case.
    fn choice<T: Copy>(&mut self, option: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.options.get(option)?.to_lowercase();
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let chosen = choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        let chosen = chosen.ok_or_else(|| format!("{option}: unknown value `{word}`; {}", suggest(&word, &names)));
        self.problems.check(&self.place, chosen)
    }

    fn cluster_name(&mut self, words: &[String]) -> Field<String> {
        let unknown =
            |word: &str| format!("unknown option `{word}`; {}", suggest(word, &OPTIONS.map(|(option, _)| option)));
        for word in words.iter().skip(1) {
            let what =
                if word.starts_with("--") { unknown(word) } else { format!("`{word}` follows the cluster's name") };
            self.problems.shortfall(&self.place, format!("ignored: {what}"));
        }
        match words.first() {
            Some(name) if name.starts_with('-') => self.error(unknown(name)),
            Some(name) => return Field::new(name.clone(), &self.place),
            None => self.error("the cluster's name is missing; call bootstrap.sh [OPTIONS] CLUSTER-NAME"),
        }
        Field::Unset
    }

    fn kubelet(&mut self) -> KubeletSection {
        let words = extra_args::words(&self.get::<String>("--kubelet-extra-args").unwrap_or_default());
        let words = words.into_iter().map(|word| Located::new(word, &self.place));
        let (empty_max_pods, repeatable): (Vec<_>, _) = command_line::of_words(words, self.problems)
            .into_iter()
            .partition(|flag| flag.name == "max-pods" && flag.items().next().is_none());
        if !empty_max_pods.is_empty() {
            let message = "--max-pods has no value, as when max-pods-calculator.sh is missing; \
                           using the instance type's limit";
            self.problems.warn(&self.place, message);
        }
        let leaves_max_pods = !self.is_on("--use-max-pods") && empty_max_pods.is_empty();
        KubeletSection { leaves_max_pods, repeatable, is_foreign: true, ..KubeletSection::default() }
    }

    fn check_runtime(&mut self) {
        self.choice("--container-runtime", &[("containerd", ())]);
        for option in ["--enable-docker-bridge", "--docker-config-json"] {
            if self.has(option) {
                self.problems.warn(&self.place, format!("{option} is only for Docker, and is ignored; remove it"));
            }
        }
    }

    fn is_ipv6(&mut self) -> Option<bool> {
        let family = self.choice("--ip-family", &[("ipv4", false), ("ipv6", true)]);
        if family == Some(false) && self.has("--service-ipv6-cidr") {
            self.error("--service-ipv6-cidr cannot go with --ip-family ipv4; keep one");
        }
        if self.has("--service-ipv6-cidr") { Some(true) } else { family }
    }

    fn service_range(&mut self, is_ipv6: Option<bool>) -> Field<ServiceRanges> {
        let is_ipv6 = is_ipv6 == Some(true);
        let option = if is_ipv6 { "--service-ipv6-cidr" } else { "--service-ipv4-cidr" };
        let range = self.field(option, |range: Cidr| ServiceRanges::from(range));
        if range.get().is_some_and(|ranges| ranges.0.iter().any(|range| range.0.addr().is_ipv6() != is_ipv6)) {
            self.error(format!("{option} has a range of the other address family; use the matching option"));
        }
        range
    }

    fn storage(&mut self) -> Field<InstanceStore> {
        let layouts = [
            ("raid0", Some(InstanceStore::Raid0)),
            ("raid10", Some(InstanceStore::Raid10)),
            ("mount", Some(InstanceStore::Mount)),
            ("none", None),
        ];
        Field::of(self.choice("--local-disks", &layouts).flatten(), &self.place)
    }

    fn is_on(&self, option: &str) -> bool {
        self.options.get(option).is_none_or(|value| value == "true")
    }

    fn dns(&mut self) -> Field<Vec<IpAddr>> {
        let Some(list) = self.get::<String>("--dns-cluster-ip") else { return Field::Unset };
        let address = |text: &str| {
            text.parse::<IpAddr>().map_err(|_| format!("--dns-cluster-ip: `{text}` is not an IP address; mend it"))
        };
        let all = list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(address);
        Field::new(all.filter_map(|address| self.problems.check(&self.place, address)).collect(), &self.place)
    }
}
