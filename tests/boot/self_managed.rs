//! The three documents of docs/self-managed.md, and the control plane of docs/ignition.md.

use std::fs;
use std::process::Command;

use nodeboot_testkit::{Agent, DEADLINE, KEY_ARN, Outcome, Running, base64, code_blocks, tool};
use serde_json::{Value, json};

use crate::rig::{BOOTSTRAP_TOKEN, ENDPOINT, HEADER, NODE, REGISTRY, Registry, Rig, pki, static_pod};

const PAGE: &str = include_str!("../../docs/self-managed.md");
const PAGES_PIN: &str = "5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592";
const HOOKS: &str = "hooks: {pre: [{name: pre, run: note pre}], post: [{name: post, run: note post}]}\n";

/// As kubeadm's package has it.
const KUBEADM_DROPIN: &str = "[Service]
EnvironmentFile=
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
";

fn bake_program(rig: &Rig, name: &str) {
    rig.bake_file(&format!("/usr/bin/{name}"), fs::read(tool("kubernetes").join("bin").join(name)).unwrap());
    rig.bake(&format!("chmod +x /usr/bin/{name}"));
}

/// A worker's document for the rig's cluster, with the page's own pin, which is wrong. Also gives the right one.
fn worker(rig: &Rig, index: usize) -> (String, String) {
    rig.aws.put_parameter("/prod/bootstrap-token", BOOTSTRAP_TOKEN);
    let mut hash = Command::new("sh");
    hash.args(["-c", "openssl x509 -pubkey -noout | openssl pkey -pubin -outform der | sha256sum"]);
    let printed = Running::start(hash, pki("ca.crt").as_bytes(), DEADLINE).wait().succeeds().stdout;
    let pin = printed[..64].into();
    let document = code_blocks(PAGE, "yaml")[index].replace("https://api.prod.example:6443", ENDPOINT);
    (format!("#!/usr/bin/nodeboot\n{document}{HOOKS}"), pin)
}

#[track_caller]
fn assert_failed(rig: &Rig, causes: &[&str]) {
    let status = rig.status();
    assert!(status["state"] == "failed" && causes.iter().all(|cause| status.to_string().contains(cause)), "{status:#}");
}

/// Moves a control plane to loopback and to other ports, because the rig's own has the usual ones.
fn on_spare_ports(text: &str) -> String {
    text.replace("api.prod.example", "127.0.0.1").replace("6443", "7443").replace(":23", ":33")
}

/// Gives the machine its programs, and a workstation the page's PKI and document.
fn control_plane(rig: &Rig) -> Agent {
    bake_program(rig, "etcd");
    bake_program(rig, "kube-apiserver");
    let here = rig.workstation();
    make_missing_certificates(&here);
    here.work.write("control-plane.yaml", on_spare_ports(code_blocks(PAGE, "yaml")[0]));
    here
}

fn make_missing_certificates(here: &Agent) {
    let mut certificates = Command::new("/bin/sh");
    certificates.args(["-c", &on_spare_ports(code_blocks(PAGE, "sh")[0])]).current_dir(here.work.path(""));
    certificates.env_clear().env("PATH", tool("kubernetes").join("bin"));
    Outcome::of(certificates).succeeds();
}

/// Packs this document with the page's command, and gives the user data.
fn pack(here: &Agent, document: &str) -> Vec<u8> {
    let pack = code_blocks(PAGE, "sh")[1].replace("alias/nodes", KEY_ARN).replace("control-plane.yaml", document);
    here.run(&Vec::from_iter(pack.split_whitespace().skip(1))).succeeds();
    here.work.bytes("user-data")
}

/// The Node object, from the API server that runs on the node itself.
#[track_caller]
fn own_node(rig: &Rig) -> Value {
    let credentials = "--cacert pki/ca.crt --cert node.crt --key node.key";
    let ask = format!("cd /etc/kubernetes; curl -fsS {credentials} https://127.0.0.1:7443/api/v1/nodes/{NODE}");
    rig.sh(&ask).succeeds().json()
}

