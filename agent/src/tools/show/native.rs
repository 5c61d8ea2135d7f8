//! Puts what only other formats can say into native fields, and warns of the rest.

use crate::base::problem::{Place, Problems};
use crate::config::spec::{
    Field, File, Flag, KubeletSection, Layer, Located, Location, Opaque, ProxyReach, Resource, Source,
};
use crate::remote::fetch::Pins;

/// `base` is the URL that local sources are made relative to.
pub fn convert(layer: &mut Layer, base: Option<&Source>, whole: &Place, problems: &mut Problems) {
    layer.edit_sources(|file| {
        if file.value.is_beside_document
            && let Some(source) = file.value.source.get_mut()
            && let Some(base) = base
        {
            *source = relative(source, base);
        }
        true
    });
    for Located { value: file, place } in layer.files.entries_mut() {
        if let Some(loss) = convert_file(file) {
            problems.warn(place, format!("{}: a native document cannot {loss}", file.path));
        }
    }
    if let Some(kubelet) = layer.kubelet.get_mut() {
        merge_repeated_flags(kubelet);
    }
    if layer.image.storage.get().is_some() {
        layer.disks = Field::new(layer.all_disks(), whole);
    }
    let fetch = layer.fetch.clone().or_default();
    let reach = layer.proxy.get().map(|proxy| proxy.reach);
    let losses = [
        (
            reach == Some(ProxyReach::Fetches),
            "a proxy that serves only the agent's fetches: here it serves the whole node",
        ),
        (!fetch.authorities.is_empty(), "authorities for the agent's own fetches: they are left out"),
        (
            layer.kubelet.get().is_some_and(|kubelet| kubelet.config.get().is_some_and(has_null)),
            "a null that reaches kubelet",
        ),
    ];
    for (_, loss) in losses.iter().filter(|(applies, _)| *applies) {
        problems.warn(whole, format!("a native document cannot say {loss}"));
    }
}

fn has_null(config: &crate::config::spec::JsonSettings) -> bool {
    config.values.values().any(|value| value.is_null())
}

/// Gives what is lost.
fn convert_file(file: &mut File) -> Option<&'static str> {
    file.mode = file.mode.or(file.mode_if_new);
    let is_only_added_to = file.keeps_contents() && file.overwrite != Some(true);
    let contents = match file.resource() {
        Some(_) if file.encrypted || file.key.is_some() => None,
        Some(resource) => text_of(&resource),
        None => Some(file.content.clone().unwrap_or_default().expose().to_vec()),
    };
    let all: Option<Vec<_>> = [contents].into_iter().chain(file.append.iter().map(text_of)).collect();
    let has_additions = !file.append.is_empty();
    match all {
        Some(parts) if file.content.is_none() || has_additions => {
            file.content = Some(Opaque::new(parts.concat()));
            file.source = Field::Unset;
            file.sha256 = None;
            file.sha512 = None;
            file.compression = None;
        }
        None if file.keeps_contents() => file.content = Some(Opaque::default()),
        None if has_additions => return Some("append a source to a file; what is appended is left out"),
        None if file.hash_covers_unpacked && file.compression.is_some() => {
            let was_pinned = file.sha256.is_some() || file.sha512.is_some();
            file.sha256 = None;
            file.sha512 = None;
            return was_pinned.then_some("pin the unpacked bytes; add the hash of the compressed ones");
        }
        _ => {}
    }
    if !is_only_added_to {
        return None;
    }
    // With this, a node that has the file fails, and does not lose what is in it.
    file.overwrite = Some(false);
    Some("keep or append to what is in a file; use a hook")
}

/// Of a `data:` URL that holds plain text.
fn text_of(resource: &Resource) -> Option<Vec<u8>> {
    let Ok(Location::Data(bytes)) = resource.source.locate() else { return None };
    let is_text = resource.compression.is_none() && str::from_utf8(bytes.expose()).is_ok();
    (is_text && Pins::of_stored(resource).verify_bytes(bytes.expose()).is_ok()).then(|| bytes.expose().to_vec())
}

fn relative(source: &Source, base: &Source) -> Source {
    let folder = base.expose().rsplit_once('/').map_or("", |(folder, _)| folder);
    let shared = folder.split('/').zip(source.expose().split('/')).take_while(|(a, b)| a == b).count();
    let names = folder.split('/').skip(shared).map(|_| "..").chain(source.expose().split('/').skip(shared));
    let path = names.collect::<Vec<_>>().join("/");
    // A colon could pass for the end of a scheme.
    Source::new(if path.contains(':') { format!("./{path}") } else { path })
}

/// A command line may repeat a flag, and a map cannot. kubelet adds up lists of pairs, and otherwise takes the last.
fn merge_repeated_flags(kubelet: &mut KubeletSection) {
    for Located { value: flag, place } in std::mem::take(&mut kubelet.repeatable).into_iter().rev() {
        let field = |text: &str| Field::new(text.replace("{{", r#"{{ "{{" }}"#), &place);
        if flag.name == Flag::LABELS {
            let mut labels = std::mem::take(&mut kubelet.labels).or_default();
            for (name, value) in Vec::from_iter(flag.items()).into_iter().rev().filter_map(|item| item.split_once('='))
            {
                if !labels.contains_key(name) {
                    labels.shift_insert(0, name.into(), field(value));
                }
            }
            kubelet.labels = Field::new(labels, &place);
            continue;
        }
        let mut flags = std::mem::take(&mut kubelet.flags).or_default();
        let value = flag.value.as_deref().unwrap_or("true");
        match flags.get_mut(&flag.name).map(Field::get_mut) {
            Some(Some(later)) if flag.name != Flag::TAINTS && value.contains(['=', '<']) => {
                *later = format!("{value},{later}")
            }
            Some(_) => {}
            None => {
                flags.shift_insert(0, flag.name.clone(), field(value));
            }
        }
        kubelet.flags = Field::new(flags, &place);
    }
}
