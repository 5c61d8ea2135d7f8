//! Which of another program's lines go into an error.

use std::collections::VecDeque;
use std::fmt;

const LINES: usize = 15;
/// How many of `LINES` are taken from the first fatal line on. The rest are the last ones, in case the program went on.
const FROM_FATAL: usize = 10;
const LINE_CHARACTERS: usize = 600;

/// The last lines. After a crash those are the end of a stack trace, so then it starts at the line with the cause.
#[derive(Default)]
pub struct Quote {
    from_fatal: Vec<String>,
    last: VecDeque<String>,
    has_gap: bool,
}

impl Quote {
    pub fn push(&mut self, line: &str) {
        let line: String = line.chars().take(LINE_CHARACTERS).collect();
        if self.from_fatal.is_empty() && is_fatal(&line) {
            *self = Self { from_fatal: vec![line], ..Self::default() };
        } else if (1..FROM_FATAL).contains(&self.from_fatal.len()) {
            self.from_fatal.push(line);
        } else {
            self.last.push_back(line);
            if self.from_fatal.len() + self.last.len() > LINES {
                self.last.pop_front();
                self.has_gap = !self.from_fatal.is_empty();
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.from_fatal.is_empty() && self.last.is_empty()
    }
}

/// Each line indented, after a line break.
impl fmt::Display for Quote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.from_fatal.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        if self.has_gap {
            f.write_str("\n  …")?;
        }
        self.last.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// Whether the line tells of a crash, in the words of Go's runtime, klog, logrus, zap or Rust.
pub fn is_fatal(line: &str) -> bool {
    const STARTS: [&str; 4] = ["panic:", "fatal error:", "fatal:", "sigsegv:"];
    const MARKS: [&str; 6] =
        ["level=fatal", "level=panic", r#""level":"fatal""#, r#""level":"panic""#, "observed a panic", "panicked at"];
    let line = line.trim_start().to_ascii_lowercase();
    let first_word = line.split(' ').next().unwrap_or_default();
    let is_klog = first_word.strip_prefix('f').is_some_and(|day| day.len() == 4 && day.parse::<u16>().is_ok());
    is_klog || STARTS.iter().any(|start| line.starts_with(start)) || MARKS.iter().any(|mark| line.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(before: &[&str]) -> Vec<String> {
        let mut quote = Quote::default();
        before.iter().for_each(|line| quote.push(line));
        (1..=100).for_each(|number| quote.push(&number.to_string()));
        quote.to_string().split("\n  ").skip(1).map(String::from).collect()
    }

    #[test]
    fn a_quote_starts_at_the_first_fatal_line_and_keeps_the_end() {
        for fatal in ["panic: nil map", "F0102 03:04:05.6 1 a.go:7] no", r#"time="now" level=fatal msg=no"#] {
            let lines = quoted(&["starting", fatal, "panic: again"]);
            assert_eq!([&lines[0], &lines[2], &lines[10], &lines[11], &lines[15]], [fatal, "1", "…", "96", "100"]);
        }
    }

    #[test]
    fn without_one_it_has_the_last_lines() {
        let lines = quoted(&["I0102 03:04:05.6 1 a.go:7] kernel/panic is 10", "Failed"]);
        assert_eq!(lines, Vec::from_iter((86..=100).map(|number| number.to_string())));
    }
}
