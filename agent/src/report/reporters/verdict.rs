//! What the reporters have to tell.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// Prepared, and waiting in a warm pool.
    Warm,
}

pub struct Verdict {
    pub outcome: Outcome,
    /// The status document, which holds no secret.
    pub document: Value,
}

impl Verdict {
    /// One line: the state, and for a failure the step and the reason.
    pub(super) fn summary(&self) -> String {
        let text = |pointer: &str| self.document.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        match self.outcome {
            Outcome::Succeeded => "succeeded".into(),
            Outcome::Warm => "warm".into(),
            Outcome::Failed => {
                let reason = text("/error/message").replace(char::is_control, " ");
                format!("failed: {}: {}", text("/error/step"), reason.split_whitespace().collect::<Vec<_>>().join(" "))
            }
        }
    }
}
