//! The record of a script's call of bootstrap.sh, which is one more document.

use crate::base::error::Result;
use crate::base::paths;
use crate::host::Root;
use crate::remote::load::{Input, ParsedUserData};

/// The call that was made on this instance.
pub fn recorded(root: &Root, instance: Option<&str>) -> Result<Option<Input>> {
    let call = root.read(&paths::call(instance))?;
    Ok(call.map(|bytes| Input::of_call(String::from_utf8_lossy(&bytes).into_owned())))
}

/// Whether a script in the user data has yet to name the cluster.
pub fn is_awaited(user_data: &ParsedUserData, root: &Root, instance: Option<&str>) -> bool {
    user_data.calls_bootstrap() && !root.exists(&paths::call(instance))
}
