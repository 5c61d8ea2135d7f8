//! Parameter Store and Secrets Manager.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Aws, AwsService, Call, arn_region};
use crate::config::spec::Opaque;
use crate::remote::net::{Deadline, Fault};

impl Aws {
    /// One attempt. `name` may be an ARN, and may end in `:VERSION` or `:LABEL`.
    pub fn try_parameter(&self, name: &str, deadline: Deadline) -> Result<Opaque, Fault> {
        let input = json!({"Name": parameter_name(name), "WithDecryption": true});
        let call = Call::json(AwsService::Ssm, "GetParameter", &input).in_region(arn_region(name));
        let reply = self.try_json(&call, deadline)?;
        reply.pointer("/Parameter/Value").and_then(Value::as_str).map(Opaque::new).ok_or_else(no_value)
    }

    /// One attempt. `id` is a name or an ARN.
    pub fn try_secret(&self, id: &str, deadline: Deadline) -> Result<Opaque, Fault> {
        let call = Call::json(AwsService::SecretsManager, "GetSecretValue", &json!({"SecretId": id}));
        let reply = self.try_json(&call.in_region(arn_region(id)), deadline)?;
        let text = |name: &str| reply.get(name)?.as_str();
        let binary = || BASE64_STANDARD.decode(text("SecretBinary")?).ok().map(Opaque::new);
        text("SecretString").map(Opaque::new).or_else(binary).ok_or_else(no_value)
    }

    /// The parser's own error is dropped, since it could quote the secret.
    fn try_json(&self, call: &Call, deadline: Deadline) -> Result<Value, Fault> {
        serde_json::from_slice(&self.try_call(call, deadline)?).map_err(|_| no_value())
    }
}

fn no_value() -> Fault {
    Fault::transient("the reply holds no value")
}

/// A name with slashes must start with one, which is easily lost after `ssm://`.
fn parameter_name(name: &str) -> String {
    let lacks_slash = name.contains('/') && !name.starts_with('/') && !name.starts_with("arn:");
    if lacks_slash { format!("/{name}") } else { name.into() }
}
