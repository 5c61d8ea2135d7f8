# shellcheck shell=bash
# The rig's machine: the cached image under an overlay, booted by systemd-nspawn.

CGROUPS=$(findmnt -fn -t cgroup2 -o TARGET) || die "needs a cgroup2 mount"
CGROUP=$CGROUPS/nodeboot-rig-$(cksum <<<"${RIG_DIR:-}" | cut -d' ' -f1)
DISK=${RIG_DIR:-}/disk
mapfile -t GUEST_ENV <"$HERE/guest/etc/rig.env"
GUEST_ENV+=(HOME=/root PATH=/usr/sbin:/usr/bin)

# Only ever called in a private mount namespace, so nothing is mounted on the host.
mount_disk() {
    mount -t overlay overlay "$DISK/merged" \
        -o "lowerdir=$RIG_DIR/image/root,upperdir=$DISK/upper,workdir=$DISK/work"
}

cmd_new-disk() {
    cmd_cut
    rm -rf --one-file-system "$DISK" "$RIG_DIR/console.log"
    mkdir -p "$DISK"/{upper,work,merged,containerd}
    tar -C "$HERE/guest" -c --mode=u+w,go=rX . |
        cmd_chroot tar -x --no-same-owner --no-overwrite-dir --keep-directory-symlink
    cmd_chroot sh -e /usr/lib/rig/bake
}

# Runs a command on the disk of a machine that is off.
cmd_chroot() { sealed unshare --mount "$0" _chroot "$@"; }
cmd__chroot() {
    mount_disk
    exec chroot "$DISK/merged" env -i "${GUEST_ENV[@]}" "$@"
}

cmd_on() {
    mkdir "$CGROUP"
    sealed setsid --fork unshare --mount "$0" _nspawn </dev/null >>"$RIG_DIR/console.log" 2>&1
    wait_for 120 cmd_exec test -S /run/systemd/private
}

# nspawn is the image's own, so the host needs none. For pods, runc needs two more kinds of system call,
# and containerd a folder that is not on an overlay already.
cmd__nspawn() {
    local root=$RIG_DIR/image/root lib
    lib=$root/usr/lib/$(uname -m)-linux-gnu
    echo $$ >"$CGROUP/cgroup.procs"
    mount_disk
    mount --bind "$CGROUPS" /sys/fs/cgroup # even on a hybrid host; the guest sees only $CGROUP
    mount -t tmpfs tmpfs /run
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec \
        "$lib"/ld-linux-*.so.? --library-path "$lib:$lib/systemd" "$root/usr/bin/systemd-nspawn" \
        --boot --register=no --keep-unit --network-namespace-path="$(readlink "$RIG_DIR/netns")" \
        --resolv-conf=off --timezone=off --link-journal=no --console=read-only --machine=rig \
        --directory="$DISK/merged" --tmpfs=/sys --tmpfs=/sys/fs/selinux \
        --system-call-filter='@keyring bpf' --bind="$DISK/containerd:/var/lib/containerd" \
        --bind-ro="$HERE/guest/usr/lib/rig/hypervisor:/sys/hypervisor" \
        --bind-ro="$RIG_DIR/kubernetes/bin/kubelet:/usr/lib/rig/kubelet"
}

init_pid() { grep -sm1 . "$CGROUP/payload/init.scope/cgroup.procs"; }
init_gone() { ! init_pid; }

cmd_exec() {
    local pid
    pid=$(init_pid) || die "the machine is off"
    nsenter --target "$pid" --all --root --wd env -i "${GUEST_ENV[@]}" "$@"
}

# By systemd's signal for it: a `systemctl` in the guest could be cut off by the shutdown that it asks for.
cmd_off() {
    local pid
    pid=$(init_pid) || die "the machine is off"
    kill -s RTMIN+4 "$pid"
    wait_for 120 init_gone
    cmd_cut
}

# Cuts the power.
cmd_cut() {
    [[ -d $CGROUP ]] || return 0
    echo 1 >"$CGROUP/cgroup.kill"
    wait_for 30 find "$CGROUP" -depth -type d -delete
}
