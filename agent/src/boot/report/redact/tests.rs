use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn knowing(secret: impl AsRef<[u8]>) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.add(secret.as_ref().into());
    redactor
}

fn cleaned(secret: impl AsRef<[u8]>, text: &str) -> String {
    knowing(secret).clean(text)
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed), next).skip(2).map(|state| (state >> 56) as u8).take(length).collect()
}

fn wrapped(text: &str, width: usize) -> String {
    text.as_bytes().chunks(width).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n")
}

/// What still shows, but for padding.
fn rest(cleaned: &str) -> String {
    cleaned.replace(MASK, "").replace(['\n', '='], "")
}

#[test]
fn lines_values_and_base64_of_a_secret_are_masked() {
    assert_eq!(cleaned("hunter2\n", "+ login hunter2 now"), "+ login [secret] now");
    assert_eq!(cleaned("export TOKEN=\"a1b2 c3d4e5\"\n", "got a1b2 c3d4e5."), "got [secret].");
    assert_eq!(cleaned(r#"{"user":"me","key":"s3cr3t-value"}"#, "me s3cr3t-value"), "me [secret]");
    assert_eq!(cleaned("hunter2\n", "aHVudGVyMgo= aHVudGVyMg=="), "[secret]= [secret]==");
    assert_eq!(cleaned("hunter2", "Basic bWU6aHVudGVyMg=="), "Basic bWU6[secret]==");
    assert_eq!(cleaned(r#"{"auth": "bWU6aHVudGVyMjIy"}"#, "as me, with hunter222"), "as me, with [secret]");
}

#[test]
fn a_long_line_is_masked_whole_and_in_part() {
    let line: String = (0..100).map(|n| format!("{n:02}é")).collect();
    assert_eq!(cleaned(&line, &format!("<{line}>")), "<[secret]>");
    assert_eq!(cleaned(&line, &line[100..200]), MASK);
}

#[test]
fn ordinary_output_stays() {
    let key = "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49\n-----END PRIVATE KEY-----\n";
    assert_eq!(cleaned(key, "no PRIVATE KEY found\n  at 100%\\n"), "no PRIVATE KEY found\n  at 100%\\n");
    let padded = "        password: s3cr3t-value\n".repeat(50);
    assert_eq!(cleaned(padded, "        a pass, a value"), "        a pass, a value");
}

#[test]
fn a_key_is_masked_however_its_lines_are_joined() {
    let body = wrapped(&BASE64_STANDARD.encode(noise(1, 148)), 64);
    let key = format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n");
    let forms = ["\n", "\r\n", " ", "\\n", ""].map(|end| key.replace('\n', end));
    for (stored, printed) in forms.iter().flat_map(|stored| forms.iter().map(move |printed| (stored, printed))) {
        // Joined in two different ways, a short last line has nothing left to be known by.
        let is_plain = |form: &String| form.ends_with('\n');
        let cleaned = cleaned(stored, printed);
        for line in body.lines().filter(|line| line.len() == 64 || is_plain(stored) || is_plain(printed)) {
            assert!(!cleaned.contains(&line[..6]) && !cleaned.contains(&line[line.len() - 6..]), "{stored} {cleaned}");
        }
    }
}

#[test]
fn escapes_hide_nothing() {
    let secret = "p\"a\\s/s 'é😀<";
    for printed in [
        r#"p\"a\\s/s 'é😀<"#,
        r#"p\"a\\s\/s '\u00e9\ud83d\ude00\u003c"#,
        "p%22a%5Cs%2Fs%20%27%C3%A9%F0%9F%98%80%3C",
        "p\"a\x1b[01;31m\\s/s\x1b[m 'é😀<",
    ] {
        assert_eq!(cleaned(secret, &format!("({printed})")), "([secret])");
    }
    assert_eq!(cleaned("it's-mine", r"+ echo 'it'\''s-mine'"), "+ echo '[secret]'");
    assert_eq!(cleaned(r#"{"key": "long\u0026winding"}"#, "long&winding"), MASK);
}

#[test]
fn a_binary_secret_that_is_printed_raw_is_masked() {
    let secret = noise(2, 40).iter().map(|byte| byte | 0x40).collect::<Vec<_>>();
    assert_eq!(cleaned(&secret, &String::from_utf8_lossy(&secret)), MASK);
    assert_eq!(cleaned("a text", "caf\u{FFFD}"), "caf\u{FFFD}");
}

#[test]
fn secrets_past_the_limit_keep_their_ends_and_leave_the_small_ones_whole() {
    let mut redactor = knowing("hunter2");
    for name in ["a", "b"] {
        let file = format!("start-of-{name}\n{}\nend-of-{name}\n", "-".repeat(5 << 20));
        redactor.add(file.into());
    }
    let kept: Vec<_> = redactor.secrets.iter().map(|secret| str::from_utf8(secret.expose()).unwrap()).collect();
    assert!(kept.concat().len() as u64 <= Redactor::SEARCHED_BYTES && kept[0] == "hunter2");
    assert!(kept[1].starts_with("start-of-a") && kept[1].ends_with("end-of-a\n") && kept[2].ends_with("end-of-b\n"));
}

#[test]
fn output_that_repeats_a_repeating_secret_is_masked() {
    assert_eq!(cleaned("ab".repeat(5000), &"ab".repeat(3000)), MASK);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn base64_is_masked_at_any_width_and_offset(seed: u64, length in 4..400usize, width in 60..80usize, skip in 0..3usize) {
        let secret = noise(seed, length);
        let text = wrapped(&BASE64_URL_SAFE.encode([&b"xx"[..skip], &secret].concat()), width);
        prop_assert_eq!(rest(&cleaned(&secret, &text)), &text[..skip]);
    }

    #[test]
    fn a_secret_is_masked_wherever_its_line_is_cut(seed: u64, length in 4..400usize, cut: prop::sample::Index) {
        let secret = hex::encode(noise(seed, length));
        let (redactor, (first, second)) = (knowing(&secret), secret.split_at(cut.index(secret.len())));
        let (mut stream, dots) = (redactor.stream(), ".".repeat(300));
        let all = stream.clean(&format!("{dots}{first}"), true) + &stream.clean(&format!("{second}{dots}"), false);
        prop_assert_eq!(rest(&all), dots.repeat(2));
    }
}
