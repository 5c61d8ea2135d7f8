//! Large sources, and what web servers do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nodeboot_testkit::{Agent, Aws, Fault, Outcome, Reply, sha256};

use crate::agent;

const MIB: usize = 1 << 20;

/// No two of its pieces are alike, so one in the wrong place shows.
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
fn arrives(aws: &Aws, fields: &str, expected: &[u8]) {
    let (agent, outcome) = fetch(aws, fields);
    outcome.succeeds();
    assert!(agent.root.bytes("/file") == expected, "the file has other content");
}

fn pinned(url: &str, content: &[u8]) -> String {
    format!("source: '{url}', sha256: '{}'", sha256(content))
}

fn ranges(aws: &Aws, service: &str) -> Vec<String> {
    let mut all = Vec::from_iter(aws.requests(service).iter().map(|r| r.header("range").unwrap_or("all").to_owned()));
    all.sort();
    all
}

#[test]
fn objects_of_up_to_one_part_take_one_request() {
    for size in [0, 1, MIB / 4, MIB / 4 + 1, 8 * MIB] {
        let (aws, bytes) = (Aws::start(), content(0, size));
        aws.put_object("s3://b/k", bytes.clone());
        arrives(&aws, &pinned("s3://b/k", &bytes), &bytes);
        assert_eq!(ranges(&aws, "s3"), ["all"], "{size}");
    }
}

#[test]
fn a_large_object_comes_in_ranges_of_one_version_side_by_side() {
    let (aws, bytes) = (Aws::start(), content(0, 16 * MIB + 1));
    aws.put_object("s3://b/k", bytes.clone());
    let both = std::sync::Barrier::new(2);
    aws.intercept(move |request, next| {
        if request.header("if-match").is_some() {
            both.wait();
        }
        next()
    });
    arrives(&aws, &pinned("s3://b/k", &bytes), &bytes);
    assert_eq!(ranges(&aws, "s3"), ["all", "bytes=16777216-16777216", "bytes=8388608-16777215"]);
}

#[test]
fn a_download_that_breaks_resumes_where_it_broke() {
    let (aws, bytes) = (Aws::start(), content(0, 2 * MIB));
    let url = aws.put_file("/big", bytes.clone());
    aws.intercept_first(2, "http", |_, next| next().fault(Fault::CutAfter(600_000)));
    arrives(&aws, &pinned(&url, &bytes), &bytes);
    assert_eq!(ranges(&aws, "http"), ["all", "bytes=1200000-2097151", "bytes=600000-2097151"]);
}

#[test]
fn a_server_that_cannot_resume_is_asked_from_the_start() {
    for claims_ranges in [false, true] {
        let (aws, bytes) = (Aws::start(), content(0, 2 * MIB));
        let whole = Reply::new(200, bytes.clone()).header("etag", "\"1\"");
        let whole = if claims_ranges { whole.header("accept-ranges", "bytes") } else { whole };
        aws.intercept_first(usize::MAX, "http", move |_, _| whole.clone());
        aws.intercept_first(1, "http", |_, next| next().fault(Fault::CutAfter(MIB)));
        arrives(&aws, &pinned(&format!("{}/big", aws.url()), &bytes), &bytes);
    }
}

#[test]
fn an_object_that_is_replaced_midway_is_never_mixed() {
    let (aws, new) = (Arc::new(Aws::start()), content(7, 9 * MIB));
    aws.put_object("s3://b/k", content(0, 20 * MIB));
    let (store, replacement, is_replaced) = (Arc::downgrade(&aws), new.clone(), AtomicBool::new(false));
    aws.intercept(move |request, next| {
        if request.header("range").is_some() && !is_replaced.swap(true, SeqCst) {
            store.upgrade().unwrap().put_object("s3://b/k", replacement.clone());
        }
        next()
    });
    arrives(&aws, "source: 's3://b/k'", &new);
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
    arrives(&aws, &format!("{source}, headers: {{X-Token: hush}}"), b"moved");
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
