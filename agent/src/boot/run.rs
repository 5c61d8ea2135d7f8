//! The one way by which a node takes a configuration: resolve, write, and then `ORDER`.
//!
//! A boot has its revision for good once the files are written. `apply` has its own only once all the rest has worked.

use std::sync::Arc;
use std::time::Instant;

use super::candidate::Candidate;
use super::entry::coordinator::Coordinator;
use super::machine::{Machine, Target};
use super::masking::Secrets;
use super::report::listeners::Listeners;
use super::report::progress::{Progress, count};
use super::report::{LastApply, Step, bulletin, interruption};
use super::state::{self, Applied, Attempts, Proposal, Records, Revision, State, read_manifest, this_boot};
use super::steps::going_back::{self, WentBack};
use super::steps::kubelet::Started;
use super::steps::pulls::Pulls;
use super::steps::touched::TouchedUnits;
use super::steps::write::{self, Effects};
use super::steps::{disks, fetch, load};
use super::terms::Terms;
use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::config::spec::File;
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::desired::model::{Audience, Author, Kind, Startup};
use crate::desired::resolve::{self, Opening};
use crate::host::Staging;
use crate::write::changes::{Changes, Removes};
use crate::write::commit;
use crate::write::disks::InUse;
use crate::write::undo::{Undo, UndoEntry};

/// All that one run of the agent has in hand. A step is given the parts that it needs.
pub struct Run {
    pub machine: Machine,
    pub coordinator: Coordinator,
    pub progress: Progress,
    pub records: Records,
    pub undo: Undo,
    pub audience: Audience,
    pub pulls: Pulls,
    /// The kubelet that this run has started, and is answerable for.
    pub kubelet: Option<Started>,
    /// When a boot has started the units.
    pub units_started: Option<Instant>,
    pub touched: TouchedUnits,
    /// It is `apply` or `rollback`, and no boot.
    pub is_change: bool,
    /// The user data has scripts or other parts for cloud-init.
    pub has_scripts: bool,
    /// The user data has a packed cloud-config.
    pub has_deliveries: bool,
}

impl Run {
    pub fn new(target: &Target, is_unit: bool) -> Result<Self> {
        let machine = Machine::new(target)?;
        let mut progress = Progress::new(&machine.store, is_unit);
        progress.status.rehearsal = !machine.root.is_live();
        Ok(Self {
            coordinator: Coordinator::new(&machine, is_unit),
            progress,
            records: Records::new(&machine.root, &machine.store),
            undo: Undo::new(&machine.root),
            audience: Audience::default(),
            pulls: Pulls::default(),
            kubelet: None,
            units_started: None,
            touched: TouchedUnits::default(),
            is_change: false,
            has_scripts: false,
            has_deliveries: false,
            machine,
        })
    }

    /// Who is to hear of it if the run is slow, or is told to stop.
    pub fn listeners(&self) -> Listeners {
        let Machine { root, store, aws, with_reports, .. } = &self.machine;
        let node = root.clone();
        let settings = self.audience.secrets.clone();
        Listeners {
            root: root.clone(),
            store: store.clone(),
            aws: aws.clone(),
            network: self.audience.network.clone(),
            reporters: self.audience.reporters.clone(),
            unread: Vec::new(),
            mask: Arc::new(move || Secrets::of_node(&node, settings.clone()).mask(&node)),
            with_reports: *with_reports,
            is_change: self.is_change,
        }
    }

    /// Says who hears of a slow or interrupted run from now on, in the place of any earlier listeners.
    pub fn set_listeners(listeners: Listeners) {
        bulletin::set_listeners(listeners.clone());
        interruption::set_listeners(listeners);
    }

