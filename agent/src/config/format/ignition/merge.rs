//! Ignition's own rules for laying a child over its parent: field by field, unlike the spec's layers.

use std::collections::HashSet;

use indexmap::map::{Entry, IndexMap};

use super::config::{Config, v3};
use crate::config::spec::{Field, Located};

pub trait OverlayChild {
    fn overlay(&mut self, child: Self);
}

/// An item of a list that merges by key.
pub trait Keyed {
    fn key(&self) -> &str;
}

impl<T: OverlayChild> OverlayChild for Option<T> {
    fn overlay(&mut self, child: Self) {
        match (self.as_mut(), child) {
            (Some(parent), Some(child)) => parent.overlay(child),
            (None, child) => *self = child,
            (Some(_), None) => {}
        }
    }
}

impl<T: OverlayChild> OverlayChild for Located<T> {
    fn overlay(&mut self, child: Self) {
        self.value.overlay(child.value);
        self.place = child.place;
    }
}

impl<T: OverlayChild> OverlayChild for Field<T> {
    fn overlay(&mut self, child: Self) {
        let mut merged = std::mem::take(self).into_located();
        merged.overlay(child.into_located());
        *self = merged.map_or(Self::Unset, Self::Set);
    }
}

impl<T: Keyed + OverlayChild> OverlayChild for Vec<T> {
    fn overlay(&mut self, child: Self) {
        if !child.is_empty() {
            *self = fold(self.drain(..).chain(child), T::overlay);
        }
    }
}

/// One item for each key, in the place of the first that had it.
pub fn fold<T: Keyed>(items: impl IntoIterator<Item = T>, mut join: impl FnMut(&mut T, T)) -> Vec<T> {
    let mut folded: IndexMap<String, T> = IndexMap::new();
    for item in items {
        match folded.entry(item.key().to_owned()) {
            Entry::Occupied(mut earlier) => join(earlier.get_mut(), item),
            Entry::Vacant(free) => {
                free.insert(item);
            }
        }
    }
    folded.into_values().collect()
}

impl<T: Keyed> Keyed for Located<T> {
    fn key(&self) -> &str {
        self.value.key()
    }
}

impl Keyed for String {
    fn key(&self) -> &str {
        self
    }
}

macro_rules! keyed {
    ($($type:ident by $field:ident),*) => {$(
        impl Keyed for v3::$type {
            fn key(&self) -> &str {
                &self.$field
            }
        }
    )*};
}

keyed!(File by path, Directory by path, Link by path, Unit by name, Dropin by name, User by name, Group by name);
keyed!(HttpHeadersItem by name, Filesystem by device);

macro_rules! taken_whole {
    ($($type:ty),*) => {$(
        impl OverlayChild for $type {
            fn overlay(&mut self, child: Self) {
                *self = child;
            }
        }
    )*};
}

taken_whole!(String, bool, i64, v3::HttpHeadersItem);

macro_rules! by_field {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl OverlayChild for v3::$type {
            fn overlay(&mut self, child: Self) {
                $(self.$field.overlay(child.$field);)*
            }
        }
    )*};
}

by_field! {
    Timeouts { http_response_headers, http_total }
    Proxy { http_proxy, https_proxy, no_proxy }
    Verification { hash }
    NodeUser { id, name }
    NodeGroup { id, name }
    Directory { overwrite, mode, user, group }
    Link { overwrite, target, hard, user, group }
    Dropin { contents }
    Unit { contents, dropins, enabled, mask }
    Group { gid, password_hash, should_exist, system }
    User {
        uid, gecos, home_dir, no_create_home, primary_group, groups, no_user_group, no_log_init, shell, system,
        password_hash, ssh_authorized_keys, should_exist
    }
}

impl OverlayChild for v3::Resource {
    fn overlay(&mut self, child: Self) {
        let inherited: HashSet<String> = self.http_headers.iter().flatten().map(|header| header.name.clone()).collect();
        self.source.overlay(child.source);
        self.compression.overlay(child.compression);
        self.verification.overlay(child.verification);
        self.http_headers.overlay(child.http_headers);
        if let Some(headers) = &mut self.http_headers {
            headers.retain(|header| header.value.is_some() || !inherited.contains(&header.name));
        }
    }
}

impl OverlayChild for v3::File {
    fn overlay(&mut self, child: Self) {
        self.overwrite.overlay(child.overwrite);
        self.mode.overlay(child.mode);
        self.user.overlay(child.user);
        self.group.overlay(child.group);
        self.contents.overlay(child.contents);
        self.append.get_or_insert_default().extend(child.append.into_iter().flatten());
    }
}

impl OverlayChild for v3::Filesystem {
    fn overlay(&mut self, child: Self) {
        self.format.overlay(child.format);
        self.label.overlay(child.label);
        self.path.overlay(child.path);
        self.uuid.overlay(child.uuid);
        self.wipe_filesystem.overlay(child.wipe_filesystem);
        self.options.get_or_insert_default().extend(child.options.into_iter().flatten());
        self.mount_options.get_or_insert_default().extend(child.mount_options.into_iter().flatten());
    }
}

impl Config {
    pub fn absorb(&mut self, child: Self) {
        self.bundles.extend(child.bundles);
        self.timeouts.overlay(child.timeouts);
        self.proxy.overlay(child.proxy);
        self.filesystems.overlay(child.filesystems);
        if self.version.is_spec_2() {
            self.legacy.extend(child.legacy);
            self.files.extend(child.files);
            self.directories.extend(child.directories);
            self.links.extend(child.links);
            self.units.extend(child.units);
            self.users.extend(child.users);
            self.groups.extend(child.groups);
            return;
        }
        fn paths<T: Keyed>(list: &[T]) -> HashSet<&str> {
            list.iter().map(T::key).collect()
        }
        let (files, directories, links) = (paths(&child.files), paths(&child.directories), paths(&child.links));
        self.files.retain(|entry| !directories.contains(entry.key()) && !links.contains(entry.key()));
        self.directories.retain(|entry| !files.contains(entry.key()) && !links.contains(entry.key()));
        self.links.retain(|entry| !files.contains(entry.key()) && !directories.contains(entry.key()));
        self.files.overlay(child.files);
        self.directories.overlay(child.directories);
        self.links.overlay(child.links);
        self.units.overlay(child.units);
        self.users.overlay(child.users);
        self.groups.overlay(child.groups);
    }
}
