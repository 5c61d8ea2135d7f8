//! A marker in each text field of the schema in turn, and a search for it in all that `pack` uploads with a key.

use nodeboot_testkit::{Aws, KEY_ARN};
use serde_json::{Value, json};

use crate::agent;

/// The folder's name and a sealed file's header have these, since S3 and KMS need them.
const IN_THE_CLEAR: [&str; 3] = ["/metadata/name", "/kms/key", "/kms/context/a"];

/// An entry of each list, with the fields that it must have.
fn base() -> Value {
    let hook = json!([{"name": "a", "run": "true"}]);
    json!({
        "apiVersion": "nodeboot/v1",
        "kind": "Node",
        "include": [{"source": "https://a.example/a"}],
        "files": [{"path": "/a", "source": "https://a.example/a"}],
        "directories": [{"path": "/b", "source": "https://a.example/b"}],
        "links": [{"path": "/c", "target": "a"}],
        "units": [{"name": "a.service", "dropins": [{"name": "a.conf", "content": ""}]}],
        "users": [{"name": "a"}],
        "groups": [{"name": "a"}],
        "trust": [{"name": "a", "source": "https://a.example/c"}],
        "images": [{"name": "a"}],
        "kubelet": {"taints": [{"key": "a", "effect": "NoSchedule"}]},
        "hooks": {"pre": hook, "post": hook, "failure": hook},
        "report": [{"type": "webhook", "url": "https://a.example/d"}],
    })
}

/// The JSON pointer of each field that takes text. A list has one item, and a map the key `a`.
fn text_fields(schema: &Value, node: &Value, pointer: &str, found: &mut Vec<String>) {
    if let Some(reference) = node["$ref"].as_str() {
        return text_fields(schema, schema.pointer(&reference[1..]).unwrap(), pointer, found);
    }
    if node["type"].to_string().contains("string") && node.get("enum").or(node.get("const")).is_none() {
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
    if pointer.ends_with("/content") && pointer.starts_with("/files") {
        document["files"][0].as_object_mut().unwrap().remove("source");
    }
    document
}

#[test]
fn no_text_field_reaches_the_bucket_in_the_clear() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    let (schema, mut fields) = (here.run(&["schema"]).succeeds().json(), Vec::new());
    text_fields(&schema, &schema, "", &mut fields);
    fields.sort();
    fields.dedup();

    let mut packed = Vec::new();
    for (index, field) in fields.iter().enumerate().filter(|(_, field)| !IN_THE_CLEAR.contains(&field.as_str())) {
        let marker = format!("hush{index}");
        // A field with a form of its own, such as a mode or a hash, refuses them all.
        let is_packed = ["@", "/@", "https://@.example", "@.service", "@.conf", "a = '@'"].iter().any(|form| {
            let document = with_text(field, &form.replace('@', &marker)).to_string();
            let pack = ["pack", "-", "--to", "s3://nodes", "--key", KEY_ARN, "--partial"];
            here.run_with_input(&pack, document).code == 0
        });
        packed.extend(is_packed.then_some(field.as_str()));
    }

    for field in ["/files/0/content", "/environment/a/a", "/hooks/pre/0/run", "/report/0/headers/a", "/vars/a"] {
        assert!(packed.contains(&field), "{field} is not among {packed:?}");
    }
    assert!(packed.len() * 2 > fields.len(), "only {packed:?} of {fields:?}");
    for (url, bytes) in aws.objects() {
        assert!(bytes.starts_with(b"nodeboot-sealed"), "{url}");
        assert!(!format!("{url}{}", String::from_utf8_lossy(&bytes)).contains("hush"), "{url}");
    }
}
