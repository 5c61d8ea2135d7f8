//! Finds credentials in bytes that are about to be uploaded, under whatever gzip, base64 and escapes hide them.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use aho_corasick::AhoCorasick;
use base64::Engine;
use flate2::bufread::MultiGzDecoder;

use crate::base::error::{self, Context};
use crate::base::limits::WRAPPINGS;
use crate::config::userdata::{LENIENT_BASE64, is_gzip};

/// A long stream is searched a window at a time, and each repeats the end of the one before.
const WINDOW: u64 = 8 << 20;
const OVERLAP: usize = 64 << 10;
/// All that is unpacked for one search, so that gzip within gzip comes to an end.
const UNPACKED: u64 = 5 << 30;
/// Less base64 than this holds no key, and a shorter line is not wrapped.
const SHORTEST_RUN: usize = 40;
/// How far after a registry's name its login is looked for.
const LOGIN_REACH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Credential {
    PrivateKey,
    AgeKey,
    AwsKey,
    RegistryLogin,
}

/// What announces each, in any letter case.
const MARKERS: [(&str, Credential); 9] = [
    ("-----BEGIN ", Credential::PrivateKey),
    ("AGE-SECRET-KEY-", Credential::AgeKey),
    ("AWS_SECRET_ACCESS_KEY", Credential::AwsKey),
    ("registry.configs", Credential::RegistryLogin),
    ("registry.auths", Credential::RegistryLogin),
    ("registry]", Credential::RegistryLogin),
    ("\"registries\"", Credential::RegistryLogin),
    ("\"auths\"", Credential::RegistryLogin),
    ("[host.", Credential::RegistryLogin),
];

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PrivateKey => "a private key",
            Self::AgeKey => "an age private key",
            Self::AwsKey => "an AWS secret key",
            Self::RegistryLogin => "a registry's password",
        })
    }
}

pub struct Search {
    markers: AhoCorasick,
}

impl Search {
    pub fn new() -> error::Result<Self> {
        let markers = AhoCorasick::builder().ascii_case_insensitive(true).build(MARKERS.map(|(marker, _)| marker));
        Ok(Self { markers: markers.context(|| "cannot search for secrets".into())? })
    }

    pub fn in_bytes(&self, bytes: &[u8]) -> Option<Credential> {
        let mut room = UNPACKED;
        self.in_encoded(bytes, 0, &mut room)
    }

    pub fn in_file(&self, path: &Path) -> io::Result<Option<Credential>> {
        let mut file = BufReader::new(File::open(path)?);
        if is_gzip(file.fill_buf()?) {
            let mut room = UNPACKED;
            return Ok(self.in_gzip(file, 0, &mut room));
        }
        let mut room = u64::MAX;
        self.in_stream(file, 0, &mut room)
    }

    /// Damaged gzip is searched as far as it goes.
    fn in_gzip(&self, gzip: impl BufRead, depth: usize, room: &mut u64) -> Option<Credential> {
        self.in_stream(MultiGzDecoder::new(gzip), depth + 1, room).ok().flatten()
    }

    fn in_stream(&self, mut reader: impl Read, depth: usize, room: &mut u64) -> io::Result<Option<Credential>> {
        let mut window = Vec::new();
        loop {
            let kept = window.len();
            let read = reader.by_ref().take(WINDOW.min(*room)).read_to_end(&mut window);
            *room -= (window.len() - kept) as u64;
            if let Some(found) = self.in_encoded(&window, depth, room) {
                return Ok(Some(found));
            }
            if (read? as u64) < WINDOW {
                return Ok(None);
            }
            window.drain(..window.len().saturating_sub(OVERLAP));
        }
    }

    fn in_encoded(&self, bytes: &[u8], depth: usize, room: &mut u64) -> Option<Credential> {
        if depth > WRAPPINGS {
            return None;
        }
        if is_gzip(bytes) {
            return self.in_gzip(bytes, depth, room);
        }
        if is_der_key(bytes) {
            return Some(Credential::PrivateKey);
        }
        let is_text = !bytes.contains(&0);
        let unescaped = is_text.then(|| unescape_fully(bytes));
        let bytes = unescaped.as_deref().unwrap_or(bytes);
        let marked = self.markers.find_iter(bytes).find_map(|found| {
            let (_, credential) = MARKERS.get(found.pattern().as_usize())?;
            credential_follows(*credential, bytes.get(found.end()..)?, is_text).then_some(*credential)
        });
        marked.or_else(|| {
            let runs = base64_runs(bytes).filter_map(|run| LENIENT_BASE64.decode(run).ok());
            // Many a Go program holds its library's public "TESTING KEY".
            runs.filter(|decoded| is_text || !is_der_key(decoded))
                .find_map(|decoded| self.in_encoded(&decoded, depth + 1, room))
        })
    }
}

