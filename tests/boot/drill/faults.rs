//! The ways in which a node fails to join. The benchmark times them too.

use std::any::Any;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodeboot_testkit::aws::INSTANCE_ID;
use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Reply, base64, wait_until};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::rig::{ENDPOINT, HEADER, REGISTRY, Registry, Rig, cluster_section, dated_certificate, pki};

pub const REPORT: &str = "report: [{type: s3, url: 's3://b/status/'}]\n";

pub struct Fault {
    pub name: &'static str,
    /// Gives the user data, and whatever must last as long as the boot.
    pub cause: fn(&Rig) -> (String, Box<dyn Any>),
    /// What the fleet's summary says of it.
    pub words: &'static str,
    /// The one check that fails, besides `boot`.
    pub check: &'static str,
}

pub const WRONG_CA: Fault = Fault {
    name: "a wrong CA",
    cause: |rig| stub_alone(with_wrong_ca(&rig.bake_cluster())),
    words: "certificate authority is not among those trusted",
    check: "ca",
};

/// A socket that never answers stands for a security group that drops packets.
pub const NO_ROUTE: Fault = Fault {
    name: "no route",
    cause: |rig| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let cluster = rig.bake_cluster().replace(ENDPOINT, &format!("https://{}", silent.local_addr().unwrap()));
        (stub(cluster), Box::new(silent))
    },
    words: "connecting timed out",
    check: "route",
};

pub const NO_DNS: Fault = Fault {
    name: "no DNS",
    cause: |rig| stub_alone(rig.bake_cluster().replace(ENDPOINT, "https://example.invalid.:6443")),
    words: "failed to lookup address",
    check: "dns",
};

pub const DEAD_PROXY: Fault = Fault {
    name: "a dead proxy",
    cause: |rig| {
        stub_alone(rig.bake_cluster().replace("127.0.0.1", "localhost") + "proxy: {https: 'http://127.0.0.1:1'}")
    },
    words: "through the proxy 127.0.0.1:1: Connection refused",
    check: "proxy",
};

/// On EKS, with a role that the cluster does not know.
pub const UNAUTHORIZED: Fault = Fault {
    name: "a 401",
    cause: |rig| {
        let not_authenticated = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": {}});
        let webhook = Server::start("127.0.0.1:9443", move |_| Reply::json(200, &not_authenticated));
        (stub(on_eks(rig)), Box::new(webhook))
    },
    words: "does not accept the node's credentials (401)",
    check: "authentication",
};

pub const EXPIRED_CERTIFICATE: Fault = Fault {
    name: "an expired certificate",
    cause: |rig| {
        let cluster = rig.bake_cluster();
        let [certificate, key] = dated_certificate([2020, 2021]);
        rig.bake_file("/etc/rig/node.crt", certificate);
        rig.bake_file("/etc/rig/node.key", key);
        stub_alone(cluster)
    },
    words: "expired at 2021-01-01",
    check: "certificate",
};

/// The machine shares the host's clock, so it is the server that is decades ahead.
pub const WRONG_CLOCK: Fault = Fault {
    name: "a wrong clock",
    cause: |rig| {
        let [certificate, key] = dated_certificate([2090, 2091]);
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        let config = Arc::new(config);
        let in_2090 = httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(3_800_000_000));
        let server = Server::serve(
            TcpListener::bind("127.0.0.1:0").unwrap(),
            move |tcp| Box::new(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), tcp)),
            move |_| Reply::new(200, "ok").header("date", &in_2090),
        );
        let cluster = rig.bake_cluster().replace(ENDPOINT, &format!("https://{}", server.address()));
        (stub(cluster), Box::new(server))
    },
    words: "check this machine's clock",
    check: "clock",
};

pub const DENIED_BUCKET: Fault = Fault {
    name: "a denied bucket",
    cause: |rig| {
        deny_downloads(rig);
        stub_alone("include: [{source: s3://nodes/node.yaml}]".into())
    },
    words: "s3://nodes/node.yaml: AccessDenied",
    check: "boot",
};

pub const DENIED_KEY: Fault = Fault {
    name: "a denied key",
    cause: |rig| {
        rig.aws.put_object("s3://nodes/key", rig.aws.encrypt("a made-up key"));
        rig.aws.intercept(|request, next| match request.service() {
            "kms" => Reply::json_error(400, "AccessDeniedException", "not authorized"),
            _ => next(),
        });
        stub_alone("files: [{path: /etc/key, source: s3://nodes/key, encrypted: true}]".into())
    },
    words: "kms:Decrypt",
    check: "boot",
};

