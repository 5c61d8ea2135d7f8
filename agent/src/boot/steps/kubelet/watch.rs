//! Watches a kubelet that has been started, and says why it is not up.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::boot::reach::NodeApi;
use crate::boot::steps::{registration, required};
use crate::config::spec::{Network, Timeout};
use crate::desired::kube::KUBELET_UNIT as UNIT;
use crate::desired::model::KubeletOrders;
use crate::host::poll::{self, Check, Every};
use crate::host::systemd::Systemd;
use crate::remote::net::Probe;

/// A kubelet that the agent is answerable for.
pub struct Started {
    pub restarts: u32,
    pub since: Instant,
}

impl Started {
    /// Until it is healthy, the Node is at its level in `api`, and it has stayed up for `settling`.
    pub fn await_level(
        &self,
        orders: &KubeletOrders,
        required: &[String],
        mut api: Option<NodeApi>,
        settling: Duration,
        systemd: &dyn Systemd,
    ) -> Result<()> {
        let health = Probe::new(None, None, &Network::default())?;
        let mut ask_systemd = Every::new(Duration::from_millis(250));
        let mut healthy_since = None;
        let time_left = Timeout(orders.timeout.0.saturating_sub(self.since.elapsed()));
        let reached = poll::until(time_left, || {
            if ask_systemd.is_due() {
                required::check_alive(required, systemd)?;
                self.check_alive(systemd)?;
            }
            if let Some(url) = &orders.health_url
                && let Err(why) = is_healthy(&health, url)
            {
                healthy_since = None;
                return Ok(Err(why));
            }
            healthy_since.get_or_insert_with(Instant::now);
            match &mut api {
                Some(api) => registration::check(api, orders.ready),
                None => Ok(Ok(())),
            }
        })?;
        if let (Ok(()), Some(since)) = (&reached, healthy_since) {
            std::thread::sleep(settling.saturating_sub(since.elapsed()));
        }
        self.check_alive(systemd)?;
        reached.map_err(|why| {
            let error =
                systemd.with_log(&format!("kubelet was not {} within {}: {why}", orders.ready, orders.timeout), UNIT);
            // With a healthy kubelet, what is missing is the cluster's part.
            if healthy_since.is_some() { Error::outside(error.to_string()) } else { error }
        })
    }

    pub fn check_alive(&self, systemd: &dyn Systemd) -> Result<()> {
        let unit = systemd.show_one(UNIT)?;
        let has_died = unit.restarts() > self.restarts || unit.is_restarting();
        match unit.get("ActiveState") {
            // `kubelet.run` has started one that is part of another program, as in k3s.
            _ if !unit.exists() => Ok(()),
            "inactive" if unit.was_held_back() => Err(Error::failed(
                "systemd did not start kubelet, because a condition of its unit is not met; see `systemctl status kubelet`",
            )),
            "active" | "activating" | "reloading" | "deactivating" if !has_died => Ok(()),
            _ => Err(systemd.with_log("kubelet died after it was started", UNIT)),
        }
    }
}

fn is_healthy(probe: &Probe, url: &str) -> Check {
    match probe.get(url, None) {
        Ok((200, _)) => Ok(()),
        Ok((status, _)) => Err(format!("its health check at {url} answers with status {status}")),
        Err(why) => Err(format!("its health check at {url} does not answer ({why})")),
    }
}

/// systemctl says only that a dependency failed, and not which.
pub fn explain_start_failure(error: &Error, systemd: &dyn Systemd) -> Error {
    let kubelet = systemd.show_one(UNIT).unwrap_or_default();
    if !kubelet.exists() {
        return Error::failed(
            "there is no kubelet.service to start; bake one into the image, or deliver it in `units`",
        );
    }
    let needed: Vec<&str> =
        ["Requires", "BindsTo"].iter().flat_map(|key| kubelet.get(key).split_whitespace()).collect();
    let states = systemd.show(&needed).unwrap_or_default();
    match states.iter().find(|unit| unit.has_failed() || unit.is_pending()) {
        Some(unit) => {
            let name = unit.get("Id");
            let state = unit.get("ActiveState");
            systemd.with_log(&format!("kubelet could not start, because it requires {name}, which is {state}"), name)
        }
        None => systemd.with_log(&format!("kubelet could not start: {error}"), UNIT),
    }
}
