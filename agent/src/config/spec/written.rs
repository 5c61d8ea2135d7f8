//! A native document whose meaning depends on the instance, or on the other layers' vars.
//!
//! Its tree is kept. Once all layers are known, false entries are dropped from the tree and its values are filled,
//! and it is read again. So every list takes `if`, and no type of the model has to know of either.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::condition::Condition;
use super::filling::Filling;
use super::source::Source;
use super::template::{self, FactOrVar, record_problems};
use super::vars::Scope;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::problem::{Place, Problems};
use crate::config::yaml::Node;

pub const IF: &str = "if";
/// The lists that grow long. An entry in one is known by its `path` or its `name`.
const LONG_LISTS: [&str; 6] = ["files", "directories", "links", "units", "users", "groups"];

/// The conditions that must all hold for something to count, the outermost first.
pub type Branch = Vec<Arc<Condition>>;

/// What is still to be decided of a layer that has only been read.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    pub written: Option<Arc<DeferredDocument>>,
    /// The conditions of the includes that lead to it.
    pub branch: Branch,
    /// A condition in `branch` is false, so the layer was read only to be checked.
    pub is_dropped: bool,
    pub is_ignition: bool,
}

#[derive(Clone, Debug)]
pub struct DeferredDocument {
    root: Node,
    pub base: Option<Source>,
    /// By the place of each entry that has an `if`.
    branches: HashMap<Place, Branch>,
    /// By their text.
    conditions: IndexMap<String, Arc<Condition>>,
    /// What the first reading goes without, by the JSON pointer of its map and its key.
    withheld: Vec<(String, String, Node)>,
    takes_values: bool,
}

impl DeferredDocument {
    /// The tree with every branch, less what cannot be read yet. `None` for a document that means the same anywhere.
    pub fn survey(root: &Node, base: Option<&Source>, problems: &mut Problems) -> Option<(Node, Self)> {
        if !any_text(root, &|text| text == IF || text.contains("{{")) {
            return None;
        }
        let written = Self {
            root: root.clone(),
            base: base.cloned(),
            branches: HashMap::new(),
            conditions: IndexMap::new(),
            withheld: Vec::new(),
            takes_values: false,
        };
        let mut survey = Survey { written, problems, branch: Vec::new() };
        let every_branch = TreeWalk::new(&mut survey).node(root, false).ok()??;
        let written = survey.written;
        (written.takes_values || !written.withheld.is_empty()).then_some((every_branch, written))
    }

    pub fn condition_of(&self, entry: &Place) -> Option<&Arc<Condition>> {
        self.branches.get(entry)?.last()
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Arc<Condition>> {
        self.conditions.values()
    }

    pub fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.branches.values()
    }

    /// Puts back, into the JSON of the first reading, what that went without.
    pub fn restore(&self, json: &mut Value) {
        for (map, key, node) in &self.withheld {
            if let Some(map) = json.pointer_mut(map).and_then(Value::as_object_mut) {
                map.insert(key.clone(), as_json(node));
            }
        }
    }

    /// Whether a template or a condition may ask for one of the instance's tags.
    pub fn names_a_tag(&self) -> bool {
        any_text(&self.root, &|text| text.contains("instance.tags"))
    }

    pub fn cluster_name(&self) -> Option<&str> {
        self.root.get("cluster")?.get("name")?.text()
    }

    /// Those in the long lists that have an `if`, or hold something that has: the list, and the entry's path or name.
    pub fn conditional_entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        LONG_LISTS.into_iter().flat_map(|list| {
            let entries = self.root.get(list).and_then(Node::items).unwrap_or_default();
            entries.iter().filter(|entry| is_conditional(entry)).map(move |entry| (list, name_of(entry)))
        })
    }

    /// Without its `vars`, and of the long lists only with the conditional entries and those whose name `matters`.
    pub fn thinned(&self, matters: &dyn Fn(&str) -> bool) -> Self {
        let thin = |(key, value): &(Node, Node)| match (key.text()?, value.items()) {
            ("vars", _) => None,
            (list, Some(entries)) if LONG_LISTS.contains(&list) => {
                let kept = entries.iter().filter(|entry| is_conditional(entry) || matters(name_of(entry)));
                Some((key.clone(), value.with_items(kept.cloned().collect())))
            }
            _ => Some((key.clone(), value.clone())),
        };
        let sections = self.root.entries().unwrap_or_default().iter().filter_map(thin).collect();
        Self { root: self.root.with_entries(sections), ..self.clone() }
    }

    /// The tree as it is for one node. `filled_bytes` counts for all the documents of a configuration.
    pub fn resolve(
        &self,
        scope: &Scope<'_>,
        holds: &dyn Fn(&Condition) -> Result<bool>,
        filled_bytes: &mut usize,
        problems: &mut Problems,
    ) -> Result<Node> {
        let mut resolution =
            Resolution { written: self, scope, holds, decided: HashMap::new(), bytes: filled_bytes, problems };
        Ok(TreeWalk::new(&mut resolution).node(&self.root, false)?.unwrap_or_else(|| self.root.clone()))
    }
}

