//! TLS, with certificates that OpenSSL has made.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use nodeboot_testkit::http::{Server, Tunnel};
use nodeboot_testkit::{Agent, Aws, Outcome, Reply, base64, isolated};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::BINARY;

const HEADER: &str = "apiVersion: nodeboot/v1\nkind: Node\n";
const MAKE: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=authority -keyout ca.key -out ca.pem
$new -subj /CN=other -keyout other.key -out other.pem
$new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:configs.test
$new -subj /CN=own -keyout own.key -out own.pem -addext subjectAltName=DNS:localhost
printf '[ca]\\ndefault_ca=d\\n[d]\\ndatabase=db\\nserial=serial\\npolicy=p\\ncopy_extensions=copy\\n[p]\\nCN=supplied' >ca.cnf
: >db
openssl req -new -key own.key -subj /CN=old -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:TRUE |
  openssl ca -batch -config ca.cnf -in /dev/stdin -selfsign -keyfile own.key -create_serial -md sha256 -outdir . \
    -startdate 20200101000000Z -enddate 20200102000000Z -out expired.pem
cp own.key expired.key";

/// An agent with the certificates in its working directory, and `aws` behind TLS as `localhost`.
fn behind_tls(aws: &Aws) -> (Agent, Server, String) {
    presenting("server", aws)
}

fn presenting(name: &str, aws: &Aws) -> (Agent, Server, String) {
    let agent = Agent::new(BINARY, aws).with_reports();
    let mut openssl = Command::new("sh");
    openssl.args(["-ec", MAKE]).current_dir(agent.work.path(""));
    Outcome::of(openssl).succeeds();
    let chain = vec![CertificateDer::from_pem_file(agent.work.path(&format!("{name}.pem"))).unwrap()];
    let key = PrivateKeyDer::from_pem_file(agent.work.path(&format!("{name}.key"))).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = rustls::ServerConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
    let server = Server::serve(
        TcpListener::bind("127.0.0.1:0").unwrap(),
        move |tcp| Box::new(rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), tcp)),
        aws.handler(),
    );
    let url = format!("https://localhost:{}", server.address().port());
    (agent, server, url)
}

#[test]
fn aws_is_reached_over_tls_through_a_proxy_on_one_connection() {
    let aws = Aws::start();
    let (agent, server, url) = behind_tls(&aws);
    let proxy = Tunnel::to(server.address());
    aws.put_object("s3://b/key", aws.encrypt("plain"));
    aws.put_object("s3://b/node", format!("{HEADER}files: [{{path: /key, source: key, encrypted: true}}]"));
    aws.set_user_data(format!("{HEADER}proxy: {{https: '{}'}}\ninclude: [{{source: 's3://b/node'}}]", proxy.address()));
    let agent = agent.env("AWS_ENDPOINT_URL", url).env("AWS_CA_BUNDLE", "ca.pem");
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/key"), "plain");
    assert_eq!((proxy.heads().len(), server.log().len()), (1, 3));
}

#[test]
fn only_a_trusted_certificate_for_the_right_name_is_accepted() {
    let aws = Aws::start();
    let (agent, server, url) = behind_tls(&aws);
    aws.put_file("/file", "content");
    let wants = |url: &str| aws.set_user_data(format!("{HEADER}files: [{{path: /file, source: '{url}/file'}}]"));
    wants(&url);
    let agent = agent.env("SSL_CERT_FILE", "other.pem");
    agent.run(&["run"]).exits(1).says("not among those trusted").never_shows("trying again");

    let agent = agent.env("SSL_CERT_FILE", "ca.pem");
    wants(&url.replace("localhost", "127.0.0.1"));
    agent.run(&["run"]).exits(1).says("not valid for name");
    assert!(server.log().is_empty());

    wants(&url);
    let plain = format!("{}/file", aws.url());
    aws.intercept_first(1, "http", move |_, _| Reply::new(302, "").header("location", &plain));
    agent.run(&["run"]).exits(1).says("redirects away from https");
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/file"), "content");

    agent.env("AWS_CA_BUNDLE", "ca.key").run(&["run", "--force"]).exits(1).says("AWS_CA_BUNDLE names ca.key");
}

#[test]
fn a_certificate_that_is_its_own_authority_is_taken_if_it_is_listed_current_and_for_the_name() {
    for (presented, trusted, host, refusal) in [
        ("own", "own.pem", "localhost", None),
        ("server", "server.pem", "localhost", None),
        ("own", "ca.pem", "localhost", Some("listed as an authority")),
        ("own", "own.pem", "127.0.0.1", Some("not valid for name")),
        ("expired", "expired.pem", "localhost", Some("expired")),
    ] {
        let aws = Aws::start();
        let (agent, server, url) = presenting(presented, &aws);
        aws.put_file("/file", "content");
        let url = url.replace("localhost", host);
        aws.set_user_data(format!("{HEADER}files: [{{path: /file, source: '{url}/file'}}]"));
        let outcome = agent.env("SSL_CERT_FILE", trusted).impatient().run(&["run"]);
        outcome.exits(refusal.is_some().into()).says(refusal.unwrap_or_default());
        assert_eq!(server.log().is_empty(), refusal.is_some());
    }
}

#[test]
fn an_ignition_configs_authority_and_proxy_serve_its_children_and_their_files() {
    isolated(|| {
        let aws = Aws::start();
        let (agent, server, url) = behind_tls(&aws);
        let proxy = Tunnel::to(server.address());
        let file =
            |path: &str, host: &str| serde_json::json!({"path": path, "contents": {"source": format!("{host}/file")}});
        let files = [file("/proxied", "https://configs.test"), file("/direct", &url)];
        aws.put_file("/file", "content");
        aws.put_file(
            "/child",
            serde_json::json!({"ignition": {"version": "3.0.0"}, "storage": {"files": files}}).to_string(),
        );
        let parent = serde_json::json!({"ignition": {
            "version": "3.1.0",
            "config": {"merge": [{"source": "https://configs.test/child"}]},
            "proxy": {"httpsProxy": format!("http://{}", proxy.address())},
            "security": {"tls": {"certificateAuthorities": [{"source": format!("data:;base64,{}", base64(agent.work.bytes("ca.pem")))}]}},
        }});
        aws.set_user_data(parent.to_string());
        agent.run(&["run"]).succeeds();
        assert_eq!([agent.root.read("/proxied"), agent.root.read("/direct")], ["content"; 2]);
        assert!(proxy.heads().iter().all(|head| head.starts_with("CONNECT configs.test:443 ")));
        assert_eq!(agent.root.node_entries().len(), 2);
    });
}
