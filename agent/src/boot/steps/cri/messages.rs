//! The fields of CRI's messages that the agent needs, by their numbers in runtime.v1.

use std::collections::HashMap;

use prost::Message;

/// Any message whose first field is the name or the ID that it is about.
#[derive(Clone, Message)]
pub struct Name {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct ImageRequest {
    #[prost(message, optional, tag = "1")]
    pub image: Option<Name>,
    #[prost(message, optional, tag = "2")]
    pub login: Option<Login>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Login {
    #[prost(bytes = "vec", tag = "1")]
    pub username: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub password: Vec<u8>,
}

#[derive(Message)]
pub struct Stop {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(uint32, tag = "2")]
    pub grace_seconds: u32,
}

#[derive(Message)]
pub struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Sandbox>,
}

#[derive(Message)]
pub struct Sandbox {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(int32, tag = "3")]
    state: i32,
    #[prost(map = "string, string", tag = "5")]
    labels: HashMap<String, String>,
}

#[derive(Message)]
pub struct Containers {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Container>,
}

#[derive(Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox: String,
    #[prost(message, optional, tag = "3")]
    metadata: Option<Name>,
    #[prost(int32, tag = "6")]
    state: i32,
}

#[derive(Message)]
pub struct Status {
    #[prost(message, optional, tag = "1")]
    pub ending: Option<Ending>,
}

#[derive(Message)]
pub struct Ending {
    #[prost(int32, tag = "7")]
    pub exit_code: i32,
    #[prost(string, tag = "11")]
    pub message: String,
    #[prost(string, tag = "15")]
    pub log_path: String,
}

#[derive(Message)]
pub struct RuntimeStatus {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Conditions>,
}

#[derive(Message)]
pub struct Conditions {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Condition>,
}

#[derive(Message)]
pub struct Condition {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(bool, tag = "2")]
    pub is_met: bool,
    #[prost(string, tag = "4")]
    pub message: String,
}

impl Name {
    pub fn of(name: &str) -> Self {
        Self { name: name.into() }
    }
}

impl Sandbox {
    pub fn is_ready(&self) -> bool {
        self.state == 0
    }

    pub fn is_of(&self, namespace: &str, name: &str) -> bool {
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        label("io.kubernetes.pod.namespace") == Some(namespace) && label("io.kubernetes.pod.name") == Some(name)
    }
}

impl Container {
    pub fn name(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.name)
    }

    pub fn is_running(&self) -> bool {
        self.state == 1
    }

    pub fn has_exited(&self) -> bool {
        self.state == 2
    }
}
