//! Seeded choices, for the tests that make their own inputs.

use std::ops::Range;

use serde_json::Value;

/// `NODEBOOT_SEEDS=0..5000` makes a longer run.
pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(seeds) = std::env::var("NODEBOOT_SEEDS") else { return 0..usual };
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// SplitMix64.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    pub fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Null, which means unset, or one of the choices.
    pub fn maybe<T: Clone + Into<Value>>(&mut self, percent: usize, choices: &[T]) -> Value {
        if self.chance(percent) { self.pick(choices).into() } else { Value::Null }
    }

    /// Up to `most` entries, of which two seldom share a `key`.
    pub fn list(&mut self, most: usize, key: &str, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        let mut items: Vec<Value> = Vec::new();
        for _ in 0..self.below(most + 1) {
            let item = make(self);
            if self.chance(3) || items.iter().all(|other| other[key] != item[key]) {
                items.push(item);
            }
        }
        items.into()
    }
}
