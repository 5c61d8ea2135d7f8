//! The image that holds a pod's sandbox open, on EKS.

use super::{NodeInputs, al2, path};

const PRELOADED: &str = "localhost/kubernetes/pause:latest";
const USUAL_ACCOUNT: &str = "602401143452";
/// The regions whose EKS images live in another account.
const ACCOUNTS: [(&str, &str); 27] = [
    ("af-south-1", "877085696533"),
    ("ap-east-1", "800184023465"),
    ("ap-east-2", "533267051163"),
    ("ap-south-2", "900889452093"),
    ("ap-southeast-3", "296578399912"),
    ("ap-southeast-4", "491585149902"),
    ("ap-southeast-5", "151610086707"),
    ("ap-southeast-6", "333609536671"),
    ("ap-southeast-7", "121268973566"),
    ("ca-west-1", "761377655185"),
    ("cn-north-1", "918309763551"),
    ("cn-northwest-1", "961992271922"),
    ("eu-central-2", "900612956339"),
    ("eu-isoe-west-1", "249663109785"),
    ("eu-south-1", "590381155156"),
    ("eu-south-2", "455263428931"),
    ("eusc-de-east-1", "877088126301"),
    ("il-central-1", "066635153087"),
    ("me-central-1", "759879836304"),
    ("me-south-1", "558608220178"),
    ("mx-central-1", "730335286997"),
    ("us-gov-east-1", "151742754352"),
    ("us-gov-west-1", "013241004608"),
    ("us-iso-east-1", "725322719131"),
    ("us-iso-west-1", "608367168043"),
    ("us-isob-east-1", "187977181151"),
    ("us-isof-south-1", "676585237158"),
];

/// `None` leaves it to containerd, on an image that has none preloaded.
pub fn image(node: &NodeInputs) -> Option<String> {
    let chosen = &node.spec.image;
    let is_chosen =
        [&chosen.pause_image, &chosen.pause_account, &chosen.pause_version].iter().any(|part| part.get().is_some());
    if is_chosen || al2::sandbox_unit(node).is_some() {
        in_ecr(node)
    } else if node.image.is_known_to_lack(path::PAUSE_ARCHIVE) {
        None
    } else {
        Some(PRELOADED.into())
    }
}

/// The image that bootstrap.sh's options name.
pub fn in_ecr(node: &NodeInputs) -> Option<String> {
    let chosen = &node.spec.image;
    let eks = node.found.eks.as_ref()?;
    let regional =
        ACCOUNTS.iter().find(|(region, _)| *region == eks.region).map_or(USUAL_ACCOUNT, |(_, account)| *account);
    let account = chosen.pause_account.get().map_or(regional, String::as_str);
    let name = format!("{account}.dkr.ecr.{}.{}/eks/pause", eks.region, eks.domain);
    let name = chosen.pause_image.get().unwrap_or(&name);
    let version = chosen.pause_version.get().map_or("3.5", String::as_str);
    Some(format!("{name}:{version}"))
}
