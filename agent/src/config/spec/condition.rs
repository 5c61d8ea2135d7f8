//! `if`: CEL over `instance` and `vars`.
//!
//! It is checked before it is run. CEL itself would let a slip pass wherever `&&` or `||` cuts it off, and
//! calls values of different types unequal, so that an entry would be dropped without a word.

use std::collections::HashMap;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, Value};

use super::expression::{check_size, parse};
use super::facts::{Fact, FactSource};
use super::placeholder::{FactOrVar, absent};
use super::vars::Scope;
use crate::base::error::{Error, Result};
use crate::base::problem::{Place, suggest};

const FUNCTIONS: [&str; 9] = ["startsWith", "endsWith", "contains", "size", "int", "uint", "double", "string", "bool"];
/// `exists`, `map` and the like multiply the work, and can double a text at each step.
const MOST_LOOPS: usize = 3;
/// A fact, the values that other tools give it and that it never has, and those to write instead.
const MISTAKEN_VALUES: [(Fact, [&str; 2], &str); 2] =
    [(Fact::Arch, ["amd64", "aarch64"], "x86_64 or arm64"), (Fact::GoArch, ["x86_64", "aarch64"], "amd64 or arm64")];

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    pub place: Place,
    expression: IdedExpr,
    references: UsedNames,
}

/// What an expression names, so that nothing else is asked for.
#[derive(Debug, Default)]
struct UsedNames {
    used: Vec<FactOrVar>,
    /// Those that it asks about, with `has` or `in`, and that therefore need not exist.
    optional: Vec<FactOrVar>,
    loop_variables: Vec<String>,
    loops: usize,
}

impl Condition {
    pub fn new(text: &str, place: &Place) -> Result<Self, String> {
        if text.contains("{{") {
            return Err("`if` takes no braces; write it as instance.arch == \"arm64\"".into());
        }
        let mut references = UsedNames::default();
        let about_if = |why: String| format!("`if` {why}");
        let expression = parse(text).map_err(about_if)?;
        references.visit(&expression).map_err(about_if)?;
        if let Some(kind @ ("text" | "a number")) = kind_of(&expression.expr) {
            return Err(format!("`if` is {kind}, not true or false; compare it, as in vars.gpu == \"true\""));
        }
        Ok(Self { text: text.into(), place: place.clone(), expression, references })
    }

    pub fn vars(&self) -> impl Iterator<Item = &str> {
        self.references.all().filter_map(FactOrVar::var)
    }

    pub fn names_a_fact(&self) -> bool {
        self.references.all().any(|name| name.var().is_none())
    }

    /// Whether it can tell that a var is missing, so that its entry may use one that is.
    pub fn asks_for_a_var(&self) -> bool {
        self.references.optional.iter().any(|name| name.var().is_some())
    }

    pub fn check(&self, scope: &Scope<'_>) -> Result<(), String> {
        let required = self.references.used.iter().filter(|name| !self.references.optional.contains(name));
        let secrets =
            self.references.used.iter().filter_map(FactOrVar::var).filter(|name| scope.vars.secret(name).is_some());
        required.filter_map(FactOrVar::var).chain(secrets).try_for_each(|name| scope.var(name).map(drop))
    }

