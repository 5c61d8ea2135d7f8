//! What the state says that a later boot needs, made usable again.

use super::{SealedStartup, State, StoredStartup};
use crate::base::error::{Context, Result};
use crate::config::spec::Extent;
use crate::desired::given::Documents;
use crate::desired::model::Startup;
use crate::desired::node;
use crate::desired::resolve::Merged;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::load::{Config, Input, Loader, Seen};

/// With the documents that it is sealed by. `given` are those at hand.
pub fn applied_startup(state: &State, given: &Documents, aws: &Aws, root: &Root) -> Result<(Startup, Vec<Seen>)> {
    match &state.startup {
        StoredStartup::Plain(startup) => Ok((*startup.clone(), Vec::new())),
        StoredStartup::Sealed(sealed) => {
            let seen = find_documents(sealed, state, given, aws, root)?;
            Ok((sealed.open(&seen)?, sealed.documents(&seen)?.into_iter().cloned().collect()))
        }
        StoredStartup::NotKept => {
            let merged = Merged::load(&Documents::of_node(state, None, aws, root)?, aws, aws, &mut Startup::default())?;
            let configuration = merged.check(Extent::Whole, root, aws)?;
            let spec = &configuration.spec;
            let configured = node::configure(spec, &node::discover(spec, &aws.with(&spec.network)?)?, root)?;
            Ok((Startup::new(spec, configured), configuration.documents))
        }
    }
}

/// Reads no more than it has to: what a reboot does not need may be gone.
fn find_documents(
    sealed: &SealedStartup,
    state: &State,
    given: &Documents,
    aws: &Aws,
    root: &Root,
) -> Result<Vec<Seen>> {
    let configs =
        state.configs.iter().map(|uri| Result::<_>::Ok(Documents::new(&Config::open(uri, aws)?, None, root)?.base));
    let user_data = state.user_data.iter().filter(|digest| given.digest().as_ref() != Some(digest));
    let user_data = user_data
        .map(|_| Ok(Documents::of_user_data(&Config::user_data(aws)?, root, state.instance_id.as_deref())?.base));
    let (mut seen, mut failure) = (Vec::new(), None);
    for inputs in [Ok(given.base.clone())].into_iter().chain(configs).chain(user_data) {
        let search = |mut inputs: Vec<Input>| {
            inputs.extend(state.layer.iter().map(Input::from));
            let loader = Loader::new(aws, aws);
            let read = loader.read(inputs)?;
            seen.extend(read.documents.clone());
            if sealed.documents(&seen).is_err() {
                seen.extend(loader.follow(read)?.documents);
            }
            Ok(())
        };
        failure = failure.or(inputs.and_then(search).err());
        if sealed.documents(&seen).is_ok() {
            return Ok(seen);
        }
    }
    let missing = sealed.documents(&seen).err().map(|error| error.to_string()).unwrap_or_default();
    failure.map_or(Ok(seen), |failure| Err(failure).context(|| missing))
}
