//! The permissions that a configuration needs on any instance: each fact in a name becomes a wildcard.

use std::collections::BTreeSet;

use super::PlanSubject;
use super::policy::{Policy, PolicyCondition};
use super::scratch::Scratch;
use super::wildcards::{Narrowing, all_of_a_kind};
use crate::base::error::{Error, Result};
use crate::base::parallel::at_once;
use crate::base::problem::{Place, Problems};
use crate::config::spec::repository_of;
use crate::config::spec::template::{fill, fill_source};
use crate::config::spec::{
    Auth, Decrypt, Fact, FactSource, File, InstanceFacts, Kms, Located, Location, NodeName, ReportTarget, Source,
};
use crate::config::spec::{EniLimits, Filling, Scope};
use crate::remote::aws::{EncryptionContext, Object, arn_region, partition_of};
use crate::remote::fetch::{Blob, Encrypted, Fetcher};
use crate::remote::load::{is_ciphertext, local_path};
use crate::tools::pack::CONTENT_FOLDER;

/// Stands for a fact's value until the name around it has been escaped. It is valid in any name.
const ANY: &str = "_any-fact_";

struct AnyInstance;

impl FactSource for AnyInstance {
    fn fact(&self, _: &Fact) -> Result<Option<String>> {
        Ok(Some(ANY.into()))
    }
}

/// Those of `--facts`, and any value for the rest.
struct GivenFacts<'a>(&'a InstanceFacts);

impl FactSource for GivenFacts<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        // The policy is for all the instances of a group, and these tell them apart.
        if matches!(fact, Fact::Id | Fact::PrivateIp | Fact::Ipv6 | Fact::Hostname) {
            return Ok(Some(ANY.into()));
        }
        Ok(Some(self.0.fact(fact)?.unwrap_or_else(|| ANY.into())))
    }
}

/// An action, and a resource.
type Grant = (&'static str, String);

struct Needs<'a> {
    subject: &'a PlanSubject,
    given: GivenFacts<'a>,
    narrowing: &'a Narrowing,
    /// A ciphertext's key is not named.
    needs_every_key: bool,
    policy: Policy,
    partition: String,
    /// `REGION:ACCOUNT`, with a wildcard for what is not known.
    region_and_account: String,
}

impl PlanSubject {
    pub fn policy(&self, narrowing: &Narrowing) -> Result<serde_json::Value> {
        // Never from the metadata service: the machine that asks is seldom the node.
        let given = if self.has_typical_facts { None } else { self.aws.given_facts() };
        let instance = given.map(|given| given.instance.clone()).unwrap_or_default();
        let region =
            instance.region.clone().or_else(|| self.spec.kms.key.get().and_then(|key| arn_region(key)).map(Into::into));
        let region = region.or_else(|| self.aws.region().ok());
        let mut alternatives = self.alternatives()?;
        for revision in &self.other_revisions {
            alternatives.extend(revision.alternatives()?);
        }
        let mut needs = Needs {
            subject: self,
            given: GivenFacts(&instance),
            narrowing,
            needs_every_key: false,
            policy: Policy::default(),
            partition: region.as_deref().map_or("aws", partition_of).into(),
            region_and_account: [&instance.region, &instance.account]
                .map(|part| part.as_deref().unwrap_or("*"))
                .join(":"),
        };
        for subject in [self].into_iter().chain(&self.other_revisions).chain(&alternatives) {
            needs.subject = subject;
            needs.allow_sources();
            needs.allow_keys()?;
            needs.allow_cluster(instance.r#type.as_deref());
            needs.allow_images();
            needs.allow_tags();
            needs.allow_reports()?;
            needs.allow_bucket_keys()?;
        }
        if !narrowing.allows_wildcards {
            needs.refuse_wildcards()?;
        }
        if needs.policy.is_empty() {
            tracing::info!("this configuration needs no permissions, and IAM takes no empty policy: attach none");
        }
        Ok(needs.policy.json())
    }
}

impl Needs<'_> {
    fn refuse_wildcards(&self) -> Result<()> {
        let wide = self.policy.grants().filter_map(|(action, resource)| Some((action, all_of_a_kind(resource)?)));
        let every_key = ("kms:Decrypt", "every key, since a ciphertext's is not named; add kms.key");
        let mut problems = Problems::default();
        for (action, reach) in wide.chain(self.needs_every_key.then_some(every_key)).collect::<BTreeSet<_>>() {
            let message = format!("it would allow {action} on {reach} (--allow-wildcards accepts it as it is)");
            problems.error(&Place::whole("the policy"), message);
        }
        if problems.has_errors() { Err(Error::Config(problems)) } else { Ok(()) }
    }

