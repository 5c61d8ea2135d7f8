//! A NodeConfig's `instance` section.

use super::fields::{Instance, LocalStorage};
use crate::problem::{Place, Problems, suggest};
use crate::spec::{Eks, FetchSettings, Field, Layer, Located, Mount, Opaque, Proxy, Reach, Source, Unit, Variables};

const MOUNTS: [(&str, Mount); 3] =
    [("Containerd", Mount::Containerd), ("PodLogs", Mount::PodLogs), ("SOCI", Mount::Soci)];

pub fn add(instance: Instance, layer: &mut Layer, problems: &mut Problems) {
    add_storage(instance.local_storage.or_default(), &mut layer.eks, problems);
    let resolver = instance.network.or_default();
    layer.eks.nameservers = single_words(resolver.nameservers, problems);
    layer.eks.domains = single_words(resolver.domains, problems);
    for (service, variables) in instance.environment.or_default() {
        let Some(Located { value: variables, place }) = variables.into_located() else { continue };
        let service = service.strip_suffix(".service").unwrap_or(&service);
        problems.check(&place, Unit { name: format!("{service}.service"), ..Unit::default() }.check_names());
        for name in variables.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
            problems.error(&place, format!("`{}` is not a variable's name; write NAME: VALUE", name.escape_debug()));
        }
        let variables: Variables =
            variables.into_iter().map(|(name, value)| (name, Opaque::new(value.unwrap_or_default()))).collect();
        if service == Eks::EVERY_SERVICE {
            apply_to_agent(&variables, &place, layer);
        }
        layer.eks.environment.entry(service.into()).or_default().extend(variables);
    }
}

fn add_storage(storage: LocalStorage, eks: &mut Eks, problems: &mut Problems) {
    eks.storage = storage.strategy.map(|strategy| strategy.0);
    eks.storage_path = storage.mount_path.map(|folder| folder.0);
    let Some(names) = storage.disabled_mounts.into_located().filter(|names| !names.is_empty()) else { return };
    let mut mounts = Vec::new();
    for name in names.iter() {
        match MOUNTS.iter().find(|known| known.0 == name.value) {
            Some(known) => mounts.push(known.1),
            None => {
                let advice = suggest(name, &MOUNTS.map(|known| known.0));
                problems.warn(&name.place, format!("disabledMounts: unknown value `{}`; {advice}", name.value));
            }
        }
    }
    eks.disabled_mounts = Field::new(mounts, &names.place);
}

/// The items go on one line of a file. An empty list changes nothing.
fn single_words(list: Field<Vec<String>>, problems: &mut Problems) -> Field<Vec<String>> {
    let Some(list) = list.into_located().filter(|list| !list.is_empty()) else { return Field::Unset };
    for item in list.iter().filter(|item| item.contains(|c: char| c.is_control() || c == '\\')) {
        problems.error(&list.place, format!("`{}` is neither an address nor a domain; mend it", item.escape_debug()));
    }
    Field::Set(list)
}

/// The variables for every service also govern the agent's own requests, as they do nodeadm's.
fn apply_to_agent(variables: &Variables, place: &Place, layer: &mut Layer) {
    let text = |value: &Opaque| String::from_utf8_lossy(value.expose()).into_owned();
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
    let proxy = Proxy { http: url("HTTP_PROXY"), https: url("HTTPS_PROXY"), no_proxy, reach: Reach::Agent };
    if !(proxy.http.is_unset() && proxy.https.is_unset() && proxy.no_proxy.is_unset()) {
        layer.proxy = Field::new(proxy, place);
    }
    let mut variables = variables.clone();
    variables.retain(|name, _| name.starts_with("AWS_"));
    if !variables.is_empty() {
        layer.fetch = Field::new(FetchSettings { variables, ..FetchSettings::default() }, place);
    }
}
