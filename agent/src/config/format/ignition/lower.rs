//! A checked and merged config → a layer of the spec.

use std::time::Duration;

use super::check::Checker;
use super::config::{Config, given, v3};
use super::filesystem;
use super::resource::{self, FieldError, ResourceContents};
use crate::base::problem::Place;
use crate::config::spec::{
    Directory, Dropin, Entries, FetchSettings, Field, File, Group, Layer, Link, Located, Mode, Network, NodePath,
    Opaque, Owner, Proxy, ProxyReach, Source, Timeout, Unit, User,
};

/// Ignition never asks a proxy for these.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

/// Entries are consumed one by one, so that a large config's contents are not held twice.
pub fn layer(config: Config, whole: &Place, checker: &mut Checker<'_>) -> Layer {
    fn list<T, U>(
        entries: Entries<T>,
        whole: &Place,
        mut lower: impl FnMut(T, &Place) -> Option<U>,
    ) -> Field<Entries<U>> {
        let lowered: Entries<U> = entries
            .into_iter()
            .filter_map(|Located { value, place }| Some(Located { value: lower(value, &place)?, place }))
            .collect();
        if lowered.is_empty() { Field::Unset } else { Field::new(lowered, whole) }
    }
    let Network { proxy, fetch } = network(&config, whole);
    let is_spec_2 = config.version.is_spec_2();
    Layer {
        disks: list(config.filesystems, whole, |entry, place| filesystem::disk(entry, place, checker)),
        files: list(config.files, whole, |entry, place| {
            let lowered = file(entry, is_spec_2, place);
            lowered.map_err(|(field, message)| checker.error(place, &format!("contents.{field}"), message)).ok()
        }),
        directories: list(config.directories, whole, |entry, _| Some(directory(entry, is_spec_2))),
        links: list(config.links, whole, |entry, _| Some(link(entry, is_spec_2))),
        units: list(config.units, whole, |entry, place| Some(unit(entry, place))),
        users: list(config.users, whole, |entry, place| {
            user(entry).map_err(|why| checker.error(place, "uid", why)).ok()
        }),
        groups: list(config.groups, whole, |entry, place| {
            group(entry).map_err(|why| checker.error(place, "gid", why)).ok()
        }),
        proxy,
        fetch,
        ..Layer::default()
    }
}

/// Ignition's 0 means no limit. Here every wait has one, so 0 leaves the agent's own in force.
pub fn network(config: &Config, whole: &Place) -> Network {
    let timeout = |seconds: Option<i64>| {
        let seconds = seconds.and_then(|seconds| u64::try_from(seconds).ok()).filter(|seconds| *seconds > 0);
        Field::of(seconds.map(|seconds| Timeout(Duration::from_secs(seconds).min(Timeout::LONGEST))), whole)
    };
    let timeouts = config.timeouts.get();
    let fetch = FetchSettings {
        timeout: timeout(timeouts.and_then(|timeouts| timeouts.http_total)),
        stall_timeout: timeout(timeouts.and_then(|timeouts| timeouts.http_response_headers)),
        authorities: config.bundles.clone(),
        ..FetchSettings::default()
    };
    let has_fetch = !(fetch.timeout.is_unset() && fetch.stall_timeout.is_unset() && fetch.authorities.is_empty());
    let proxy = config.proxy.located().map(|Located { value: proxy, place }| Proxy {
        http: Field::of(given(&proxy.http_proxy).map(Source::new), place),
        https: Field::of(given(&proxy.https_proxy).map(Source::new), place),
        no_proxy: Field::new(
            proxy.no_proxy.iter().flatten().cloned().chain(LOOPBACK.map(String::from)).collect(),
            place,
        ),
        reach: ProxyReach::Fetches,
    });
    let proxy = proxy.filter(|proxy| !(proxy.http.is_unset() && proxy.https.is_unset()));
    Network { proxy: Field::of(proxy, whole), fetch: Field::of(has_fetch.then_some(fetch), whole) }
}

fn mode(mode: Option<i64>) -> Option<Mode> {
    mode.and_then(|mode| u32::try_from(mode).ok()).map(Mode)
}

