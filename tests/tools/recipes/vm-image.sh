# root/ is the boot rig's image with udev, disk tools and SELinux; vmlinuz is Debian's cloud kernel. Needs root.
cp -a "$("$HERE/install" image)/root" root
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
# shellcheck disable=SC2016 # the guest's shell expands this
unshare --mount sh -ec 'mount -t proc proc root/proc; exec chroot root "$@"' - sh -ec '
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --no-install-recommends udev kmod iproute2 iptables mdadm xfsprogs e2fsprogs nvme-cli \
        amazon-ec2-utils selinux-policy-default policycoreutils
    kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n "s/.*Depends: //p")
    cd /tmp && apt-get download -qq "$kernel"
    dpkg-deb --fsys-tarfile ./*.deb | tar -xC / --keep-directory-symlink # unpacked only: no initramfs is needed
    depmod "${kernel#linux-image-}"
    # The store is rebuilt with several processes for each authority, and under emulation a process is slow.
    sed -i "/Amazon/!d" /etc/ca-certificates.conf && update-ca-certificates --fresh
    apt-get clean && rm -r /tmp/*.deb /var/lib/apt/lists/* /usr/sbin/policy-rc.d'
rm -rf root/etc/systemd/system/timers.target.wants root/usr/share/{doc,locale,man}
ln root/boot/vmlinuz-* vmlinuz
