//! The instance metadata service, version 2 only.

use std::collections::BTreeSet;

use super::{Aws, Instance};
use crate::{Reply, Request};

const TTL: &str = "x-aws-ec2-metadata-token-ttl-seconds";

#[derive(Default)]
pub(super) struct Imds {
    pub(super) instance: Instance,
    token_generation: u32,
}

impl Aws {
    pub fn set_user_data(&self, user_data: impl Into<Vec<u8>>) {
        self.state().imds.instance.user_data = Some(user_data.into());
    }

    pub fn instance(&self) -> Instance {
        self.state().imds.instance.clone()
    }

    pub fn edit_instance(&self, edit: impl FnOnce(&mut Instance)) {
        edit(&mut self.state().imds.instance);
    }

    /// Tokens handed out so far get 401.
    pub fn expire_tokens(&self) {
        self.state().imds.token_generation += 1;
    }
}

impl Imds {
    pub(super) fn answer(&self, request: &Request) -> Reply {
        let token = format!("stand-in-token-{}", self.token_generation);
        let path = request.path();
        // Any API version will do.
        let path = path.split('/').filter(|part| !part.is_empty()).skip(1);
        let path = path.collect::<Vec<_>>().join("/");
        if request.method == "PUT" {
            return match request.header(TTL).and_then(|ttl| ttl.parse::<u32>().ok()) {
                Some(ttl @ 1..=21_600) if path == "api/token" => Reply::new(200, token).header(TTL, ttl),
                _ => Reply::new(400, ""),
            };
        }
        if request.header("x-aws-ec2-metadata-token") != Some(&token) {
            return Reply::new(401, "");
        }
        match self.item(&path) {
            Some(body) => Reply::new(200, body),
            None => Reply::new(404, ""),
        }
    }

    fn item(&self, path: &str) -> Option<Vec<u8>> {
        if path == "user-data" {
            return self.instance.user_data.clone();
        }
        let mut tree = self.instance.tree();
        if let Some(leaf) = tree.remove(path) {
            return Some(leaf.into());
        }
        let folder = format!("{path}/");
        let names: BTreeSet<&str> =
            tree.keys().filter_map(|leaf| leaf.strip_prefix(&folder)?.split_inclusive('/').next()).collect();
        if names.is_empty() {
            return None;
        }
        Some(Vec::from_iter(names).join("\n").into())
    }
}
