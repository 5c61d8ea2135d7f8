//! The cluster that the node joins, and how it proves who it is.

use std::net::IpAddr;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Located, Merge};
use super::hook::check_command;
use super::value::{NodePath, Sha256, written_as_text};
use super::wait::{Wait, WaitSection};
use crate::base::problem::Problems;

/// Where the agent and kubeadm both keep the cluster's CA.
pub const CA_PATH: &str = "/etc/kubernetes/pki/ca.crt";

/// The `cluster` section of one layer.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(description = "The cluster to join. Without it, no kubelet configuration is written.")]
pub struct ClusterSection {
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub name: Field<String>,
    /// The API server's URL.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub endpoint: Field<Endpoint>,
    /// PEM, or base64 of PEM.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub certificate_authority: Field<Certificate>,
    /// A PEM file on the node, in place of `certificateAuthority`.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub ca_file: Field<NodePath>,
    /// In place of the CA, the hashes of its public key, as kubeadm prints them. Needs a bootstrap token.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub ca_cert_hashes: Field<Vec<KeyPin>>,
    /// The range of service addresses, or one of each family with a comma between. The first decides the DNS address.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub service_cidr: Field<ServiceRanges>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub auth: Field<AuthSection>,
    /// The wait for the API server, before kubelet starts. `false` for a node that is itself the API server.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub wait: Field<WaitSection>,
    /// The cluster's DNS addresses. The default follows from `serviceCidr`.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub dns: Field<Vec<IpAddr>>,
    /// The address family of services, where no `serviceCidr` shows it.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub ip_family: Field<IpFamily>,
    /// On EKS, whether the control plane is on an Outpost.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub outpost: Field<bool>,
    /// The ID of an EKS cluster on an Outpost.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub id: Field<String>,
    /// The endpoint, the CA and the service range must all be given: none is looked up.
    #[serde(skip)]
    pub is_described: bool,
    /// If only the service range is missing, EKS is not asked for it.
    #[serde(skip)]
    pub range_is_optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IpFamily {
    Ipv4,
    Ipv6,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuthSection {
    /// The default is `eks`.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub r#type: Field<AuthType>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub token_file: Field<NodePath>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub cert_file: Field<NodePath>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub key_file: Field<NodePath>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuthType {
    #[default]
    Eks,
    BootstrapToken,
    ClientCertificate,
}

impl Merge for ClusterSection {
    fn merge(&mut self, later: Self) {
        let Self { name, endpoint, certificate_authority, ca_file, service_cidr, auth, wait, .. } = later;
        if certificate_authority.get().is_some() || ca_file.get().is_some() || later.ca_cert_hashes.get().is_some() {
            // These are three ways to give the CA, so a later one drops all that are inherited.
            self.certificate_authority = Field::Unset;
            self.ca_file = Field::Unset;
            self.ca_cert_hashes = Field::Unset;
        }
        self.ca_cert_hashes.replace(later.ca_cert_hashes);
        self.name.replace(name);
        self.endpoint.replace(endpoint);
        self.certificate_authority.replace(certificate_authority);
        self.ca_file.replace(ca_file);
        self.service_cidr.replace(service_cidr);
        self.auth.merge(auth);
        self.wait.merge(wait);
        self.dns.replace(later.dns);
        self.ip_family.replace(later.ip_family);
        self.outpost.replace(later.outpost);
        self.id.replace(later.id);
        self.is_described |= later.is_described;
        self.range_is_optional |= later.range_is_optional;
    }
}

impl Merge for AuthSection {
    fn merge(&mut self, Self { r#type, token_file, cert_file, key_file }: Self) {
        // The inherited files belong to the inherited type.
        if let (Some(inherited), Some(later)) = (self.r#type.get(), r#type.get())
            && inherited != later
        {
            *self = Self::default();
        }
        self.r#type.replace(r#type);
        self.token_file.replace(token_file);
        self.cert_file.replace(cert_file);
        self.key_file.replace(key_file);
    }
}

/// The merged and checked section. With `Auth::Eks`, the EKS API supplies what is `None`.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub authority: Option<Authority>,
    pub service_ranges: Vec<Cidr>,
    pub auth: Auth,
    /// `None` if the API server is not awaited.
    pub wait: Option<Wait>,
    pub dns: Vec<IpAddr>,
    pub ip_family: Option<IpFamily>,
    pub outpost: Option<bool>,
    pub id: Option<String>,
    /// Whether DescribeCluster has to supply something.
    pub needs_lookup: bool,
}

#[derive(Clone, Debug)]
pub enum Authority {
    Inline(Certificate),
    File(NodePath),
    /// The CA is fetched from the cluster, and trusted if its public key has one of these hashes.
    Pinned(Vec<KeyPin>),
}

#[derive(Clone, Debug)]
pub enum Auth {
    Eks,
    BootstrapToken {
        token_file: NodePath,
    },
    ClientCertificate {
        cert_file: NodePath,
        key_file: NodePath,
    },
    /// The command in `kubelet.run` gets kubelet its credentials.
    Command,
}

impl Cluster {
    /// What is `missing` is kept apart, because a layer that is not at hand may supply it.
    /// With `has_command`, `kubelet.run` joins the cluster.
    pub fn new(
        section: Located<ClusterSection>,
        has_command: bool,
        problems: &mut Problems,
        missing: &mut Problems,
    ) -> Option<Self> {
        let Located { value: section, place } = section;
        let wait = section.wait.clone().or_default().settings();
        if let Some(wait) = &wait
            && let Some(run) = wait.run.located()
        {
            let checked = check_command(run, wait.interpreter.get().map(Vec::as_slice));
            problems.check(&run.place, checked.map_err(|why| format!("cluster.wait {why}")));
        }
        if let (Some(_), Some(file)) = (section.certificate_authority.get(), section.ca_file.located()) {
            problems.error(&file.place, "the cluster has both `certificateAuthority` and `caFile`; keep one");
        }
        section.check_pins(has_command, wait.is_some(), problems, missing);
        let inline = section.certificate_authority.into_value().map(Authority::Inline);
        let file = section.ca_file.into_value();
        let pins = section.ca_cert_hashes.into_value();
        let authority = if has_command {
            Some(Authority::File(file.unwrap_or_else(|| NodePath::trusted(CA_PATH))))
        } else {
            inline.or(file.map(Authority::File)).or(pins.map(Authority::Pinned))
        };
        let auth = section.auth.into_located().unwrap_or(Located::new(AuthSection::default(), &place));
        let is_eks = !has_command && auth.r#type.get().is_none_or(|auth| *auth == AuthType::Eks);
        let name = section.name.into_value().filter(|name| !name.is_empty());
        if is_eks && name.is_none() {
            missing.error(
                &place,
                "cluster.name is missing, and EKS needs it; add it, or choose another cluster.auth.type",
            );
        }
        if !is_eks && section.endpoint.get().is_none() {
            missing.error(&place, "cluster.endpoint is missing; add the API server's URL");
        }
        if !is_eks && authority.is_none() {
            missing
                .error(&place, "the cluster's CA is missing; add cluster.certificateAuthority, caFile or caCertHashes");
        }
        let given = [
            ("apiServerEndpoint", section.endpoint.get().is_some()),
            ("certificateAuthority", authority.is_some()),
            ("cidr", section.service_cidr.get().is_some()),
        ];
        let mut lacking = given.iter().filter(|(_, is_given)| is_eks && !is_given).map(|(field, _)| *field);
        if section.is_described {
            for field in lacking.clone() {
                let advice = "add it, or give only cluster.name to have the rest looked up";
                missing.error(&place, format!("cluster.{field} is missing; {advice}"));
            }
        }
        let needs_lookup = lacking.any(|field| field != "cidr" || !section.range_is_optional);
        // On EKS, the name goes into a signed header of the request for a token.
        if is_eks
            && let Some(name) = &name
            && !name.bytes().all(|byte| byte.is_ascii_graphic())
        {
            let rule = "an EKS cluster's name is letters, digits, - and _";
            missing.error(&place, format!("cluster.name is `{}`, but {rule}; mend it", name.escape_debug()));
        }
        match section.outpost.located().filter(|outpost| outpost.value) {
            Some(outpost) if !is_eks => {
                missing.error(&outpost.place, "cluster.outpost has no effect outside EKS; remove it")
            }
            Some(outpost) if section.id.get().is_none() && !needs_lookup => missing.error(
                &outpost.place,
                "cluster.id is missing, and a cluster on an Outpost needs it; add it (--cluster-id, for bootstrap.sh)",
            ),
            _ => {}
        }
        Some(Self {
            dns: section.dns.or_default(),
            ip_family: section.ip_family.into_value(),
            outpost: section.outpost.into_value(),
            id: section.id.into_value(),
            needs_lookup,
            name,
            endpoint: section.endpoint.into_value(),
            authority,
            service_ranges: section.service_cidr.or_default().0,
            auth: if has_command { Auth::Command } else { Auth::new(auth, missing)? },
            wait,
        })
    }
}

impl ClusterSection {
    fn check_pins(&self, has_command: bool, waits: bool, problems: &mut Problems, missing: &mut Problems) {
        let Some(pins) = self.ca_cert_hashes.located() else { return };
        let has_token = self.auth.get().is_some_and(|auth| auth.r#type.get() == Some(&AuthType::BootstrapToken));
        if pins.is_empty() {
            problems.error(&pins.place, "cluster.caCertHashes has no usable hash, so no CA could be trusted; add one");
        } else if self.certificate_authority.get().is_some() || self.ca_file.get().is_some() {
            problems.error(&pins.place, "the cluster has both its CA and `caCertHashes`; keep one");
        } else if has_command {
            missing
                .error(&pins.place, "cluster.caCertHashes has no effect beside kubelet.run; give them to the command");
        } else if !has_token {
            missing.error(&pins.place, "cluster.caCertHashes needs a token; set cluster.auth.type to bootstrapToken");
        } else if !waits {
            missing.error(&pins.place, "cluster.caCertHashes must wait for the API server; remove `wait: false`");
        }
    }
}

impl Auth {
    fn new(Located { value: auth, place }: Located<AuthSection>, missing: &mut Problems) -> Option<Self> {
        let files = (auth.token_file.into_value(), auth.cert_file.into_value(), auth.key_file.into_value());
        let rule = match (auth.r#type.or_default(), files) {
            (AuthType::Eks, (None, None, None)) => return Some(Self::Eks),
            (AuthType::BootstrapToken, (Some(token_file), None, None)) => {
                return Some(Self::BootstrapToken { token_file });
            }
            (AuthType::ClientCertificate, (None, Some(cert_file), Some(key_file))) => {
                return Some(Self::ClientCertificate { cert_file, key_file });
            }
            (AuthType::Eks, _) => {
                "the type eks, which is the default, takes no files; set `type` to bootstrapToken or clientCertificate"
            }
            (AuthType::BootstrapToken, _) => "the type bootstrapToken needs `tokenFile`, and no other file",
            (AuthType::ClientCertificate, _) => {
                "the type clientCertificate needs `certFile` and `keyFile`, and no other file"
            }
        };
        missing.error(&place, format!("cluster.auth: {rule}"));
        None
    }
}

/// An API server's https URL, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(String);

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match url::Url::parse(text) {
            Ok(url) if url.scheme() == "https" && text.contains("://") && !text.contains(char::is_whitespace) => {
                Ok(Self(text.into()))
            }
            _ => Err(format!(
                "`{}` is not an API server's URL; write https://HOST or https://HOST:PORT, with no login",
                super::source::without_secrets(text)
            )),
        }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

written_as_text!(Endpoint, {"type": "string", "pattern": "^https://"});

/// The bytes of a CA file. Any are taken here, since samples and rehearsals have stand-ins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate(pub Vec<u8>);

const PEM_START: &str = "-----BEGIN";

impl Certificate {
    pub const NOT_PEM: &str = "the cluster's CA holds no certificate in PEM, so kubelet cannot trust the API server; \
                               give certificateAuthority.data as the cluster has it";

    pub fn has_pem(&self) -> bool {
        String::from_utf8_lossy(&self.0).contains("-----BEGIN CERTIFICATE-----")
    }
}

impl FromStr for Certificate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let decode = |text: &str| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
        let bytes = if text.contains(PEM_START) { Some(text.into()) } else { decode(text) };
        let bytes = bytes
            .filter(|bytes| !bytes.is_empty())
            .ok_or("expected a certificate as PEM, or as base64 of PEM; give the file's contents and not its path")?;
        let pem = String::from_utf8_lossy(&bytes);
        if decode(&pem).is_some_and(|inner| String::from_utf8_lossy(&inner).contains(PEM_START)) {
            return Err("this certificate is in base64 twice; encode it once less, as EKS gives it encoded".into());
        }
        let starts_block = |line: &str| {
            line.trim()
                .strip_prefix(PEM_START)
                .is_some_and(|rest| rest.matches('-').count() == 5 && rest.ends_with('-'))
        };
        if pem.contains(PEM_START) && !pem.trim_start_matches('\u{FEFF}').lines().any(starts_block) {
            return Err("this PEM has lost its line breaks; in YAML, write it after `|`, or give it as base64".into());
        }
        Ok(Self(bytes))
    }
}

written_as_text!(Certificate, {"type": "string"}, |certificate: &Certificate| BASE64_STANDARD.encode(&certificate.0));

/// The SHA-256 of a certificate's public key.
#[derive(Clone, Debug)]
pub struct KeyPin(pub Sha256);

const PIN_OF_NOTHING: &str = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

impl FromStr for KeyPin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(PIN_OF_NOTHING) {
            return Err(
                "this is the hash of no bytes, so the command that was to read the CA failed; compute it again".into(),
            );
        }
        let hash = text.trim().strip_prefix("sha256:").and_then(|digits| digits.parse().ok());
        hash.map(Self).ok_or_else(|| {
            "expected sha256: and 64 hex digits, as `kubeadm token create --print-join-command` prints them".into()
        })
    }
}

