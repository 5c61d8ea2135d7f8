//! Checks of disks. They share one machine, and each takes it as the one before left it.
//!
//! The machine has the volumes xvdb, sdf and sdg, and four disks of instance store.

use serde_json::json;

use crate::{HEADER, Vm};

/// Sets `$store` to the devices of the instance store.
const STORE: &str = "store=$(lsblk -dpno NAME,MODEL | awk '/Instance Storage/ { print $1 }')";

fn node_config(instance: &str) -> String {
    let start = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig";
    format!("{start}\nspec: {{instance: {instance}}}\n---\n{HEADER}cluster: null\n")
}

/// Takes down the array, and leaves the instance store as a new instance has it.
fn blank_instance_store(vm: &Vm, folders: &str) {
    vm.ask(&format!("{STORE}; umount {folders}; wipefs -qa /dev/md127; mdadm --stop /dev/md127; wipefs -qa $store"));
}

/// A check of the rig: one lost request would hang a `mkfs` in any of the others. See tests/rig/nvme-identity.py.
pub fn the_emulated_disks_lose_no_request_in_a_burst(vm: &Vm) {
    let bursts = "mdadm --create /dev/md0 --level=0 --raid-devices=4 $store
        for _ in {1..10}; do mkfs.xfs -fqK /dev/md0; blkdiscard --force --zeroout /dev/md0; done
        udevadm settle; mdadm --stop /dev/md0; wipefs -qa $store; udevadm settle";
    vm.sh(&format!("{STORE}; {bursts}; dmesg")).succeeds().prints("nvme nvme0").never_shows("timeout, aborting");
}

pub fn what_is_not_blank_is_refused_and_nothing_changes(vm: &Vm) {
    let fingerprint = "head -qc 2M /dev/xvdb /dev/sdf | cksum";
    let before =
        vm.ask(&format!("mkdir /theirs; echo precious >/theirs/data; mkfs.ext4 -qd /theirs /dev/sdf; {fingerprint}"));
    for (second, cause) in [
        ("device: sdf", "holds ext4, and not xfs"),
        ("device: /dev/nvme0n1, format: ext4", "the disk `b`: /dev/nvme0n1 is the root disk"),
        ("device: /dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol0000000000000000b", "`a` and `b` are both"),
        ("device: sdz, timeout: 1s", "/dev/sdz did not appear within 1s"),
    ] {
        let disks = format!("[{{name: a, device: xvdb, mount: /a}}, {{name: b, mount: /b, {second}}}]");
        vm.run(&format!("{HEADER}disks: {disks}\nfiles: [{{path: /a/file, content: a}}]")).exits(1).prints(cause);
    }
    assert_eq!(vm.ask(&format!("test ! -e /a; {fingerprint}")), before);
}

pub fn ignitions_volume_is_awaited_and_formatted(vm: &Vm) {
    let unit = "[Mount]\nWhat=/dev/disk/by-label/DATA\nWhere=/srv/data\n[Install]\nWantedBy=local-fs.target\n";
    let config = json!({
        "ignition": {"version": "3.3.0"},
        "storage": {
            "filesystems": [{"device": "/dev/sdg", "format": "ext4", "label": "DATA", "path": "/srv/data"}],
            "files": [{"path": "/srv/data/file", "contents": {"source": "data:,on%20the%20volume"}}],
        },
        "systemd": {"units": [{"name": "srv-data.mount", "enabled": true, "contents": unit}]},
    });
    let attach_late = r#"echo 1 >"/sys/class/block/$(basename "$(realpath /dev/disk/by-id/nvme-Amazon*0d)")/device/device/remove"
        nodeboot run $config >/root/log 2>&1 &
        until grep -q 'waiting up to 5m for /dev/sdg' /root/log || ! kill -0 $!; do sleep 1; done
        echo 1 >/sys/bus/pci/rescan
        wait $! || cat /root/log; grep 'waiting up to' /root/log"#;

    vm.with_config(&config.to_string(), attach_late).succeeds();

    assert_eq!(vm.ask("findmnt -rno FSTYPE,LABEL -T /srv/data/file; cat /srv/data/file"), "ext4 DATA\non the volume");
    assert_eq!(vm.ask("cat /etc/systemd/system/srv-data.mount"), unit.trim_end());
}

pub fn a_node_configs_volumes_keep_their_own_data_and_the_folders(vm: &Vm) {
    let before = vm.ask("echo pause >/var/lib/containerd/image; systemctl show -P MainPID containerd");
    let volumes = "[{device: /dev/xvdb, mountTarget: /var/lib/containerd, fsType: xfs}, \
                   {device: /dev/sdf, mountTarget: /srv/theirs, fsType: ext4}]";

    vm.run(&node_config(&format!("{{storage: {{volumes: {volumes}}}}}"))).succeeds();

    assert_eq!(vm.ask("cat /var/lib/containerd/image /srv/theirs/data"), "pause\nprecious");
    assert_eq!(vm.ask("findmnt -no SOURCE /var/lib/containerd"), vm.ask("realpath /dev/xvdb"));
    let after = vm.ask("systemctl start containerd; systemctl show -P MainPID containerd");
    assert!(after != before && after != "0", "containerd's process is {after}");
    // containerd must never run on the folder without its volume: it stops with the mount, and starts it again.
    let restart =
        "systemctl stop var-lib-containerd.mount; systemctl show -P ActiveState containerd; systemctl start containerd";
    assert_eq!(vm.ask(&format!("{restart}; findmnt -no FSTYPE /var/lib/containerd")), "inactive\nxfs");
}

