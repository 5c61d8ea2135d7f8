//! Remote contents and child configs.

use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Reply, gzip, sha512};
use serde_json::{Value, json};

use super::versions::for_specs;
use super::{data, file, files};

fn remote(path: &str, contents: Value) -> Value {
    json!({"path": path, "mode": 0o644, "contents": contents})
}

fn hash(bytes: impl AsRef<[u8]>) -> Value {
    json!({"hash": format!("sha512-{}", sha512(bytes))})
}

/// `body`, with references to other configs. `how` is `merge` or `replace`.
fn referring(how: &str, references: Value, mut body: Value) -> Value {
    body["ignition"]["config"][how] = references;
    body
}

#[test]
fn a_hash_covers_the_unpacked_bytes_and_a_wrong_one_changes_nothing() {
    for_specs("2.0", "3.6", |node| {
        let url = node.aws.put_file("/packed", gzip("text"));
        let config = |verification| {
            files([
                file("/first", "1"),
                remote("/a", json!({"source": url, "compression": "gzip", "verification": verification})),
            ])
        };
        node.boot(config(hash(gzip("text")))).exits(1).says(&url);
        assert!(node.agent.root.node_entries().is_empty());
        node.boot(config(hash("text"))).succeeds();
        assert_eq!(node.agent.root.read("/a"), "text");
    });
}

#[test]
fn s3_objects_come_by_url_and_by_arn() {
    for (first, source) in [("2.1", "s3://nodes/a%20b"), ("3.4", "arn:aws:s3:::nodes/a b")] {
        for_specs(first, "3.6", |node| {
            node.aws.put_object("s3://nodes/a b", "object");
            node.boot(files([remote("/a", json!({"source": source}))])).succeeds();
            assert_eq!(node.agent.root.read("/a"), "object");
        });
    }
}

#[test]
fn headers_are_sent_and_never_shown() {
    for_specs("3.1", "3.6", |node| {
        let url = node.aws.put_file("/a", "direct");
        let body =
            files([remote("/a", json!({"source": url, "httpHeaders": [{"name": "X-Key", "value": "hunter2"}]}))]);
        node.boot(body).succeeds().never_shows("hunter2");
        assert!(node.aws.log().iter().any(|exchange| exchange.request.header("x-key") == Some("hunter2")));
    });
}

#[test]
fn the_total_timeout_ends_a_fetch_that_keeps_failing() {
    for_specs("2.3", "3.0", |node| {
        let server = Server::start("127.0.0.1:0", |_| Reply::new(503, "later"));
        let mut body = files([remote("/a", json!({"source": format!("http://{}/a", server.address())}))]);
        body["ignition"]["timeouts"] = json!({"httpTotal": 1});
        node.boot(body).exits(1).says("503");
    });
}

#[test]
fn children_are_merged_depth_first_over_their_parent() {
    for_specs("2.0", "3.6", |node| {
        let grandchild = node.config(files([file("/a", "grandchild"), file("/b", "grandchild")]));
        let first = node.config(referring("merge", json!([data(grandchild)]), files([file("/a", "first")])));
        let first = json!({"source": node.aws.put_file("/first", first.clone()), "verification": hash(&first)});
        let second = data(node.config(files([file("/b", "second")])));
        node.boot(referring("merge", json!([first, second]), files([file("/a", "parent"), file("/c", "parent")])))
            .succeeds();
        assert_eq!(["/a", "/b", "/c"].map(|path| node.agent.root.read(path)), ["grandchild", "second", "parent"]);
        let asked = node.aws.requests("http")[0].header("accept").unwrap().to_owned();
        assert!(asked.contains(if node.is_spec_2() { "json;version=2.3.0" } else { "json;version=3.6.0" }), "{asked}");
    });
}

#[test]
fn a_replacement_takes_its_parents_place() {
    for_specs("2.1", "3.6", |node| {
        node.aws.put_object("s3://nodes/real.ign", node.config(files([file("/new", "new")])));
        node.boot(referring("replace", json!({"source": "s3://nodes/real.ign"}), files([file("/old", "old")])))
            .succeeds();
        assert_eq!(node.agent.root.node_entries().into_keys().collect::<Vec<_>>(), ["/new"]);
    });
}

#[test]
fn an_empty_circular_or_missing_child_changes_nothing() {
    for_specs("2.1", "3.6", |node| {
        let parent = referring("merge", json!([{"source": "s3://nodes/child"}]), files([file("/a", "a")]));
        node.aws.set_user_data(node.config(parent.clone()));
        node.agent.run(&["run", "--fetch-timeout", "4s"]).exits(1).says("s3://nodes/child");
        for (child, cause) in [(String::new(), "is empty"), (node.config(parent.clone()), "cycle")] {
            node.aws.put_object("s3://nodes/child", child);
            node.boot(parent.clone()).exits(2).says(cause);
        }
        assert!(node.agent.root.node_entries().is_empty());
    });
}
