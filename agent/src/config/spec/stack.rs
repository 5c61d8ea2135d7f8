//! Merges many layers in linear time.
//!
//! `Merge` indexes an inherited list anew for every layer. So the lists that grow long are taken out, and merged in
//! one pass. One that is not named here still merges rightly.

use std::collections::HashMap;

use super::field::{Entries, Entry, Field, Located, Merge, lay_over};
use super::layer::{Layer, make_way};

pub fn merge_all(layers: impl IntoIterator<Item = Layer>) -> Layer {
    let mut layers = Vec::from_iter(layers);
    make_way(layers.iter_mut());
    let files = take_merged(layers.iter_mut().map(|layer| &mut layer.files));
    let directories = take_merged(layers.iter_mut().map(|layer| &mut layer.directories));
    let links = take_merged(layers.iter_mut().map(|layer| &mut layer.links));
    let units = take_merged(layers.iter_mut().map(|layer| &mut layer.units));
    let users = take_merged(layers.iter_mut().map(|layer| &mut layer.users));
    let groups = take_merged(layers.iter_mut().map(|layer| &mut layer.groups));
    // `hooks: null` drops the hooks of all earlier layers.
    let since_null = layers.rsplit_mut(|layer| matches!(layer.hooks, Field::Null)).next().unwrap_or_default();
    let pre = take_merged(since_null.iter_mut().filter_map(|layer| Some(&mut layer.hooks.get_mut()?.pre)));
    let post = take_merged(since_null.iter_mut().filter_map(|layer| Some(&mut layer.hooks.get_mut()?.post)));
    let mut merged = Layer::default();
    for layer in layers {
        merged.merge(layer);
    }
    if let Some(hooks) = merged.hooks.get_mut() {
        hooks.pre = pre;
        hooks.post = post;
    }
    Layer { files, directories, links, units, users, groups, ..merged }
}

/// Takes the lists out of their layers, and merges them.
fn take_merged<'a, T: Entry + 'a>(lists: impl Iterator<Item = &'a mut Field<Entries<T>>>) -> Field<Entries<T>> {
    // A skipped entry leaves its slot empty, so that the indexes of the others stay right.
    let mut slots = Vec::new();
    let mut indexes = HashMap::new();
    let mut last_place = None;
    for list in lists.map(std::mem::take).filter(|list| !list.is_unset()) {
        let Some(Located { value: entries, place }) = list.into_located() else {
            // The list is `null`, which drops all that is inherited.
            slots = Vec::new();
            indexes = HashMap::new();
            last_place = None;
            continue;
        };
        slots.reserve(entries.len());
        indexes.reserve(entries.len());
        for entry in entries {
            let index = if entry.is_skipped() {
                indexes.remove(&entry.key())
            } else {
                Some(*indexes.entry(entry.key()).or_insert(slots.len()))
            };
            match index.and_then(|index| slots.get_mut(index)) {
                Some(slot) => lay_over(slot, entry),
                None if entry.is_skipped() => slots.push(None),
                None => slots.push(Some(entry)),
            }
        }
        last_place = Some(place);
    }
    last_place.map_or(Field::Unset, |place| Field::new(slots.into_iter().flatten().collect(), &place))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    /// Null, or entries with some of four keys, each skipped or not.
    fn list(key: &'static str) -> impl Strategy<Value = Value> {
        let entries = prop::collection::btree_map("/[a-d]", prop::bool::weighted(0.3), 0..3).prop_map(move |entries| {
            entries.into_iter().map(|(name, skip)| json!({key: name, "skip": skip})).collect::<Value>()
        });
        prop_oneof![1 => Just(Value::Null), 9 => entries]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_result_is_that_of_merging_one_by_one(
            lists in prop::collection::vec((list("path"), list("path"), list("path"), list("name"), 0..8), 1..7),
        ) {
            let layers = lists.into_iter().enumerate().map(|(number, (files, directories, links, pre, dice))| {
                let hooks = if dice == 0 { Value::Null } else { json!({"pre": pre}) };
                let mut layer: Layer = serde_json::from_value(json!({
                    "apiVersion": "nodeboot/v1", "kind": "Node",
                    "files": files, "directories": directories, "links": links, "hooks": hooks,
                })).unwrap();
                layer.links.entries_mut().iter_mut().for_each(|link| link.target = number.to_string());
                if dice == 1 {
                    layer.links = Field::Unset;
                }
                layer
            });
            let (layers, mut expected) = (Vec::from_iter(layers), Layer::default());
            layers.iter().cloned().for_each(|layer| expected.merge(layer));
            prop_assert_eq!(json!(merge_all(layers)), json!(expected));
        }
    }
}