    /// The grants for any instance. If one of those would reach every resource of its kind, then the grants
    /// for the instances that have the given facts.
    fn narrowed(&self, grants: impl Fn(&dyn FactSource) -> Vec<Grant>) -> Vec<Grant> {
        let for_any = grants(&AnyInstance);
        if for_any.iter().any(|(_, resource)| all_of_a_kind(resource).is_some()) {
            grants(&self.given)
        } else {
            for_any
        }
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{resource}", self.partition, self.region_and_account)
    }

    fn object_arn(&self, bucket: &str, key: &str) -> String {
        // What `pack` uploads changes its name with its contents, and a launch from an older stub must still work.
        let packed = key.rsplit_once('/').filter(|(folder, name)| {
            folder.rsplit('/').next() == Some(CONTENT_FOLDER) && name.len() == 64 && hex::decode(name).is_ok()
        });
        let key = packed.map_or_else(|| literal(key), |(folder, _)| format!("{}/*", literal(folder)));
        format!("arn:{}:s3:::{}/{key}", self.partition, literal(bucket))
    }

    fn allow_sources(&mut self) {
        let PlanSubject { merged, documents, .. } = self.subject;
        let files = Vec::from_iter(merged.sources());
        if files.iter().any(|file| local_path(file).is_some()) {
            tracing::warn!("local sources need no permission until they are packed; give --config the stub");
        }
        let appended = files.iter().flat_map(|file| &file.append).map(|more| &more.source);
        for source in documents.iter().chain(files.iter().filter_map(|file| file.source.get())).chain(appended) {
            for (action, resource) in self.narrowed(|facts| self.grants_to_read(source, facts)) {
                self.policy.allow(action, resource);
            }
        }
    }

    fn grants_to_read(&self, source: &Source, facts: &dyn FactSource) -> Vec<Grant> {
        let mut grants = Vec::new();
        let get = |is_versioned: bool| if is_versioned { "s3:GetObjectVersion" } else { "s3:GetObject" };
        let filled = fill_source(source, &Place::default(), facts).unwrap_or_else(|_| source.clone());
        let (action, resource) = match filled.locate().ok() {
            Some(Location::S3 { bucket, key, version }) => (get(version.is_some()), self.object_arn(&bucket, &key)),
            Some(Location::S3Arn(arn)) => {
                let object = arn.split("?versionId=").next().unwrap_or_default();
                (get(object != arn), literal(object))
            }
            Some(Location::Ssm(name)) => {
                // A version or label follows the name, after a colon.
                let (arn, name) =
                    name.split_once(":parameter/").map_or((None, &*name), |(arn, name)| (Some(arn), name));
                let unversioned = name.split(':').next().unwrap_or_default().trim_start_matches('/');
                let parameter = format!("parameter/{}", literal(unversioned));
                let resource = match arn {
                    Some(arn) => format!("{}:{parameter}", literal(arn)),
                    None => self.arn("ssm", &parameter),
                };
                ("ssm:GetParameter", resource)
            }
            Some(Location::SecretsManager(id)) => {
                // IAM matches the whole ARN, which ends in six characters that a call may leave out.
                let action = "secretsmanager:GetSecretValue";
                let is_arn = id.starts_with("arn:");
                let is_suffix = |end: &str| end.len() == 6 && end.bytes().all(|byte| byte.is_ascii_alphanumeric());
                if is_arn && id.rsplit('-').next().is_some_and(is_suffix) {
                    grants.push((action, literal(&id)));
                }
                let arn =
                    if is_arn { literal(&id) } else { self.arn("secretsmanager", &format!("secret:{}", literal(&id))) };
                (action, format!("{arn}-??????"))
            }
            _ => return grants,
        };
        grants.push((action, resource));
        grants
    }

