//! With a bootstrap token kubelet writes a kubeconfig of its own, and from then on reads no other. This keeps it in step.

use crate::base::error::Result;
use crate::base::problem::Place;
use crate::config::spec::{Mode, NodePath, Opaque};
use crate::desired::model::{Author, Contents, Item, Kind};
use crate::host::Root;
use crate::remote::fetch::Blob;

const ISSUED: &str = "/var/lib/kubelet/kubeconfig";
const BOOTSTRAP: &str = "/var/lib/kubelet/bootstrap-kubeconfig";
/// kubelet copies these from the one to the other.
const KEYS: [&str; 2] = ["server:", "certificate-authority:"];

/// `None` if there is none, or it already names the server and the CA that `items` do.
pub fn mended(image: &Root, items: &[Item]) -> Result<Option<Item>> {
    let at = |path: &str| items.iter().find(|item| item.path.as_str() == path);
    let Some(Item { kind: Kind::File(Contents::Whole(wanted)), author: Author::Agent, .. }) = at(BOOTSTRAP) else {
        return Ok(None);
    };
    if at(ISSUED).is_some() {
        return Ok(None);
    }
    // Only root may read it, and a plan needs no privileges.
    let Ok(issued) = image.text(ISSUED) else { return Ok(None) };
    let wanted = String::from_utf8_lossy(&wanted.bytes()?).into_owned();
    let value = |line: &str, key: &str| Some(line.trim_start().strip_prefix(key)?.trim().trim_matches('"').to_owned());
    let mend = |line: &str| {
        KEYS.into_iter().find_map(|key| {
            let old = value(line, key)?;
            let new = wanted.lines().find(|wanted_line| value(wanted_line, key).is_some())?;
            let indent = line.split_once(key)?.0;
            (value(new, key)? != old).then(|| format!("{indent}{}\n", new.trim_start()))
        })
    };
    let text: String = issued.split_inclusive('\n').map(|line| mend(line).unwrap_or_else(|| line.into())).collect();
    Ok((text != issued).then(|| Item {
        author: Author::Shared,
        place: Place::whole("generated"),
        mode: Some(Mode(0o600)),
        ..Item::new(NodePath::trusted(ISSUED), Kind::File(Contents::Whole(Blob::Memory(Opaque::new(text)))))
    }))
}
