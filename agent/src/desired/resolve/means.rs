//! What a command gives the resolver to work with.

use crate::config::spec::{FactSource, File, NodePath};
use crate::remote::aws::Aws;
use crate::remote::fetch::{Copies, Spool};

/// How far to go with a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Whole,
    /// A ciphertext must be there, and all else is only tried.
    IfPossible,
    /// A ciphertext must be there, and no key or secret store is asked.
    Ciphertext,
    Not,
}

pub struct Means<'a> {
    pub aws: &'a Aws,
    pub facts: &'a dyn FactSource,
    /// Where large contents for a path are kept, given whether they are a secret's plaintext.
    pub spool: &'a (dyn Fn(&NodePath, bool) -> Box<dyn Spool + 'a> + Sync),
    pub opening: &'a (dyn Fn(&File) -> Opening + Sync),
    pub copies: &'a Copies,
    /// It is not the node's image, and need not be able to ask EKS.
    pub is_workstation: bool,
    /// It only predicts, perhaps without the image at hand.
    pub is_plan: bool,
}