    fn allow_keys(&mut self) -> Result<()> {
        let PlanSubject { spec, merged, sealed_documents, .. } = self.subject;
        let fetcher = Fetcher::new(&self.subject.aws);
        let scratch = Scratch::new(false)?;
        // A secret that is not packed yet will be sealed, if there is a key.
        let will_be_sealed = |file: &File| {
            let is_at_hand = file.secret && (local_path(file).is_some() || file.is_inline_secret());
            is_at_hand && !self.subject.is_secret && spec.kms.overridden_by(file.kms.as_deref()).key.get().is_some()
        };
        let files: Vec<_> = spec.sources().filter(|file| is_ciphertext(file, merged) || will_be_sealed(file)).collect();
        let mut keys: BTreeSet<_> =
            at_once(&files, |file| Ok(keys_of(file, &spec.kms, &fetcher, &scratch)))?.into_iter().flatten().collect();
        let sealed = Vec::from_iter(spec.sources().filter(|file| file.sealed).filter_map(|file| file.resource()));
        let headers = at_once(&sealed, |resource| {
            fetcher.header_of(&fetcher.with_header_values(resource.clone(), &spec.vars, &AnyInstance)?)
        })?;
        keys.extend(
            headers.into_iter().chain(sealed_documents.clone()).map(|header| (Some(header.key), header.context)),
        );
        // A pattern may also match files on the image, and must if it matches none of the document's.
        let is_for_image = |entry: &Located<Decrypt>| {
            spec.kms.key.get().is_some() || !spec.files.iter().any(|file| entry.pattern.matches(file.path.as_str()))
        };
        if spec.decrypt.iter().any(is_for_image) {
            keys.insert((spec.kms.key.get().cloned(), spec.kms.context()));
        }
        for (key, context) in keys {
            self.allow_key(key, &context);
        }
        Ok(())
    }

    fn allow_key(&mut self, key: Option<String>, context: &EncryptionContext) {
        let mut condition = PolicyCondition::default();
        for (name, value) in context {
            condition = condition.and("StringEquals", format!("kms:EncryptionContext:{name}"), literal(value));
        }
        let resource = match key.as_deref().map(|key| (key, key.split_once("alias/"))) {
            None => {
                self.needs_every_key = true;
                self.arn("kms", "key/*")
            }
            // IAM knows a key only by its ARN.
            Some((_, Some((arn, alias)))) => {
                condition = condition.and("ForAnyValue:StringEquals", "kms:ResourceAliases", format!("alias/{alias}"));
                if arn.is_empty() { self.arn("kms", "key/*") } else { format!("{arn}key/*") }
            }
            Some((arn, None)) if arn.starts_with("arn:") => arn.into(),
            Some((id, None)) => format!("arn:{}:kms:*:*:key/{id}", self.partition),
        };
        self.policy.allow_if("kms:Decrypt", resource, condition);
    }

    fn allow_cluster(&mut self, instance_type: Option<&str>) {
        let spec = &self.subject.spec;
        if spec.cluster.is_some() && spec.node_name == Some(NodeName::PrivateDnsName) {
            self.policy.allow("ec2:DescribeInstances", "*");
        }
        let Some(cluster) = spec.cluster.as_ref().filter(|cluster| matches!(cluster.auth, Auth::Eks)) else { return };
        if cluster.needs_lookup {
            let name = literal(&self.on_any_instance(cluster.name.as_deref().unwrap_or_default()));
            self.policy.allow("eks:DescribeCluster", self.arn("eks", &format!("cluster/{name}")));
        }

        let limits_decide_nothing =
            spec.kubelet.as_ref().is_some_and(|kubelet| EniLimits::decide_nothing(&kubelet.config.values));
        if instance_type.and_then(EniLimits::of).is_none() && !limits_decide_nothing {
            self.policy.allow("ec2:DescribeInstanceTypes", "*");
        }
    }

