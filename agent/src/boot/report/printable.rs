//! Text from another program or node, made safe to show.

/// Without escape sequences and control characters, but for tabs and line ends.
pub fn printable(text: &str) -> String {
    // A line at a time, so that a sequence that is never closed swallows no more.
    let lines = text.split('\n').map(|line| {
        let plain = anstream::adapter::strip_str(line.trim_end_matches('\r')).to_string();
        plain.replace(|c: char| c.is_control() && c != '\t', " ")
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_left() {
        assert_eq!(printable("\x1b[2J\x1b[31mré\x1b]0;title\x07d\tx\r\n\x1b]8;\n1\r2\u{9b}3\x08"), "réd\tx\n\n1 2 3");
    }
}