fn is_conditional(entry: &Node) -> bool {
    any_text(entry, &|text| text == IF)
}

fn name_of(entry: &Node) -> &str {
    entry.get("path").or(entry.get("name")).and_then(Node::text).unwrap_or_default()
}

fn any_text(node: &Node, test: &dyn Fn(&str) -> bool) -> bool {
    let entries = node.entries().unwrap_or_default().iter().flat_map(|(key, value)| [key, value]);
    node.text().is_some_and(test) || entries.chain(node.items().unwrap_or_default()).any(|below| any_text(below, test))
}

/// Every scalar but `null` becomes a string.
fn as_json(node: &Node) -> Value {
    if let Some(items) = node.items() {
        items.iter().map(as_json).collect()
    } else if let Some(entries) = node.entries() {
        entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), as_json(value))).collect()
    } else if node.is_null() {
        Value::Null
    } else {
        node.text().into()
    }
}

/// What one pass over the tree makes of its entries and its values.
trait TreePass {
    /// Whether an entry with this `if` stays. If so, `leave` follows its fields.
    fn enter(&mut self, entry: &Node, condition: &Node) -> Result<bool>;

    fn leave(&mut self) {}

    /// For text with braces. `None` takes its whole field away.
    fn text(&mut self, node: &Node, text: &str, filling: Option<Filling>, is_key: bool) -> Result<Option<Node>>;

    fn withhold(&mut self, _map: &[String], _key: &str, _value: &Node) {}
}

struct TreeWalk<'a, P> {
    pass: &'a mut P,
    keys: Vec<&'a str>,
    /// With the indexes of lists too.
    pointer: Vec<String>,
}

impl<'a, P: TreePass> TreeWalk<'a, P> {
    fn new(pass: &'a mut P) -> Self {
        Self { pass, keys: Vec::new(), pointer: Vec::new() }
    }

    fn node(&mut self, node: &'a Node, is_template: bool) -> Result<Option<Node>> {
        match (node.text(), node.items()) {
            (Some(_), _) => self.scalar(node, is_template, false),
            (_, Some(items)) => Ok(self.list(items, is_template)?.map(|items| node.with_items(items))),
            _ => self.map(node, false, is_template).map(Some),
        }
    }

    fn scalar(&mut self, node: &Node, is_template: bool, is_key: bool) -> Result<Option<Node>> {
        match node.text().filter(|text| text.contains("{{")) {
            Some(text) => self.pass.text(node, text, Filling::of(&self.keys, is_template), is_key),
            None => Ok(Some(node.clone())),
        }
    }

    fn list(&mut self, items: &'a [Node], is_template: bool) -> Result<Option<Vec<Node>>> {
        let mut kept = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            self.pointer.push(index.to_string());
            match item.get(IF) {
                None => kept.push(self.node(item, is_template)?),
                Some(condition) if self.pass.enter(item, condition)? => {
                    kept.push(Some(self.map(item, true, is_template)?));
                    self.pass.leave();
                }
                Some(_) => {}
            }
            self.pointer.pop();
        }
        Ok(kept.into_iter().collect())
    }

    fn map(&mut self, map: &'a Node, is_entry: bool, is_template: bool) -> Result<Node> {
        let is_template = is_template || map.get("template").is_some_and(Node::is_true);
        let mut kept = Vec::new();
        for (key, value) in map.entries().unwrap_or_default() {
            let name = key.text().unwrap_or_default();
            self.keys.push(name);
            self.pointer.push(name.replace('~', "~0").replace('/', "~1"));
            let entry = if is_entry && name == IF {
                None
            } else {
                self.scalar(key, is_template, true)?.zip(self.node(value, is_template)?)
            };
            self.keys.pop();
            self.pointer.pop();
            match entry {
                Some(entry) => kept.push(entry),
                None => self.pass.withhold(&self.pointer, name, value),
            }
        }
        Ok(map.with_entries(kept))
    }
}

/// The first pass: it keeps every branch, and notes the conditions and what cannot be read yet.
struct Survey<'a> {
    written: DeferredDocument,
    problems: &'a mut Problems,
    /// `None` for a condition that was refused.
    branch: Vec<Option<Arc<Condition>>>,
}

impl Survey<'_> {
    fn condition(&mut self, node: &Node) -> Result<Arc<Condition>, String> {
        let text = if node.is_null() { None } else { node.text() };
        let text =
            text.ok_or("`if` needs a condition, such as instance.arch == \"arm64\"; quote one that starts with [")?;
        let conditions = &mut self.written.conditions;
        if let Some(known) = conditions.get(text) {
            return Ok(known.clone());
        }
        check_condition_count(conditions.len() + 1)?;
        let condition = Arc::new(Condition::new(text, &node.place)?);
        conditions.insert(text.into(), condition.clone());
        Ok(condition)
    }
}

