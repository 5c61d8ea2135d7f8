//! Sends the verdict off the node.

mod notice;
mod send;

use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use notice::{Event, Notice};

use super::status::Status;
use crate::base::parallel::{at_once, lock};
use crate::config::spec::{Located, Reporter, ReporterType};
use crate::remote::aws::Aws;

/// How long each call may take, where `fetch.timeout` is not shorter.
const TO_TELL: Duration = Duration::from_secs(60);
const TO_DECIDE: Duration = Duration::from_secs(180);
/// A boot can do without its first report.
const TO_ANNOUNCE: Duration = Duration::from_secs(3);

/// It must have ended before another report goes, or it could take that one's place.
static ANNOUNCEMENT: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

/// Stores the status of a boot that is under way with each `s3` reporter, beside the rest of that boot.
pub fn announce(reporters: &[Located<Reporter>], status: &Status, aws: &Aws) {
    let stores = Vec::from_iter(reporters.iter().filter(|reporter| reporter.r#type == ReporterType::S3).cloned());
    let mut announcement = lock(&ANNOUNCEMENT);
    if stores.is_empty() || announcement.is_some() {
        return;
    }
    let (notice, aws) = (Notice { event: Event::Begun, document: serde_json::json!(status) }, aws.within(TO_ANNOUNCE));
    // Whatever is wrong with a reporter is told of at the end.
    let store = move |reporter: Located<Reporter>| {
        reporter.target(&reporter.place, &aws).and_then(|target| send::send(&target, &notice, &aws)).unwrap_or_default()
    };
    *announcement = thread::Builder::new().spawn(move || stores.into_iter().for_each(store)).ok();
}

/// Tells every reporter, and gives the types of those that were reached. A failure is logged and stops nothing.
pub fn report(reporters: &[Located<Reporter>], notice: &Notice, aws: &Aws) -> Vec<ReporterType> {
    drop(lock(&ANNOUNCEMENT).take().map(JoinHandle::join));
    // What can end the instance goes last, so that the reason is safely elsewhere by then.
    let (deciding, telling): (Vec<_>, Vec<_>) =
        reporters.iter().partition(|reporter| reporter.r#type.can_end_the_instance());
    let round = |(reporters, time): (Vec<&Located<Reporter>>, Duration)| {
        let aws = aws.within(time);
        let reached = at_once(&reporters, |reporter| {
            let sent = reporter.target(&reporter.place, &aws).and_then(|target| send::send(&target, notice, &aws));
            Ok(sent
                .map(|()| reporter.r#type)
                .inspect_err(|error| tracing::warn!("the {} report was not sent: {error}", reporter.r#type.name())))
        });
        reached.into_iter().flatten().flatten()
    };
    [(telling, TO_TELL), (deciding, TO_DECIDE)].into_iter().flat_map(round).collect()
}
