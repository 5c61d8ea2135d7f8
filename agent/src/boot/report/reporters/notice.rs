//! What the reporters have to tell.

use serde_json::Value;

use crate::boot::report::status::{Outcome, Status, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Begun,
    Succeeded,
    Failed,
    /// Prepared, and waiting in a warm pool.
    Warm,
}

pub struct Notice {
    pub event: Event,
    /// The status document, which holds no secret.
    pub document: Value,
    /// Of a failure, as gzip.
    pub log: Option<Vec<u8>>,
}

impl Notice {
    /// Of a boot as it stands.
    pub fn of(status: &Status) -> Self {
        let is_warm = status.steps.iter().any(|step| step.name == Step::Pool && step.state == Outcome::Running);
        let event = match status.state {
            Outcome::Succeeded => Event::Succeeded,
            Outcome::Failed => Event::Failed,
            _ if is_warm => Event::Warm,
            _ => Event::Begun,
        };
        Self { event, document: serde_json::json!(status), log: None }
    }

    /// One line: the state, and for a failure the step and the reason.
    pub(super) fn summary(&self) -> String {
        let text = |pointer: &str| self.document.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        match self.event {
            Event::Succeeded => "succeeded".into(),
            Event::Begun => "running".into(),
            Event::Warm => "warm".into(),
            Event::Failed => {
                let reason = text("/error/message").replace(char::is_control, " ");
                format!("failed: {}: {}", text("/error/step"), reason.split_whitespace().collect::<Vec<_>>().join(" "))
            }
        }
    }
}
