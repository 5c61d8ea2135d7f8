//! The permissions that a configuration needs on any instance: each fact in a name becomes a wildcard.

use std::collections::BTreeSet;

use super::Subject;
use super::contents::Reader;
use super::policy::Policy;
use crate::aws::{arn_region, partition_of};
use crate::error::Result;
use crate::kube::EniLimits;
use crate::load::{is_ciphertext, local_path};
use crate::pack::CONTENT_FOLDER;
use crate::parallel::at_once;
use crate::problem::Place;
use crate::seal::Sealed;
use crate::spec::template::fill_source;
use crate::spec::{Auth, Fact, FactSource, File, Kms, Located, Location, NodeName, Source, Target};

/// Stands for a fact's value until the name around it has been escaped. It is valid in any name.
const ANY: &str = "_any-fact_";

struct AnyInstance;

impl FactSource for AnyInstance {
    fn fact(&self, _: &Fact) -> Result<Option<String>> {
        Ok(Some(ANY.into()))
    }
}

struct Needs<'a> {
    subject: &'a Subject,
    policy: Policy,
    partition: String,
    /// `REGION:ACCOUNT`, with a wildcard for what is not known.
    home: String,
}

impl Subject {
    pub fn policy(&self) -> Result<serde_json::Value> {
        let instance = if self.has_typical_facts { Default::default() } else { self.aws.identity()? };
        let region =
            instance.region.clone().or_else(|| self.spec.kms.key.get().and_then(|key| arn_region(key)).map(Into::into));
        let region = region.or_else(|| self.aws.region().ok());
        let mut needs = Needs {
            subject: self,
            policy: Policy::default(),
            partition: region.as_deref().map_or("aws", partition_of).into(),
            home: [instance.region, instance.account].map(|part| part.unwrap_or_else(|| "*".into())).join(":"),
        };
        needs.sources();
        needs.keys()?;
        needs.cluster(instance.r#type.as_deref());
        needs.reports()?;
        if needs.policy.is_empty() {
            tracing::info!("this configuration needs no permissions, and IAM takes no empty policy: attach none");
        }
        Ok(needs.policy.json())
    }
}

impl Needs<'_> {
    fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{resource}", self.partition, self.home)
    }

    fn object(&self, bucket: &str, key: &str) -> String {
        // What `pack` uploads changes its name with its contents, and a launch from an older stub must still work.
        let packed = key.rsplit_once('/').filter(|(folder, name)| {
            folder.rsplit('/').next() == Some(CONTENT_FOLDER) && name.len() == 64 && hex::decode(name).is_ok()
        });
        let key = packed.map_or_else(|| literal(key), |(folder, _)| format!("{}/*", literal(folder)));
        format!("arn:{}:s3:::{}/{key}", self.partition, literal(bucket))
    }

    fn sources(&mut self) {
        let Subject { merged, documents, .. } = self.subject;
        let files = merged.files.entries();
        if files.iter().any(|file| local_path(file).is_some()) {
            tracing::warn!("local sources need no permission until they are packed; give --config the stub");
        }
        let appended = files.iter().flat_map(|file| &file.append).map(|more| &more.source);
        for source in documents.iter().chain(files.iter().filter_map(|file| file.source.get())).chain(appended) {
            self.source(source);
        }
    }

    fn source(&mut self, source: &Source) {
        let get = |is_versioned: bool| if is_versioned { "s3:GetObjectVersion" } else { "s3:GetObject" };
        let filled = fill_source(source, &Place::default(), &AnyInstance).unwrap_or_else(|_| source.clone());
        let (action, resource) = match filled.locate().ok() {
            Some(Location::S3 { bucket, key, version }) => (get(version.is_some()), self.object(&bucket, &key)),
            Some(Location::S3Arn(arn)) => {
                let object = arn.split("?versionId=").next().unwrap_or_default();
                (get(object != arn), literal(object))
            }
            Some(Location::Ssm(name)) => {
                // A version or label follows the name, after a colon.
                let (arn, name) =
                    name.split_once(":parameter/").map_or((None, &*name), |(arn, name)| (Some(arn), name));
                let name = format!(
                    "parameter/{}",
                    literal(name.split(':').next().unwrap_or_default().trim_start_matches('/'))
                );
                (
                    "ssm:GetParameter",
                    arn.map_or_else(|| self.arn("ssm", &name), |arn| format!("{}:{name}", literal(arn))),
                )
            }
            Some(Location::SecretsManager(id)) => {
                let by_name = || self.arn("secretsmanager", &format!("secret:{}-??????", literal(&id)));
                ("secretsmanager:GetSecretValue", if id.starts_with("arn:") { literal(&id) } else { by_name() })
            }
            _ => return,
        };
        self.policy.allow(action, resource);
    }

    fn keys(&mut self) -> Result<()> {
        let Subject { spec, merged, .. } = self.subject;
        let reader = Reader::new(self.subject)?;
        // A secret that is not packed yet will be sealed.
        let encrypted = |file: &&Located<File>| is_ciphertext(file, merged) || (file.secret && !self.subject.is_secret);
        let files: Vec<_> = spec.files.iter().filter(encrypted).collect();
        let mut keys: BTreeSet<_> = at_once(&files, |file| Ok(key_of(file, &spec.kms, &reader)))?.into_iter().collect();
        if spec.decrypt.iter().any(|pattern| !spec.files.iter().any(|file| pattern.matches(file.path.as_str()))) {
            keys.insert(spec.kms.key.get().cloned());
        }
        for key in keys {
            self.key(key);
        }
        Ok(())
    }

    fn key(&mut self, key: Option<String>) {
        let Some(key) = key else {
            tracing::warn!("a ciphertext's key is not named, so the policy allows every key; kms.key narrows it");
            return self.policy.allow("kms:Decrypt", self.arn("kms", "key/*"));
        };
        match key.split_once("alias/") {
            // IAM knows a key only by its ARN.
            Some((arn, alias)) => {
                let keys = if arn.is_empty() { self.arn("kms", "key/*") } else { format!("{arn}key/*") };
                let test = ("ForAnyValue:StringEquals", "kms:ResourceAliases");
                self.policy.allow_if("kms:Decrypt", keys, test, format!("alias/{alias}"));
            }
            None if key.starts_with("arn:") => self.policy.allow("kms:Decrypt", key),
            None => self.policy.allow("kms:Decrypt", format!("arn:{}:kms:*:*:key/{key}", self.partition)),
        }
    }

    fn cluster(&mut self, instance_type: Option<&str>) {
        let spec = &self.subject.spec;
        if spec.cluster.is_some() && spec.node_name == Some(NodeName::PrivateDnsName) {
            self.policy.allow("ec2:DescribeInstances", "*");
        }
        let Some(cluster) = spec.cluster.as_ref().filter(|cluster| matches!(cluster.auth, Auth::Eks)) else { return };
        if cluster.needs_lookup {
            let name = literal(cluster.name.as_deref().unwrap_or_default());
            self.policy.allow("eks:DescribeCluster", self.arn("eks", &format!("cluster/{name}")));
        }

        if instance_type.and_then(EniLimits::of).is_none() {
            self.policy.allow("ec2:DescribeInstanceTypes", "*");
        }
    }

    fn reports(&mut self) -> Result<()> {
        let any = |name: Option<String>| name.as_deref().map_or_else(|| "*".into(), literal);
        for reporter in &self.subject.spec.report {
            let group =
                |name| self.arn("autoscaling", &format!("autoScalingGroup:*:autoScalingGroupName/{}", any(name)));
            let (action, resource) = match reporter.target(&reporter.place, &AnyInstance)? {
                Target::S3 { bucket, key } => ("s3:PutObject", self.object(&bucket, &key)),
                Target::InstanceHealth => ("autoscaling:SetInstanceHealth", group(None)),
                Target::CloudFormation { stack: Some(arn), .. } if arn.starts_with("arn:") => {
                    ("cloudformation:SignalResource", literal(&arn))
                }
                Target::CloudFormation { stack, .. } => {
                    ("cloudformation:SignalResource", self.arn("cloudformation", &format!("stack/{}/*", any(stack))))
                }
                Target::LifecycleHook { group: name, .. } => {
                    let group = group(name);
                    self.policy.allow("autoscaling:DescribeAutoScalingInstances", "*");
                    ("autoscaling:CompleteLifecycleAction", group)
                }
                Target::Tag { key } => {
                    let (instances, test) = (self.arn("ec2", "instance/*"), ("ForAllValues:StringLike", "aws:TagKeys"));
                    self.policy.allow_if("ec2:CreateTags", instances, test, literal(&key));
                    continue;
                }
                Target::Webhook { .. } => continue,
            };
            self.policy.allow(action, resource);
        }
        Ok(())
    }
}

/// The key that the document names, or else the one that a sealed file does.
fn key_of(file: &File, kms: &Kms, reader: &Reader<'_>) -> Option<String> {
    kms.overridden_by(file.kms.as_deref()).key.into_value().or_else(|| {
        let stored = reader.stored(file).ok()??;
        Some(Sealed::read(stored.reader().ok()?).ok()?.header.key)
    })
}

/// A name in a policy, where only facts are wildcards.
fn literal(name: &str) -> String {
    let escaped = |c: char| if "*?$".contains(c) { format!("${{{c}}}") } else { c.into() };
    name.chars().map(escaped).collect::<String>().replace(ANY, "*")
}
