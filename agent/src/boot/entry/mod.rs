//! Who has called the agent, and how its run keeps in step with other processes and with cloud-init.

pub mod cloud_init;
pub mod coordinator;
pub mod decide;
pub mod request;