fn owner(user: Option<v3::NodeUser>, group: Option<v3::NodeGroup>) -> Option<Owner> {
    let named = |id: Option<i64>, name: Option<String>| id.map(|id| id.to_string()).or(non_empty(name));
    let user = user.and_then(|user| named(user.id, user.name));
    let group = group.and_then(|group| named(group.id, group.name));
    (user.is_some() || group.is_some()).then_some(Owner { user, group })
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn file(entry: v3::File, is_spec_2: bool, place: &Place) -> Result<File, FieldError> {
    let mut file = File {
        path: NodePath::trusted(entry.path),
        mode: mode(entry.mode),
        owner: owner(entry.user, entry.group),
        overwrite: Some(entry.overwrite.unwrap_or(false)),
        mode_if_new: is_spec_2.then_some(Mode(0)),
        ..File::default()
    };
    match resource::contents(&entry.contents.unwrap_or_default())? {
        ResourceContents::Absent => {}
        ResourceContents::Inline(bytes) => file.content = Some(bytes),
        ResourceContents::Fetched(fetched) => {
            resource::check_packed(&fetched, file.path.as_str())?;
            file.source = Field::new(fetched.source, place);
            file.sha256 = fetched.sha256;
            file.sha512 = fetched.sha512;
            file.compression = fetched.compression;
            file.headers = fetched.headers;
            file.hash_covers_unpacked = true;
        }
    }
    for appended in entry.append.iter().flatten() {
        if given(&appended.source).is_some() {
            resource::contents(appended)?;
            file.append.push(resource::to_fetch(appended)?);
        }
    }
    Ok(file)
}

fn directory(entry: v3::Directory, is_spec_2: bool) -> Directory {
    let mut owner = owner(entry.user, entry.group);
    if is_spec_2 {
        let Owner { user, group } = owner.get_or_insert_default();
        user.get_or_insert_with(|| "0".into());
        group.get_or_insert_with(|| "0".into());
    }
    Directory {
        path: NodePath::trusted(entry.path),
        mode: mode(entry.mode).or(is_spec_2.then_some(Mode(0))),
        owner,
        overwrite: Some(entry.overwrite.unwrap_or(false)),
        covers_new_parents: is_spec_2,
        ..Directory::default()
    }
}

fn link(entry: v3::Link, is_spec_2: bool) -> Link {
    let hard = entry.hard.unwrap_or(false);
    Link {
        path: NodePath::trusted(entry.path),
        target: entry.target.unwrap_or_default(),
        hard,
        owner: if hard { None } else { owner(entry.user, entry.group) },
        overwrite: Some(entry.overwrite.unwrap_or(false)),
        must_be_new: is_spec_2,
        skip: false,
    }
}

fn unit(entry: v3::Unit, place: &Place) -> Unit {
    let dropin = |dropin: v3::Dropin| {
        Some(Located::new(Dropin { name: dropin.name, content: Some(dropin.contents?), ..Dropin::default() }, place))
    };
    Unit {
        name: entry.name,
        content: non_empty(entry.contents),
        dropins: entry.dropins.into_iter().flatten().filter_map(dropin).collect(),
        enabled: entry.enabled,
        mask: entry.mask,
        ..Unit::default()
    }
}

fn id(id: Option<i64>) -> Result<Option<u32>, String> {
    id.map(|id| u32::try_from(id).map_err(|_| format!("the ID {id} is out of range"))).transpose()
}

fn password(hash: Option<String>) -> Option<Opaque> {
    hash.map(Opaque::new)
}

fn user(entry: v3::User) -> Result<User, String> {
    Ok(User {
        name: entry.name,
        uid: id(entry.uid)?,
        gecos: non_empty(entry.gecos),
        home_dir: non_empty(entry.home_dir),
        shell: non_empty(entry.shell),
        primary_group: non_empty(entry.primary_group),
        groups: entry.groups.unwrap_or_default(),
        password_hash: password(entry.password_hash),
        ssh_authorized_keys: entry.ssh_authorized_keys.unwrap_or_default(),
        system: entry.system.unwrap_or(false),
        no_create_home: entry.no_create_home.unwrap_or(false),
        no_user_group: entry.no_user_group.unwrap_or(false),
        no_log_init: entry.no_log_init.unwrap_or(false),
        should_exist: entry.should_exist,
        skip: false,
    })
}

fn group(entry: v3::Group) -> Result<Group, String> {
    Ok(Group {
        name: entry.name,
        gid: id(entry.gid)?,
        password_hash: password(entry.password_hash),
        system: entry.system.unwrap_or(false),
        should_exist: entry.should_exist,
        skip: false,
    })
}
