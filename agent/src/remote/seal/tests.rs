#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use std::io::{Cursor, SeekFrom};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::chunks::{CHUNK, TAG};
use super::*;

const KEY: [u8; 32] = [9; 32];

fn header() -> Header {
    Header {
        key: "arn:aws:kms:eu-west-1:111122223333:key/1".into(),
        context: [("cluster".into(), "prod".into())].into(),
        wrapped_key: b"wrapped".to_vec(),
    }
}

fn content(size: usize) -> Vec<u8> {
    (0..size).map(|n| (n % 251) as u8).collect()
}

fn sealed(plaintext: &[u8]) -> Vec<u8> {
    let mut sealed = Vec::new();
    seal(&header(), &KEY, plaintext, &mut sealed).unwrap();
    sealed
}

fn repeatable(key: &[u8], name: &str, plaintext: &str) -> Vec<u8> {
    let mut sealed = Vec::new();
    seal_repeatably(&header(), key, name, Cursor::new(plaintext), &mut sealed).unwrap();
    sealed
}

fn opened(sealed: &[u8]) -> Result<Vec<u8>, SealError> {
    let mut plaintext = Vec::new();
    Sealed::read(sealed)?.open(&KEY, &mut plaintext)?;
    Ok(plaintext)
}

#[test]
fn every_size_around_a_chunk_comes_back() {
    for size in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK] {
        let sealed = sealed(&content(size));
        assert!(is_sealed(&sealed));
        assert_eq!(Sealed::read(&sealed[..]).unwrap().header(), &header());
        assert_eq!(opened(&sealed).unwrap(), content(size));
    }
}

#[test]
fn parts_open_in_any_order_and_give_the_stored_bytes_back() {
    for size in [2 * CHUNK, 3 * CHUNK - 1, 3 * CHUNK + 1] {
        let stored = sealed(&content(size));
        let mut body = stored.as_slice();
        let file = Unlocked::new(Preamble::read(&mut body).unwrap(), &KEY).unwrap();
        let (first, second) = body.split_at(CHUNK + TAG);

        let mut end = Vec::new();
        let mut opener = file.part_at(file.first_chunk() + Unlocked::PART_STEP);
        assert_eq!(opener.plaintext_offset(), CHUNK as u64);
        for piece in second.chunks(9_999) {
            opener.open(piece, &mut end).unwrap();
        }
        opener.open_last_chunk(&mut end).unwrap();
        let mut plaintext = Vec::new();
        file.part_at(file.first_chunk()).open(first, &mut plaintext).unwrap();
        plaintext.extend(end);
        assert!(plaintext == content(size), "{size}");

        let mut again = Vec::new();
        file.seal_again(plaintext.as_slice(), &mut again).unwrap();
        assert!(again == stored, "{size}");
    }
}

#[test]
fn any_cut_changed_or_added_byte_is_refused() {
    let sealed = sealed(b"a private key");
    for at in 0..sealed.len() {
        assert!(opened(&sealed[..at]).is_err(), "cut at {at}");
        let mut changed = sealed.clone();
        changed[at] ^= 1;
        assert!(opened(&changed).is_err(), "changed at {at}");
    }
    assert!(opened(&[&sealed[..], b"\n"].concat()).is_err());
}

#[test]
fn chunks_cannot_be_dropped_moved_or_borrowed() {
    let (ours, theirs) = (sealed(&content(2 * CHUNK)), sealed(&content(2 * CHUNK)));
    let start = ours.len() - 2 * (CHUNK + TAG) - TAG;
    let (preamble, body) = ours.split_at(start);
    let chunks: Vec<_> = body.chunks(CHUNK + TAG).collect();
    let borrowed = &theirs[start..start + CHUNK + TAG];
    let open = |parts: &[&[u8]]| opened(&[preamble, &parts.concat()].concat());

    assert!(open(&chunks).is_ok());
    assert!(matches!(open(&chunks[..2]), Err(SealError::Cut)));
    for parts in
        [vec![chunks[1], chunks[0], chunks[2]], vec![chunks[0], chunks[2]], vec![borrowed, chunks[1], chunks[2]]]
    {
        assert!(matches!(open(&parts), Err(SealError::Altered)));
    }
}

#[test]
fn base64_opens_however_it_is_wrapped() {
    let text = BASE64_STANDARD.encode(sealed(&content(CHUNK + 5)));
    let lines: Vec<_> = text.as_bytes().chunks(76).collect();
    for (start, between) in [("", ""), ("\n  ", "\n  "), ("\u{feff}", "\r\n")] {
        let (body, end) = (lines.join(between.as_bytes()), between.as_bytes());
        let file = [start.as_bytes(), &body, end].concat();
        assert!(is_sealed(&file[..PREFIX_LEN]));
        assert_eq!(opened(&file).unwrap(), content(CHUNK + 5));
    }
}

#[test]
fn changed_line_endings_and_newer_versions_are_named() {
    let sealed = sealed(b"x");
    let with = |middle: &[u8]| opened(&[&sealed[..15], middle, &sealed[20..]].concat());
    assert!(with(b"\0\r\n\n\x01").is_ok());
    assert!(matches!(with(b"\0\n\n\x01"), Err(SealError::CopiedAsText)));
    assert!(matches!(with(b"\0\r\n\r\n\x01"), Err(SealError::CopiedAsText)));
    assert!(matches!(with(b"\0\r\n\n\x02"), Err(SealError::Version(2))));
    assert!(matches!(opened(b"plain"), Err(SealError::NotSealed)));
}

#[test]
fn repeatable_sealing_depends_on_key_name_and_content() {
    let first = repeatable(&KEY, "/a", "one");
    assert_eq!(opened(&first).unwrap(), b"one");
    assert_eq!(first, repeatable(&KEY, "/a", "one"));
    let salt = |sealed: &[u8]| Sealed::read(sealed).unwrap().preamble.bytes;
    assert_ne!(salt(&first), salt(&repeatable(&[8; 32], "/a", "one")));
    assert_ne!(salt(&first), salt(&repeatable(&KEY, "/b", "one")));
    assert_ne!(salt(&first), salt(&repeatable(&KEY, "/a", "two")));
}

#[test]
fn a_file_that_changes_between_readings_is_not_sealed() {
    struct Changing(&'static [u8]);
    impl Read for Changing {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }
    impl Seek for Changing {
        fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
            self.0 = b"after";
            Ok(0)
        }
    }
    let result = seal_repeatably(&header(), &KEY, "/a", Changing(b"before"), io::sink());
    assert!(matches!(result, Err(SealError::Changed)));
}
