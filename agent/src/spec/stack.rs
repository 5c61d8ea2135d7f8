//! Merges many layers in linear time.
//!
//! `Merge` indexes an inherited list anew for every layer. So the lists that grow long are taken out, and merged in
//! one pass. One that is not named here still merges rightly.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::field::{Entries, Entry, Field, Located, Merge};
use super::layer::Layer;

pub fn merge_all(layers: impl IntoIterator<Item = Layer>) -> Layer {
    let mut layers = Vec::from_iter(layers);
    make_way(&mut layers);
    let files = gather(layers.iter_mut().map(|layer| &mut layer.files));
    let directories = gather(layers.iter_mut().map(|layer| &mut layer.directories));
    let links = gather(layers.iter_mut().map(|layer| &mut layer.links));
    let units = gather(layers.iter_mut().map(|layer| &mut layer.units));
    let users = gather(layers.iter_mut().map(|layer| &mut layer.users));
    let groups = gather(layers.iter_mut().map(|layer| &mut layer.groups));
    let since_null = layers.rsplit_mut(|layer| matches!(layer.hooks, Field::Null)).next().unwrap_or_default();
    let pre = gather(since_null.iter_mut().filter_map(|layer| Some(&mut layer.hooks.get_mut()?.pre)));
    let post = gather(since_null.iter_mut().filter_map(|layer| Some(&mut layer.hooks.get_mut()?.post)));
    let mut merged = Layer::default();
    layers.into_iter().for_each(|layer| merged.merge(layer));
    if let Some(hooks) = merged.hooks.get_mut() {
        (hooks.pre, hooks.post) = (pre, post);
    }
    Layer { files, directories, links, units, users, groups, ..merged }
}

/// Files, directories and links share their paths, so a later one of any kind displaces an inherited one.
fn make_way(layers: &mut [Layer]) {
    fn displace<T: Entry>(inherited: &mut Field<Entries<T>>, by: [&HashSet<String>; 2]) -> Vec<String> {
        let own = inherited.entries().iter().filter(|entry| !entry.is_skipped()).map(|entry| entry.key()).collect();
        if let Some(entries) = inherited.get_mut() {
            entries.retain(|entry| !by.iter().any(|paths| paths.contains(&entry.key())));
        }
        own
    }
    let [mut files, mut directories, mut links] = Default::default();
    for layer in layers.iter_mut().rev() {
        let own_files = displace(&mut layer.files, [&directories, &links]);
        let own_directories = displace(&mut layer.directories, [&files, &links]);
        let own_links = displace(&mut layer.links, [&files, &directories]);
        files.extend(own_files);
        directories.extend(own_directories);
        links.extend(own_links);
    }
}

/// Takes the lists out of their layers, and merges them.
fn gather<'a, T: Entry + 'a>(lists: impl Iterator<Item = &'a mut Field<Entries<T>>>) -> Field<Entries<T>> {
    let (mut slots, mut orders, mut last_place) = (HashMap::new(), 0_usize.., None);
    for list in lists.map(std::mem::take).filter(|list| !list.is_unset()) {
        let Some(Located { value: entries, place }) = list.into_located() else {
            (slots, last_place) = (HashMap::new(), None);
            continue;
        };
        for entry in entries {
            let order = slots.remove(&entry.key()).map(|(order, _)| order).or_else(|| orders.next());
            slots.extend(order.filter(|_| !entry.is_skipped()).map(|order| (entry.key(), (order, entry))));
        }
        last_place = Some(place);
    }
    let in_order: BTreeMap<_, _> = slots.into_values().collect();
    last_place.map_or(Field::Unset, |place| Field::new(in_order.into_values().collect(), &place))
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
