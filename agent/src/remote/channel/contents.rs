//! What a channel says. This is a stored format: add only optional fields.

use serde::{Deserialize, Serialize};

use crate::config::spec::{ChannelUrl, Designation, Resource, Sha256, Source, is_default};

/// How many of its earlier serials a channel lists.
const ANCESTORS: usize = 100;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Channel {
    /// The channel's own URL, so that it cannot be passed off as another.
    pub url: ChannelUrl,
    pub serial: u64,
    /// The KMS key that has signed it.
    pub signer: String,
    pub current: Pin,
    pub staged: Option<Pin>,
    pub previous: Option<Pin>,
    /// A rollout that is under way, or was left unfinished.
    pub rollout: Option<Claim>,
    /// The serials of the objects that this one was made from, the oldest first.
    pub ancestors: Vec<u64>,
}

/// One packed revision.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub name: Option<Designation>,
    pub revision: Designation,
    pub source: Source,
    pub sha256: Sha256,
    /// As an include's, if the document is sealed.
    pub data_key: Option<String>,
}

/// What a rollout asks of the nodes. They obey only the rollout whose claim is in the channel.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The serial with which it was written.
    pub id: u64,
    /// What a node has taken from this serial on is on trial, unless it is current. It covers unfinished rollouts too.
    pub since: u64,
    pub pin: Pin,
    /// It is a `rollout --back`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_back: bool,
    /// It has failed, and the nodes are to drop what is on trial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failed: bool,
}

impl Channel {
    /// A channel that has yet to be written, and so has no serial or signer.
    pub(super) fn new(url: &ChannelUrl, current: &Pin) -> Self {
        Self {
            url: url.clone(),
            serial: 0,
            signer: String::new(),
            current: current.clone(),
            staged: None,
            previous: None,
            rollout: None,
            ancestors: Vec::new(),
        }
    }

    /// To stage the current revision withdraws the staged one.
    pub fn stage(&mut self, pin: &Pin) {
        self.staged = if *pin == self.current { None } else { Some(pin.clone()) };
    }

    pub fn make_current(&mut self, pin: &Pin) {
        if *pin != self.current {
            self.previous = Some(std::mem::replace(&mut self.current, pin.clone()));
        }
        self.staged.take_if(|staged| staged == pin);
    }

    pub(super) fn advance_to(&mut self, serial: u64) {
        if self.serial > 0 {
            self.ancestors.push(self.serial);
        }
        self.ancestors.drain(..self.ancestors.len().saturating_sub(ANCESTORS));
        self.serial = serial;
    }

    /// Whether a node that has `seen` that serial may take it.
    ///
    /// A signer cannot tell that an old object has been put back, and gives it a new serial with the next write.
    /// The node can, since the serial that it has seen is then missing among the ancestors.
    pub(super) fn check_order(&self, seen: u64) -> Result<(), String> {
        let would_list_it = self.ancestors.first().is_some_and(|oldest| *oldest <= seen) && seen < self.serial;
        if self.serial < seen {
            Err(format!("its serial {} is older than {seen}, which this node has seen", self.serial))
        } else if would_list_it && !self.ancestors.contains(&seen) {
            Err(format!("it was made from an object that is older than the serial {seen}, which this node has seen"))
        } else {
            Ok(())
        }
    }
}

impl Pin {
    pub fn include(&self) -> Resource {
        Resource {
            sha256: Some(self.sha256.clone()),
            sealed: self.data_key.is_some(),
            data_key: self.data_key.clone(),
            ..Resource::new(self.source.clone())
        }
    }
}
