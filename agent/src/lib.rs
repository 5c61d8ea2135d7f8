//! nodeboot turns a fresh EC2 instance into a Kubernetes node.

mod seal;
