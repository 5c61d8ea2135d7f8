//! How a secret is told where nobody has marked it: by its name, or by its contents.

const PRIVATE_KEY: &[u8] = b"PRIVATE KEY-----";

/// The one rule for the name of a variable or a setting. One that ends in `_FILE` or `_ARN` only says where the secret is.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_named_so = ["SECRET", "TOKEN", "PASSW", "CREDENTIAL", "_KEY"].iter().any(|word| name.contains(word))
        || name.split(['_', '.', '-']).any(|word| ["AUTH", "AUTHORIZATION", "APIKEY"].contains(&word));
    is_named_so && !["_FILE", "_PATH", "_ARN", "_NAME", "_ID"].iter().any(|end| name.ends_with(end))
}

pub fn has_private_key(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, PRIVATE_KEY).is_some()
}