pub fn a_volume_that_was_mounted_and_now_looks_blank_is_not_formatted(vm: &Vm) {
    let damage = "systemctl stop srv-theirs.mount; head -c 4k /dev/sdf >/root/superblock
        dd if=/dev/zero of=$(realpath /dev/sdf) bs=4k count=1 conv=fsync status=none; nodeboot mount-disks";
    vm.sh(damage).exits(1).prints("has been mounted here before");
    let repair =
        "dd if=/root/superblock of=$(realpath /dev/sdf) conv=fsync status=none; nodeboot mount-disks >/dev/null";
    assert!(vm.ask(&format!("{repair}; cat /srv/theirs/data")).ends_with("precious"));
}

pub fn apply_moves_nothing_that_is_in_use(vm: &Vm) {
    let disks = "disks: [{name: a, device: sdg, format: ext4, mount: /srv/data, bind: [/srv/busy]}]";
    let script = "mkdir /srv/busy; (cd /srv/busy; exec sleep 600) &
        trap 'kill $!' EXIT; nodeboot apply $config";
    vm.with_config(&format!("{HEADER}{disks}"), script).exits(1).prints("/srv/busy is in use by sleep");
    vm.sh("mountpoint -q /srv/busy || test -e /srv/data/busy").exits(1);
}

pub fn local_storage_adopts_the_eks_scripts_array(vm: &Vm) {
    let identity = "findmnt -no UUID /var/lib/kubelet; cat /var/lib/kubelet/state";
    let before = vm.ask(&format!(
        "{STORE}; mdadm -q --create /dev/md/kubernetes --level=0 --name=kubernetes --raid-devices=4 $store
        mkfs.xfs -qK -l su=8b /dev/md127; mkdir -p /mnt/k8s-disks/0 /var/lib/kubelet; mount /dev/md127 /mnt/k8s-disks/0
        mkdir /mnt/k8s-disks/0/kubelet; mount --bind /mnt/k8s-disks/0/kubelet /var/lib/kubelet
        echo theirs >/var/lib/kubelet/state; udevadm settle; {identity}"
    ));
    let folders = "/var/log/pods /var/lib/kubelet /mnt/k8s-disks/0";

    vm.run(&node_config("{localStorage: {strategy: RAID0, disabledMounts: [Containerd, SOCI]}}")).succeeds();

    assert_eq!(vm.ask(identity), before);
    vm.ask(r"for unit in 'mnt-k8s\x2ddisks-0' var-lib-kubelet var-log-pods; do systemctl is-active $unit.mount; done");

    // As on an image whose udev assembles no arrays.
    vm.ask(&format!("systemctl stop containerd; umount {folders}; mdadm --stop /dev/md127; nodeboot mount-disks"));

    assert_eq!(vm.ask(identity), before);
    blank_instance_store(vm, folders);
}

pub fn raid10_is_made_of_four_disks(vm: &Vm) {
    vm.run(&node_config("{localStorage: {strategy: RAID10, mountPath: /mnt/ten, disabledMounts: [Containerd, SOCI]}}"))
        .succeeds();

    assert_eq!(vm.ask("cat /sys/block/md127/md/{level,raid_disks}; ls /mnt/ten/0"), "raid10\n4\nkubelet\npods");
    vm.sh("cat /.aws/mdadm.conf").prints("ARRAY /dev/md/kubernetes");
    blank_instance_store(vm, "/var/log/pods /var/lib/kubelet /mnt/ten/0");
}

pub fn a_power_cut_in_the_middle_of_a_move_loses_nothing(vm: &Vm) {
    let each = "{name: each, instanceStore: mount, format: ext4, mount: /mnt/each}";
    let numbers = "cat /mnt/each/{1,2,3,4}/number | xargs";
    vm.run(&format!("{HEADER}disks: [{each}]")).succeeds();
    vm.ask("for n in 1 2 3 4; do echo $n >/mnt/each/$n/number; done; mkdir /srv/work; seq 99999 | tee /srv/work/{a,b} >/dev/null; sync");
    let moving = format!(
        "{HEADER}disks: [{each}, {{name: data, device: sdg, format: ext4, mount: /srv/data, bind: [/srv/work]}}]"
    );
    // This cp leaves a torn copy on the disk, and never ends.
    let stall = r#"mkdir /root/bin; cat >/root/bin/cp <<'END'; chmod +x /root/bin/cp
#!/bin/bash
/bin/cp "$@" && truncate -s 9 "${!#}/a" && sync && touch /run/stalled && sleep 900
END
        PATH=/root/bin:$PATH nodeboot run $config &>/root/log &
        until test -e /run/stalled; do kill -0 $!; sleep 1; done"#;
    vm.with_config(&moving, stall).succeeds();

    vm.cut_power();
    vm.power_on(&[]);
    vm.settle();

    assert_eq!(vm.ask(numbers), "1 2 3 4");
    vm.run(&moving).succeeds();
    let moved =
        "seq 99999 | cmp - /srv/work/a; cmp /srv/work/{a,b}; findmnt -no FSROOT /srv/work; ls -A /srv/data | xargs";
    assert_eq!(vm.ask(moved), "/work\nfile lost+found work");
}
