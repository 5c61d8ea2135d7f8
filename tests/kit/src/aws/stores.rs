//! Parameter Store and Secrets Manager.

use std::collections::BTreeMap;

use serde_json::json;

use super::Aws;
use crate::{Reply, Request, base64};

#[derive(Default)]
pub(super) struct Stores {
    parameters: BTreeMap<String, String>,
    secrets: BTreeMap<String, Vec<u8>>,
}

impl Aws {
    /// A SecureString.
    pub fn put_parameter(&self, name: &str, value: &str) {
        self.state().stores.parameters.insert(name.into(), value.into());
    }

    /// Served as a string if it is UTF-8, and else as binary.
    pub fn put_secret(&self, id: &str, value: impl Into<Vec<u8>>) {
        self.state().stores.secrets.insert(id.into(), value.into());
    }
}

impl Stores {
    pub(super) fn answer(&self, request: &Request) -> Reply {
        let input = request.json();
        let text = |name: &str| input[name].as_str().unwrap_or_default();
        if request.service() == "ssm" {
            return match self.parameters.get(text("Name")) {
                Some(value) if input["WithDecryption"] == true => {
                    Reply::json(200, &json!({"Parameter": {"Value": value}}))
                }
                Some(_) => Reply::json(200, &json!({"Parameter": {"Value": "still encrypted"}})),
                None => Reply::json_error(400, "ParameterNotFound", ""),
            };
        }
        let Some(bytes) = self.secrets.get(text("SecretId")) else {
            return Reply::json_error(400, "ResourceNotFoundException", "Secrets Manager can't find the secret.");
        };
        match str::from_utf8(bytes) {
            Ok(value) => Reply::json(200, &json!({"SecretString": value})),
            Err(_) => Reply::json(200, &json!({"SecretBinary": base64(bytes)})),
        }
    }
}
