//! Sends the verdict off the node.

mod notice;
mod send;

use std::time::Duration;

pub use notice::{Event, Notice};

use crate::base::error::Result;
use crate::base::parallel::at_once;
use crate::config::spec::{Located, ReportTarget, Reporter, ReporterType};
use crate::remote::aws::Aws;
use crate::remote::fetch::Fetcher;

/// How long each call may take, where `fetch.timeout` is not shorter.
const REPORT_TIMEOUT: Duration = Duration::from_secs(60);
const ENDING_REPORT_TIMEOUT: Duration = Duration::from_secs(180);

/// Tells only the `s3` reporters, and says whether all were reached.
#[cfg(target_os = "linux")]
pub fn store(reporters: &[Located<Reporter>], notice: &Notice, aws: &Aws) -> bool {
    let stores = reporters.iter().filter(|reporter| reporter.r#type == ReporterType::S3);
    let send = |reporter: &Located<Reporter>| send::send(&reporter.target(&reporter.place, aws)?, notice, aws);
    // Counted, since `all` would stop at the first failure.
    let failures = stores.map(send).filter(Result::is_err).count();
    failures == 0
}

/// Tells every reporter, and gives the types of those that were reached. A failure is logged and stops nothing.
pub fn report(reporters: &[Located<Reporter>], notice: &Notice, aws: &Aws) -> Vec<ReporterType> {
    // What can end the instance goes last, so that the reason is safely elsewhere by then.
    let (may_end_the_instance, only_inform): (Vec<_>, Vec<_>) =
        reporters.iter().partition(|reporter| reporter.r#type.can_end_the_instance());
    let round = |(reporters, time): (Vec<&Located<Reporter>>, Duration)| {
        let aws = aws.within(time);
        let reached = at_once(&reporters, |reporter| {
            let sent = target_of(reporter, &aws).and_then(|target| send::send(&target, notice, &aws));
            Ok(sent
                .map(|()| reporter.r#type)
                .inspect_err(|error| tracing::warn!("the {} report was not sent: {error}", reporter.r#type.name())))
        });
        reached.into_iter().flatten().flatten()
    };
    [(only_inform, REPORT_TIMEOUT), (may_end_the_instance, ENDING_REPORT_TIMEOUT)].into_iter().flat_map(round).collect()
}

fn target_of(Located { value: reporter, place }: &Located<Reporter>, aws: &Aws) -> Result<ReportTarget> {
    let values = Fetcher::new(aws).secret_vars(&reporter.secrets, aws)?;
    reporter.revealed(&values, place)?.target(place, aws)
}