pub fn check_condition_count(different: usize) -> Result<(), String> {
    if different > limits::CONDITIONS {
        let limit = limits::CONDITIONS;
        return Err(format!("there are more than the limit of {limit} different conditions; use a template"));
    }
    Ok(())
}

impl TreePass for Survey<'_> {
    fn enter(&mut self, entry: &Node, condition: &Node) -> Result<bool> {
        let is_full = self.written.conditions.len() == limits::CONDITIONS && self.problems.has_errors();
        let accepted = if is_full {
            None
        } else {
            let read = self.condition(condition);
            self.problems.check(&condition.place, read)
        };
        self.branch.push(accepted);
        if let Some(branch) = self.branch.iter().cloned().collect() {
            self.written.branches.insert(entry.place.clone(), branch);
        }
        Ok(true)
    }

    fn leave(&mut self) {
        self.branch.pop();
    }

    fn text(&mut self, node: &Node, text: &str, filling: Option<Filling>, _: bool) -> Result<Option<Node>> {
        let is_filled = filling.is_some_and(|filling| filling.applies_to(text));
        match filling {
            None => {
                if let Some(found) = template::references(text).find(|found| found.var().is_none()) {
                    self.problems.error(&node.place, unfilled(&found));
                }
                // Only all the layers can tell whether it is a var of theirs, or another program's.
                self.written.takes_values |= template::vars_in(text).next().is_some();
            }
            Some(Filling::Never) => {
                if let Some(found) = template::references(text).next() {
                    let message = format!("a var's value stays text, so nothing fills `{{{{ {found} }}}}` in it");
                    self.problems.warn(&node.place, format!("{message}; write that where the var is used"));
                }
            }
            Some(filling) if !filling.spares_other_braces() => {}
            Some(_) => {
                if let Some(why) = template::slip_in(text) {
                    self.problems.error(&node.place, format!("{why}; its braces would stay as they are"));
                }
            }
        }
        self.written.takes_values |= is_filled;
        // A typed value cannot be read until it is filled.
        let is_withheld = is_filled && filling.is_some_and(Filling::is_typed);
        Ok(if is_withheld { None } else { Some(node.clone()) })
    }

    fn withhold(&mut self, map: &[String], key: &str, value: &Node) {
        let pointer = map.iter().flat_map(|step| ["/", step]).collect();
        self.written.withheld.push((pointer, key.into(), value.clone()));
    }
}

fn unfilled(found: &FactOrVar) -> String {
    format!(
        "nothing fills `{{{{ {found} }}}}` here; a file or a unit needs `template: true`, and a hook takes values through `env`"
    )
}

/// The second pass: for one node, it drops the entries whose `if` is false, and fills in the values.
struct Resolution<'a> {
    written: &'a DeferredDocument,
    scope: &'a Scope<'a>,
    holds: &'a dyn Fn(&Condition) -> Result<bool>,
    decided: HashMap<&'a str, bool>,
    bytes: &'a mut usize,
    problems: &'a mut Problems,
}

impl TreePass for Resolution<'_> {
    fn enter(&mut self, entry: &Node, _: &Node) -> Result<bool> {
        let Some(condition) = self.written.condition_of(&entry.place) else { return Ok(false) };
        if let Some(holds) = self.decided.get(condition.text.as_str()) {
            return Ok(*holds);
        }
        let holds = record_problems((self.holds)(condition), self.problems)?.unwrap_or(false);
        self.decided.insert(&condition.text, holds);
        Ok(holds)
    }

    fn text(&mut self, node: &Node, text: &str, filling: Option<Filling>, is_key: bool) -> Result<Option<Node>> {
        if filling.is_none()
            && let Some(name) = template::vars_in(text).find(|name| self.scope.vars.find(name).is_some())
        {
            self.problems.error(&node.place, unfilled(&FactOrVar::Var(name)));
        }
        let Some(filling) = filling.filter(|filling| filling.applies_to(text)) else {
            return Ok(Some(node.clone()));
        };
        let fill = |scope: &Scope<'_>| filling.fill(text, is_key, &node.place, scope);
        let filled = match record_problems(fill(self.scope), self.problems)? {
            Some(filled) => filled,
            // The search for problems goes on, without meeting this one again.
            None if filling.is_typed() => None,
            None => match fill(&self.scope.partial(true)) {
                Ok(filled) => filled,
                Err(_) if filling == Filling::Name => None,
                Err(_) => Some(text.into()),
            },
        };
        *self.bytes += filled.as_ref().map_or(0, String::len);
        template::check_size(*self.bytes).map_err(|why| Error::config(&node.place, why))?;
        Ok(filled.map(|text| node.with_text(&text)))
    }
}
