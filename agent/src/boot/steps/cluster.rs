//! The cluster step: waits for the API server.

use std::time::Duration;

use super::{discovery, hooks, required};
use crate::base::error::{Error, Result};
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::Progress;
use crate::boot::state::{Records, once};
use crate::desired::model::Startup;
use crate::desired::node;
use crate::host::poll::{self, Every};
use crate::remote::net::Probe;

pub fn wait(startup: &Startup, machine: &Machine, records: &Records, progress: &mut Progress) -> Result<()> {
    let Some(cluster) = &startup.membership else {
        progress.skip(Step::Cluster, "no cluster is configured");
        return Ok(());
    };
    let Some(wait) = &startup.wait else {
        progress.skip(Step::Cluster, "cluster.wait is false");
        return Ok(());
    };
    // Its pods are better off running than waiting for a server that may be down.
    let why_not_again = records.is_done(once::JOINED).then_some("the node has joined before");
    if let Some(why) = machine.skips(Step::Cluster).or(why_not_again) {
        discovery::discover(startup, machine)?;
        progress.skip(Step::Cluster, why);
        return Ok(());
    }
    progress.begin(Step::Cluster);
    let endpoint = &cluster.endpoint;
    let timeout = wait.timeout;
    progress.say(&format!("waiting for {endpoint}"));
    if !wait.script.is_empty() || wait.is_withheld {
        let waited =
            hooks::run_command(wait, &format!("the command that waits for {endpoint}"), &startup.variables(), machine);
        waited.map_err(|error| Error::outside(error.to_string()))?;
        discovery::discover(startup, machine)?;
        progress.end("the wait command passed");
        return Ok(());
    }
    discovery::discover(startup, machine)?;
    let probe = match startup.kubelet.run {
        // The CA is the command's to find, and this sends nothing.
        Some(_) => Probe::unverified(&startup.network),
        None => Probe::new(Some(&node::authority(cluster, &machine.root)?), None, &startup.network)?,
    };
    let mut ask_systemd = Every::new(Duration::from_millis(250));
    let url = format!("{}/readyz", endpoint.trim_end_matches('/'));
    let answered = poll::until(timeout, || {
        if ask_systemd.is_due() {
            required::check_alive(&startup.units.required, machine.systemd)?;
        }
        Ok(match probe.get(&url, None) {
            // A refusal to answer strangers is an answer too, from the holder of the right certificate.
            Ok((status, _)) if status < 500 && status != 429 => Ok(()),
            Ok((status, _)) => Err(format!("it answers with status {status}")),
            Err(why) => Err(why),
        })
    })?;
    answered.map_err(|why| {
        Error::outside(format!(
            "the API server at {endpoint} was not ready within {timeout}: {why}. \
             Check the endpoint, the cluster's CA, and the routes and security groups between them"
        ))
    })?;
    progress.end(format!("{endpoint} answers"));
    Ok(())
}
