//! The version of kubelet or containerd.

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// The first `X.Y` in a text such as `Kubernetes v1.33.5-eks-113cf36`.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(str::parse);
            Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_what_the_programs_print() {
        assert_eq!(Version::find("Kubernetes v1.33.5-eks-113cf36"), Some(Version(1, 33)));
        assert_eq!(Version::find("containerd github.com/containerd/containerd/v2 2.1.4 75cb2b7"), Some(Version(2, 1)));
        assert_eq!(Version::find("containerd github.com/containerd/containerd 1.6.20~ds1"), Some(Version(1, 6)));
        assert_eq!(Version::find("unknown"), None);
    }
}
