//! What specs 2.0 to 2.3 write differently. The rest is read with spec 3's types.

use serde::Deserialize;

use super::super::config::v3;

#[derive(Deserialize)]
pub struct Config {
    pub ignition: Ignition,
    pub storage: Option<Storage>,
    pub systemd: Option<Units>,
    pub networkd: Option<Units>,
    pub passwd: Option<Passwd>,
}

#[derive(Deserialize)]
pub struct Ignition {
    #[serde(rename = "version")]
    _version: String,
    pub config: Option<References>,
    pub timeouts: Option<v3::Timeouts>,
    pub security: Option<v3::Security>,
}

#[derive(Default, Deserialize)]
pub struct References {
    pub append: Option<Vec<Resource>>,
    pub replace: Option<Resource>,
}

#[derive(Default, Deserialize)]
pub struct Resource {
    pub source: Option<String>,
    pub compression: Option<String>,
    pub verification: Option<v3::Verification>,
}

#[derive(Default, Deserialize)]
pub struct Storage {
    pub filesystems: Option<Vec<Filesystem>>,
    pub files: Option<Vec<Node>>,
    pub directories: Option<Vec<Node>>,
    pub links: Option<Vec<Node>>,
}

#[derive(Deserialize)]
pub struct Filesystem {
    pub name: Option<String>,
    pub path: Option<String>,
    pub mount: Option<Mount>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    pub device: Option<String>,
    pub format: Option<String>,
    pub label: Option<String>,
    pub uuid: Option<String>,
    pub options: Option<Vec<String>>,
    pub wipe_filesystem: Option<bool>,
    pub create: Option<Create>,
}

#[derive(Default, Deserialize)]
pub struct Create {
    pub force: Option<bool>,
    pub options: Option<Vec<String>>,
}

/// Ignition's word for a file, directory or link.
#[derive(Deserialize)]
pub struct Node {
    pub filesystem: Option<String>,
    pub path: String,
    pub overwrite: Option<bool>,
    pub user: Option<v3::NodeUser>,
    pub group: Option<v3::NodeGroup>,
    pub mode: Option<i64>,
    pub contents: Option<Resource>,
    pub append: Option<bool>,
    pub target: Option<String>,
    pub hard: Option<bool>,
}

#[derive(Deserialize)]
pub struct Units {
    pub units: Option<Vec<Unit>>,
}

#[derive(Deserialize)]
pub struct Unit {
    pub name: String,
    pub contents: Option<String>,
    pub dropins: Option<Vec<v3::Dropin>>,
    pub enable: Option<bool>,
    pub enabled: Option<bool>,
    pub mask: Option<bool>,
}

#[derive(Default, Deserialize)]
pub struct Passwd {
    pub users: Option<Vec<User>>,
    pub groups: Option<Vec<v3::Group>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub password_hash: Option<String>,
    pub ssh_authorized_keys: Option<Vec<String>>,
    pub create: Option<Account>,
    #[serde(flatten)]
    pub account: Account,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub uid: Option<i64>,
    pub gecos: Option<String>,
    pub home_dir: Option<String>,
    pub no_create_home: Option<bool>,
    pub primary_group: Option<String>,
    pub groups: Option<Vec<String>>,
    pub no_user_group: Option<bool>,
    pub system: Option<bool>,
    pub no_log_init: Option<bool>,
    pub shell: Option<String>,
}
