//! A marker in each text field of the schema in turn, and a search for it in all that `pack` uploads with a key.
//! tests/boot/secrets.rs follows the fields that are secrets onto a node.

use nodeboot_testkit::{Aws, KEY_ARN};
use serde_json::{Value, json};

use crate::agent;

/// The ends of the JSON pointers of the fields that stay readable. S3 and KMS need them, so they stand in the
/// folder's name and in a sealed file's header.
const IN_THE_CLEAR: [&str; 3] = ["/metadata/name", "/kms/key", "/kms/context/a"];
/// These take no marker: hashes, numbers, addresses and certificates, a field that two lists of hooks refuse,
/// and a section that `pack` refuses.
const FIXED_FORMAT: [&str; 16] = [
    "/sha256",
    "/sha512",
    "/caCertHashes/0",
    "/mode",
    "/timeout",
    "/stallTimeout",
    "/dns/0",
    "/serviceCidr",
    "/certificateAuthority",
    "/ca",
    "/trust/0/content",
    "/dataKey",
    "/check/0/onChange/0",
    "/failure/0/onChange/0",
    "/channel/source",
    "/channel/keys/0",
];
/// A field takes one of these, with its marker for the `@`.
const FORMS: [&str; 9] = [
    "@",
    "/@.enc",
    "/dev/@",
    "instance.type != '@'",
    "https://@.example",
    "@.service",
    "@.conf",
    "a = '@'",
    "size('@')",
];

/// An entry of each list, with the fields that it must have.
fn base() -> Value {
    let hook = json!([{"name": "a", "run": "true"}]);
    json!({
        "apiVersion": "nodeboot/v1",
        "kind": "Node",
        "include": [{"source": "https://a.example/a"}],
        "decrypt": [{"pattern": "/a.enc"}],
        "files": [{"path": "/a", "source": "https://a.example/a"}],
        "directories": [{"path": "/b", "source": "https://a.example/b"}],
        "links": [{"path": "/c", "target": "a"}],
        "units": [{"name": "a.service", "dropins": [{"name": "a.conf", "content": ""}]}],
        "users": [{"name": "a"}],
        "groups": [{"name": "a"}],
        "trust": [{"name": "a", "source": "https://a.example/c"}],
        "vars": {"a": {"source": "https://a.example/e"}},
        "disks": [{"name": "a", "device": "/dev/sdf", "mount": "/d"}],
        "images": [{"name": "a"}],
        "kubelet": {"taints": [{"key": "a", "effect": "NoSchedule"}]},
        "hooks": {"pre": hook, "post": hook, "check": hook, "failure": hook},
        "report": [{"type": "webhook", "url": "https://a.example/d"}],
    })
}

/// The JSON pointer of each field that takes text. A list has one item, and a map the key `a`.
fn text_fields(schema: &Value, node: &Value, pointer: &str, found: &mut Vec<String>) {
    if let Some(reference) = node["$ref"].as_str() {
        return text_fields(schema, schema.pointer(&reference[1..]).unwrap(), pointer, found);
    }
    let has_fixed_values = node.get("enum").is_some() || node.get("const").is_some();
    if node["type"].to_string().contains("string") && !has_fixed_values {
        found.push(pointer.into());
    }
    for choice in ["anyOf", "oneOf", "allOf"].iter().filter_map(|word| node[word].as_array()).flatten() {
        text_fields(schema, choice, pointer, found);
    }
    for (name, field) in node["properties"].as_object().into_iter().flatten() {
        text_fields(schema, field, &format!("{pointer}/{name}"), found);
    }
    for (word, step) in [("items", "0"), ("additionalProperties", "a")] {
        if node[word].is_object() {
            text_fields(schema, &node[word], &format!("{pointer}/{step}"), found);
        }
    }
}

/// The [`base`] document with `text` in the field at `pointer`.
fn with_text(pointer: &str, text: &str) -> Value {
    let mut document = base();
    let mut node = &mut document;
    for step in pointer.split('/').skip(1) {
        if step == "0" && !node.is_array() {
            *node = json!([null]);
        }
        node = if step == "0" { &mut node[0] } else { &mut node[step] };
    }
    *node = text.into();
    // What the field needs beside it.
    match Vec::from_iter(pointer.split('/').skip(1))[..] {
        ["files", _, "content"] => {
            document["files"][0].as_object_mut().unwrap().remove("source");
        }
        [list @ ("files" | "directories"), _, "kms", _] => document[list][0]["encrypted"] = true.into(),
        ["vars", _, "kms", _] => document["vars"]["a"]["encrypted"] = true.into(),
        ["hooks", list, _, "source"] => document["hooks"][list] = json!([{"name": "a", "source": text}]),
        ["units", _, "dropins", _, "source"] => {
            document["units"][0]["dropins"] = json!([{"name": "a.conf", "source": text}])
        }
        ["kubelet", "run"] => document["kubelet"] = json!({"run": text}),
        ["kernel", "sysctls", _] => document["kernel"]["sysctls"] = json!({"vm.swappiness": text}),
        ["fetch", "variables", _] => document["fetch"]["variables"] = json!({"AWS_PROFILE": text}),
        ["report", _, "key"] => document["report"] = json!([{"type": "tag", "key": text}]),
        ["report", _, name @ ("stack" | "resource")] => {
            document["report"] = json!([{"type": "cloudFormation", name: text}])
        }
        ["report", _, "hook" | "group"] => {
            document["report"] = json!([{"type": "lifecycleHook", "hook": text, "group": text}])
        }
        _ => {}
    }
    document
}

#[test]
fn no_text_field_reaches_the_bucket_in_the_clear() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    let schema = here.run(&["schema"]).succeeds().json();
    let mut fields = Vec::new();
    text_fields(&schema, &schema, "", &mut fields);
    fields.sort();
    fields.dedup();

    fields.retain(|field| !IN_THE_CLEAR.iter().chain(&FIXED_FORMAT).any(|end| field.ends_with(end)));
    assert!(fields.iter().any(|field| field == "/hooks/check/0/env/a"), "{fields:?}");

    let mut refused = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let mut errors = String::new();
        let is_packed = FORMS.iter().any(|form| {
            let document = with_text(field, &form.replace('@', &format!("hush{index}"))).to_string();
            let outcome =
                here.run_with_input(&["pack", "-", "--to", "s3://nodes", "--key", KEY_ARN, "--partial"], document);
            errors += &outcome.stderr;
            outcome.code == 0
        });
        if !is_packed {
            refused.push(format!("{field} takes no marker:\n{errors}"));
        }
    }

    assert!(refused.is_empty(), "{}", refused.concat());
    for (url, bytes) in aws.objects() {
        assert!(bytes.starts_with(b"nodeboot-sealed"), "{url}");
        assert!(!format!("{url}{}", String::from_utf8_lossy(&bytes)).contains("hush"), "{url}");
    }
}
