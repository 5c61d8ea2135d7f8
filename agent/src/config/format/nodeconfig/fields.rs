//! A NodeConfig as it is written.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::base::problem::suggest;
use crate::config::spec::{
    Certificate, Cidr, Endpoint, Field, Filesystem, InstanceStore, JsonSettings, Located, NodePath, TomlSettings,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeConfig {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    pub spec: Option<Sections>,
}

#[derive(Deserialize)]
enum ApiVersion {
    #[serde(rename = "node.eks.aws/v1alpha1")]
    V1Alpha1,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sections {
    pub cluster: Field<Cluster>,
    pub kubelet: Field<Kubelet>,
    pub containerd: Field<Containerd>,
    pub instance: Field<Instance>,
    pub feature_gates: Field<Gates>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cluster {
    pub name: Text<String>,
    pub api_server_endpoint: Text<Server>,
    pub certificate_authority: Text<Certificate>,
    pub cidr: Text<Cidr>,
    pub enable_outpost: Field<bool>,
    pub id: Text<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kubelet {
    pub config: Field<JsonSettings>,
    pub flags: Field<Vec<Field<String>>>,
    pub max_pods_expression: Text<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Containerd {
    pub config: Text<TomlSettings>,
    pub base_runtime_spec: Field<JsonSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Instance {
    pub local_storage: Field<LocalStorage>,
    pub storage: Field<Volumes>,
    pub environment: Field<BTreeMap<String, Field<Variables>>>,
    pub network: Field<Resolver>,
}

type Variables = BTreeMap<String, Option<String>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalStorage {
    pub strategy: Text<Strategy>,
    pub mount_path: Text<Folder>,
    pub disabled_mounts: Field<Vec<Located<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volumes {
    pub volumes: Field<Vec<Located<Volume>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub device: Text<String>,
    pub mount_target: Text<Folder>,
    pub fs_type: Text<Filesystem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resolver {
    pub nameservers: Field<Vec<String>>,
    pub domains: Field<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Gates {
    pub instance_id_node_name: Field<bool>,
    pub fast_image_pull: Field<bool>,
}

/// A value written as text. Empty text, like `null`, changes nothing.
pub struct Text<T>(pub Field<T>);

impl<T> Text<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Field<U> {
        self.0.into_located().map_or(Field::Unset, |text| Field::new(convert(text.value), &text.place))
    }
}

impl<T> Default for Text<T> {
    fn default() -> Self {
        Self(Field::Unset)
    }
}

impl<'de, T: FromStr<Err: std::fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Field::<String>::deserialize(deserializer)?.into_located().filter(|text| !text.is_empty()) {
            Some(text) => Ok(Self(Field::new(text.parse().map_err(D::Error::custom)?, &text.place))),
            None => Ok(Self::default()),
        }
    }
}

/// Kubernetes clients take a bare host to mean https.
pub struct Server(pub Endpoint);

impl FromStr for Server {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scheme = if text.contains("://") { "" } else { "https://" };
        format!("{scheme}{}", text.trim()).parse().map(Self)
    }
}

pub struct Folder(pub NodePath);

impl FromStr for Folder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim_end_matches('/').parse().map(Self)
    }
}

pub struct Strategy(pub InstanceStore);

impl FromStr for Strategy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "RAID0" => Ok(Self(InstanceStore::Raid0)),
            "RAID10" => Ok(Self(InstanceStore::Raid10)),
            "Mount" => Ok(Self(InstanceStore::Mount)),
            _ => Err(format!("unknown value `{text}`; {}", suggest(text, &["RAID0", "RAID10", "Mount"]))),
        }
    }
}