#[test]
fn a_control_plane_takes_a_certificate_and_programs_and_undoes_broken_ones_while_a_pod_answers() {
    let rig = Rig::new();
    let registry = Registry::start();
    registry.push("app", 0);
    rig.bake_pods();
    let here = control_plane(&rig);
    let packed = |programs: &[(&str, &str)]| {
        let mut files = vec![
            json!({"path": "/etc/kubernetes/manifests/web.yaml", "content": static_pod(&format!("{REGISTRY}/app:1"))}),
            json!({"path": "/etc/web/word", "content": "up\n"}),
        ];
        for (name, object) in programs {
            let source = format!("s3://bin/{object}");
            files.push(json!({"path": format!("/usr/bin/{name}"), "source": source, "mode": "0755"}));
        }
        let kubelet = "{config: {staticPodPath: /etc/kubernetes/manifests}}";
        let fields = format!("include: [{{source: control-plane.yaml}}]\nkubelet: {kubelet}\nfiles: {}", json!(files));
        here.work.write("node.yaml", format!("{HEADER}{fields}"));
        pack(&here, "node.yaml")
    };
    let apply = |programs: &[(&str, &str)]| {
        rig.aws.put_object("s3://nodes/user-data", packed(programs));
        rig.sh("nodeboot apply s3://nodes/user-data")
    };
    rig.boot(packed(&[]));
    rig.sh("nodeboot status").succeeds();
    rig.wait_for("curl -fsS http://127.0.0.1:8080/index.html");
    let watch = "while sleep 0.2; do curl -fsS http://127.0.0.1:8080/index.html || echo down; done >/var/log/answers";
    rig.sh(&format!("systemd-run sh -c '{watch}'")).succeeds();
    let identity = own_node(&rig)["metadata"]["uid"].clone();

    for extension in ["crt", "key"] {
        fs::remove_file(here.work.path(&format!("pki/apiserver.{extension}"))).unwrap();
    }
    make_missing_certificates(&here);
    let certificate = here.work.read("pki/apiserver.crt");
    let etcd = [fs::read(tool("kubernetes").join("bin/etcd")).unwrap(), b"RELEASE=2".to_vec()].concat();
    rig.aws.put_object("s3://bin/etcd", etcd);
    rig.aws.put_object("s3://bin/kubelet", rig.read("/usr/bin/kubelet").replace("exec ", "RELEASE=2 exec "));
    rig.aws.put_object("s3://bin/broken", "#!/bin/sh\necho wrong architecture >&2; exit 1");
    // Whether the new certificate, the new etcd and the new kubelet are in use.
    let in_force = || {
        let served = rig.sh("openssl s_client -connect 127.0.0.1:7443 </dev/null 2>/dev/null || true").stdout;
        let has_mark = |script: &str| rig.sh(&format!("{script} | grep -qa RELEASE=2")).code == 0;
        [
            served.contains(certificate.trim()),
            has_mark("tail -c 9 /proc/$(systemctl show -P MainPID etcd)/exe"),
            has_mark("cat /proc/$(systemctl show -P MainPID kubelet)/environ"),
        ]
    };
    let good = [("etcd", "etcd"), ("kubelet", "kubelet")];
    assert_eq!(in_force(), [false; 3]);

    apply(&[]).succeeds();
    assert_eq!(in_force(), [true, false, false]);
    apply(&good).succeeds();
    assert_eq!(in_force(), [true; 3]);

    let is_undone = |outcome: Outcome, cause: &str| {
        outcome.exits(1).says(cause).says("The earlier files are back").never_shows("But ");
        assert_eq!(in_force(), [true; 3]);
    };
    is_undone(apply(&[("etcd", "broken"), good[1]]), "etcd.service died");
    is_undone(apply(&[good[0], ("kubelet", "broken")]), "wrong architecture");
    // A certificate that is not the key's.
    here.work.write("pki/apiserver.crt", here.work.read("pki/front-proxy-client.crt"));
    is_undone(apply(&good), "kube-apiserver.service died");

    assert_eq!(own_node(&rig)["metadata"]["uid"], identity, "etcd has lost the Node");
    rig.sh("sort -u /var/log/answers").prints("up").never_shows("down");
}

#[test]
fn a_folder_of_pki_becomes_a_control_plane_and_a_dead_etcd_fails_its_boot() {
    let rig = Rig::new();

    rig.boot(pack(&control_plane(&rig), "control-plane.yaml"));

    let is_registered = || {
        rig.sh("nodeboot status").succeeds();
        assert_eq!(own_node(&rig)["metadata"]["name"], NODE);
    };
    is_registered();

    rig.sh("systemctl kill --signal=KILL kube-apiserver; systemctl stop kube-apiserver etcd").succeeds();
    rig.sh("cd /var/lib/etcd/member; cp -r wal whole; echo damaged | tee wal/*.wal").succeeds();
    rig.power_off();
    rig.power_on();
    rig.wait_for("systemctl is-failed nodeboot");
    // Without etcd the API server is forever starting, and the machine would never settle.
    rig.sh("systemctl stop --no-block kube-apiserver etcd; systemctl kill --signal=KILL kube-apiserver || true")
        .succeeds();
    rig.settle();

    assert_failed(&rig, &["the required unit etcd.service died", "journalctl -u etcd.service", "wal"]);
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");

    rig.sh("systemctl reset-failed; cd /var/lib/etcd/member; rm -r wal; mv whole wal; nodeboot run").succeeds();
    is_registered();

    // A required unit fails the run if it exits with success, and also if it dies after kubelet has started.
    for (service, cause) in [
        ("Type=oneshot\\nExecStart=true", "RemainAfterExit"),
        ("ExecStart=sh -c 'sleep 1; echo last words; false'", "last words"),
    ] {
        let unit = format!(
            "units: [{{name: late.service, required: true, content: \"[Unit]\\nAfter=kubelet.service\\n[Service]\\n{service}\"}}]"
        );
        let hook = "hooks: {post: [{name: a, run: 'while systemctl is-active late; do sleep 1; done'}]}";
        rig.sh(&format!("nodeboot run --config - <<'END'\n{HEADER}{unit}\n{hook}\nEND")).exits(1).says(cause);
    }
}

