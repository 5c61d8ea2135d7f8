//! EKS's NodeConfig, which nodeadm reads.

mod fields;
mod instance;

pub(super) use fields::Server;

use crate::document::Document;
use crate::problem::{Place, Problems};
use crate::spec::{ClusterSection, Containerd, Field, JsonSettings, KubeletSection, Layer, Located};
use crate::yaml::{self, Dialect, Node, Tree};

pub const DROPIN_FOLDER: &str = "/etc/eks/nodeadm.d";
/// Variables may refer to others in a shell's way.
const VERBATIM_KEYS: [&str; 1] = ["environment"];

/// By either field, so that a slip in the other is reported as one in a NodeConfig.
pub fn is_one(tree: &Tree) -> bool {
    let text = |key| tree.root.get(key).and_then(Node::text).unwrap_or_default();
    text("kind") == "NodeConfig" || text("apiVersion").starts_with("node.eks.aws/")
}

/// Whether the document holds nothing else.
pub fn is_all_of(document: &Document) -> bool {
    yaml::parse(document).is_ok_and(|trees| trees.iter().all(is_one))
}

pub fn read(tree: &Tree, problems: &mut Problems) -> Option<Layer> {
    let mut found = Problems::default();
    yaml::find_placeholders(&tree.root, &VERBATIM_KEYS, &mut found);
    if let Some(kind) = tree.root.get("kind").filter(|kind| kind.text() != Some("NodeConfig")) {
        found.error(&kind.place, "kind: the API node.eks.aws has only one kind; write `NodeConfig`");
    }
    if found.has_errors() {
        problems.extend(found.iter().cloned());
        return None;
    }
    let document: fields::NodeConfig = yaml::read(tree, Dialect::Nodeadm, problems)?;
    let sections = document.spec.unwrap_or_default();
    let mut layer = Layer::default();
    let place = sections.cluster.located().map_or(&tree.root.place, |cluster| &cluster.place).clone();
    // A NodeConfig asks for a cluster even if it names none, unless it is one of the image's own.
    if sections.cluster.get().is_some() || !place.origin.starts_with(DROPIN_FOLDER) {
        add_cluster(sections.cluster.or_default(), &place, &mut layer);
    }
    if let Some(kubelet) = sections.kubelet.into_located() {
        add_kubelet(kubelet, &mut layer, problems);
    }
    if let Some(Located { value: containerd, place }) = sections.containerd.into_located() {
        layer.containerd = Field::new(Containerd { config: containerd.config.0 }, &place);
        layer.eks.base_runtime_spec = keeping_nulls(containerd.base_runtime_spec);
    }
    instance::add(sections.instance.or_default(), &mut layer, problems);
    let gates = sections.feature_gates.or_default();
    layer.eks.instance_id_node_name = if_set(gates.instance_id_node_name);
    layer.eks.fast_image_pull = if_set(gates.fast_image_pull);
    Some(layer)
}

fn add_cluster(cluster: fields::Cluster, place: &Place, layer: &mut Layer) {
    let section = ClusterSection {
        name: cluster.name.0,
        endpoint: cluster.api_server_endpoint.map(|server| server.0),
        certificate_authority: cluster.certificate_authority.0,
        service_cidr: cluster.cidr.0,
        ..ClusterSection::default()
    };
    layer.eks.describes_cluster =
        !(section.endpoint.is_unset() && section.certificate_authority.is_unset() && section.service_cidr.is_unset());
    layer.eks.outpost = if_set(cluster.enable_outpost);
    layer.eks.cluster_id = cluster.id.0;
    layer.cluster = Field::new(section, place);
}

fn add_kubelet(
    Located { value: kubelet, place }: Located<fields::Kubelet>,
    layer: &mut Layer,
    problems: &mut Problems,
) {
    let entries = kubelet.flags.or_default().into_iter().filter_map(Field::into_located);
    let words = entries.flat_map(|entry| split_words(&entry, problems)).collect();
    let section = KubeletSection { config: keeping_nulls(kubelet.config), words, ..KubeletSection::default() };
    layer.kubelet = Field::new(section, &place);
    layer.eks.max_pods_expression = kubelet.max_pods_expression.0;
}

/// One entry may hold several arguments, and quotes: under nodeadm it is systemd that splits them.
pub(super) fn split_words(entry: &Located<String>, problems: &mut Problems) -> Vec<Located<String>> {
    let words = shlex::split(entry).ok_or_else(|| "a quote in these kubelet flags is never closed; close it".into());
    let words = problems.check(&entry.place, words).unwrap_or_default();
    words.into_iter().map(|word| Located::new(word, &entry.place)).collect()
}

/// In a NodeConfig, `null` drops nothing.
fn if_set<T>(field: Field<T>) -> Field<T> {
    field.into_located().map_or(Field::Unset, Field::Set)
}

fn keeping_nulls(settings: Field<JsonSettings>) -> Field<JsonSettings> {
    let mut settings = if_set(settings);
    if let Some(settings) = settings.get_mut() {
        settings.keeps_null = true;
    }
    settings
}
