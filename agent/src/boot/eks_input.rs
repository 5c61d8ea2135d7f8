//! The configuration that reaches an EKS node beside its user data: a call of bootstrap.sh, and nodeadm's files.

use super::Boot;
use super::input::{Gathered, Request};
use crate::error::{Error, Result};
use crate::host::paths;
use crate::load::{Config, Input, nodeadm};
use crate::problem::Place;
use crate::spec::{Extent, Field, Layer};

const SCRIPT: &str = "/etc/eks/bootstrap.sh";

impl Boot {
    /// The call comes first, so that a stub beside it has the last word.
    pub(super) fn inputs(&self, gathered: &Gathered) -> Result<Vec<Input>> {
        let call = match &self.options.request {
            Request::Bootstrap(call) => Some(call.clone()),
            _ if gathered.is_user_data => self.recorded_call()?,
            _ => None,
        };
        let call = call.map(Input::of_call);
        nodeadm::with_dropins(call.into_iter().chain(gathered.config.inputs.clone()).collect(), &self.root)
    }

    /// Makes the call part of this instance's configuration, for the unit and for later boots.
    /// A second call takes the place of the first only once it has been `written`.
    pub(super) fn record_call(&self, written: bool) -> Result<()> {
        match &self.options.request {
            Request::Bootstrap(call) if written == self.root.exists(&self.call_path()) => {
                self.store.put_durably(&self.call_path(), call.as_bytes())
            }
            _ => Ok(()),
        }
    }

    /// Whether a script in the user data has yet to name the cluster.
    pub(super) fn awaits_call(&self, user_data: &Config) -> bool {
        let calls = |line: &str| line.contains(SCRIPT) && !line.trim_start().starts_with('#');
        user_data.for_cloud_init.iter().any(|part| part.text.lines().any(calls)) && !self.root.exists(&self.call_path())
    }

    /// Until the call comes, what depends on the cluster is neither missing nor of any use.
    pub(super) fn settle_cluster(&self, merged: &mut Layer) -> Result<Extent> {
        let place = merged.cluster.located().map(|cluster| &cluster.place);
        if let Some(place) = place.or(merged.kubelet.located().map(|kubelet| &kubelet.place)) {
            self.refuse_beside_nodeadm(place)?;
        }
        let is_named = merged.cluster.get().is_some_and(|cluster| !cluster.name.is_unset() || !cluster.auth.is_unset());
        if !self.is_before_call || is_named {
            return Ok(Extent::Whole);
        }
        merged.cluster = Field::Unset;
        Ok(Extent::Partial)
    }

    fn refuse_beside_nodeadm(&self, place: &Place) -> Result<()> {
        let message = "nodeadm owns kubelet on this image; to hand it to nodeboot, install the package and enable \
                       nodeboot.service, or disable nodeadm-config.service and nodeadm-run.service";
        if nodeadm::owns_kubelet(&self.root) { Err(Error::config(place, message)) } else { Ok(()) }
    }

    fn recorded_call(&self) -> Result<Option<String>> {
        Ok(self.root.read(&self.call_path())?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// An image made from this node must not inherit the call.
    fn call_path(&self) -> String {
        let instance = self.instance.id.as_deref().unwrap_or("none").replace('/', "_");
        format!("{}/bootstrap-{instance}.json", paths::STATE_DIRECTORY)
    }
}
