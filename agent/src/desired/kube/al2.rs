//! The units that Amazon Linux 2 ships as templates, for bootstrap.sh to install. Scripts may edit them first.

use super::{FLAGS_VARIABLE, NodeInputs, path};
use crate::config::spec::{File, UNIT_DIRECTORY};

pub const SANDBOX_UNIT: &str = "sandbox-image.service";

pub fn is_the_image(node: &NodeInputs) -> bool {
    node.image.text(path::AL2_KUBELET_UNIT).is_some()
}

/// AL2 preloads no pause image. This unit pulls one with ECR's credentials.
pub fn sandbox_unit(node: &NodeInputs) -> Option<File> {
    Some(File::generated(format!("{UNIT_DIRECTORY}/{SANDBOX_UNIT}"), template(node, path::AL2_SANDBOX_UNIT)?))
}

/// The kubelet.service that AL2 has installed is the one for Docker, so this replaces it.
pub fn kubelet_units(node: &NodeInputs) -> Option<Vec<File>> {
    let unit = template(node, path::AL2_KUBELET_UNIT)?
        .replace("$KUBELET_ARGS", &format!("${}", FLAGS_VARIABLE))
        .replacen("[Service]\n", &format!("[Service]\nEnvironmentFile={}\n", path::FLAGS), 1);
    let slice = format!("{UNIT_DIRECTORY}/containerd.service.d/00-runtime-slice.conf");
    Some(vec![
        File::generated(format!("{UNIT_DIRECTORY}/kubelet.service"), unit),
        File::generated(slice, "[Service]\nSlice=runtime.slice\n"),
    ])
}

/// Both units need ECR, so they are of no use outside EKS.
fn template<'a>(node: &NodeInputs<'a>, path: &str) -> Option<&'a str> {
    if node.is_eks() { node.image.text(path) } else { None }
}
