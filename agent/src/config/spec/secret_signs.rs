//! How a secret is told where nobody has marked it: by its name, or by its contents.

use super::marks::has_mark;

const PRIVATE_KEY: &[u8] = b"PRIVATE KEY-----";

/// The one rule for the name of a variable or a setting. One that ends in `_FILE` or `_ARN` only says where the secret is.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_named_so = ["SECRET", "TOKEN", "PASSW", "CREDENTIAL", "_KEY"].iter().any(|word| name.contains(word))
        || name
            .split(['_', '.', '-'])
            .any(|word| ["AUTH", "AUTHORIZATION", "APIKEY", "PASS", "PASSPHRASE"].contains(&word))
        || name.ends_with("KEY")
        || name.ends_with("_PWD");
    is_named_so && !["_FILE", "_PATH", "_ARN", "_NAME", "_ID"].iter().any(|end| name.ends_with(end))
}

/// Whether a variable is a secret: by its name, or because its value has a secret var or a URL with a password.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name) || has_mark(value) || password_in(value).is_some()
}

/// The password in a URL. A proxy's URL may lack its scheme.
pub fn password_in(url: &str) -> Option<&str> {
    let (login, _) = url.rsplit_once('@')?;
    let (user, password) = login.rsplit("://").next()?.split_once(':')?;
    // An image's name has a tag before its `@`, and a digest after it.
    (!user.contains('/') && !url.contains("@sha256:")).then_some(password)
}

/// Whether a document may hold a private key, under the escapes of whatever format it has.
pub fn has_private_key(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, PRIVATE_KEY).is_some()
}

/// Whether a file holds a private key in PEM. A script or a manual that only names the label does not.
pub fn is_private_key(bytes: &[u8]) -> bool {
    let is_followed_by_a_key = |at: usize| {
        let rest = bytes.get(at + PRIVATE_KEY.len()..).unwrap_or_default();
        // In JSON, the line break is an escape.
        let body = rest.strip_prefix(b"\\n").unwrap_or(rest.trim_ascii_start());
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
        let has_body = body.get(..16).is_some_and(|start| start.iter().all(is_base64));
        body.len() < rest.len() && (has_body || body.starts_with(b"Proc-Type:"))
    };
    !bytes.contains(&0) && memchr::memmem::find_iter(bytes, PRIVATE_KEY).any(is_followed_by_a_key)
}

/// Whether containerd's settings, as the TOML library writes them, have a registry's login that no secret var gives.
pub fn has_registry_login(toml: &str) -> bool {
    let is_login = |(name, value): (&str, &str)| {
        let value = value.trim_start_matches('[');
        let is_text = value.starts_with(['"', '\'']) && value.len() > 2;
        let is_filled_later = value.contains("{{") || value.contains(r"\u0000");
        ["password", "auth", "identitytoken", "authorization"].contains(&&*name.trim().to_lowercase())
            && is_text
            && !is_filled_later
    };
    toml.contains("registry") && toml.lines().filter_map(|line| line.split_once(" = ")).any(is_login)
}

/// Whether the value of a document's field, or all that stands below it, may be a secret.
pub fn is_secret_field(name: &str) -> bool {
    // A document's own `key` only names one.
    name == "headers" || (name != "key" && is_secret_name(name))
}
