//! Real boots: systemd, cloud-init, containerd and kubelet against a Kubernetes control plane.
//! They need root and the tools that tests/run installs. A module a subject.

mod activation;
mod apply;
mod channel;
mod deliver;
mod drill;
mod effects;
mod eks;
mod extra_args;
mod failure;
mod flatcar;
mod ignition;
mod image;
mod join;
mod machine;
mod managers;
mod mirror;
mod order;
mod pack;
mod package;
mod pulls;
mod reboot;
mod recovery;
mod reports;
mod rerun;
mod revisions;
mod rig;
mod secrets;
mod self_managed;
mod stock_image;
mod terraform;