/// An Ignition config with the keys that `here` has, encrypted, and a unit that decrypts them.
fn ignition_control_plane(rig: &Rig, here: &Agent) -> Value {
    let sign = format!(
        "cd pki; openssl req -x509 -newkey rsa:2048 -nodes -CA ca.crt -CAkey ca.key -keyout node.key -out node.crt \
         -subj /O=system:nodes/CN=system:node:{NODE} -addext basicConstraints=CA:FALSE"
    );
    let mut openssl = Command::new("/bin/sh");
    openssl.args(["-ec", &sign]).current_dir(here.work.path(""));
    Outcome::of(openssl).succeeds();
    let keys = [
        ("kubernetes/ssl/ca", "ca.crt"),
        ("kubernetes/ssl/node", "node.crt"),
        ("kubernetes/ssl/node-key", "node.key"),
        ("kubernetes/ssl/api", "apiserver.crt"),
        ("kubernetes/ssl/api-key", "apiserver.key"),
        ("kubernetes/ssl/sa-key", "sa.key"),
        ("kubernetes/ssl/etcd-ca", "etcd/ca.crt"),
        ("kubernetes/ssl/etcd", "apiserver-etcd-client.crt"),
        ("kubernetes/ssl/etcd-key", "apiserver-etcd-client.key"),
        ("etcd/ssl/ca", "etcd/ca.crt"),
        ("etcd/ssl/server", "etcd/server.crt"),
        ("etcd/ssl/server-key", "etcd/server.key"),
    ];
    let files = keys.map(|(path, name)| {
        let ciphertext = base64(rig.aws.encrypt(here.work.bytes(&format!("pki/{name}"))));
        json!({"path": format!("/etc/{path}.pem.enc"), "contents": {"source": format!("data:;base64,{ciphertext}")}})
    });
    let service = |name: &str, settings: &str| {
        let order = "[Unit]\nRequires=decrypt-assets.service\nAfter=decrypt-assets.service etcd.service\n";
        let contents = format!(
            "{order}[Service]\nType=notify\n{}\n[Install]\nWantedBy=multi-user.target\n",
            on_spare_ports(settings)
        );
        json!({"name": name, "enabled": true, "contents": contents})
    };
    let etcd = "User=etcd\nStateDirectory=etcd\nWorkingDirectory=/etc/etcd/ssl\n\
        ExecStart=/usr/bin/etcd --data-dir=/var/lib/etcd --listen-peer-urls=http://127.0.0.1:2380 \
        --listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 \
        --cert-file=server.pem --key-file=server-key.pem --client-cert-auth --trusted-ca-file=ca.pem";
    let api_server = "WorkingDirectory=/etc/kubernetes/ssl\n\
        ExecStart=/usr/bin/kube-apiserver --advertise-address=10.0.1.23 --secure-port=6443 \
        --etcd-servers=https://127.0.0.1:2379 --etcd-cafile=etcd-ca.pem --etcd-certfile=etcd.pem \
        --etcd-keyfile=etcd-key.pem --tls-cert-file=api.pem --tls-private-key-file=api-key.pem \
        --client-ca-file=ca.pem --service-account-issuer=https://api.prod.example:6443 \
        --service-account-key-file=sa-key.pem --service-account-signing-key-file=sa-key.pem \
        --service-cluster-ip-range=10.96.0.0/12 --authorization-mode=Node,RBAC \
        --shutdown-watch-termination-grace-period=2s";
    // The image has no docker, so this one could only fail.
    let decrypt = "[Service]\nType=oneshot\nExecStart=/usr/bin/docker run awscli aws kms decrypt\n";
    json!({
        "ignition": {"version": "3.3.0"},
        "passwd": {"users": [{"name": "etcd", "system": true}]},
        "storage": {"files": files},
        "systemd": {"units": [
            {"name": "decrypt-assets.service", "contents": decrypt},
            service("etcd.service", etcd),
            service("kube-apiserver.service", api_server),
        ]},
    })
}