/// Programs and their manuals name these markers too, so the credential itself must come next.
fn credential_follows(credential: Credential, rest: &[u8], is_text: bool) -> bool {
    let near = |length: usize| String::from_utf8_lossy(rest.get(..length).unwrap_or(rest));
    let run = |text: &str| text.bytes().take(SHORTEST_RUN).take_while(is_base64).count();
    match credential {
        Credential::PrivateKey => near(200).split_once("-----").is_some_and(|(label, after)| {
            let body = after.trim_start_matches(char::is_whitespace).trim_start_matches("\\n");
            let is_on_the_next_line = is_text && after.trim_start_matches([' ', '\r']).starts_with('\n');
            let is_key = label.contains("PRIVATE KEY") && !label.contains("ENCRYPTED") && body.len() < after.len();
            let shortest = if is_on_the_next_line { 1 } else { SHORTEST_RUN };
            is_key && run(body) >= shortest
        }),
        Credential::AgeKey => run(near(50).trim_start_matches("PQ-")) == SHORTEST_RUN,
        Credential::AwsKey => assigned(&near(100)).is_some_and(|value| run(value) == SHORTEST_RUN),
        Credential::RegistryLogin => is_text && has_login(&near(LOGIN_REACH).to_ascii_lowercase()),
    }
}

/// The value and all after it, if `text` is what follows the name in `name = "value"` or `"name": value`.
fn assigned(text: &str) -> Option<&str> {
    let value = text.trim_start_matches(['"', '\'', ' ']).strip_prefix(['=', ':'])?.trim_start_matches([' ', '[']);
    Some(value.strip_prefix(['"', '\'']).unwrap_or(value))
}

fn has_login(text: &str) -> bool {
    let is_literal = |rest: &str| {
        let Some((before, value)) = assigned(rest).and_then(|value| rest.split_at_checked(rest.len() - value.len()))
        else {
            return false;
        };
        let value = value.split(['"', '\'']).next().unwrap_or_default();
        let is_filled_later = value.contains("{{") || value.contains("${") || value.starts_with(['$', '<']);
        before.ends_with(['"', '\'']) && !value.is_empty() && !is_filled_later && !value.starts_with("enc[aes256_gcm,")
    };
    ["password", "auth", "identitytoken", "authorization"].iter().any(|name| text.split(name).skip(1).any(is_literal))
}

/// PKCS #8, PKCS #1 or SEC 1: a sequence that opens with a version and then the key or its algorithm.
fn is_der_key(bytes: &[u8]) -> bool {
    let ([0x30, 0x82, _, _, fields @ ..] | [0x30, 0x81, _, fields @ ..] | [0x30, 0..=0x80, fields @ ..]) = bytes else {
        return false;
    };
    matches!(fields, [2, 1, 0, 0x30, _, 6, ..] | [2, 1, 0, 2, 0x81 | 0x82, ..] | [2, 1, 1, 4, 0x20 | 0x30 | 0x42, ..])
}

fn is_base64(byte: &u8) -> bool {
    matches!(byte, b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'+' | b'/')
}

/// Each long stretch of base64, with its wrapped lines joined.
fn base64_runs(mut rest: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut run = Vec::new();
        while !rest.is_empty() {
            let (line, after) = rest.split_at(rest.iter().position(|byte| !is_base64(byte)).unwrap_or(rest.len()));
            rest = after.get(1..).unwrap_or_default();
            if run.is_empty() && line.len() < SHORTEST_RUN {
                continue;
            }
            run.extend(line);
            let is_wrapped = line.len() >= SHORTEST_RUN && line.len() % 4 == 0;
            if !is_wrapped || !after.first().is_some_and(u8::is_ascii_whitespace) {
                break;
            }
            rest = after.trim_ascii_start();
        }
        // A single character left over is no whole byte, and would fail the decoding.
        if run.len() % 4 == 1 {
            run.pop();
        }
        (!run.is_empty()).then_some(run)
    })
}

/// A key in JSON, in a `data:` URL, in JSON again, has been escaped three times.
fn unescape_fully(text: &[u8]) -> Vec<u8> {
    let mut text = text.to_vec();
    for _ in 0..WRAPPINGS {
        if !text.contains(&b'\\') && !text.contains(&b'%') {
            break;
        }
        let next: Vec<u8> = percent_encoding::percent_decode(&unescape(&text)).collect();
        let is_done = next.len() == text.len();
        text = next;
        if is_done {
            break;
        }
    }
    text
}

/// The escapes of JSON, YAML and TOML that can stand within a key or before one.
fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    loop {
        let (byte, after) = match rest {
            [] => return text,
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r' | b't', rest @ ..] => (b' ', rest),
            [b'\\', byte @ (b'"' | b'/' | b'\\'), rest @ ..] => (*byte, rest),
            // The two digits are left to percent-decoding.
            [b'\\', b'u', b'0', b'0', rest @ ..] | [b'\\', b'x', rest @ ..] => (b'%', rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        text.push(byte);
        rest = after;
    }
}
