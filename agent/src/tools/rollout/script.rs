//! What Run Command runs on a node, as root. All that varies in it is hex digits and a number.

use crate::config::spec::ChannelUrl;
use crate::remote::channel::{Answer, AnswerOutcome, fingerprint};

/// Run Command can reach an instance before the loader has ended. An agent without `follow` knows no channel.
pub fn script(channel: &ChannelUrl, rollout: u64) -> String {
    let [not_ready, other] =
        [AnswerOutcome::NotReady, AnswerOutcome::OtherChannel].map(|outcome| Answer::new(rollout, outcome).into_line());
    let channel = fingerprint(channel);
    format!(
        "PATH=$PATH:/usr/bin:/opt/bin\n\
         command -v nodeboot >/dev/null || {{ echo '{not_ready}'; exit 0; }}\n\
         nodeboot follow --help >/dev/null 2>&1 || {{ echo '{other}'; exit 0; }}\n\
         exec nodeboot follow {channel} {rollout}"
    )
}
