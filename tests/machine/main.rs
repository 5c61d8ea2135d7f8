//! Boots of an emulated machine with a kernel of its own and EC2's NVMe disks. They need root and the tools that
//! tests/run installs. A boot takes a minute, so each checks many things.

#[allow(dead_code, reason = "the boot suite uses the rest")]
#[path = "../boot/rig/cluster.rs"]
mod cluster;
mod disks;
mod kernel;
mod power_cut;
mod production;
mod vm;

use std::panic::{AssertUnwindSafe, catch_unwind};

use vm::{NODE, Vm};

const HEADER: &str = "apiVersion: nodeboot/v1\nkind: Node\n";

#[test]
fn disks_lose_no_data_and_kernel_settings_are_in_force_before_the_hooks() {
    let vm = Vm::new();
    vm.power_on(&[]);
    vm.settle();

    let checks: [fn(&Vm); 11] = [
        disks::the_emulated_disks_lose_no_request_in_a_burst,
        disks::what_is_not_blank_is_refused_and_nothing_changes,
        disks::ignitions_volume_is_awaited_and_formatted,
        disks::a_node_configs_volumes_keep_their_own_data_and_the_folders,
        disks::a_volume_that_was_mounted_and_now_looks_blank_is_not_formatted,
        disks::apply_moves_nothing_that_is_in_use,
        disks::local_storage_adopts_the_eks_scripts_array,
        disks::raid10_is_made_of_four_disks,
        kernel::a_wrong_name_or_value_fails_by_name,
        kernel::what_a_boot_reads_early_is_in_force_before_the_pre_hooks,
        disks::a_power_cut_in_the_middle_of_a_move_loses_nothing,
    ];
    // A check that panics has printed why. The others still run.
    let mut failed = 0;
    for check in checks {
        if catch_unwind(AssertUnwindSafe(|| check(&vm))).is_err() {
            failed += 1;
        }
    }
    assert_eq!(failed, 0, "checks failed");
}