pub const HUNG_HOOK: Fault = Fault {
    name: "a hung hook",
    cause: |rig| {
        stub_alone(rig.bake_cluster() + "hooks: {pre: [{name: first, run: 'true'}, {name: driver, run: sleep 999}]}")
    },
    words: "running the hook `driver`",
    check: "boot",
};

/// As in a real Go panic, a long stack dump follows the cause, so the end of the log does not show it.
pub const PANIC: Fault = Fault {
    name: "a panicking kubelet",
    cause: |rig| {
        let stack = r"for i in $(seq 600); do printf 'goroutine %s [select]:\n\t/src/a.go:1 +0x1\n' $i; done";
        let kubelet = format!(
            "#!/bin/sh\n[ $1 != --version ] || exec /usr/lib/rig/kubelet $1\n\
             echo starting\necho 'panic: assignment to entry in nil map'\n{stack}\nexit 2\n"
        );
        rig.bake_file("/usr/bin/kubelet", kubelet);
        stub_alone(rig.bake_cluster())
    },
    words: "| panic: assignment to entry in nil map",
    check: "kubelet",
};

/// The CNI plugin's pod cannot start, and so the Node never becomes Ready.
pub const NO_SANDBOX_IMAGE: Fault = Fault {
    name: "a missing sandbox image",
    cause: |rig| {
        let registry = Registry::start();
        rig.bake_pods();
        rig.bake("rm /etc/cni/net.d/*; sed -i s/pause:1/absent:1/ /etc/containerd/config.toml");
        rig.create_pod("cni", &format!("{REGISTRY}/pause:1"));
        (stub(rig.bake_cluster() + "kubelet: {ready: ready, timeout: 12s}"), Box::new(registry))
    },
    words: "the sandbox image 127.0.0.1:5000/absent:1 is missing",
    check: "sandbox-image",
};

/// The loader cannot download the pinned agent. The image's own agent must not boot the node, but can run `doctor`.
pub const DENIED_LOADER: Fault = Fault {
    name: "a loader that is denied",
    cause: |rig| {
        let here = rig.workstation();
        here.work.write("node.yaml", stub(rig.bake_cluster()));
        let user_data =
            here.run(&["pack", "node.yaml", "--to", "s3://nodes", "--agent", "/bin/dash"]).succeeds().stdout;
        deny_downloads(rig);
        (user_data, Box::new(()))
    },
    words: "HTTP 403 AccessDenied",
    check: "boot",
};

/// User data with these fields, which reports to S3.
pub fn stub(fields: String) -> String {
    format!("{HEADER}{REPORT}{fields}\n")
}

/// The result of a [`Fault::cause`] that has nothing to keep alive.
fn stub_alone(fields: String) -> (String, Box<dyn Any>) {
    (stub(fields), Box::new(()))
}

/// Puts another certificate in place of the CA's, in a `cluster:` section.
pub fn with_wrong_ca(cluster: &str) -> String {
    cluster.replace(&base64(pki("ca.crt")), &base64(pki("admin.crt")))
}

/// The `cluster:` section for the rig's cluster, as if it were EKS's.
pub fn on_eks(rig: &Rig) -> String {
    rig.bake_file("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
    cluster_section("{type: eks}")
}

fn deny_downloads(rig: &Rig) {
    rig.aws.intercept(|request, next| match request.service() {
        "s3" if request.path().starts_with("/nodes/") => Reply::s3_error(403, "AccessDenied", "Access Denied"),
        _ => next(),
    });
}

/// The node's last report.
pub fn stored(rig: &Rig) -> Value {
    let object = rig.aws.object(&format!("s3://b/status/{INSTANCE_ID}.json"));
    object.map(|bytes| serde_json::from_slice(&bytes).unwrap()).unwrap_or_default()
}

/// What `nodeboot status` prints on a workstation.
pub fn summary(rig: &Rig) -> String {
    rig.workstation().run(&["status", "s3://b/status/"]).stdout
}

/// Returns once a report has the cause.
pub fn await_cause(rig: &Rig, fault: &Fault) -> Value {
    let mut seen = Value::Null;
    wait_until(&format!("a report of {}", fault.name), || {
        let report = stored(rig);
        let is_new = report != seen;
        seen = report;
        is_new && summary(rig).contains(fault.words)
    });
    seen
}
