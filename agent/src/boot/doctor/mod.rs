//! `doctor`: tries each link from the instance to a running pod, side by side. It changes nothing.

mod cluster;
mod disk;
mod instance;
mod patient;
mod services;

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use self::patient::{CheckResult, NotPassed, Patient};
use super::masking::Secrets;
use super::report::{Finding, Grade, Redactor, printable};
use crate::base::error::{Error, Result};
use crate::base::parallel::Cancel;
use crate::host::{Root, is_privileged};
use crate::remote::aws::Aws;

/// For all checks together. Each of their own waits is shorter.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(8);

struct DoctorCheck {
    name: &'static str,
    attempt: fn(&Patient) -> CheckResult,
    /// Checks above it. If one of those has failed, this one's failure would only repeat that.
    needs: &'static [&'static str],
}

const CHECKS: &[DoctorCheck] = &[
    DoctorCheck { name: "metadata", attempt: instance::metadata, needs: &[] },
    DoctorCheck { name: "role", attempt: instance::role, needs: &["metadata"] },
    DoctorCheck { name: "clock", attempt: instance::clock, needs: &[] },
    DoctorCheck { name: "dns", attempt: instance::dns, needs: &[] },
    DoctorCheck { name: "proxy", attempt: instance::proxy, needs: &["dns"] },
    DoctorCheck { name: "route", attempt: cluster::route, needs: &["dns", "proxy"] },
    DoctorCheck { name: "ca", attempt: cluster::authority, needs: &["route"] },
    DoctorCheck { name: "certificate", attempt: cluster::certificate, needs: &["clock"] },
    DoctorCheck {
        name: "authentication",
        attempt: cluster::authentication,
        needs: &["role", "clock", "route", "ca", "certificate"],
    },
    DoctorCheck { name: "containerd", attempt: services::containerd, needs: &[] },
    DoctorCheck { name: "sandbox-image", attempt: services::sandbox_image, needs: &["containerd"] },
    DoctorCheck { name: "cni", attempt: services::cni, needs: &["containerd", "sandbox-image", "authentication"] },
    DoctorCheck { name: "kubelet", attempt: services::kubelet, needs: &["containerd"] },
    DoctorCheck { name: "node", attempt: cluster::node, needs: &["authentication", "cni", "kubelet"] },
    DoctorCheck { name: "free-space", attempt: disk::free_space, needs: &[] },
    DoctorCheck { name: "drift", attempt: disk::drift, needs: &[] },
    DoctorCheck { name: BOOT, attempt: services::boot, needs: &[] },
];
const BOOT: &str = "boot";

/// Runs every check, for the `doctor` command.
pub fn examine(root: &Root, aws: &Aws) -> Result<Vec<Finding>> {
    if root.is_live() && !is_privileged() {
        return Err(Error::failed("only root can read what `doctor` needs; run it with sudo"));
    }
    let findings = try_all(root, aws, CHECKS.iter().collect());
    Ok(masked(findings, &Secrets::of_node(root, Vec::new()).redactor))
}

/// The checks that fail, for a boot that has just failed.
pub fn diagnose(root: &Root, aws: &Aws, redactor: &Redactor) -> Vec<Finding> {
    let mut findings = try_all(root, aws, CHECKS.iter().filter(|check| check.name != BOOT).collect());
    findings.retain(|finding| finding.state == Grade::Failed);
    masked(findings, redactor)
}

pub fn to_text(findings: &[Finding]) -> String {
    let row = |Finding { name, state, detail }: &Finding| format!("{state:<8} {name:<15} {detail}\n");
    printable(&findings.iter().map(row).collect::<String>())
}

fn masked(findings: Vec<Finding>, redactor: &Redactor) -> Vec<Finding> {
    findings.into_iter().map(|finding| Finding { detail: redactor.clean(&finding.detail), ..finding }).collect()
}

fn try_all(root: &Root, aws: &Aws, checks: Vec<&'static DoctorCheck>) -> Vec<Finding> {
    let deadline = Instant::now() + TOTAL_TIMEOUT;
    let patient = Arc::new(Patient::new(root, aws, deadline));
    let group = Cancel::group();
    // No thread is joined, since one may be stuck where nothing can interrupt it.
    let start = |check: &&'static DoctorCheck| {
        let (sender, answer) = mpsc::channel();
        let patient = patient.clone();
        let group = group.clone();
        let attempt = check.attempt;
        let started = thread::Builder::new().spawn(move || sender.send(group.within(|| attempt(&patient))).is_ok());
        started.map(|_handle| answer)
    };
    let answers = Vec::from_iter(checks.iter().map(start));
    let mut findings = Vec::new();
    // Each check that has failed, with the name of the check that is its first cause.
    let mut broken: Vec<(&str, &str)> = Vec::new();
    for (check, answer) in checks.iter().zip(answers) {
        let verdict = match answer {
            Ok(answer) => {
                answer.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or_else(|_| {
                    Err(NotPassed::Failed(format!(
                        "there was no answer within {} s; look at it by hand",
                        TOTAL_TIMEOUT.as_secs()
                    )))
                })
            }
            Err(error) => Err(NotPassed::Skipped(format!("no thread could be started for it: {error}"))),
        };
        let first_cause = broken.iter().find(|(name, _)| check.needs.contains(name)).map(|(_, cause)| *cause);
        let (state, detail) = match (verdict, first_cause) {
            (Ok(detail), _) => (Grade::Passed, detail),
            (Err(NotPassed::Skipped(why)), _) => (Grade::Skipped, why),
            (Err(NotPassed::Failed(why)), None) => {
                broken.push((check.name, check.name));
                (Grade::Failed, why)
            }
            (Err(NotPassed::Failed(_)), Some(cause)) => {
                broken.push((check.name, cause));
                (Grade::Skipped, format!("it cannot be tried until `{cause}` passes"))
            }
        };
        findings.push(Finding { name: check.name.into(), state, detail });
    }
    // This stops the programs that any of them is still waiting for.
    group.cancel();
    findings
}
