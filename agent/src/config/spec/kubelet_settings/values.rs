//! Numbers as kubelet reads them from text.

use serde_json::Value;

/// Go's form, such as `1h30m`, in seconds.
pub fn duration(text: &str) -> Option<f64> {
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.trim_start_matches('+')),
    };
    if rest == "0" {
        return Some(0.0);
    }
    let mut seconds = 0.0;
    loop {
        let (number, after) = leading_number(rest)?;
        let (unit, after) = after.split_at(after.find(is_in_number).unwrap_or(after.len()));
        let scale = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        seconds += number * scale;
        if after.is_empty() {
            return Some(sign * seconds);
        }
        rest = after;
    }
}

/// Kubernetes's form, such as `500m` or `1Gi`. kubelet takes no negative one.
pub fn quantity(text: &str) -> Option<f64> {
    let (number, suffix) = leading_number(text.trim_start_matches('+'))?;
    let power =
        |suffixes: &[&str]| suffixes.iter().zip(0..).find(|(known, _)| **known == suffix).map(|(_, power)| power);
    let binary = power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024_f64.powi(power));
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|power| 1000_f64.powi(power - 3));
    let exponent = || Some(10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    Some(number * binary.or(decimal).or_else(exponent)?)
}

/// A quantity where a field takes it as text or as a number, and also below zero.
pub fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    match text.strip_prefix('-') {
        Some(size) => Some(-quantity(size)?),
        None => quantity(text),
    }
}

/// The number in a text such as `12.5%`.
pub fn percentage(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.parse().ok()
}

/// The highest number in a list such as `0-3,8`.
pub fn last_cpu(list: &str) -> Option<u32> {
    list.split(',').try_fold(0, |highest, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.parse().ok()?;
        let last: u32 = last.parse().ok()?;
        (first <= last).then_some(last.max(highest))
    })
}

/// A flag's integer, which may be octal, hex or binary.
pub fn integer(text: &str) -> Option<i64> {
    let text = text.to_lowercase().replace('_', "");
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text.as_str()),
    };
    let prefixed = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)].into_iter();
    let mut readings = prefixed.filter_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let (digits, radix) = readings.find(|(digits, _)| !digits.is_empty()).unwrap_or((digits, 10));
    i64::from_str_radix(digits, radix).ok()?.checked_mul(sign)
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.split_at(text.find(|c| !is_in_number(c)).unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_kubelet_reads_them() {
        assert_eq!(["0", "1h30m", "-.5s", "2m0s"].map(duration), [0.0, 5400.0, -0.5, 120.0].map(Some));
        assert_eq!(["", "5", "1d", "1m 3s", "s"].map(duration), [None; 5]);
        assert_eq!(["500m", "1.5Ki", "2M", "1e3", "7"].map(quantity), [0.5, 1536.0, 2e6, 1e3, 7.0].map(Some));
        assert_eq!(["", "1GB", "1gi", "1K", "-1", "1 Gi"].map(quantity), [None; 6]);
        assert_eq!(["0", "8,0-3", "3-1", "0, 1"].map(last_cpu), [Some(0), Some(8), None, None]);
        assert_eq!(["0", "-12", "0x10", "010", "1_000"].map(integer), [0, -12, 16, 8, 1000].map(Some));
        assert_eq!(["", "1.0", "08", "ten"].map(integer), [None; 4]);
    }
}