    pub fn holds(&self, scope: &Scope<'_>) -> Result<bool> {
        let wrong = |message: String| Error::config(&self.place, message);
        self.check(scope).map_err(wrong)?;
        let longest = self.vars().filter_map(|name| scope.vars.get(name)).map(str::len).max().unwrap_or_default();
        check_size(&self.expression, longest).map_err(|why| wrong(format!("`if` {why}")))?;
        let mut instance = HashMap::new();
        let mut tags = HashMap::new();
        let mut vars = HashMap::new();
        let mut absent_fact = None;
        // Set by a var that may yet come, or by a tag's value that is only typical. A failure then proves nothing.
        let mut is_guess = false;
        for name in self.references.all() {
            match name {
                FactOrVar::Var(name) => match scope.vars.get(name).or(scope.vars.secret(name).map(|_| "")) {
                    Some(value) => {
                        vars.insert(name.clone(), Value::from(value));
                    }
                    None => is_guess |= scope.is_partial,
                },
                FactOrVar::Fact(fact) => match (scope.fact(fact)?, fact) {
                    (None, _) => absent_fact = Some(fact),
                    (Some(value), Fact::Tag(name)) => {
                        is_guess |= scope.facts.is_typical();
                        tags.insert(name.clone(), Value::from(value));
                    }
                    (Some(value), _) => {
                        let number = if fact.is_number() { value.parse::<i64>().ok() } else { None };
                        let name = fact.to_string().replace("instance.", "");
                        instance.insert(name, number.map_or(Value::from(value), Value::Int));
                    }
                },
            }
        }
        instance.insert("tags".into(), tags.into());
        let mut context = Context::default();
        context.add_variable_from_value("instance", instance);
        context.add_variable_from_value("vars", vars);
        match (context.resolve(&self.expression), absent_fact) {
            (Ok(Value::Bool(holds)), _) => Ok(holds),
            (Ok(_), _) => Err(wrong("`if` gives neither true nor false; make it a comparison".into())),
            (Err(_), _) if is_guess => Ok(false),
            (Err(cel::ExecutionError::NoSuchKey(_)), Some(fact)) => {
                Err(wrong(format!("{}; if it is optional, ask has({fact}) first", absent(fact))))
            }
            (Err(error), _) => {
                Err(wrong(format!("`if` failed: {error}; vars and tags are text, which int() converts")))
            }
        }
    }
}

impl UsedNames {
    fn all(&self) -> impl Iterator<Item = &FactOrVar> {
        self.used.iter().chain(&self.optional)
    }

    fn starts_with_loop_variable(&self, dotted_name: &str) -> bool {
        let first = dotted_name.split('.').next();
        self.loop_variables.iter().any(|variable| Some(variable.as_str()) == first)
    }

    /// The error is the end of a sentence about the expression.
    fn visit(&mut self, expression: &IdedExpr) -> Result<(), String> {
        if let Some(name) = asked_about(&expression.expr) {
            self.optional.push(reference(&name)?);
            return Ok(());
        }
        match (&expression.expr, dotted(&expression.expr)) {
            (_, Some(name)) if self.starts_with_loop_variable(&name) => Ok(()),
            (_, Some(name)) => {
                self.used.push(reference(&name)?);
                Ok(())
            }
            (Expr::Call(call), _) => {
                check_call(call)?;
                call.target.as_deref().into_iter().chain(&call.args).try_for_each(|part| self.visit(part))
            }
            (Expr::Select(select), _) => self.visit(&select.operand),
            (Expr::List(list), _) => list.elements.iter().try_for_each(|item| self.visit(item)),
            (Expr::Map(map), _) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => self.visit(&entry.key).and_then(|()| self.visit(&entry.value)),
                EntryExpr::StructField(field) => self.visit(&field.value),
            }),
            (Expr::Comprehension(_), _) if self.loops == MOST_LOOPS => {
                Err(format!("has more than {MOST_LOOPS} loops; simplify it"))
            }
            (Expr::Comprehension(each), _) => {
                self.loops += 1;
                self.loop_variables.extend([each.iter_var.clone(), each.accu_var.clone()]);
                [&each.iter_range, &each.loop_step].into_iter().try_for_each(|part| self.visit(part))
            }
            _ => Ok(()),
        }
    }
}

fn reference(name: &str) -> Result<FactOrVar, String> {
    match name.split_once('.') {
        Some(("instance" | "vars", rest)) if rest != "tags" || name.starts_with("vars") => {
            name.parse().map_err(|why| format!("has an {why}"))
        }
        _ => Err(format!("names `{name}`; name one value, such as instance.arch or vars.env, and put text in quotes")),
    }
}

