use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::*;
use crate::config::spec::{Located, Location, Mode, Resource};

/// Children by URL. It notes each batch that was asked for, and how many CAs were trusted then.
#[derive(Default)]
struct Served {
    bodies: HashMap<&'static str, String>,
    asked: RefCell<Vec<(usize, usize)>>,
    budget: Budget,
}

impl Children for Served {
    fn fetch(&self, resources: &[Located<Resource>], network: &Network) -> Result<Vec<Option<Vec<u8>>>> {
        self.asked.borrow_mut().push((resources.len(), network.fetch.get().map_or(0, |fetch| fetch.authorities.len())));
        let body = |resource: &Located<Resource>| match resource.source.locate() {
            Ok(Location::Data(bytes)) => Some(bytes.expose().to_vec()),
            _ => self.bodies.get(resource.source.expose()).map(|body| body.clone().into_bytes()),
        };
        Ok(resources.iter().map(body).collect())
    }

    fn budget(&self) -> &Budget {
        &self.budget
    }
}

fn read_from(text: &str, served: &Served) -> (Vec<Layer>, Problems) {
    let mut problems = Problems::default();
    let layers = crate::config::format::read(&Document::new("c", text), None, served, &mut problems).unwrap();
    (layers, problems)
}

fn config(version: &str, mut body: Value) -> String {
    body["ignition"]["version"] = version.into();
    body.to_string()
}

fn inline(text: &str) -> Value {
    json!({"source": format!("data:,{}", Source::escape(text))})
}

fn layer(text: &str) -> Layer {
    let (mut layers, problems) = read_from(text, &Served::default());
    assert!(!problems.has_errors(), "{problems}");
    layers.remove(0)
}

fn said(text: &str) -> String {
    read_from(text, &Served::default()).1.to_string()
}

fn assert_refused(text: &str, served: &Served, cause: &str) {
    let (layers, problems) = read_from(text, served);
    assert!(layers.is_empty() && problems.has_errors(), "accepted: {text}");
    assert!(problems.to_string().contains(cause), "expected {cause:?} in: {problems}");
}

#[test]
fn problems_have_the_place_of_their_field() {
    let text = "#!/usr/bin/nodeboot\n{\"ignition\": {\"version\": \"3.0.0\"},\n \"storage\": {\"files\": [\n  \
                {\"path\": \"/é\\\"\", \"mode\": 9999},\n  {\"path\": \"/b\", \"mdoe\": 1,\n   \"contents\": {\"source\": \"data:,a b\"}}]}}";
    let places: Vec<String> = said(text).lines().map(|line| line.split(": ").next().unwrap().into()).collect();
    assert_eq!(places, ["c:4:20", "c:5:18", "c:6:17"]);
    assert!(said(text).contains("did you mean `mode`?"));
}

#[test]
fn broken_json_is_placed_and_never_quoted() {
    let start = "{\"ignition\": {\"version\": \"3.0.0\"},\n\"storage\": {\"files\": [{\"path\": \"/a\", \"mode\": ";
    assert_eq!(
        said(&format!("{start}\"hunter2\"}}]}}}}")),
        "c:2:54: `mode` must be a whole number, without quotes or a point"
    );
    assert!(said(&format!("{start}0644}}]}}}}")).contains("0644 as 420"));
    assert!(said(&format!("{start}${{mode}}}}]}}}}")).starts_with("c:2:46: `${mode}` is an unfilled placeholder"));
    assert!(said(start).contains("not valid JSON"));
    assert!(said("{\"ignition\": {\"version\" \"3.0.0\"}}").contains("not valid JSON"));
    assert!(said(&format!("{start}{}", "[".repeat(100_000))).contains("limit of 64 levels"));
}

