//! Which parts of a layer are secret, and so what may become of its document.

use super::file::File;
use super::headers::Headers;
use super::hook::Hooks;
use super::layer::Layer;
use super::report::ReporterType;
use super::secret_signs::{has_registry_login, is_private_key, is_secret_name};
use super::source::{Scheme, Source};
use super::value::NodePath;
use crate::base::problem::Place;

/// Marks the files that are secret by their role in any of the layers, or by their inline contents.
pub fn mark_secret_files(layers: &mut [Layer]) {
    let credentials = Vec::from_iter(layers.iter().flat_map(Layer::credential_files).cloned());
    for layer in layers {
        layer.mark_secret_files(&credentials);
    }
}

impl Layer {
    /// The paths of the token and the key with which kubelet joins.
    pub fn credential_files(&self) -> impl Iterator<Item = &NodePath> {
        let auth = self.cluster.get().and_then(|cluster| cluster.auth.get());
        auth.into_iter().flat_map(|auth| [auth.token_file.get(), auth.key_file.get()]).flatten()
    }

    pub fn mark_secret_files(&mut self, credentials: &[NodePath]) {
        for file in self.files.entries_mut().iter_mut().filter(|file| !file.keeps_contents() && !file.encrypted) {
            let is_key = file.content.as_ref().is_some_and(|content| is_private_key(content.expose()));
            file.secret |= is_key || credentials.contains(&file.path);
        }
    }

    /// Where a secret stands in the document itself.
    pub fn inline_secrets(&self) -> Vec<Place> {
        self.secret_contents().into_iter().chain(self.secret_settings()).collect()
    }

    /// The inline secrets that a node may keep nowhere but where the document puts them.
    pub fn secret_contents(&self) -> Vec<Place> {
        let files = self.sources().filter(|file| file.is_inline_secret()).map(|file| file.place.clone());
        let hooks = self.hooks.get().into_iter().flat_map(Hooks::secret_places);
        let logins = self.inline_passwords(self.vars.get()).map(|password| &password.place);
        let settings = self.containerd.get().and_then(|containerd| containerd.config.located());
        let settings = settings.filter(|config| has_registry_login(&config.0.to_string())).map(|config| &config.place);
        files.chain(hooks.chain(logins).chain(settings).cloned()).collect()
    }

    /// The inline secrets that a node has in its drop-ins anyway.
    fn secret_settings(&self) -> Vec<Place> {
        let proxy = self.proxy.located().filter(|proxy| !proxy.passwords().is_empty()).map(|proxy| &proxy.place);
        let variables = self.environment.get().into_iter().flat_map(|environment| environment.secret_places());
        proxy.into_iter().chain(variables).cloned().collect()
    }

    /// Ignition cannot mark a secret, so there each inline file that only its owner may read counts as one.
    pub fn may_have_unmarked_secret(&self) -> bool {
        let is_inline = |file: &File| file.source.get().is_none_or(|source| source.scheme() == Scheme::Data);
        self.pending.is_ignition && self.files.entries().iter().any(|file| file.is_private() && is_inline(file))
    }

    /// Where there is something that lets its holder in, and that a node keeps for root while it is in use.
    pub fn credentials(&self) -> Vec<Place> {
        // A source is shown without its login and its query.
        let has_login = |source: &Source| source.scheme() != Scheme::Data && source.to_string() != source.expose();
        let has_credential =
            |source: Option<&Source>, headers: &Headers| !headers.is_empty() || source.is_some_and(has_login);
        let mut places = self.secret_settings();
        let sources = self.sources().filter(|file| has_credential(file.source.get(), &file.headers));
        places.extend(sources.map(|file| file.place.clone()));
        let includes =
            self.include.entries().iter().filter(|include| has_credential(Some(&include.source), &include.headers));
        let webhooks = self.report.entries().iter().filter(|reporter| reporter.r#type == ReporterType::Webhook);
        let users = self.users.entries().iter().filter(|user| user.password_hash.is_some());
        let groups = self.groups.entries().iter().filter(|group| group.password_hash.is_some());
        places.extend(includes.map(|include| include.place.clone()));
        places.extend(webhooks.map(|webhook| webhook.place.clone()));
        places.extend(users.map(|user| user.place.clone()));
        places.extend(groups.map(|group| group.place.clone()));
        if let Some(vars) = self.vars.located()
            && vars.names().any(is_secret_name)
        {
            places.push(vars.place.clone());
        }
        places
    }
}
