//! Data URLs, as strictly as Ignition takes them. A browser's rules would let through what it refuses.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::percent_decode_str;

use crate::config::spec::Opaque;
use crate::config::yaml;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
const TYPES: [&str; 7] = ["text", "image", "audio", "video", "application", "message", "multipart"];

/// `rest` is what follows `data:`.
pub fn decode(rest: &str) -> Result<Opaque, String> {
    let wrong = |cause: &str| match yaml::first_placeholder(rest) {
        Some(found) => yaml::unfilled(&Default::default(), found).message,
        None => format!("this is not a valid data URL: {cause}"),
    };
    let (header, payload) = rest.split_once(',').ok_or_else(|| wrong("a comma must come before the data"))?;
    let media = header.strip_suffix(";base64");
    if !is_media_type(media.unwrap_or(header)) {
        return Err(wrong("start it with `data:,` or `data:;base64,`, or name a media type such as text/plain"));
    }
    if media.is_some() {
        let decoded = BASE64.decode(payload).map(Opaque::new);
        return decoded.map_err(|_| wrong("write standard base64, with padding and without line breaks"));
    }
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"#{}<>\"[]^|\\`".contains(&byte);
    let is_escape = |after: &str| after.get(..2).is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
    let is_encoded = payload.bytes().all(is_plain) && payload.split('%').skip(1).all(is_escape);
    if !is_encoded {
        return Err(wrong("percent-encode spaces, line breaks, %, #, quotes, brackets and all that is not ASCII"));
    }
    Ok(Opaque::new(std::borrow::Cow::from(percent_decode_str(payload))))
}

fn is_media_type(text: &str) -> bool {
    let is_token = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic() && !b"()<>@,;:\\\"/[]?=".contains(&byte))
    };
    let is_type = |(main, sub): (&str, &str)| {
        (TYPES.contains(&main) || main.starts_with(['x', 'X']) && main.contains('-')) && is_token(sub)
    };
    let is_parameter = |(name, value): (&str, &str)| is_token(name) && (is_token(value) || value.starts_with('"'));
    let mut parts = text.split(';');
    parts.next().is_some_and(|first| first.is_empty() || first.split_once('/').is_some_and(is_type))
        && parts.all(|part| part.split_once('=').is_some_and(is_parameter))
}
