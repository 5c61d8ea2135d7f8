//! Docker's own registry, in the rig's namespace: plain, and as a mirror with TLS and a token login.

use std::net::TcpStream;
use std::process::Command;

use nodeboot_testkit::http::Server;
use nodeboot_testkit::{DEADLINE, Outcome, Reply, Request, Running, base64, repository, tool, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cluster;

pub const REGISTRY: &str = "127.0.0.1:5000";
/// Its certificate is from the cluster's authority, `pki("ca.crt")`.
pub const MIRROR: &str = "127.0.0.1:5443";

/// Needs a [`super::Rig`] on this thread. It holds `pause:1` from the start.
pub struct Registry {
    server: Running,
    folder: TempDir,
}

/// Serves a [`Registry`]'s images to those who log in.
pub struct Mirror {
    _server: Running,
    /// Exchanges the login for a token, as Docker Hub and Harbor do.
    pub tokens: Server,
}

impl Registry {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let registry = Self { server: serve(&folder, REGISTRY, Value::Null, Value::Null), folder };
        registry.push("pause", 0);
        registry
    }

    /// Adds `NAME:1`: a busybox that sleeps, and this much random ballast.
    pub fn push(&self, name: &str, megabytes: u32) {
        let mut push = Command::new(repository("tests/rig/push-image"));
        push.args([&format!("http://{REGISTRY}"), name]).arg(tool("pods").join("bin/busybox"));
        push.arg(megabytes.to_string()).env("no_proxy", "*");
        Outcome::of(push).succeeds();
    }

    /// A line for each request that has been answered on [`REGISTRY`].
    pub fn log(&self) -> String {
        self.server.stderr()
    }

    pub fn mirror(&self, image: &str, username: &str, password: &str) -> Mirror {
        let token = self.token_for(image);
        let login = format!("{username}:{password}");
        let tokens = Server::start("127.0.0.1:0", move |request: &Request| {
            let form = request.form("username").zip(request.form("password"));
            let posted = form.map(|(username, password)| format!("{username}:{password}"));
            let basic = format!("Basic {}", base64(&login));
            if posted.as_ref() == Some(&login) || request.header("authorization") == Some(&basic) {
                Reply::json(200, &json!({"token": token, "access_token": token}))
            } else {
                Reply::new(401, "")
            }
        });
        let pki = cluster::folder().join("pki");
        let tls = json!({"certificate": pki.join("server.crt"), "key": pki.join("server.key")});
        let auth = json!({"token": {
            "realm": format!("http://{}/token", tokens.address()),
            "service": "mirror",
            "issuer": "rig",
            "rootcertbundle": self.folder.path().join("issuer.crt"),
        }});
        Mirror { _server: serve(&self.folder, MIRROR, tls, auth), tokens }
    }

    /// A JSON web token, signed by a new issuer.
    fn token_for(&self, image: &str) -> String {
        let sh = |script: &str, input: &str| {
            let mut sh = Command::new("sh");
            sh.args(["-ec", script]).current_dir(&self.folder);
            Running::start(sh, input.as_bytes(), DEADLINE).wait().succeeds().stdout
        };
        let url_safe = |text: String| text.replace('+', "-").replace('/', "_").replace('=', "");
        sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=issuer -keyout issuer.key -out issuer.crt", "");
        let certificate = sh("openssl x509 -in issuer.crt -outform der | base64 -w0", "");
        let header = json!({"alg": "RS256", "x5c": [certificate]});
        let access = json!([{"type": "repository", "name": image, "actions": ["pull"]}]);
        let claims = json!({"iss": "rig", "aud": "mirror", "exp": u32::MAX, "access": access});
        let signed = [header, claims].map(|part| url_safe(base64(part.to_string()))).join(".");
        let signature = sh("openssl dgst -sha256 -sign issuer.key | base64 -w0", &signed);
        format!("{signed}.{}", url_safe(signature))
    }
}

fn serve(folder: &TempDir, address: &str, tls: Value, auth: Value) -> Running {
    let storage = json!({"filesystem": {"rootdirectory": folder.path().join("images")}});
    let mut config = json!({"version": "0.1", "http": {"addr": address, "tls": tls}, "storage": storage});
    if !auth.is_null() {
        config["auth"] = auth;
    }
    let path = folder.path().join(format!("{address}.yaml"));
    std::fs::write(&path, config.to_string()).unwrap();
    let mut command = Command::new(tool("pods").join("bin/docker-registry"));
    command.arg("serve").arg(path).env_clear();
    let server = Running::start(command, b"", DEADLINE);
    wait_until("the registry", || TcpStream::connect(address).is_ok());
    server
}
