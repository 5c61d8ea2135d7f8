//! The write step.

use std::io::Read;

use super::Boot;
use super::fetch::Delivery;
use super::prepare::count;
use super::state::{self, State};
use crate::error::Result;
use crate::host::write::{Item, Kind, Ledger, Plan};
use crate::host::{Staging, install, paths, ssh_keys, systemd, users};
use crate::report::{Redactor, Step};
use crate::spec::{Mode, NodePath};

impl Boot {
    /// Once this returns, the files and `state` are durable.
    pub(super) fn write(&mut self, delivery: Delivery, staging: &Staging, state: &State) -> Result<()> {
        self.begin_writing(&delivery);
        let Delivery { mut items, copies, spec, .. } = delivery;
        let files = items.iter().filter(|item| matches!(item.kind, Kind::File { .. })).count();
        let (units, groups, users) = spec.map(|spec| (spec.units, spec.groups, spec.users)).unwrap_or_default();
        items.extend(install::unit_links(&self.root, &units, &items)?);
        if !copies.is_empty() || self.root.exists(paths::COPIES) {
            let folder = Item::new(NodePath::trusted(paths::COPIES), Kind::Directory);
            items.extend([Item { mode: Some(Mode(0o700)), overwrite: Some(true), ..folder }].into_iter().chain(copies));
        }

        let mut ledger: Ledger = state::read_ledger(&self.root)?;
        if !(groups.is_empty() && users.is_empty()) {
            // Files may belong to new users, who therefore come first, but only if nothing stands in the files' way.
            Plan::new(&self.root, &items, &ledger)?;
            users::apply(&self.root, &groups, &users)?;
        }
        let mut staged = Plan::new(&self.root, &items, &ledger)?.stage(staging, &mut ledger)?;
        let ledger = staged.add_record(&state::encode(&ledger)?)?;
        let record = staged.add_record(&state::encode(state)?)?;
        let flushed = staged.flush()?;

        self.hold_kubelet()?;
        // The earlier state describes files that are about to change. Installing the ledger makes its removal durable.
        self.store.remove(paths::STATE)?;
        self.store.install(&ledger, paths::LEDGER)?;
        flushed.commit()?;
        // Last, because the files may include an authorized_keys to add to.
        let keys = ssh_keys::items(&self.root, &users, &items)?;
        if !keys.is_empty() {
            Plan::new(&self.root, &keys, &Ledger::default())?
                .stage(staging, &mut Ledger::default())?
                .flush()?
                .commit()?;
        }
        self.store.install(&record, paths::STATE)?;

        self.session.has_new_config = true;
        self.end_writing(&items, format!("{}, {}", count(files, "file"), count(units.len(), "unit")))
    }

    /// Puts back what lived under /run.
    pub(super) fn restore(&mut self, delivery: Delivery, staging: &Staging) -> Result<()> {
        self.begin_writing(&delivery);
        let mut items = delivery.items;
        items.retain(|item| item.path.is_volatile());
        let mut ledger = state::read_ledger(&self.root)?;
        Plan::new(&self.root, &items, &ledger)?.stage(staging, &mut ledger)?.flush()?.commit()?;
        self.end_writing(&items, format!("{} under /run restored", count(items.len(), "path")))
    }

    fn begin_writing(&mut self, delivery: &Delivery) {
        self.progress.end(format!("{}, {} decrypted", count(delivery.sources, "source"), delivery.decrypted));
        self.progress.begin(Step::Write);
    }

    fn end_writing(&mut self, items: &[Item], detail: String) -> Result<()> {
        if self.root.is_live() && items.iter().any(|item| item.path.as_str().contains("/systemd/system")) {
            self.progress.waiting(systemd::reload)?;
        }
        self.session.has_files = true;
        self.session.save(&self.store)?;
        self.progress.end(detail);
        Ok(())
    }

    /// Read from the disk, so that a run that decrypted nothing masks them too.
    pub(super) fn learn_secrets(&mut self) -> Result<()> {
        self.redactor = Redactor::default();
        let passwords = self.startup.network.proxy.get().map(|proxy| proxy.passwords()).unwrap_or_default();
        passwords.into_iter().for_each(|password| self.redactor.add(password.into()));
        // The rest of those drop-ins is what explains a failure.
        for path in
            state::read_secret_paths(&self.root)?.into_iter().filter(|path| !path.ends_with(crate::kube::PROXY_DROPIN))
        {
            let (resolved, mut secret) = (self.root.resolve(&path)?, Vec::new());
            let read = |file: std::fs::File| file.take(Redactor::SEARCHED_BYTES).read_to_end(&mut secret);
            // What the agent cannot read, its hooks cannot print.
            if resolved.is_file() && std::fs::File::open(resolved).and_then(read).is_ok() {
                self.redactor.add(secret);
            }
        }
        Ok(())
    }
}
