//! Where containerd's two layouts keep the same settings.

use toml::{Table, Value};

use crate::config::spec::{Merge, TomlSettings};

pub const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";

/// containerd 1 reads only the first. containerd 2 reads both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    V2 = 2,
    V3 = 3,
}

impl Layout {
    /// The one that a table is written in, if it shows.
    pub fn of(table: &Table) -> Option<Self> {
        let has = |plugin: &str| table.get("plugins").is_some_and(|plugins| plugins.get(plugin).is_some());
        if has(IMAGES) || has(RUNTIME) {
            return Some(Self::V3);
        }
        match table.get("version").and_then(Value::as_integer) {
            Some(3..) => Some(Self::V3),
            Some(2) => Some(Self::V2),
            _ => has(CRI).then_some(Self::V2),
        }
    }
}

/// A configuration in the making. Paths are keys joined by dots.
pub struct ContainerdConfig {
    layout: Layout,
    settings: TomlSettings,
}

impl ContainerdConfig {
    pub fn new(layout: Layout) -> Self {
        let mut config = Self { layout, settings: TomlSettings::default() };
        config.set("version", layout as i64);
        config
    }

    /// Merges `later` in. Its values win.
    pub fn merge(&mut self, later: Table) {
        self.settings.merge(TomlSettings(later));
    }

    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        self.set_below(&[], path, value.into());
    }

    pub fn set_runtime(&mut self, path: &str, value: impl Into<Value>) {
        self.set_below(&["plugins", self.plugin(RUNTIME)], path, value.into());
    }

    pub fn set_snapshots(&mut self, key: &str, value: impl Into<Value>) {
        let below = if self.layout == Layout::V2 { "containerd." } else { "" };
        self.set_images(&format!("{below}{key}"), value);
    }

    pub fn set_sandbox_image(&mut self, image: String) {
        self.set_images(if self.layout == Layout::V2 { "sandbox_image" } else { "pinned_images.sandbox" }, image);
    }

    pub fn set_images(&mut self, path: &str, value: impl Into<Value>) {
        self.set_below(&["plugins", self.plugin(IMAGES)], path, value.into());
    }

    /// All that is said of registries.
    pub fn registry(&self) -> Option<&Table> {
        self.registry_in(&self.settings.0)
    }

    /// What another table in the same layout says of registries.
    pub fn registry_in<'a>(&self, table: &'a Table) -> Option<&'a Table> {
        table.get("plugins")?.get(self.plugin(IMAGES))?.get("registry")?.as_table()
    }

    /// Whether one of the usual settings keeps CRI from handing its pulls to the transfer service.
    pub fn pulls_by_itself(&self) -> bool {
        let images = self.settings.0.get("plugins").and_then(|all| all.get(self.plugin(IMAGES)));
        let snapshots = if self.layout == Layout::V2 { images.and_then(|all| all.get("containerd")) } else { images };
        let is_on = |table: Option<&Value>, key: &str| table.and_then(|all| all.get(key)?.as_bool()) == Some(true);
        is_on(images, "use_local_image_pull") || is_on(snapshots, "discard_unpacked_layers")
    }

    pub fn runtime(&self) -> Option<&Value> {
        self.settings.0.get("plugins")?.get(self.plugin(RUNTIME))
    }

    pub fn table(&self) -> &Table {
        &self.settings.0
    }

    pub fn text(&self) -> String {
        self.settings.0.to_string()
    }

    fn plugin(&self, in_v3: &'static str) -> &'static str {
        if self.layout == Layout::V2 { CRI } else { in_v3 }
    }

    fn set_below(&mut self, parents: &[&str], path: &str, value: Value) {
        let keys = parents.iter().copied().chain(path.split('.'));
        let nested = keys.rfold(value, |inner, key| Table::from_iter([(key.into(), inner)]).into());
        if let Value::Table(table) = nested {
            self.merge(table);
        }
    }
}
