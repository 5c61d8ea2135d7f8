use base64::Engine;
use nodeboot_testkit::gzip;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const NATIVE: &str =
    "apiVersion: nodeboot/v1\nkind: Node\nfiles:\n  - path: /a\n    content: |\n      é = 1\n\n      b\n";
const STUB: &str = "#!/usr/bin/nodeboot\napiVersion: nodeboot/v1\nkind: Node\n";
const NODE_CONFIG: &str =
    "---\n# made by a tool\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n---\nkind: NodeConfig\n";
const IGNITION: &str = "{\n  \"ignition\": {\"version\": \"3.3.0\"}\n}\n";
const SCRIPT: &str = "#!/bin/bash\necho ${HOME}\n";

fn base64(bytes: &[u8]) -> Vec<u8> {
    base64::prelude::BASE64_STANDARD.encode(bytes).into_bytes()
}

fn wrapped_base64(bytes: &[u8]) -> Vec<u8> {
    base64(bytes).chunks(76).flat_map(|line| [line, b"\r\n"].concat()).collect()
}

fn multipart(boundary: &str, parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut all =
        format!("MIME-Version: 1.0\nContent-Type: multipart/mixed;\n boundary=\"{boundary}\"\n\n").into_bytes();
    for (headers, body) in parts {
        all.extend([format!("--{boundary}\n{headers}\n\n").as_bytes(), body, b"\n"].concat());
    }
    [all, format!("--{boundary}--\n").into_bytes()].concat()
}

fn texts(documents: &[Document]) -> Vec<&str> {
    documents.iter().map(|document| document.text.as_str()).collect()
}

fn read(bytes: impl AsRef<[u8]>) -> UserData {
    unpack(bytes.as_ref(), "data").unwrap_or_else(|problem| panic!("{problem}"))
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    unpack(bytes.as_ref(), "data").err().expect("it was accepted").to_string()
}

fn as_saved(text: &str, habit: u8) -> String {
    let indented = |margin: &str| text.lines().map(|line| format!("{margin}{line}\n")).collect::<String>();
    match habit {
        0 => text.replace('\n', "\r\n"),
        1 => format!("\u{feff}{text}"),
        2 => format!("\n  \r\n{text}"),
        3 => format!("\n{}", indented("    ")),
        4 => format!("\u{feff}{}", indented("\t").replace('\n', "\r\n")),
        5 => text.trim_end().into(),
        _ => text.into(),
    }
}

