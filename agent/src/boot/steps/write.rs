//! Writes a configuration that this instance has not had.

use super::configure;
use super::request::{Given, Request};
use super::run::Run;
use crate::base::error::Result;
use crate::boot::state::{Base, State, StoredStartup, applied_startup, once};
use crate::desired::given::Documents;
use crate::desired::model::Desired;
use crate::remote::load::{Input, Seen};
use crate::write::changes::{OnEdit, Removes, Rules};
use crate::write::disks::InUse;

/// `earlier` is this instance's state, if it has one.
pub fn write(
    run: &mut Run,
    request: &Request,
    given: &Given,
    mut documents: Documents,
    earlier: Option<State>,
    force: bool,
) -> Result<()> {
    let (root, instance_id) = (run.machine.root.clone(), run.machine.instance.id.clone());
    let mut rules =
        Rules::of_run(force || (earlier.is_none() && !State::was_ever_written(&root, instance_id.as_deref())));
    let mut state = State {
        instance_id,
        input: documents.digest().unwrap_or_default(),
        base: given.base.clone(),
        filesystems: earlier.as_ref().map(|earlier| earlier.filesystems.clone()).unwrap_or_default(),
        ..State::default()
    };
    match (&given.base, &earlier) {
        (Base::UserData, _) => state.user_data = documents.digest(),
        (_, Some(earlier)) => (rules.removes, state.user_data) = (Removes::Nothing, earlier.user_data.clone()),
        _ => {}
    }
    if let Some(earlier) =
        earlier.as_ref().filter(|earlier| given.base == Base::UserData && earlier.user_data == state.user_data)
    {
        state.layer.clone_from(&earlier.layer);
        documents.layer = earlier.layer.iter().map(Input::from).collect();
    }
    if let Base::Uri(uri) = &given.base {
        state.configs.insert(uri.clone());
    }
    // The script that calls has not asked for what it did before to be undone.
    if matches!(request, Request::Bootstrap(_)) && !force {
        rules.on_edit = OnEdit::Keep;
    }

    let has_run = !force && earlier.as_ref().is_some_and(|earlier| earlier.done.contains(once::KUBELET_RUN));
    let mut resolved = configure::resolve(run, &documents, &mut state, rules, InUse::Pause)?;
    let earlier = earlier.filter(|_| given.base != Base::UserData);
    let sealed_by = match &earlier {
        Some(earlier) => match inherit(run, earlier.clone(), &documents, &mut resolved.desired, &mut state) {
            // What sealed the earlier settings is the very document that has changed, or is gone for good.
            Err(_) if force || earlier.base == given.base || earlier.base == Base::Unknown => {
                tracing::warn!("this node's earlier settings cannot be opened, so it has only those of this document");
                Vec::new()
            }
            inherited => inherited?,
        },
        None => Vec::new(),
    };
    state.done.extend(has_run.then(|| once::KUBELET_RUN.into()));
    configure::describe(run, &mut state, &resolved, &sealed_by)?;
    if let Some(earlier) = earlier.filter(|_| state.base != given.base) {
        state.remember_hooks(earlier);
    }
    if given.base == Base::Unknown && matches!(state.startup, StoredStartup::Sealed(_)) {
        tracing::warn!(
            "a reboot will fail: it needs a secret from this document, which it cannot find again; \
             give `--config` a file or a URL, or name a source for the secret"
        );
    }
    configure::commit(run, &resolved, state)
}

/// A document that is run by hand on a configured node keeps what it does not name. Gives the documents that seal that.
fn inherit(
    run: &Run,
    earlier: State,
    documents: &Documents,
    desired: &mut Desired,
    state: &mut State,
) -> Result<Vec<Seen>> {
    let (startup, sealed_by) = applied_startup(&earlier, documents, &run.machine.aws, &run.machine.root)?;
    let (had_volatile, kept) = (desired.startup.volatile.len(), desired.startup.inherit(startup));
    let is_kept = |key: &String| {
        key.split_once('/').map_or(key == once::JOINED && kept.contains(&"cluster"), |(list, _)| kept.contains(&list))
    };
    state.done = earlier.done.into_iter().filter(is_kept).collect();
    if earlier.base != state.base || !kept.is_empty() {
        let keeps =
            if kept.is_empty() { String::new() } else { format!(", and keeps its earlier `{}`", kept.join("`, `")) };
        tracing::warn!(
            "this node was configured already: it loses no file{keeps}. To change a live node, use `nodeboot apply --config`"
        );
    }
    if kept.is_empty() && desired.startup.volatile.len() == had_volatile {
        return Ok(Vec::new());
    }
    state.configs.extend(earlier.configs);
    // The document is only a part of what the node is, so it is not what `apply` is to start from.
    if !kept.is_empty() {
        (state.base, state.instance_type) = (earlier.base, earlier.instance_type);
    }
    Ok(sealed_by)
}
