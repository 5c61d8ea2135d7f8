//! Reads CEL, for `if` and `maxPodsExpression`.

use cel::common::ast::{EntryExpr, Expr};
use cel::parser::{Expression, Parser};

const LONGEST: usize = 500;
/// The library's own limit is more than the main thread's stack holds in a debug build.
const DEEPEST: u16 = 32;
/// All the values that one expression may build.
const MOST_BYTES: usize = 128 << 20;

/// The error is the end of a sentence about the expression.
pub fn parse(expression: &str) -> Result<Expression, String> {
    if expression.len() > LONGEST {
        return Err(format!("is longer than {LONGEST} characters"));
    }
    let parsed = Parser::new().max_recursion_depth(DEEPEST).parse(expression);
    let parsed =
        parsed.map_err(|error| format!("is not CEL: {}", error.to_string().lines().next().unwrap_or_default()))?;
    check_size(&parsed, 0)?;
    Ok(parsed)
}

/// Loops multiply a value's size, and the library has no limit of its own. `longest` is the longest text that it is given.
pub fn check_size(expression: &Expression, longest: usize) -> Result<(), String> {
    let bytes = longest.saturating_add(LONGEST);
    let value = SizeBound { bytes, item_bytes: bytes, items: 0 };
    if SizeBound::of(expression, value, &[]).bytes > MOST_BYTES {
        return Err(format!("could build more than {} MiB of values; use fewer or shorter loops", MOST_BYTES >> 20));
    }
    Ok(())
}

/// The most that a value can take.
#[derive(Clone, Copy, Default)]
struct SizeBound {
    bytes: usize,
    /// Of the largest item in it.
    item_bytes: usize,
    /// Of the longest list or map in it.
    items: usize,
}

impl SizeBound {
    /// `value` is that of any one name or literal, and `bound` has the variables of the loops around it.
    fn of(expression: &Expression, value: Self, bound: &[(&str, Self)]) -> Self {
        let sizes =
            |parts: Vec<&Expression>| Vec::from_iter(parts.into_iter().map(|part| Self::of(part, value, bound)));
        let size = match &expression.expr {
            Expr::Ident(name) => bound.iter().rfind(|(variable, _)| variable == name).map_or(value, |(_, size)| *size),
            Expr::Select(select) => Self::of(&select.operand, value, bound),
            Expr::Call(call) => Self::joined(&sizes(call.target.as_deref().into_iter().chain(&call.args).collect())),
            Expr::List(list) => Self::holding(&sizes(list.elements.iter().collect())),
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                Self::holding(&sizes(parts.collect()))
            }
            Expr::Comprehension(each) => {
                let range = Self::of(&each.iter_range, value, bound);
                let item = Self { bytes: range.item_bytes, ..range };
                let bound = [bound, &[(&*each.iter_var, item), (&*each.accu_var, Self::default())]].concat();
                let step = Self::of(&each.loop_step, value, &bound);
                let bytes = step.bytes.saturating_mul(range.items.max(1)).saturating_add(range.bytes);
                Self { bytes, item_bytes: step.item_bytes.max(range.item_bytes), items: range.items.max(step.items) }
            }
            _ => value,
        };
        Self { bytes: size.bytes.max(size_of::<cel::Value>()), ..size }
    }

    /// No function or operator gives more than its arguments together.
    fn joined(parts: &[Self]) -> Self {
        parts.iter().fold(Self::default(), |sum, part| Self {
            bytes: sum.bytes.saturating_add(part.bytes),
            item_bytes: sum.item_bytes.max(part.item_bytes),
            items: sum.items.saturating_add(part.items),
        })
    }

    fn holding(parts: &[Self]) -> Self {
        Self {
            bytes: Self::joined(parts).bytes,
            item_bytes: parts.iter().map(|part| part.bytes).max().unwrap_or_default(),
            items: parts.iter().map(|part| part.items).fold(parts.len(), usize::max),
        }
    }
}
