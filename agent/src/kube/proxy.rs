//! Passes the document's proxy on to containerd and kubelet.

use super::environment_dropin;
use crate::spec::{File, Mode, Proxy, Spec};

pub fn proxy_dropins(spec: &Spec) -> Vec<File> {
    let variables = spec.network.proxy.get().map(Proxy::environment).unwrap_or_default();
    let has_password = variables.iter().any(|(_, value)| value.contains('@'));
    let dropin = |unit| {
        let file = environment_dropin(unit, "20-nodeboot-proxy.conf", variables.iter().cloned());
        if has_password { File { mode: Some(Mode(0o600)), secret: true, ..file } } else { file }
    };
    if variables.is_empty() { Vec::new() } else { ["containerd.service", "kubelet.service"].map(dropin).into() }
}