#[test]
fn an_ignition_control_plane_with_encrypted_keys_boots_behind_the_manuals_stub() {
    let rig = Rig::new();
    let config = ignition_control_plane(&rig, &control_plane(&rig));
    rig.aws.put_object("s3://acme-nodes/prod/control-plane.ign", config.to_string());
    let section =
        include_str!("../../docs/ignition.md").split("## A control plane with encrypted keys").nth(1).unwrap();

    rig.boot(on_spare_ports(code_blocks(section, "yaml")[0]));

    rig.sh("nodeboot status").succeeds();
    let credentials = "--cacert ca.pem --cert node.pem --key node-key.pem";
    let ask = format!("cd /etc/kubernetes/ssl; curl -fsS {credentials} https://127.0.0.1:7443/api/v1/nodes/{NODE}");
    assert_eq!(rig.sh(&ask).succeeds().json()["metadata"]["name"], NODE);
    rig.sh("stat -c '%n %U %a' /etc/etcd/ssl/server-key.pem /etc/kubernetes/ssl/sa-key.pem")
        .prints("server-key.pem etcd 440")
        .prints("sa-key.pem root 600");
    rig.sh("stat -c %U /proc/$(systemctl show -P MainPID etcd)").prints("etcd");
}

#[test]
fn a_pin_and_a_token_join_and_a_wrong_one_of_either_never_starts_kubelet() {
    let rig = Rig::new();
    let (document, pin) = worker(&rig, 1);

    rig.boot(document.clone());

    assert_failed(&rig, &[&format!("sha256:{pin}, which is not pinned")]);

    rig.aws.set_user_data(document.replace(PAGES_PIN, &pin));
    rig.aws.put_parameter("/prod/bootstrap-token", "rigrig.fedcba9876543210");
    rig.sh("nodeboot run").exits(1).says("its signature is not that of the token rigrig");
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
    rig.sh("test -e /var/lib/nodeboot/cluster-ca.crt").exits(1);

    rig.aws.put_parameter("/prod/bootstrap-token", BOOTSTRAP_TOKEN);
    rig.sh("nodeboot run --force").succeeds().never_shows(BOOTSTRAP_TOKEN);

    rig.ready_node();
    assert_eq!(rig.read("/var/lib/nodeboot/cluster-ca.crt"), pki("ca.crt"));

    rig.sh("echo expire.0000000000000000 >/etc/kubernetes/token").succeeds();
    rig.reboot();

    rig.sh("nodeboot status").succeeds();
    rig.ready_node();
}

#[test]
fn kubeadm_joins_between_the_hooks_once_and_its_failure_is_the_boots() {
    let rig = Rig::new();
    bake_program(&rig, "kubeadm");
    // kubeadm's checks of the kernel cannot pass in a container.
    let wrapper = "#!/bin/sh\necho $1 >>/var/log/kubeadm\nexec /usr/bin/kubeadm \"$@\" --ignore-preflight-errors=all\n";
    rig.bake_file("/usr/local/bin/kubeadm", wrapper);
    rig.bake_file("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", KUBEADM_DROPIN);
    rig.bake("systemctl enable kubelet");
    let (document, pin) = worker(&rig, 2);
    let document = document.replace(PAGES_PIN, "$(cat /etc/pin)");
    rig.bake_file("/etc/pin", PAGES_PIN);

    rig.boot(document.clone());

    assert_failed(&rig, &["kubelet.run", "cluster CA found in cluster-info ConfigMap is invalid"]);
    assert_eq!(rig.notes(), ["pre before kubelet"]);

    // As if that join had got halfway.
    rig.sh(&format!("echo {pin} >/etc/pin; mkdir -p /etc/kubernetes/pki; touch /etc/kubernetes/pki/ca.crt")).succeeds();
    rig.sh("PATH=/usr/local/bin:$PATH nodeboot run").succeeds().never_shows(BOOTSTRAP_TOKEN);

    assert_eq!(rig.ready_node()["metadata"]["name"], NODE);
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    rig.sh("test -e /etc/kubernetes/kubelet/config.json || test -e /var/lib/kubelet/kubeconfig").exits(1);

    rig.reboot();

    rig.sh("nodeboot status").succeeds();
    rig.ready_node();
    rig.aws.set_user_data(document.replace("kubeadm join", "kubeadm  join"));
    rig.sh("PATH=/usr/local/bin:$PATH; nodeboot apply; nodeboot plan --check").succeeds();
    rig.aws.set_user_data(document.replace("kubeadm join", "kubeadm   join"));
    rig.sh("PATH=/usr/local/bin:$PATH nodeboot run").succeeds();
    assert_eq!(rig.read("/var/log/kubeadm"), "join\nreset\njoin\n");
}