    /// The load, disks and fetch steps.
    pub fn resolve(&mut self, proposal: Proposal, mut terms: Terms) -> Result<Candidate> {
        let loaded = load::load(&proposal, &mut self.machine, &mut self.audience, &mut self.progress)?;
        Self::set_listeners(self.listeners());
        let Self { machine, progress, records, undo, audience, is_change, .. } = self;
        let root = machine.root.clone();
        let configuration = &loaded.configuration;
        let changed_documents = proposal.changed_documents(&loaded.included, &configuration.digest);
        terms.check_unchanged(&changed_documents)?;
        let is_replaced = records.state.current.is_replaced_by(loaded.followed.as_ref());
        if *is_change && is_replaced && terms.rules.removes != Removes::Nothing {
            terms.rules.removes = Removes::All;
        }

        let spec = &configuration.spec;
        if *is_change {
            let name = progress.status.config_name.clone();
            let revision = progress.status.config_revision.clone();
            let attempt = UndoEntry::Attempt { name, revision: revision.unwrap_or_default() };
            undo.note([attempt].into_iter().chain(disks::lasting_changes(&spec.disks(), machine)))?;
        }
        let in_use = if *is_change { InUse::Refuse } else { InUse::Pause };
        let filesystems = disks::mount(&spec.disks(), in_use, machine, progress)?;

        let mut manifest = read_manifest(&root)?;
        records.record_edits(&mut manifest)?;
        machine.secrets.learn(&root, &manifest, audience.secrets.clone());
        let staging = Staging::new(&root)?;
        let mut kept =
            state::keep(&proposal.documents.parts, &loaded.included, configuration, &proposal.copies, &root, &staging)?;
        let opening = |file: &File| {
            let is_spared =
                proposal.does_without(file, &root) || terms.fetches.spares(file, &proposal, &manifest, &root);
            if is_spared { Opening::Not } else { Opening::Whole }
        };
        let image = terms.rules.image(&root, &manifest);
        let resolve = |means: &resolve::Means| resolve::desired(spec, means, &image);
        let mut desired = fetch::fetch(resolve, &opening, &proposal.copies, &staging, machine, progress)?;
        resolve::withdraw_ssh_keys(&root, terms.rules.shared(&manifest), &mut desired)?;
        terms.check_unchanged(&proposal.changed_sources(&desired)).inspect_err(|_| progress.blame(Step::Fetch))?;
        kept.note_sources(&desired, proposal.repeats.as_ref());
        desired.items.append(&mut kept.items);
        *audience = Audience::from(&desired.startup);

        let secret_documents = configuration.documents.iter().filter(|document| document.is_secret);
        let secret_origins = secret_documents.map(|document| document.origin.as_str()).collect();
        let applied = Applied {
            startup: Some(desired.startup.withholding(&secret_origins)),
            digests: Some(desired.startup.digests()),
            deferred: spec.deferred.clone(),
            instance_type: if loaded.depends_on_facts { machine.instance.r#type.clone() } else { None },
            ..Applied::default()
        };
        let repeats_current = proposal.repeats.is_some_and(|repeated| repeated.number == records.state.current.number);
        progress.begin(Step::Write);
        Ok(Candidate {
            desired,
            manifest,
            staging,
            rules: terms.rules,
            revision: Revision { channel: loaded.followed, ..kept.revision },
            is_repetition: repeats_current && changed_documents.is_empty(),
            applied,
            filesystems,
            awaits_call: configuration.awaits_call,
            units: spec.units.len(),
        })
    }

    /// A boot's load, fetch and write steps. `state` is what the new one is made from. After a failure nothing has changed.
    pub fn take_for_good(&mut self, proposal: Proposal, terms: Terms, state: State) -> Result<Startup> {
        let taken = self.resolve(proposal, terms).and_then(|candidate| self.write_for_good(candidate, state));
        taken.map_err(|error| match self.go_back() {
            Ok(_) => error,
            Err(stuck) => error.followed_by(&format!("\n{stuck}")),
        })
    }

    fn write_for_good(&mut self, candidate: Candidate, mut state: State) -> Result<Startup> {
        let Self { machine, coordinator, progress, records, undo, has_scripts, .. } = self;
        let root = machine.root.clone();
        let startup = &candidate.desired.startup;
        let mut changes = Changes::new(&root, &candidate.desired, &candidate.manifest, candidate.rules)?;
        candidate.enter_into(&mut state, &changes);
        let has_hooks = machine.skips(Step::Pre).is_none() && (!startup.pre.is_empty() || !startup.post.is_empty());
        if has_hooks || *has_scripts {
            records.expect_edits_to(&mut changes.manifest);
        }
        let effects = Effects::of(&changes, true);
        let (mut staged, manifest) = commit::stage(changes, &candidate.staging, undo)?;
        write::add_records(&mut staged, &state, &manifest)?;
        let flushed = staged.flush(undo)?;
        coordinator.hold_kubelet()?;
        flushed.place()?;
        // A setting that the kernel refuses must not stay, to fail each later boot.
        effects.put_in_force(machine, Some(undo), progress)?;
        undo.close()?;

        records.state = state;
        records.collect_garbage(&manifest).or_warn();
        records.session.stale_units.extend([KUBELET_UNIT, RUNTIME_UNIT].map(String::from));
        records.record_for_this_boot(this_boot::FILES)?;
        machine.secrets.learn(&root, &manifest, startup.secrets());
        let items = candidate.desired.items.iter();
        let files = items.filter(|item| matches!(item.kind, Kind::File(_)) && item.author != Author::Internal);
        progress.end(format!("{}, {}", count(files.count(), "file"), count(candidate.units, "unit")));
        Ok(candidate.desired.startup)
    }

    /// Takes back the change that is under way, if one is.
    pub fn go_back(&mut self) -> Result<Option<WentBack>> {
        let failed = self.progress.current();
        let went = going_back::go_back(&mut self.undo, &self.machine, &self.coordinator, &mut self.progress);
        self.records.revert(self.machine.instance.id.as_deref());
        self.progress.blame(failed);
        went
    }

    /// The first thing that is done with the lock: an earlier run may have been killed in the middle of a change.
    pub fn recover(&mut self) -> Result<()> {
        if !self.machine.root.exists(paths::UNDO) {
            return Ok(());
        }
        let went = self.go_back()?.unwrap_or_default();
        let cause = format!("an earlier run was cut short in a change{}", went.describe().replace('\n', ". "));
        if went.had_begun || !went.stays.is_empty() {
            tracing::warn!("{cause}");
        }
        let (Some((name, revision)), Some(state)) = (went.attempt, State::read(&self.machine.root)?) else {
            return Ok(());
        };
        let mut attempts = Attempts::read(&self.machine.root, state.instance_id.as_deref());
        attempts.add(LastApply::ended(Some(revision), Some(format!("interrupted: {cause}"))), name, &state);
        attempts.save(&self.machine.store).or_warn();
        Ok(())
    }
}