fn wrap(bytes: &[u8], wrapping: u8, depth: usize) -> Vec<u8> {
    let part = |headers: &str, body: &[u8]| multipart(&format!("=b{depth}="), &[(headers, body)]);
    let quoted = || bytes.iter().flat_map(|byte| format!("={byte:02X}=\n").into_bytes()).collect::<Vec<u8>>();
    match wrapping {
        0 => gzip(bytes),
        1 => base64(bytes),
        2 => wrapped_base64(bytes),
        3 => part("Content-Type: text/x-shellscript", bytes),
        4 => part("content-type: application/node.eks.aws\ncontent-transfer-encoding: BASE64", &wrapped_base64(bytes)),
        _ => part("Content-Type: text/cloud-config\nContent-Transfer-Encoding: quoted-printable", &quoted()),
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_document_is_the_same_however_saved_and_wrapped(
        text in prop::sample::select(vec![NATIVE, STUB, NODE_CONFIG, IGNITION]),
        habit in 0..7u8,
        wrappings in prop::collection::vec(0..6u8, 0..4),
    ) {
        let saved = as_saved(text, habit).into_bytes();
        let found = read(wrappings.iter().enumerate().fold(saved, |bytes, (depth, how)| wrap(&bytes, *how, depth)));
        prop_assert_eq!(texts(&found.documents), [text]);
        prop_assert!(found.for_cloud_init.is_empty() && found.warnings.is_empty());
    }
}

#[test]
fn nothing_is_nobodys_business() {
    for empty in
        [&b""[..], b" \r\n\n", b"\xef\xbb\xbf", b"# later\n---\n", &gzip(b""), &multipart("b", &[("A: b", b"")])]
    {
        let found = read(empty);
        assert!(found.documents.is_empty() && found.for_cloud_init.is_empty());
    }
}

#[test]
fn cloud_inits_parts_are_left_to_it() {
    let writes_ours = "cat > /etc/x <<EOF\napiVersion: node.eks.aws/v1alpha1\nEOF\n";
    let unmarked = "write_files:\n- content: |\n    apiVersion: nodeboot/v1\n";
    let found = read(multipart(
        "//",
        &[
            ("Content-Type: text/plain", SCRIPT.as_bytes()),
            ("Content-Type: application/node.eks.aws", b"#Cloud-Config\nruncmd: []\n"),
            ("Content-Type: text/x-shellscript", STUB.as_bytes()),
            ("Content-Type: text/x-shellscript", writes_ours.as_bytes()),
            ("Content-Type: text/cloud-config", unmarked.as_bytes()),
            ("Content-Type: text/x-shellscript", b"#!/bin/sh\n# caf\xe9\n"),
        ],
    ));
    assert_eq!(texts(&found.documents), [STUB]);
    assert_eq!(
        texts(&found.for_cloud_init),
        [SCRIPT, "#Cloud-Config\nruncmd: []\n", writes_ours, unmarked, "#!/bin/sh\n# caf\u{fffd}\n"]
    );
    for theirs in
        ["#cloud-boothook\nx", "#include\nhttps://x", "## template: jinja\n#!/bin/sh", "#!/bin/sh\n/usr/bin/nodeboot"]
    {
        assert_eq!(read(theirs).for_cloud_init.len(), 1, "{theirs}");
    }
}

#[test]
fn mime_may_end_its_lines_in_a_bare_cr() {
    let mime = String::from_utf8(multipart("b", &[("A: b", NATIVE.as_bytes())])).unwrap();
    assert_eq!(texts(&read(mime.replace('\n', "\r")).documents), [NATIVE]);
}

#[test]
fn places_are_those_of_the_file_as_saved() {
    let found = read(multipart("b", &[("A: b", SCRIPT.as_bytes()), ("A: b", as_saved(NATIVE, 3).as_bytes())]));
    assert_eq!(found.documents[0].place(2, 1).to_string(), "data, part 2:16:5");
}

#[test]
fn a_syntax_error_does_not_hide_whose_a_document_is() {
    for ours in [
        "apiVersion: nodeboot/v1\n  kind: [",
        "kind: Node\n apiVersion: \"nodeboot/v2\"",
        "{\"IGNITION\": {\"version\": ",
        "{\"kind\":\"Node\",\"apiVersion\":\n\"nodeboot/v1\"",
        "{apiVersion: nodeboot/v1, kind: Node}",
        "#!/usr/bin/env nodeboot\n]",
    ] {
        assert_eq!(read(ours).documents.len(), 1, "{ours}");
    }
}

#[test]
fn a_missing_blank_line_is_mended_only_where_the_body_is_plain() {
    let top = "Content-Type: multipart/mixed; boundary=//\n";
    let found = read(format!("{top}--//\nContent-Type: text/x-shellscript\n{SCRIPT}\n--//--"));
    assert_eq!(texts(&found.for_cloud_init), [SCRIPT]);
    let places: Vec<String> = found.warnings.iter().map(|warning| warning.place.to_string()).collect();
    assert_eq!(places, ["data:2:1", "data, part 1:4:1", "data"], "the last is for the missing MIME-Version");
    for body in [NATIVE, NODE_CONFIG, IGNITION] {
        let message = refusal(format!("{top}\n--//\nContent-Type: application/node.eks.aws\n{body}\n--//--"));
        assert!(message.starts_with("data, part 1:5:1: broken MIME"), "{message}");
    }
}

#[test]
fn mime_that_cloud_init_would_miss_draws_a_warning() {
    let found = read([b"\n".to_vec(), multipart("b", &[("A: b", SCRIPT.as_bytes())])].concat());
    assert!(found.warnings[0].message.contains("cloud-init will not see its parts"));
}

#[test]
fn a_missing_closing_boundary_is_forgiven_unless_a_document_may_be_cut_short() {
    let mime = |parts: &[&str], end: &str| {
        let parts: Vec<_> = parts.iter().map(|text| ("Content-Type: text/plain", text.as_bytes())).collect();
        String::from_utf8(multipart("b", &parts)).unwrap().replace("--b--\n", end)
    };
    for (parts, end) in
        [([NODE_CONFIG, SCRIPT], ""), ([NODE_CONFIG, SCRIPT], "--b--\\"), ([SCRIPT, NODE_CONFIG], "--b\n")]
    {
        let found = read(mime(&parts, end));
        assert_eq!((texts(&found.documents), found.for_cloud_init.len()), (vec![NODE_CONFIG], 1));
        assert!(matches!(&*found.warnings, [only] if only.message.contains("boundary is missing after part 2")));
    }
    for last in [NODE_CONFIG, STUB, "apiVers", "# made by a tool"] {
        assert!(refusal(mime(&[SCRIPT, last], "")).contains("closing boundary is missing after part 2"), "{last}");
    }
}

/// tests/peers compares far more with cloud-init itself. These are the causes and the advice.
#[test]
fn what_cloud_init_will_skip_or_move_is_explained() {
    const SHELL: &str = "Content-Type: text/x-shellscript";
    const CONFIG: &str = "Content-Type: text/cloud-config";
    const NAMED: &str = "Content-Type: text/x-shellscript\nContent-Disposition: attachment; filename=\"setup.sh\"";
    let (script, stub, runcmd) = (SCRIPT.as_bytes(), STUB.as_bytes(), &b"#cloud-config\nruncmd: [ls]\n"[..]);
    let mime = |parts: &[(&str, &[u8])]| multipart("b", parts);
    let cases: Vec<(Vec<u8>, &str, &str)> = vec![
        (base64(&gzip(script)), "data", "it is still base64"),
        (format!("\n{SCRIPT}").into(), "data", "very first bytes are not #!"),
        (
            mime(&[("Content-Type: application/node.eks.aws", runcmd)]),
            "data, part 1",
            "`Content-Type: text/cloud-config`",
        ),
        (mime(&[(CONFIG, b"runcmd: [\n")]), "data, part 1", "is not valid YAML"),
        (mime(&[(CONFIG, runcmd), (CONFIG, runcmd)]), "data, part 1", "that of data, part 2 replaces it"),
        (mime(&[(NAMED, script), (NAMED, script)]), "data, part 1", "the same file name, `setup.sh`"),
        (mime(&[(CONFIG, runcmd), (SHELL, stub)]), "data, part 1", "this `runcmd` after kubelet has started"),
        (mime(&[(NAMED, script), (SHELL, stub)]), "data, part 1", "with no file name, or a pre hook"),
        (mime(&[(NAMED, stub), (SHELL, script)]), "data, part 2", "before kubelet starts"),
        (
            mime(&[("Content-Type: text/yaml", stub), (SHELL, script)]),
            "data, part 1",
            "after this stub run before kubelet",
        ),
        (mime(&[(SHELL, format!("{STUB}# it’s").as_bytes())]), "data, part 1", "cloud-init will change this part"),
    ];
    for (bytes, place, cause) in cases {
        let warnings = read(bytes).warnings;
        let is_right = |warning: &Problem| warning.place.to_string() == place && warning.message.contains(cause);
        assert!(matches!(&*warnings, [only] if is_right(only)), "expected {cause:?} in {warnings:?}");
    }
    let handled = mime(&[("Content-Type: text/part-handler", b"#part-handler\n"), ("Content-Type: text/x-own", b"a")]);
    assert!(read(handled).warnings.is_empty());
}

#[test]
fn what_is_wrong_is_named() {
    let zipped = gzip(NATIVE.as_bytes());
    let mime = String::from_utf8(multipart("b", &[("A: b", NATIVE.as_bytes())])).unwrap();
    let utf16: Vec<u8> = NATIVE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: Vec<(Vec<u8>, &str)> = vec![
        ("./templates/node.sh.tpl\n".into(), "`./templates/node.sh.tpl` looks like the path"),
        ("${path.module}/node.yaml".into(), "templatefile(PATH"),
        ("C:\\my infra\\node.tftpl".into(), "looks like the path"),
        ("templates/userdata".into(), "looks like the path"),
        (base64(b"node.yaml"), "`node.yaml` looks like the path"),
        (multipart("b", &[("Content-Type: text/plain", b"a/b.tpl")]), "data, part 1: `a/b.tpl` looks like"),
        ("${user_data}".into(), "data:1:1: `${user_data}` is an unfilled placeholder"),
        ("apiVersion: ${api}\nkind: Node".into(), "data:1:13: `${api}` is an unfilled placeholder"),
        ("s3://bucket/node.yaml".into(), "is a URL"),
        ("kind: Node\nfiles: []".into(), "has no `apiVersion`"),
        ("{\"storage\": {}}".into(), "no `ignition.version`"),
        ("apiVersion: v1\nkind: Pod".into(), "the apiVersion `v1`"),
        ("variant: fcos\nversion: 1.5.0".into(), "Butane"),
        ("variant: fcos\nstorage:\n  files:\n  - contents:\n      inline: |\n        ${HOME}/run".into(), "Butane"),
        ("[settings.kubernetes]\na = 1".into(), "Bottlerocket"),
        (format!("```json\n{IGNITION}```").into(), "Markdown fence"),
        (format!("// workers\n{IGNITION}").into(), "starts with a comment"),
        ("echo hello".into(), "start a script with #!"),
        ([&[0xff, 0xfe][..], &utf16].concat(), "UTF-16"),
        (base64(&utf16), "UTF-16"),
        (b"apiVersion: nodeboot/v1\n# caf\xe9".into(), "data:2:6: this character is not UTF-8"),
        (zipped[..zipped.len() - 9].into(), "gzip data is cut short"),
        ([&zipped[..zipped.len() - 8], &[0; 8]].concat(), "gzip data is damaged"),
        ([&zipped[..], b"x"].concat(), "followed by something else"),
        (String::from_utf8_lossy(&zipped).as_bytes().into(), "handled as text"),
        (base64(NATIVE.as_bytes())[..41].into(), "looks like base64"),
        (mime.replace("--b--", "").into(), "closing boundary is missing after part 1"),
        (mime.replace("\"b\"", "\"c\"").into(), "no line is the boundary `--c`"),
        (mime.replace(";\n boundary=\"b\"", "").into(), "names no boundary"),
        (mime[mime.find("--b").unwrap()..].into(), "top headers are missing"),
        (mime.replace("A: b", "Content-Transfer-Encoding: base64").into(), "not valid base64"),
        (mime.replace("A: b", "Content-Transfer-Encoding: uuencode").into(), "`uuencode` is unknown"),
    ];
    for (bytes, cause) in cases {
        let message = refusal(bytes);
        assert!(message.contains(cause), "expected {cause:?} in {message:?}");
    }
}

#[test]
fn layers_parts_and_size_have_limits() {
    let layers = |count: usize| (0..count).fold(STUB.as_bytes().to_vec(), |bytes, _| gzip(&bytes));
    assert_eq!(texts(&read(layers(limits::WRAPPINGS)).documents), [STUB]);
    assert!(refusal(layers(limits::WRAPPINGS + 1)).contains("limit of 10 layers"));

    let nested = (0..50).map(|n| format!("Content-Type: multipart/mixed; boundary={n}x\n\n--{n}x\n"));
    let closed = (0..50).rev().map(|n| format!("\n--{n}x--"));
    assert!(refusal(nested.chain(closed).collect::<String>()).contains("limit of 10 layers"));

    let parts = |count: usize| multipart("b", &vec![("A: b", SCRIPT.as_bytes()); count]);
    assert_eq!(read(parts(limits::PARTS)).for_cloud_init.len(), limits::PARTS);
    assert!(refusal(parts(limits::PARTS + 1)).contains("limit of 1000 MIME parts"));

    assert!(refusal(gzip(vec![b' '; 1 << 20]).repeat(65)).contains("limit of 64 MiB"));
}
