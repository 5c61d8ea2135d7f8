//! A NodeConfig's `instance` section.

use super::fields::{Instance, LocalStorage, Volume};
use crate::base::problem::{Place, Problems, suggest};
use crate::config::spec::{
    Disk, Environment, FetchSettings, Field, ImageUse, Layer, Located, Merge, MovableDirectory, Opaque, Proxy,
    ProxyReach, Resolver, Source, Variables, check_unique,
};

const MOUNTS: [(&str, MovableDirectory); 3] = [
    ("Containerd", MovableDirectory::Containerd),
    ("PodLogs", MovableDirectory::PodLogs),
    ("SOCI", MovableDirectory::Soci),
];

pub fn add(instance: Instance, layer: &mut Layer, problems: &mut Problems) {
    add_storage(instance.local_storage.or_default(), &mut layer.image, problems);
    if let Some(Located { value: volumes, place }) = instance.storage.or_default().volumes.into_located() {
        let disks: Vec<_> = volumes.into_iter().filter_map(|volume| disk(volume, problems)).collect();
        check_unique(&disks, problems);
        layer.disks = Field::new(disks, &place);
    }
    if let Some(Located { value: resolver, place }) = instance.network.into_located() {
        let resolver = Resolver { nameservers: if_any(resolver.nameservers), domains: if_any(resolver.domains) };
        layer.resolver = Field::new(resolver, &place);
    }
    for (service, variables) in instance.environment.or_default() {
        let Some(Located { value: variables, place }) = variables.into_located() else { continue };
        let variables: Variables =
            variables.into_iter().map(|(name, value)| (name, Opaque::new(value.unwrap_or_default()))).collect();
        if service.strip_suffix(".service").unwrap_or(&service) == Environment::EVERY_SERVICE {
            apply_to_agent(&variables, &place, layer);
        }
        let variables = variables.into_iter().map(|(name, value)| (name, Field::new(value, &place))).collect();
        layer.environment.merge(Field::new(Environment([(service, Field::new(variables, &place))].into()), &place));
    }
}

fn disk(Located { value: volume, place }: Located<Volume>, problems: &mut Problems) -> Option<Located<Disk>> {
    let (Some(device), Some(folder)) = (volume.device.0.into_value(), volume.mount_target.0.into_value()) else {
        problems.error(&place, "a volume needs both `device` and `mountTarget`");
        return None;
    };
    let disk = Disk { format: volume.fs_type.0.or_default(), mount: Some(folder.0), ..Disk::of_device(&device) };
    Some(Located { value: disk, place })
}

fn add_storage(storage: LocalStorage, image: &mut ImageUse, problems: &mut Problems) {
    image.storage = storage.strategy.map(|strategy| strategy.0);
    image.storage_path = storage.mount_path.map(|folder| folder.0);
    let Some(names) = storage.disabled_mounts.into_located().filter(|names| !names.is_empty()) else { return };
    let mut mounts = Vec::new();
    for name in names.iter() {
        match MOUNTS.iter().find(|(known, _)| *known == name.value) {
            Some((_, mount)) => mounts.push(*mount),
            None => {
                let advice = suggest(name, &MOUNTS.map(|(known, _)| known));
                problems.shortfall(&name.place, format!("disabledMounts: unknown value `{}`; {advice}", name.value));
            }
        }
    }
    image.disabled_mounts = Field::new(mounts, &names.place);
}

/// An empty list changes nothing.
fn if_any(list: Field<Vec<String>>) -> Field<Vec<String>> {
    list.into_located().filter(|list| !list.is_empty()).map_or(Field::Unset, Field::Set)
}

/// The variables for every service also govern the agent's own requests, as they do nodeadm's.
fn apply_to_agent(variables: &Variables, place: &Place, layer: &mut Layer) {
    let text = |value: &Opaque| value.expose_text().into_owned();
    let get = |name: &str| variables.get(name).or_else(|| variables.get(&name.to_lowercase())).map(text);
    let url = |name: &str| match get(name) {
        None => Field::Unset,
        Some(url) if url.is_empty() => Field::Null,
        Some(url) if url.contains("://") => Field::new(Source::new(url), place),
        Some(host) => Field::new(Source::new(format!("http://{host}")), place),
    };
    let no_proxy = get("NO_PROXY").map_or(Field::Unset, |list| {
        Field::new(list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect(), place)
    });
    let proxy = Proxy { http: url("HTTP_PROXY"), https: url("HTTPS_PROXY"), no_proxy, reach: ProxyReach::Agent };
    if !(proxy.http.is_unset() && proxy.https.is_unset() && proxy.no_proxy.is_unset()) {
        layer.proxy = Field::new(proxy, place);
    }
    let mut variables = variables.clone();
    variables.retain(|name, _| name.starts_with("AWS_"));
    if !variables.is_empty() {
        layer.fetch = Field::new(FetchSettings { variables, ..FetchSettings::default() }, place);
    }
}
