//! EKS's NodeConfig, which nodeadm reads.

mod fields;
mod instance;

pub(super) use fields::Server;

use super::command_line;
use crate::base::document::Document;
use crate::base::problem::{Place, Problems};
use crate::config::spec::ImageUse;
use crate::config::spec::{ClusterSection, Containerd, Field, JsonSettings, KubeletSection, Layer, Located, NodeName};
use crate::config::yaml::{self, Dialect, Node, Tree};

pub const DROPIN_FOLDER: &str = ImageUse::NODEADM_DROPINS;
/// Variables may refer to others in a shell's way.
const VERBATIM_KEYS: [&str; 1] = ["environment"];

/// Whether this is a NodeConfig. Either field is enough, so that a typo in the other gets a NodeConfig's message.
pub fn is_one(tree: &Tree) -> bool {
    let text = |key| tree.root.get(key).and_then(Node::text).unwrap_or_default();
    text("kind") == "NodeConfig" || text("apiVersion").starts_with("node.eks.aws/")
}

/// Whether the document holds nothing but NodeConfigs.
pub fn is_all_of(document: &Document) -> bool {
    yaml::parse(document).is_ok_and(|trees| trees.iter().all(is_one))
}

pub fn read(tree: &Tree, problems: &mut Problems) -> Option<Layer> {
    let mut found = Problems::default();
    yaml::find_placeholders(&tree.root, &VERBATIM_KEYS, crate::config::spec::is_secret_field, &mut found);
    if let Some(kind) = tree.root.get("kind").filter(|kind| kind.text() != Some("NodeConfig")) {
        found.error(&kind.place, "kind: the API node.eks.aws has only one kind; write `NodeConfig`");
    }
    if found.has_errors() {
        problems.extend(found);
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
    if let Some(Located { value: kubelet, place }) = sections.kubelet.into_located() {
        layer.kubelet = Field::new(kubelet_section(kubelet, problems), &place);
    }
    if let Some(Located { value: containerd, place }) = sections.containerd.into_located() {
        let config = containerd.config.0;
        let base_runtime_spec = keeping_nulls(containerd.base_runtime_spec);
        let is_foreign = Field::of(config.get().map(drop), &place);
        layer.containerd =
            Field::new(Containerd { config, base_runtime_spec, is_foreign, ..Containerd::default() }, &place);
    }
    instance::add(sections.instance.or_default(), &mut layer, problems);
    let gates = sections.feature_gates.or_default();
    if let Some(Located { value: is_on, place }) = gates.instance_id_node_name.into_located() {
        layer.node_name = if is_on { Field::new(NodeName::InstanceId, &place) } else { Field::Null };
    }
    if let Some(Located { value: is_on, place }) = gates.fast_image_pull.into_located() {
        let mut containerd = layer.containerd.or_default();
        containerd.fast_image_pull = Field::new(is_on, &place);
        layer.containerd = Field::new(containerd, &place);
    }
    Some(layer)
}

fn add_cluster(cluster: fields::Cluster, place: &Place, layer: &mut Layer) {
    let mut section = ClusterSection {
        outpost: if_set(cluster.enable_outpost),
        id: cluster.id.0,
        name: cluster.name.0,
        endpoint: cluster.api_server_endpoint.map(|server| server.0),
        certificate_authority: cluster.certificate_authority.0,
        service_cidr: cluster.cidr.map(Into::into),
        ..ClusterSection::default()
    };
    section.is_described =
        !(section.endpoint.is_unset() && section.certificate_authority.is_unset() && section.service_cidr.is_unset());

    layer.cluster = Field::new(section, place);
}

fn kubelet_section(mut kubelet: fields::Kubelet, problems: &mut Problems) -> KubeletSection {
    super::mend_case(&mut kubelet.config, problems);
    KubeletSection {
        config: keeping_nulls(kubelet.config),
        max_pods_expression: kubelet.max_pods_expression.0,
        repeatable: command_line::flags(
            kubelet.flags.or_default().into_iter().filter_map(Field::into_located),
            problems,
        ),
        is_foreign: true,
        ..KubeletSection::default()
    }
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
