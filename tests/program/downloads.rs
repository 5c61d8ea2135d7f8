//! Large sources, and what web servers do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nodeboot_testkit::{Agent, Aws, Fault, Outcome, Reply, sha256};

use crate::agent;

const MIB: usize = 1 << 20;

/// Bytes in numbered pieces of 1000, so that a piece in the wrong place shows.
fn content(seed: u32, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for (number, piece) in (0_u32..).zip(bytes.chunks_exact_mut(1000)) {
        piece[..4].copy_from_slice(&(number ^ seed).to_le_bytes());
    }
    bytes
}

fn fetch(aws: &Aws, fields: &str) -> (Agent, Outcome) {
    aws.set_user_data(format!("apiVersion: nodeboot/v1\nkind: Node\nfiles: [{{path: /file, {fields}}}]"));
    let agent = agent(aws);
    let outcome = agent.run(&["run"]);
    (agent, outcome)
}

#[track_caller]
fn assert_arrives(aws: &Aws, fields: &str, expected: &[u8]) {
    let (agent, outcome) = fetch(aws, fields);
    outcome.succeeds();
    assert!(agent.root.bytes("/file") == expected, "the file has other content");
}

fn pinned(url: &str, content: &[u8]) -> String {
    format!("source: '{url}', sha256: '{}'", sha256(content))
}

/// The `Range` header of each request, sorted, with `all` for a request that has none.
fn ranges(aws: &Aws, service: &str) -> Vec<String> {
    let requests = aws.requests(service);
    let mut ranges = Vec::from_iter(requests.iter().map(|request| request.header("range").unwrap_or("all").to_owned()));
    ranges.sort();
    ranges
}

#[test]
fn objects_of_up_to_one_part_take_one_request() {
    for size in [0, 1, MIB / 4, MIB / 4 + 1, 8 * MIB] {
        let aws = Aws::start();
        let bytes = content(0, size);
        aws.put_object("s3://b/k", bytes.clone());
        assert_arrives(&aws, &pinned("s3://b/k", &bytes), &bytes);
        assert_eq!(ranges(&aws, "s3"), ["all"], "{size}");
    }
}

#[test]
fn a_large_object_comes_in_ranges_of_one_version_side_by_side() {
    let aws = Aws::start();
    let bytes = content(0, 16 * MIB + 1);
    aws.put_object("s3://b/k", bytes.clone());
    let both_ranges = std::sync::Barrier::new(2);
    aws.intercept(move |request, next| {
        if request.header("if-match").is_some() {
            both_ranges.wait();
        }
        next()
    });
    assert_arrives(&aws, &pinned("s3://b/k", &bytes), &bytes);
    assert_eq!(ranges(&aws, "s3"), ["all", "bytes=16777216-16777216", "bytes=8388608-16777215"]);
}

#[test]
fn a_download_that_breaks_resumes_where_it_broke() {
    let aws = Aws::start();
    let bytes = content(0, 2 * MIB);
    let url = aws.put_file("/big", bytes.clone());
    aws.intercept_first(2, "http", |_, next| next().fault(Fault::CutAfter(600_000)));
    assert_arrives(&aws, &pinned(&url, &bytes), &bytes);
    assert_eq!(ranges(&aws, "http"), ["all", "bytes=1200000-2097151", "bytes=600000-2097151"]);
}

#[test]
fn a_server_that_cannot_resume_is_asked_from_the_start() {
    for claims_ranges in [false, true] {
        let aws = Aws::start();
        let bytes = content(0, 2 * MIB);
        let whole = Reply::new(200, bytes.clone()).header("etag", "\"1\"");
        let whole = if claims_ranges { whole.header("accept-ranges", "bytes") } else { whole };
        aws.intercept_first(usize::MAX, "http", move |_, _| whole.clone());
        aws.intercept_first(1, "http", |_, next| next().fault(Fault::CutAfter(MIB)));
        assert_arrives(&aws, &pinned(&format!("{}/big", aws.url()), &bytes), &bytes);
    }
}

#[test]
fn an_object_that_is_replaced_midway_is_never_mixed() {
    let aws = Arc::new(Aws::start());
    let new = content(7, 9 * MIB);
    aws.put_object("s3://b/k", content(0, 20 * MIB));
    let store = Arc::downgrade(&aws);
    let replacement = new.clone();
    let is_replaced = AtomicBool::new(false);
    aws.intercept(move |request, next| {
        if request.header("range").is_some() && !is_replaced.swap(true, SeqCst) {
            store.upgrade().unwrap().put_object("s3://b/k", replacement.clone());
        }
        next()
    });
    assert_arrives(&aws, "source: 's3://b/k'", &new);
}

#[test]
fn a_large_object_with_a_wrong_hash_leaves_nothing() {
    let aws = Aws::start();
    aws.put_object("s3://b/k", content(0, 9 * MIB));
    let (agent, outcome) = fetch(&aws, &pinned("s3://b/k", b"other"));
    outcome.exits(1).says("s3://b/k does not match its sha256").says(&sha256(content(0, 9 * MIB)));
    assert!(agent.root.files().iter().all(|path| agent.root.bytes(path).len() < MIB));
}

