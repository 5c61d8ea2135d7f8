//! What the targets in .fuzz call. It is in no ordinary build, and a panic here is a finding.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::limits::Budget;
use crate::base::problem::Problems;
use crate::config::format::{self, Children, bootstrap};
use crate::config::spec::{Extent, Layer, Located, Location, Merge, Network, Resource, Source, Spec, TypicalFacts};
use crate::config::userdata;
use crate::desired::kube;
use crate::remote::channel::{Answer, Channel, signed};
use crate::remote::seal::{self, Header, Sealed};

/// Also checks what a boot relies on: a part that is read again by itself, as cloud-init passes it, is the same.
pub fn user_data(bytes: &[u8]) {
    let Ok(unpacked) = userdata::unpack(bytes, "fuzz") else { return };
    for document in unpacked.documents.iter().filter(|document| document.text.starts_with("#!")) {
        let again = userdata::unpack(document.text.as_bytes(), "fuzz").expect("a stub is read again");
        assert!(again.documents.iter().map(|again| &again.text).eq([&document.text]));
    }
}

/// Native, NodeConfig and Ignition documents, as far as kubelet's files.
pub fn documents(bytes: &[u8]) {
    let document = Document::new("fuzz", String::from_utf8_lossy(bytes));
    let mut problems = Problems::default();
    let layers =
        format::read(&document, Some(&Source::new("s3://bucket/a/b")), &InlineChildren::default(), &mut problems);
    configure(layers.unwrap_or_default(), problems);
}

/// One argument a line.
pub fn bootstrap_arguments(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let record = bootstrap::Arguments::parse(text.lines().map(String::from), |_| None).to_document();
    let mut problems = Problems::default();
    configure(Vec::from_iter(bootstrap::read(&Document::new("fuzz", record), &mut problems)), problems);
}

/// Reads the bytes as a sealed file and as SOPS's, then uses them to alter a real one, which must not open.
pub fn sealed_file(bytes: &[u8]) {
    const KEY: [u8; 32] = [9; 32];
    let open = |sealed: &[u8]| {
        let mut plaintext = Vec::new();
        Sealed::read(sealed).and_then(|sealed| sealed.open(&KEY, &mut plaintext)).map(|()| plaintext)
    };
    let _ = seal::is_sealed(bytes);
    let _ = open(bytes);
    if let Ok(sops) = crate::remote::sops::Sops::read(bytes) {
        let _ = sops.open(&KEY, None);
        let _ = sops.open(&KEY, "a".parse().ok().as_ref());
    }

    let header = Header { key: "arn:aws:kms:r:1:key/1".into(), context: [].into(), wrapped_key: vec![1] };
    let mut sealed = Vec::new();
    seal::seal(&header, &KEY, bytes, &mut sealed).unwrap();
    assert_eq!(open(&sealed).unwrap(), bytes);
    if let [high, low, flip @ 1..=255, ..] = *bytes {
        let at = usize::from(u16::from_be_bytes([high, low])) % sealed.len();
        assert!(open(&sealed[..at]).is_err());
        sealed[at] ^= flip;
        assert!(open(&sealed).is_err());
    }
}

/// Reads the bytes as a channel's object and as a node's answer. Then it signs them as a channel's contents, if they
/// are that, and uses them to alter a signed object, which must not open as anything else.
pub fn channel(bytes: &[u8]) {
    static KEY: LazyLock<EcdsaKeyPair> =
        LazyLock::new(|| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap());
    let keys = [BASE64_STANDARD.encode(KEY.public_key().as_der().unwrap().as_ref()).parse().unwrap()];
    let sign = |message: &str| {
        let signature = KEY.sign(&SystemRandom::new(), &BASE64_STANDARD.decode(message).unwrap());
        Ok(BASE64_STANDARD.encode(signature.unwrap()))
    };
    let usual = || serde_json::from_slice(include_bytes!("../../.fuzz/seeds/channel/contents")).unwrap();
    let channel: Channel = serde_json::from_slice(bytes).unwrap_or_else(|_| usual());
    let open = |object: &[u8]| signed::open(object, &channel.url, &keys);

    assert!(open(bytes).is_err());
    let _ = signed::alleged_signer(bytes);
    let _ = Answer::read(&String::from_utf8_lossy(bytes), 1);

    let mut object = signed::write(&channel, sign).unwrap();
    assert!(open(&object).unwrap() == channel);
    let at = bytes.iter().fold(0, |at, byte| (at * 31 + usize::from(*byte)) % object.len());
    assert!(open(&object[..at]).is_err());
    object[at] ^= bytes.last().map_or(1, |flip| (*flip).max(1));
    assert!(open(&object).is_err());
}

