//! Reads CEL, for `if` and `maxPodsExpression`.

use cel::parser::{Expression, Parser};

const LONGEST: usize = 500;
/// The library's own limit is more than the main thread's stack holds in a debug build.
const DEEPEST: u16 = 32;

/// The error is the end of a sentence about the expression.
pub fn parse(expression: &str) -> Result<Expression, String> {
    if expression.len() > LONGEST {
        return Err(format!("is longer than {LONGEST} characters"));
    }
    let parsed = Parser::new().max_recursion_depth(DEEPEST).parse(expression);
    parsed.map_err(|error| format!("is not CEL: {}", error.to_string().lines().next().unwrap_or_default()))
}
