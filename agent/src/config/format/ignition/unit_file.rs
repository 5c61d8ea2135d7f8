//! Whether a text parses as a systemd unit file, by Ignition's measure.

/// The error names a line of the text, but does not quote it.
pub fn check(text: &str) -> Result<(), String> {
    let mut is_in_section = false;
    let mut is_continued = false;
    for (line, number) in text.lines().zip(1..) {
        let was_continued = std::mem::replace(&mut is_continued, line.ends_with('\\'));
        let line = line.trim();
        if was_continued || line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if line.starts_with('[') {
            is_in_section = true;
            if line.find(']') != Some(line.len() - 1) {
                return Err(format!("its line {number} must be a section name in brackets, and nothing more"));
            }
        } else if is_in_section && !line.contains('=') {
            return Err(format!(
                "its line {number} is not NAME=VALUE; end the line before it with \\ to continue a value"
            ));
        }
    }
    Ok(())
}
