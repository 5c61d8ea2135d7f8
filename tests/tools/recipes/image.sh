# root/ is the boot rig's disk: Debian 12 with systemd, cloud-init and containerd. Needs root.
from_debian mmdebstrap
# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[[ $mirror ]] || die "the apt sources name no Debian mirror"
apt-config dump | sed -nE '/^Acquire::(Check-|https?::Proxy)/p' >apt.conf
PATH=$PREFIX/usr/bin:$PATH mmdebstrap --variant=minbase --aptopt=apt.conf --dpkgopt=force-unsafe-io \
    --include=systemd,systemd-sysv,systemd-container,dbus,cloud-init,containerd,curl \
    bookworm root "$mirror"

# metadata_urls is not enough: cloud-init falls back to addresses in its source.
source=/usr/lib/python3/dist-packages/cloudinit
find "root$source" -name '*.py' -exec sed -i -E \
    's#http://(169\.254\.[0-9.]+|\[fd00:ec2::254\]|instance-data\.:8773)#http://127.0.0.1#g' {} +
# There is no NIC and no sshd. Without these edits every boot logs warnings about that.
sed -i -e 's/perform_dhcp_setup = True/perform_dhcp_setup = False/' \
    -e 's/_network_config = sources.UNSET/_network_config = None/' "root$source/sources/DataSourceEc2.py"
sed -i -E '/^ - (ssh|set-passwords)$/d' root/etc/cloud/cloud.cfg
chroot root python3 -m compileall -qf "$source"
rm root/etc/systemd/system/{timers,getty}.target.wants/*