/// The name `a.b`, whether it was written so or as `a["b"]`.
fn dotted(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => Some(format!("{}.{}", dotted(&select.operand.expr)?, select.field)),
        _ => operands(expression, operators::INDEX).and_then(|(map, key)| member(map, key)),
    }
}

/// The fact or var whose presence is tested, as in `has(a.b)` or `"b" in a`.
fn asked_about(expression: &Expr) -> Option<String> {
    let name = match expression {
        Expr::Select(select) if select.test => format!("{}.{}", dotted(&select.operand.expr)?, select.field),
        _ => operands(expression, operators::IN).and_then(|(key, map)| member(map, key))?,
    };
    (name.starts_with("instance.") || name.starts_with("vars.")).then_some(name)
}

fn operands<'a>(expression: &'a Expr, operator: &str) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::Call(CallExpr { func_name, args, .. }) = expression else { return None };
    let [left, right] = args.as_slice() else { return None };
    (func_name == operator).then_some((&left.expr, &right.expr))
}

fn member(map: &Expr, key: &Expr) -> Option<String> {
    Some(format!("{}.{}", dotted(map)?, text_of(key)?))
}

fn text_of(expression: &Expr) -> Option<&str> {
    let Expr::Literal(LiteralValue::String(text)) = expression else { return None };
    Some(text.inner())
}

fn kind_of(expression: &Expr) -> Option<&'static str> {
    Some(match expression {
        Expr::Literal(LiteralValue::String(_)) => "text",
        Expr::Literal(LiteralValue::Boolean(_)) => "a boolean",
        Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_)) => "a number",
        Expr::Call(call) if call.func_name != operators::INDEX => match call.func_name.as_str() {
            "int" | "uint" | "double" | "size" => "a number",
            operators::SUBSTRACT | operators::MULTIPLY | operators::DIVIDE | operators::MODULO | operators::NEGATE => {
                "a number"
            }
            "string" => "text",
            operators::ADD => call.args.iter().find_map(|part| kind_of(&part.expr))?,
            operators::CONDITIONAL => {
                let [_, one, other] = call.args.as_slice() else { return None };
                kind_of(&one.expr).filter(|kind| Some(*kind) == kind_of(&other.expr))?
            }
            _ => "a boolean",
        },
        _ => match dotted(expression)?.parse().ok()? {
            FactOrVar::Fact(fact) if fact.is_number() => "a number",
            _ => "text",
        },
    })
}

fn check_call(CallExpr { func_name: name, args, .. }: &CallExpr) -> Result<(), String> {
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && !FUNCTIONS.contains(&name.as_str()) {
        return Err(format!("has the unknown function `{name}`; {}", suggest(name, &FUNCTIONS)));
    }
    let [left, right] = args.as_slice() else { return Ok(()) };
    match (name.as_str(), &right.expr) {
        (operators::IN, Expr::List(list)) => list.elements.iter().try_for_each(|item| compare(&left.expr, &item.expr)),
        (operators::EQUALS | operators::NOT_EQUALS, _)
        | (operators::LESS | operators::LESS_EQUALS | operators::GREATER | operators::GREATER_EQUALS, _) => {
            compare(&left.expr, &right.expr).and_then(|()| compare(&right.expr, &left.expr))
        }
        _ => Ok(()),
    }
}

