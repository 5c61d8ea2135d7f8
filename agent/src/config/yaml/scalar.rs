//! What an unquoted scalar stands for. These are YAML 1.1's rules, as Kubernetes reads them.

use serde_json::Number;

pub fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let (radix, whole) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?)))
        .unwrap_or((10, &digits));
    let negative = text.starts_with('-');
    match u64::from_str_radix(whole, radix) {
        Ok(whole) if negative => 0i64.checked_sub_unsigned(whole).map(Number::from),
        Ok(whole) => Some(whole.into()),
        Err(_) => {
            let magnitude: f64 = digits.parse().ok()?;
            Number::from_f64(if negative { -magnitude } else { magnitude })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_follow_yaml_1_1() {
        let shown = |text| number(text).map(|n| n.to_string());
        for (text, expected) in [("0", "0"), ("0644", "420"), ("0x1F", "31"), ("-1_000", "-1000"), ("0.5", "0.5")] {
            assert_eq!(shown(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["100Mi", "10.0.0.1", "5m", "-", ".", "inf", "10%", "1e999"] {
            assert_eq!(shown(text), None, "{text}");
        }
    }
}
