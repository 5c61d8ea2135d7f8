//! NodeConfig's `maxPodsExpression`, which is CEL.

use cel::{Context, Value};

use super::expression::parse;

const VARIABLES: [&str; 3] = ["default_enis", "ips_per_eni", "max_pods"];

/// What is wrong with it on every instance type.
pub fn check(expression: &str) -> Result<(), String> {
    let parsed = parse(expression)?;
    match context([3, 10, 29]).resolve(&parsed) {
        Err(cel::ExecutionError::UndeclaredReference(name)) => {
            Err(format!("names `{name}`, and CEL has only its standard functions and {}", VARIABLES.join(", ")))
        }
        _ => Ok(()),
    }
}

/// `values` are those of `VARIABLES`.
pub fn evaluate(expression: &str, values: [u32; 3]) -> Result<u32, String> {
    let number = match context(values).resolve(&parse(expression)?).map_err(|error| format!("failed: {error}"))? {
        Value::Int(number) => Some(number),
        Value::UInt(number) => number.try_into().ok(),
        Value::Float(number) => Some(number as i64),
        Value::String(text) => text.parse().ok(),
        _ => None,
    };
    let pods = number.and_then(|number| i32::try_from(number).ok()).filter(|pods| *pods > 0);
    pods.map(i32::unsigned_abs).ok_or_else(|| format!("does not give a number from 1 to {}", i32::MAX))
}

fn context(values: [u32; 3]) -> Context<'static, 'static> {
    let mut context = Context::default();
    for (name, value) in VARIABLES.into_iter().zip(values) {
        context.add_variable_from_value(name, i64::from(value));
    }
    context
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_are_standard_cel() {
        let pods = |expression: &str| evaluate(expression, [3, 10, 29]).ok();
        let good = [
            ("max_pods / 2", 14),
            ("max_pods > 20 && default_enis % 2 == 1 ? 20 : max_pods", 20),
            ("double(max_pods) * 1.5", 43),
            ("[7, 8][1]", 8),
            ("'12'", 12),
            (
                "((default_enis - 1) * (ips_per_eni - 1)) + 2 > 110 ? 110 : int((((default_enis - 1) * (ips_per_eni - 1)) + 2))",
                20,
            ),
            (&format!("1{}", "+1".repeat(19)), 20),
            ("uint(ips_per_eni)", 10),
        ];
        for (expression, expected) in good {
            assert_eq!(pods(expression), Some(expected), "{expression}");
        }
        let wrong = ["0", "-1", "2147483648", "1 / 0", "true", "pods", "1 +", "max_pods * 1.5", "min(max_pods, 9)"];
        for expression in wrong {
            assert_eq!(pods(expression), None, "{expression}");
        }
    }
}