fn compare(left: &Expr, right: &Expr) -> Result<(), String> {
    if let (Some(one), Some(other)) = (kind_of(left), kind_of(right))
        && one != other
    {
        return Err(format!("compares {one} with {other}; a var is text, so write vars.n == \"2\" or int(vars.n) > 2"));
    }
    let Some((name, text)) = dotted(left).zip(text_of(right)) else { return Ok(()) };
    match MISTAKEN_VALUES.iter().find(|(fact, others, _)| fact.to_string() == name && others.contains(&text)) {
        Some((_, _, real_values)) => {
            Err(format!("compares {name} with {text}, which it never is; write {real_values}"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::spec::{InstanceFacts, Var};

    fn holds(text: &str) -> Result<bool, String> {
        let facts = r#"{"arch": "x86_64", "type": "g5.xlarge", "vcpus": 4, "tags": {"eks:group": "a", "n": "3"}}"#;
        let facts: InstanceFacts = serde_json::from_str(facts).unwrap();
        let vars = [("env", "prod"), ("n", "10"), ("a-b", "c")];
        let vars = vars.into_iter().map(|(name, text)| (name.into(), Var::Text(text.into()))).collect();
        let scope = Scope::new(&facts, &vars);
        Condition::new(text, &Place::default())?.holds(&scope).map_err(|error| error.to_string())
    }

    #[test]
    fn conditions_see_facts_and_vars() {
        for text in [
            "true",
            r#"instance.arch == "x86_64" && instance.goarch == 'amd64'"#,
            "instance.vcpus >= 4 && int(vars.n) > instance.vcpus && int(instance.tags.n) == 3",
            "[1, 2, 3, 4, 5, 6, 7, 8, 9].map(a, a * 2).filter(a, a > 4).exists(a, a == int(vars.n))",
            "vars.env in ['prod', 'staging'] && vars['a-b'] == 'c'",
            "['g5.', 'p4d.'].exists(family, instance.type.startsWith(family))",
            "'eks:group' in instance.tags && instance.tags['eks:group'] == 'a'",
            "!has(instance.partitionNumber) && !has(instance.tags.Team) && (!has(vars.x) || vars.x == '')",
            "instance.type.endsWith('large') && instance.type.contains('.') && size(vars.env) == 4 && bool('true')",
        ] {
            assert_eq!(holds(text), Ok(true), "{text}");
            assert_eq!(holds(&format!("!({text})")), Ok(false), "{text}");
        }
    }

    #[test]
    fn a_slip_is_an_error_even_where_cel_would_not_reach_it() {
        for (text, cause) in [
            ("true || instance.acrh == 'x'", "did you mean `instance.arch`"),
            ("true || vars.evn == 'x'", "unknown var `evn`"),
            ("true || vars.env.startswith('p')", "did you mean `startsWith`"),
            ("vars.env == prod", "put text in quotes"),
            ("size(instance.tags) > 0", "name one value"),
            ("vars.n == 10", "compares text with a number"),
            ("vars.env == true", "compares text with a boolean"),
            ("instance.vcpus in ['4']", "compares a number with text"),
            ("instance.arch != 'amd64'", "x86_64 or arm64"),
            ("vars.env", "not true or false"),
            ("['x'][0]", "neither true nor false"),
            ("int(vars.n) == '3'", "compares a number with text"),
            ("size(vars.env) + 1 in ['5']", "compares a number with text"),
            ("string(instance.vcpus) == 4", "compares text with a number"),
            ("vars.env.startsWith('p') == 'true'", "compares a boolean with text"),
            (
                &format!(
                    "[vars.env]{}.size() > 0",
                    format!(".map(x, {})", ["(x+x+x+x+x+x+x+x)"; 8].join("+")).repeat(3)
                ),
                "could build",
            ),
            (&format!("{0}.map(a, {0}.map(b, {0}.map(c, c))) == []", format!("[{}1]", "1,".repeat(70))), "could build"),
            ("instance.tags.Team == 'a'", "has(instance.tags.Team)"),
            ("int(vars.env) > 1", "failed"),
            ("{{ vars.env }}", "no braces"),
            ("instance.arch = 'arm64'", "not CEL"),
            ("['a'].map(x, x + x).map(x, x + x).map(x, x + x).all(x, true)", "loops"),
        ] {
            let why = holds(text).unwrap_err();
            assert!(why.contains(cause), "{text}: {why}");
        }
    }
}