#[test]
fn only_exact_versions_are_read() {
    for version in ["3.3", "3.3.1", "3.3.0+x", "3.7.0", "3.7.0-experimental", "2.4.0", "1.0.0"] {
        assert_refused(&config(version, json!({})), &Served::default(), "is not supported");
    }
    assert_refused(r#"{"ignition": {}}"#, &Served::default(), "`ignition.version` is missing");
    assert_refused(r#"{"ignitionVersion": 1}"#, &Served::default(), "version \"1\"");
}

#[test]
fn keys_count_in_any_case_but_not_before_their_spec() {
    let shouting = r#"{"Ignition": {"Version": "3.0.0"}, "STORAGE": {"Files": [{"Path": "/a"}]}}"#;
    assert_eq!(layer(shouting).files.entries()[0].path.as_str(), "/a");
    assert!(said(shouting).contains("warning: `STORAGE` was read as `storage`"));

    let leaving = |version| config(version, json!({"passwd": {"users": [{"name": "u", "shouldExist": false}]}}));
    assert_eq!(layer(&leaving("3.1.0")).users.entries()[0].should_exist, None);
    assert!(said(&leaving("3.1.0")).ends_with("`shouldExist` is ignored: it needs spec 3.2, and this config is 3.1"));
    assert_eq!(layer(&leaving("3.2.0")).users.entries()[0].should_exist, Some(false));
}

#[test]
fn data_urls_are_taken_as_ignition_takes_them() {
    for (url, bytes) in
        [(",a+b%20c", "a+b c"), (",a?b", "a?b"), (";base64,", ""), ("text/plain;charset=utf-8;base64,aGk=", "hi")]
    {
        assert_eq!(data_url::decode(url).unwrap().expose(), bytes.as_bytes());
    }
    for url in [
        ";base64,aGk",
        ";base64,aGk%3D",
        ";base64,-_-_",
        ";base64,aG\nk=",
        "a",
        "foo/bar,a",
        ",a b",
        ",#",
        ",{",
        ",é",
        ",%zz",
    ] {
        assert!(data_url::decode(url).is_err(), "{url}");
    }
}

#[test]
fn what_ignition_refuses_is_refused() {
    let file = |file: Value| json!({"storage": {"files": [file]}});
    let source = |contents: Value| file(json!({"path": "/a", "contents": contents}));
    let unit = |text: &str| json!({"systemd": {"units": [{"name": "a.service", "contents": text}]}});
    let sha256 = json!({"hash": format!("sha256-{}", "0".repeat(64))});
    let cases = [
        ("3.0.0", source(json!({"source": "data:,", "verification": sha256})), "sha256 needs spec 3.1"),
        ("3.3.0", source(json!({"source": "arn:aws:s3:::b/k"})), "needs spec 3.4"),
        ("3.6.0", source(json!({"verification": sha256})), "no `source`"),
        ("3.6.0", source(json!({"source": "s3://b/k?versionId="})), "not a usable source"),
        ("3.6.0", source(json!({"source": "tftp://h/a"})), "the scheme `tftp`"),
        ("3.6.0", source(json!({"source": "file:///etc/shadow"})), "the scheme `file`"),
        ("3.6.0", source(json!({"source": "s3://${bucket}/a"})), "unfilled placeholder"),
        ("3.6.0", source(json!({"source": "data:;base64,${ca}"})), "unfilled placeholder"),
        ("3.6.0", source(json!({"source": "data:,", "compression": "xz"})), "gzip"),
        (
            "3.6.0",
            source(json!({"source": "s3://b/k", "httpHeaders": [{"name": "a", "value": "b"}]})),
            "only with an http",
        ),
        ("3.6.0", source(json!({"source": "http://h", "httpHeaders": [{"name": "a"}]})), "has no `value`"),
        ("3.6.0", source(json!({"source": "http://h", "httpHeaders": [{"name": "a", "value": "b\nc"}]})), "line break"),
        ("3.6.0", unit("[Unit\n"), "its line 1"),
        ("3.6.0", unit("[Unit]\nA=b \\\n c\nd\n"), "its line 4"),
        ("3.6.0", json!({"ignition": {"proxy": {"httpProxy": "socks5://h"}}}), "http or https URL"),
        ("3.6.0", json!({"ignition": {"config": {"merge": [{}]}}}), "needs a `source`"),
        ("3.6.0", json!({"storage": {"luks": [{"name": "a"}]}}), "`storage.luks` is not supported"),
        ("3.6.0", json!({"kernelArguments": {"shouldExist": ["a"]}}), "`kernelArguments` is not supported"),
        ("2.3.0", file(json!({"path": "/a"})), "needs \"filesystem\""),
        ("2.3.0", file(json!({"filesystem": "data", "path": "/a"})), "the filesystem `data`"),
        ("2.3.0", file(json!({"filesystem": "root", "path": "a"})), "not an absolute path"),
        ("2.3.0", file(json!({"filesystem": "root", "path": "/a", "append": true, "overwrite": true})), "both"),
        ("2.3.0", json!({"storage": {"filesystems": [{"mount": {"device": "/dev/a"}}]}}), "needs a `format`"),
        ("2.3.0", json!({"networkd": {"units": [{"name": "../a.network", "contents": "[A]"}]}}), "a file name"),
        ("2.3.0", json!({"passwd": {"users": [{"name": "u", "uid": 5, "create": {}}]}}), "`create`"),
    ];
    for (version, body, cause) in cases {
        assert_refused(&config(version, body), &Served::default(), cause);
    }
    let idle = json!({"storage": {"disks": [], "raid": null}, "kernelArguments": {"shouldExist": []}});
    assert_eq!(said(&config("3.6.0", idle)), "");
}

#[test]
fn an_ssh_keys_command_may_use_variables() {
    let keys = ["command=\"ls ${HOME}\" ssh-ed25519 AAAA"];
    let body = json!({"passwd": {"users": [{"name": "u", "sshAuthorizedKeys": keys}]}});
    assert_eq!(layer(&config("3.0.0", body)).users.entries()[0].ssh_authorized_keys, keys);
}

#[test]
fn spec_2_entries_add_up_in_order() {
    let file = |path: &str, text: &str, append: bool| json!({"filesystem": "root", "path": path, "contents": inline(text), "append": append});
    let found = layer(&config(
        "2.2.0",
        json!({
            "storage": {
                "filesystems": [{"name": "opt", "path": "/sysroot/opt"}],
                "files": [file("/a", "lost", false), file("//a/", "1", false), file("/b/../a", "2", true),
                          {"filesystem": "opt", "path": "/c", "mode": 0o4755}],
            },
            "systemd": {"units": [{"name": "a.service", "enable": true}, {"name": "a.service", "enabled": false, "contents": "[A]"}]},
        }),
    ));
    let [a, c] = found.files.entries() else { panic!("{:?}", found.files) };
    assert_eq!((a.content.as_ref().unwrap().expose(), a.append[0].source.expose()), (&b"1"[..], "data:,2"));
    assert_eq!((c.path.as_str(), c.mode, c.overwrite), ("/opt/c", Some(Mode(0o755)), Some(true)));
    let [unit] = found.units.entries() else { panic!("{:?}", found.units) };
    assert_eq!((unit.enabled, unit.content.as_deref()), (Some(true), Some("[A]")));
}

#[test]
fn a_child_merges_field_by_field() {
    let file = |contents: Value| json!({"files": [{"path": "/a", "contents": contents}]});
    let child =
        config("3.6.0", json!({"storage": file(json!({"source": "https://h/2", "httpHeaders": [{"name": "gone"}]}))}));
    let headers = json!([{"name": "gone", "value": "1"}, {"name": "kept", "value": "2"}]);
    let parent = json!({
        "ignition": {"config": {"merge": [inline(&child)]}},
        "storage": file(json!({"source": "https://h/1", "compression": "gzip", "httpHeaders": headers})),
    });
    let merged = layer(&config("3.1.0", parent)).files.entries()[0].resource().unwrap();
    assert_eq!(merged.source.expose(), "https://h/2");
    assert!(merged.compression.is_some() && merged.headers.keys().eq(["kept"]));
}

#[test]
fn a_childs_authorities_govern_the_fetches_after_it() {
    let trusting =
        json!({"ignition": {"security": {"tls": {"certificateAuthorities": [inline("-----BEGIN CERTIFICATE-----")]}}}});
    let served = Served { bodies: [("https://h/1", config("3.0.0", trusting))].into(), ..Served::default() };
    let merge = ["https://h/1", "https://h/2", "s3://b/3", "s3://b/4"].map(|source| json!({"source": source}));
    let (layers, _) = read_from(&config("3.0.0", json!({"ignition": {"config": {"merge": merge}}})), &served);
    assert_eq!(*served.asked.borrow(), [(1, 0), (1, 0), (1, 1), (2, 1)]);
    assert_eq!(layers[0].fetch.get().unwrap().authorities.len(), 1);
}

#[test]
fn a_replaced_config_asks_for_nothing() {
    let replacement = config("3.0.0", json!({"storage": {"files": [{"path": "/new"}]}}));
    let parent = json!({
        "ignition": {"config": {"replace": inline(&replacement), "merge": [inline("")]}},
        "storage": {"files": [{"path": "/old"}], "disks": [{"device": "/dev/a"}]},
    });
    let files = layer(&config("3.0.0", parent)).files;
    assert!(files.entries().iter().map(|file| file.path.as_str()).eq(["/new"]));
}

#[test]
fn a_child_must_be_a_config_and_not_its_own_ancestor() {
    let parent = config("3.0.0", json!({"ignition": {"config": {"merge": [{"source": "s3://b/k"}]}}}));
    for (child, cause) in [
        (parent.clone(), "cycle"),
        (" \n".into(), "is empty"),
        ("#!/bin/sh\n".into(), "is not one Ignition config"),
        (config("2.2.0", json!({})), "is spec 2.2"),
    ] {
        assert_refused(&parent, &Served { bodies: [("s3://b/k", child)].into(), ..Served::default() }, cause);
    }
    let nest = |child: String, _| config("3.0.0", json!({"ignition": {"config": {"merge": [inline(&child)]}}}));
    assert_refused(&(0..11).fold(config("3.0.0", json!({})), nest), &Served::default(), "limit of 10");
}

#[test]
fn a_config_may_be_one_of_several_yaml_documents() {
    let ignition = config("3.0.0", json!({"storage": {"files": [{"path": "/a"}]}}));
    let (layers, problems) =
        read_from(&format!("---\napiVersion: nodeboot/v1\nkind: Node\n---\n{ignition}\n"), &Served::default());
    assert_eq!((layers.len(), problems.to_string().as_str()), (2, ""));
    assert_eq!(layers[1].files.entries()[0].place.line, 5);
}