    /// The cluster's name has been filled in by now, so its template is looked for.
    fn on_any_instance(&self, name: &str) -> String {
        let PlanSubject { as_written, spec, .. } = self.subject;
        let fill = |text, facts: &dyn FactSource| {
            Filling::Typed.fill(text, false, &Place::default(), &Scope::new(facts, &spec.vars)).ok().flatten()
        };
        let templates = as_written.iter().filter_map(|layer| layer.pending.written.as_ref()?.cluster_name());
        let matching = templates.filter(|text| fill(text, &self.subject.facts()).as_deref() == Some(name));
        matching.filter_map(|text| fill(text, &AnyInstance)).next_back().unwrap_or_else(|| name.into())
    }

    /// For those in a private registry of ECR, whose logins kubelet's credential provider gets with the node's role.
    fn allow_images(&mut self) {
        for image in self.subject.merged.images.entries() {
            let name = fill(&image.name, &image.place, &AnyInstance).unwrap_or_default();
            let (registry, path) = repository_of(&name);
            let registry = registry.replace(".dkr-ecr", ".dkr.ecr");
            if let [account, "dkr", "ecr" | "ecr-fips", region, _, ..] = Vec::from_iter(registry.split('.'))[..] {
                let repository = literal(&format!("arn:{}:ecr:{region}:{account}:repository/{path}", self.partition));
                self.policy.allow("ecr:GetAuthorizationToken", "*");
                self.policy.allow("ecr:BatchGetImage", repository.clone());
                self.policy.allow("ecr:GetDownloadUrlForLayer", repository);
            }
        }
    }

    /// For the instance's tags, which the metadata service seldom has.
    fn allow_tags(&mut self) {
        let PlanSubject { merged, as_written, documents, .. } = self.subject;
        let is_asked = as_written.iter().flat_map(|layer| &layer.pending.written).any(|written| written.names_a_tag());
        let written = serde_json::to_string(&(merged, documents)).unwrap_or_default();
        let may_name_one = |file: &Located<File>| file.template && (file.content.is_none() || file.encrypted);
        if is_asked || written.contains("instance.tags") || merged.files.entries().iter().any(may_name_one) {
            self.policy.allow("ec2:DescribeInstances", "*");
        }
    }

    /// A bucket that encrypts the documents with a KMS key does the same to files and reports.
    fn allow_bucket_keys(&mut self) -> Result<()> {
        let PlanSubject { aws, documents, spec, .. } = self.subject;
        let as_fetched = documents.iter().filter(|source| !source.expose().contains("{{"));
        let objects = as_fetched.filter_map(|source| match source.locate() {
            Ok(Location::S3 { bucket, key, version }) => Some((bucket, key, version)),
            _ => None,
        });
        let objects = Vec::from_iter(objects.collect::<BTreeSet<_>>());
        let keys = at_once(&objects, |(bucket, key, version)| {
            aws.s3_kms_key(&Object::new(bucket, key).at_version(version.clone()))
        })?;
        let through_s3 = PolicyCondition::default().and("StringLike", "kms:ViaService", "s3.*");
        for ((bucket, ..), key) in objects.iter().zip(keys) {
            let Some(key) = key else { continue };
            let mut targets = spec.report.iter().map(|reporter| reporter.target(&reporter.place, &AnyInstance));
            if targets
                .any(|target| matches!(target, Ok(ReportTarget::S3 { bucket: written, .. }) if written == *bucket))
            {
                self.policy.allow_if("kms:GenerateDataKey", key.clone(), through_s3.clone());
            }
            self.policy.allow_if("kms:Decrypt", key, through_s3.clone());
        }
        Ok(())
    }

