//! nodeboot's own document.

use crate::base::problem::Problems;
use crate::config::spec::{
    DeferredDocument, Field, Layer, Located, Resource, Scheme, Source, check_unique, is_secret_field, pods_expression,
    refuse_hidden,
};
use crate::config::yaml::{self, Dialect, Node, Tree};

/// Scripts and file contents, where `${…}` is the user's own.
const VERBATIM_KEYS: [&str; 3] = ["run", "interpreter", "content"];
const POD_VOLUMES: &str = "/var/lib/kubelet/pods";

/// The layer's sources come out absolute. `base` is the document's own URL.
pub fn read(tree: &Tree, base: Option<&Source>, problems: &mut Problems) -> Option<Layer> {
    let mut found = Problems::default();
    yaml::find_placeholders(&tree.root, &VERBATIM_KEYS, is_secret_field, &mut found);
    if found.has_errors() {
        // Whatever else is wrong with a template that was never rendered would only hide that.
        problems.extend(found);
        return None;
    }
    refuse_hidden(&tree.root, problems);
    let Some((root, written)) = DeferredDocument::survey(&tree.root, base, problems) else {
        return read_typed(tree, base, problems).inspect(|layer| check_entries(layer, problems));
    };
    // With every branch in it, entries may share a key, so they are checked once they are chosen.
    let mut layer = read_typed(&Tree { root, repeated_keys: tree.repeated_keys.clone() }, base, problems)?;
    layer.pending.written = Some(written.into());
    Some(layer)
}

/// The second reading of a `DeferredDocument`.
pub fn read_resolved(root: Node, base: Option<&Source>, problems: &mut Problems) -> Option<Layer> {
    read_typed(&Tree { root, repeated_keys: Vec::new() }, base, problems)
        .inspect(|layer| check_entries(layer, problems))
}

fn read_typed(tree: &Tree, base: Option<&Source>, problems: &mut Problems) -> Option<Layer> {
    let mut layer: Layer = yaml::read(tree, Dialect::Native, problems)?;
    if let Some(vars) = layer.vars.get() {
        vars.check(problems);
    }
    resolve_sources(&mut layer, base, problems);
    if let Some(kubelet) = layer.kubelet.get_mut() {
        super::mend_case(&mut kubelet.config, problems);
    }
    Some(layer)
}

fn resolve_sources(layer: &mut Layer, base: Option<&Source>, problems: &mut Problems) {
    if let Some(includes) = layer.include.get_mut() {
        includes.retain_mut(|Located { value: include, place }| {
            let checked = include.source.resolve(base).and_then(|()| check_include(include, base));
            problems.check(place, checked).is_some()
        });
    }
    layer.edit_sources(|file| {
        file.is_beside_document = file.source.get().is_some_and(|source| source.is_beside(base));
        let Field::Set(source) = &mut file.source else { return true };
        let place = source.place.clone();
        let resolved = source.resolve(base);
        let checked = resolved.and_then(|()| file.resource().map_or(Ok(()), |resource| resource.check()));
        problems.check(&place, checked).is_some()
    });
}

fn check_include(include: &Resource, base: Option<&Source>) -> Result<(), String> {
    include.check()?;
    let is_remote = base.is_some_and(|base| !base.has_scheme(&[Scheme::File]));
    if is_remote && include.source.has_scheme(&[Scheme::File]) {
        Err("a remote document cannot include a file:// URL; name it in the stub instead".into())
    } else if include.sealed && include.compression.is_some() {
        Err("a sealed include needs no `compression`, even if gzip was sealed; remove it".into())
    } else if include.data_key.is_some() && !include.sealed {
        Err("`dataKey` goes only with `sealed: true`; remove it".into())
    } else {
        Ok(())
    }
}

fn check_entries(layer: &Layer, problems: &mut Problems) {
    fn each<T: crate::config::spec::Entry>(
        list: &[Located<T>],
        check: fn(&T) -> Result<(), String>,
        problems: &mut Problems,
    ) {
        check_unique(list, problems);
        for entry in list {
            problems.check(&entry.place, check(entry));
        }
    }
    each(layer.files.entries(), |file| file.check(), problems);
    each(layer.links.entries(), |link| link.check(), problems);
    each(layer.units.entries(), |unit| unit.check(), problems);
    each(layer.report.entries(), |reporter| reporter.check(), problems);
    each(layer.disks.entries(), |disk| disk.check(), problems);
    for disk in layer.disks.entries().iter().filter(|disk| !disk.skip && disk.mount.is_none() && disk.label.is_none()) {
        problems.warn(&disk.place, format!("the disk `{}` is not mounted; add `mount`", disk.name.escape_debug()));
    }
    for disk in layer.disks.entries().iter().filter(|disk| disk.options.iter().any(|option| option == "noexec")) {
        if disk.folders().any(|folder| std::path::Path::new(POD_VOLUMES).starts_with(folder.as_str())) {
            let message = "with `noexec` under kubelet's folder, no pod can run a program from an emptyDir or a \
                           ConfigMap, as many init containers do; remove it, unless you mean that";
            problems.warn(&disk.place, message);
        }
    }
    let failure_hooks = layer.hooks.get().map(|hooks| hooks.failure.entries()).unwrap_or_default();
    for hook in failure_hooks.iter().filter(|hook| hook.reboot) {
        problems.error(&hook.place, "a failure hook cannot have `reboot`, since the next boot may fail too; remove it");
    }
    if let Some(channel) = layer.channel.located() {
        problems.check(&channel.place, channel.check());
    }
    if let Some(fetch) = layer.fetch.located() {
        problems.check(&fetch.place, fetch.check());
    }
    each(layer.trust.entries(), |authority| authority.check(), problems);
    if let Some(kernel) = layer.kernel.get() {
        kernel.check(problems);
    }
    if let Some(proxy) = layer.proxy.get() {
        proxy.check(problems);
    }
    each(layer.directories.entries(), |directory| directory.check(), problems);
    check_unique(layer.images.entries(), problems);
    if let Some(hooks) = layer.hooks.get() {
        hooks.check_order(problems);
    }
    check_unique(layer.users.entries(), problems);
    check_unique(layer.groups.entries(), problems);
    for unit in layer.units.entries() {
        check_unique(&unit.dropins, problems);
    }
    for hooks in layer.hooks.get().into_iter().flat_map(|hooks| hooks.lists()) {
        each(hooks, |hook| hook.check(), problems);
    }
    if let Some(kubelet) = layer.kubelet.get() {
        check_unique(kubelet.taints.entries(), problems);
        if let Some(expression) = kubelet.max_pods_expression.located() {
            let checked = pods_expression::check(expression).map_err(|why| format!("maxPodsExpression {why}"));
            problems.check(&expression.place, checked);
        }
    }
}