/// Serves the children that are data URLs, and no others.
#[derive(Default)]
struct InlineChildren(Budget);

impl Children for InlineChildren {
    fn fetch(&self, resources: &[Located<Resource>], _: &Network) -> Result<Vec<Option<Vec<u8>>>> {
        let bytes = |resource: &Located<Resource>| match resource.source.locate() {
            Ok(Location::Data(bytes)) => Some(bytes.expose().to_vec()),
            _ => None,
        };
        Ok(resources.iter().map(bytes).collect())
    }

    fn budget(&self) -> &Budget {
        &self.0
    }
}

fn configure(layers: Vec<Layer>, mut problems: Problems) {
    let mut merged = Layer::default();
    layers.into_iter().for_each(|layer| merged.merge(layer));
    if let Ok(spec) = Spec::new(merged, Extent::Whole, &TypicalFacts, &mut problems) {
        let image = kube::Image { vcpus: 2, memory_mib: 8192, ..Default::default() };
        kube::configure(&spec, &details(), &image, &mut problems);
    }
    let _ = problems.to_string();
}

fn details() -> kube::ClusterDetails {
    let eks = kube::EksDetails {
        failed_lookup: None,
        cluster: "prod".into(),
        region: "eu-west-1".into(),
        domain: "amazonaws.com".into(),
        eni_limits: Some(crate::config::spec::EniLimits { interfaces: 3, addresses_each: 10 }),
        outpost: None,
    };
    kube::ClusterDetails {
        endpoint: "https://api.example".parse().unwrap(),
        authority: crate::config::spec::Authority::Inline("Q0EK".parse().unwrap()),
        dns: vec![[10, 100, 0, 10].into()],
        service_ranges: Vec::new(),
        is_guessed: false,
        node_ips: Vec::new(),
        foreign_node_ip: None,
        node_name: Some("node".into()),
        provider_id: None,
        eks: Some(eks),
    }
}

/// Each input that a fuzzer found is kept among the seeds.
#[test]
fn every_seed_is_read_without_a_panic() {
    for (target, run) in [
        ("user-data", user_data as fn(&[u8])),
        ("native", documents),
        ("ignition", documents),
        ("node-config", documents),
        ("bootstrap", bootstrap_arguments),
        ("sealed", sealed_file),
        ("channel", channel),
    ] {
        for seed in std::fs::read_dir(nodeboot_testkit::repository(".fuzz/seeds").join(target)).unwrap() {
            run(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}

/// `NODEBOOT_SEEDS=0..100000` makes a longer run.
#[test]
fn mutations_of_a_channel_are_read_without_a_panic_and_never_pass_for_signed() {
    use nodeboot_testkit::dice::{Dice, seeds};

    let folder = nodeboot_testkit::Tree::at(nodeboot_testkit::repository(".fuzz/seeds/channel"));
    let samples = Vec::from_iter(folder.files().iter().map(|path| folder.bytes(path)));
    let words = ["\n", "\"", "%", "%7B", "/", "{{", "null", "é", "\\u0000", "18446744073709551616", "-1", "[", " "];
    for seed in seeds(1000) {
        let mut dice = Dice::new(seed);
        let mut bytes = dice.pick(&samples);
        for _ in 0..=dice.below(3) {
            let start = dice.below(bytes.len() + 1);
            let end = bytes.len().min(start + dice.pick(&[0, 1, 1, 8, 200]));
            let random = vec![dice.below(256) as u8];
            let word = dice.pick(&words).into();
            bytes.splice(start..end, dice.pick(&[Vec::new(), random, word]));
        }
        channel(&bytes);
    }
}