written_as_text!(KeyPin, {"type": "string", "pattern": "^sha256:[0-9a-fA-F]{64}$"}, |pin: &KeyPin| format!("sha256:{}", pin.0));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cidr(pub ipnet::IpNet);

impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advice = "write an address and a prefix length, such as 10.100.0.0/16";
        text.trim().parse().map(Self).map_err(|_| format!("`{text}` is not a CIDR range; {advice}"))
    }
}

written_as_text!(Cidr, {"type": "string"}, |cidr: &Cidr| cidr.0.to_string());

/// One range, or in a dual-stack cluster one of each family.
#[derive(Clone, Debug, Default)]
pub struct ServiceRanges(pub Vec<Cidr>);

impl From<Cidr> for ServiceRanges {
    fn from(range: Cidr) -> Self {
        Self(vec![range])
    }
}

impl FromStr for ServiceRanges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ranges: Vec<Cidr> = text.split(',').map(str::parse).collect::<Result<_, _>>()?;
        match ranges[..] {
            [_] => Ok(Self(ranges)),
            [first, second] if first.0.addr().is_ipv4() != second.0.addr().is_ipv4() => Ok(Self(ranges)),
            _ => Err("a cluster has one service range, or one of IPv4 and one of IPv6; remove the others".into()),
        }
    }
}

written_as_text!(ServiceRanges, {"type": "string"}, |ranges: &ServiceRanges| {
    Vec::from_iter(ranges.0.iter().map(|range| range.0.to_string())).join(",")
});