#[test]
fn redirects_are_followed_without_the_documents_headers() {
    let aws = Aws::start();
    aws.put_file("/there", "moved");
    aws.intercept_first(1, "http", |_, _| Reply::new(302, "").header("location", "there"));
    let source = pinned(&format!("{}/here", aws.url()), b"moved");
    assert_arrives(&aws, &format!("{source}, headers: {{X-Token: hush}}"), b"moved");
    let sent = Vec::from_iter(aws.requests("http").iter().map(|request| request.header("x-token").is_some()));
    assert_eq!(sent, [true, false]);
}

#[test]
fn a_circle_of_redirects_ends_and_the_urls_secrets_stay_hidden() {
    let aws = Aws::start();
    aws.intercept_first(usize::MAX, "http", |_, _| Reply::new(307, "").header("location", "/again"));
    let url = format!("http://me:hush@{}/start?signature=hush", aws.address());
    fetch(&aws, &pinned(&url, b"")).1.exits(1).says("redirects more than 10 times").never_shows("hush");
    assert_eq!(aws.requests("http")[0].header("authorization"), Some("Basic bWU6aHVzaA=="));
}

#[test]
fn a_part_that_may_be_of_other_content_starts_the_download_again() {
    let old = content(0, 2 * MIB);
    let new = content(7, 2 * MIB);
    let rest = format!("bytes {MIB}-{}", 2 * MIB - 1);
    for (etag, total) in [(None, 2 * MIB), (Some("W/\"2\""), 2 * MIB), (Some("\"1\""), 3 * MIB)] {
        let aws = Aws::start();
        aws.put_object("s3://b/k", new.clone());
        let mut part = Reply::new(206, &new[MIB..]).header("content-range", format!("{rest}/{total}"));
        if let Some(etag) = etag {
            part = part.header("etag", etag);
        }
        let first = Reply::new(200, old.clone()).header("etag", "\"1\"").fault(Fault::CutAfter(MIB));
        aws.intercept_first(1, "s3", move |_, _| part.clone());
        aws.intercept_first(1, "s3", move |_, _| first.clone());
        assert_arrives(&aws, "source: 's3://b/k'", &new);
    }
}

#[test]
fn a_part_is_taken_for_the_whole_only_if_the_document_asks_for_it() {
    let aws = Aws::start();
    let bytes = content(0, MIB);
    aws.put_object("s3://b/k", bytes.clone());
    aws.intercept_first(1, "s3", |_, _| Reply::new(206, [0; 100]).header("content-range", "bytes 0-99/1048576"));
    assert_arrives(&aws, "source: 's3://b/k'", &bytes);
    let source = pinned(&aws.put_file("/big", bytes.clone()), &bytes[1000..1100]);
    assert_arrives(&aws, &format!("{source}, headers: {{Range: bytes=1000-1099}}"), &bytes[1000..1100]);
}

#[test]
fn a_body_with_no_length_that_fails_its_check_is_fetched_again() {
    let cut_once = |aws: &Aws| {
        aws.intercept_first(2, "http", |_, next| next().header("connection", "close"));
        aws.intercept_first(1, "http", |_, next| next().fault(Fault::CutAfter(30)));
    };
    for size in [1000, MIB] {
        let aws = Aws::start();
        let bytes = content(0, size);
        cut_once(&aws);
        assert_arrives(&aws, &pinned(&aws.put_file("/file", bytes.clone()), &bytes), &bytes);
    }
    let aws = Aws::start();
    let text = format!("{}files: [{{path: /file, content: whole}}]", crate::HEADER);
    let source = pinned(&aws.put_file("/text", &*text), text.as_bytes());
    let include = format!("{}include: [{{{}}}]", crate::HEADER, source);
    let packed = aws.put_file("/packed", nodeboot_testkit::gzip(&text));
    let file = serde_json::json!({"path": "/file", "contents": {"source": packed, "compression": "gzip"}});
    let ignition = serde_json::json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}});
    for (user_data, expected) in [(include, "whole"), (ignition.to_string(), &text)] {
        cut_once(&aws);
        aws.set_user_data(user_data);
        let agent = agent(&aws);
        agent.run(&["run"]).succeeds().says("may be cut short");
        assert_eq!(agent.root.read("/file"), expected);
    }
}

#[test]
fn a_transfer_that_is_cut_again_and_again_keeps_its_pauses_short() {
    let aws = Aws::start();
    let bytes = content(0, MIB);
    aws.put_object("s3://b/k", bytes.clone());
    let document = format!("{}#{}\nfiles: [{{path: /file, source: k}}]", crate::HEADER, "-".repeat(MIB / 2));
    aws.put_object("s3://b/node", document);
    aws.intercept_first(usize::MAX, "s3", |_, next| next().fault(Fault::CutAfter(100_000)));
    let agent = agent(&aws);
    let log = crate::boot(&aws, &agent, "include: [{source: 's3://b/node'}]").succeeds().stderr;
    let pause_in_ms = |line: &str| line.split_once("trying again in ")?.1.strip_suffix("ms")?.parse().ok();
    let pauses: Vec<u32> = log.lines().filter_map(pause_in_ms).collect();
    assert!(pauses.len() >= 15 && pauses.iter().all(|pause| *pause <= 100), "{pauses:?}");
    assert!(agent.root.bytes("/file") == bytes);
}
