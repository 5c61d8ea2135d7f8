//! A stub's `channel` → the layer that includes the revision which it names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{ChannelSection, ChannelUrl, Field, Layer, Located, Metadata};
use crate::remote::aws::Aws;
use crate::remote::channel::{self, Channel, Pin};

/// The highest serial that a node has seen of each channel, by its URL. A stored format.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Serials(BTreeMap<String, u64>);

/// A revision that has been taken from a channel. A stored format.
#[derive(Clone, Deserialize, Serialize)]
pub struct Followed {
    pub section: ChannelSection,
    pub pin: Pin,
    /// The channel's, when it was taken.
    pub serial: u64,
}

/// Which of a channel's revisions is loaded.
#[derive(Clone, Default)]
pub struct Following {
    /// The revision to take without fetching its channel. With `None`, the channel's current one is taken.
    pub settled: Option<Followed>,
    pub seen: Serials,
}

/// The revision that was taken from a channel while loading.
#[derive(Clone)]
pub struct ChannelRevision {
    pub followed: Followed,
    /// `None` if `Following::settled` made it needless to fetch the channel.
    pub channel: Option<Channel>,
}

impl Serials {
    pub fn of(&self, url: &ChannelUrl) -> u64 {
        self.0.get(&url.to_string()).copied().unwrap_or_default()
    }

    /// Says whether it is the highest so far.
    pub fn raise(&mut self, url: &ChannelUrl, serial: u64) -> bool {
        let is_higher = serial > self.of(url);
        if is_higher {
            self.0.insert(url.to_string(), serial);
        }
        is_higher
    }
}

impl Following {
    pub(super) fn find(&self, section: &ChannelSection, aws: &Aws) -> Result<ChannelRevision> {
        if let Some(settled) = self.settled.as_ref().filter(|settled| settled.section == *section) {
            return Ok(ChannelRevision { followed: settled.clone(), channel: None });
        }
        let channel = channel::fetch(aws, section, self.seen.of(&section.source))?;
        let followed = Followed { section: section.clone(), pin: channel.current.clone(), serial: channel.serial };
        Ok(ChannelRevision { followed, channel: Some(channel) })
    }
}

impl Followed {
    /// What a pinned stub would say. `place` is that of the `channel` section.
    pub(super) fn layer(&self, place: &Place) -> Layer {
        let Pin { name, revision, .. } = &self.pin;
        let metadata = Metadata { name: Field::of(name.clone(), place), revision: Field::new(revision.clone(), place) };
        let include = vec![Located::new(self.pin.include(), place)];
        Layer { metadata: Field::new(metadata, place), include: Field::new(include, place), ..Layer::default() }
    }
}

/// The section, with the index of its layer.
pub(super) fn only_channel(layers: &[Layer], problems: &mut Problems) -> Option<(usize, Located<ChannelSection>)> {
    let mut all = layers.iter().enumerate().filter_map(|(index, layer)| Some((index, layer.channel.located()?)));
    let (index, first) = all.next()?;
    for (_, other) in all {
        problems
            .error(&other.place, format!("a node follows one channel, and {} names one too; keep one", first.place));
    }
    Some((index, first.clone()))
}

pub(super) fn refuse_channels(included: &[Layer], problems: &mut Problems) {
    for channel in included.iter().filter_map(|layer| layer.channel.located()) {
        problems.error(&channel.place, "an included document cannot have a `channel`; move it to the user data");
    }
}
