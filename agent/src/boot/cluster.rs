//! The cluster step: waits for the API server.

use super::{Boot, poll};
use crate::error::{Error, Result};
use crate::kube::Membership;
use crate::net::Probe;
use crate::report::Step;
use crate::spec::Hook;

impl Boot {
    pub(super) fn wait_for_cluster(&mut self) -> Result<()> {
        let wait = self.startup.wait.clone();
        let Some(cluster) = self.startup.membership.clone() else {
            self.progress.skip(Step::Cluster, "no cluster is configured");
            return Ok(());
        };
        if !self.root.is_live() {
            self.progress.skip(Step::Cluster, "no cluster is awaited in a folder");
            return Ok(());
        }
        self.progress.begin(Step::Cluster);
        let (endpoint, timeout) = (&cluster.endpoint, wait.timeout());
        self.progress.say(&format!("waiting for {endpoint}"));
        if let Some(run) = wait.run.into_value() {
            let interpreter = wait.interpreter.into_value();
            let command =
                Hook { name: "cluster-wait".into(), run, interpreter, timeout: Some(timeout), ..Hook::default() };
            self.run_command(&command, &format!("the command that waits for {endpoint}"), &[])?;
            self.progress.end("the wait command passed");
            return Ok(());
        }
        let probe = Probe::new(Some(&self.cluster_authority(&cluster)?), None, &self.startup.network)?;
        let url = format!("{}/readyz", endpoint.trim_end_matches('/'));
        let answered = poll::until(timeout, || {
            Ok(match probe.get(&url, None) {
                // A refusal to answer strangers is an answer too, from the holder of the right certificate.
                Ok((status, _)) if status < 500 && status != 429 => Ok(()),
                Ok((status, _)) => Err(format!("it answers with status {status}")),
                Err(why) => Err(why),
            })
        })?;
        answered.map_err(|why| {
            Error::failed(format!(
                "the API server at {endpoint} was not ready within {timeout}: {why}. \
                 Check the endpoint, the cluster's CA, and the routes and security groups between them"
            ))
        })?;
        self.progress.end(format!("{endpoint} answers"));
        Ok(())
    }

    pub(super) fn cluster_authority(&self, cluster: &Membership) -> Result<Vec<u8>> {
        self.root.read(cluster.ca_file.as_str())?.ok_or_else(|| {
            Error::failed(format!(
                "the cluster's CA file {} does not exist; deliver it in `files`, or correct cluster.caFile",
                cluster.ca_file
            ))
        })
    }
}