    fn allow_reports(&mut self) -> Result<()> {
        let Narrowing { group: group_pattern, stack: stack_pattern, .. } = self.narrowing;
        let named = |name: Option<String>, pattern: &Option<String>| {
            let fixed = name.filter(|name| name != ANY).map(|name| literal(&name));
            fixed.or(pattern.clone()).unwrap_or_else(|| "*".into())
        };
        for reporter in &self.subject.spec.report {
            let group = |name| {
                self.arn(
                    "autoscaling",
                    &format!("autoScalingGroup:*:autoScalingGroupName/{}", named(name, group_pattern)),
                )
            };
            let (action, resource) = match reporter.target(&reporter.place, &AnyInstance)? {
                ReportTarget::S3 { .. } => {
                    let writing = |facts: &dyn FactSource| match reporter.target(&reporter.place, facts) {
                        Ok(ReportTarget::S3 { bucket, key, log_key }) => {
                            let keys = log_key.into_iter().chain([key]);
                            keys.map(|key| ("s3:PutObject", self.object_arn(&bucket, &key))).collect()
                        }
                        _ => Vec::new(),
                    };
                    for (action, object) in self.narrowed(writing) {
                        self.policy.allow(action, object);
                    }
                    continue;
                }
                ReportTarget::InstanceHealth => ("autoscaling:SetInstanceHealth", group(None)),
                ReportTarget::CloudFormation { stack, resource } => {
                    let arn = match &stack {
                        Some(arn) if arn.starts_with("arn:") => literal(arn),
                        _ => self.arn("cloudformation", &format!("stack/{}/*", named(stack.clone(), stack_pattern))),
                    };
                    // The instance's tags supply what is left out.
                    if stack.and(resource).is_none() {
                        self.policy.allow("ec2:DescribeInstances", "*");
                    }
                    ("cloudformation:SignalResource", arn)
                }
                ReportTarget::LifecycleHook { group: name, .. } => {
                    let group = group(name);
                    self.policy.allow("autoscaling:DescribeAutoScalingInstances", "*");
                    ("autoscaling:CompleteLifecycleAction", group)
                }
                ReportTarget::Tag { key } => {
                    // An instance's session is named after it, so each can tag only itself.
                    let only_itself = PolicyCondition::default().and("StringLike", "aws:userid", "*:${ec2:InstanceID}");
                    let condition = only_itself.and("ForAllValues:StringLike", "aws:TagKeys", literal(&key));
                    self.policy.allow_if("ec2:CreateTags", self.arn("ec2", "instance/*"), condition);
                    continue;
                }
                ReportTarget::Webhook { .. } => continue,
            };
            self.policy.allow(action, resource);
        }
        Ok(())
    }
}

/// The key and context that the document names, or else those that the file itself does.
fn keys_of(file: &File, kms: &Kms, fetcher: &Fetcher, scratch: &Scratch) -> Vec<(Option<String>, EncryptionContext)> {
    let kms = kms.overridden_by(file.kms.as_deref());
    let stored = || match file.resource() {
        Some(resource) => fetcher.get(&resource, &*scratch.spool(file.is_secret() && !file.encrypted)).ok(),
        None => file.content.clone().map(Blob::Memory),
    };
    let read_recipients = || Some(Encrypted::read(stored()?.reader().ok()?).ok()?.recipients());
    if kms.key.get().is_none()
        && let Some(recipients) = read_recipients()
        && !recipients.is_empty()
    {
        return recipients.into_iter().map(|header| (Some(header.key), header.context)).collect();
    }
    vec![(kms.key.get().cloned(), kms.context())]
}

/// A name in a policy, where only facts are wildcards.
fn literal(name: &str) -> String {
    let escaped = |c: char| if "*?$".contains(c) { format!("${{{c}}}") } else { c.into() };
    name.chars().map(escaped).collect::<String>().replace(ANY, "*")
}
