//! Passes the document's proxy on to containerd and kubelet.

use super::environment_dropin;
use crate::spec::{File, Mode, Proxy, Spec};

const PROXY_DROPIN: &str = "20-nodeboot-proxy.conf";

pub fn proxy_dropins(spec: &Spec) -> Vec<File> {
    let variables = spec.network.proxy.get().map(Proxy::environment).unwrap_or_default();
    let has_password = spec.network.proxy.get().is_some_and(|proxy| !proxy.passwords().is_empty());
    let dropin = |unit| {
        let file = environment_dropin(unit, PROXY_DROPIN, variables.iter().cloned());
        if has_password { File { mode: Some(Mode(0o600)), secret: true, ..file } } else { file }
    };
    if variables.is_empty() { Vec::new() } else { ["containerd.service", "kubelet.service"].map(dropin).into() }
}
