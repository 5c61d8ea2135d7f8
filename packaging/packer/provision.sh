#!/bin/sh -e
# Usage: provision.sh PACKAGE REPLACE_BOOTSTRAP_SH
# Runs as root on the instance that becomes the image.

# Only the wait matters here: how the builder's own boot went does not.
cloud-init status --wait >/dev/null || true

case $1 in
*.rpm) rpm --upgrade --replacepkgs "$1" ;;
*.deb) dpkg --install "$1" ;;
esac
rm "$1"
if [ "$2" = true ]; then ln -sf /usr/share/nodeboot/bootstrap.sh /etc/eks/; fi

cloud-init clean --logs
nodeboot clean
# Each instance makes an ID of its own where this file is empty. Without the file, systemd would also reset which units are enabled.
: >/etc/machine-id
[ -L /var/lib/dbus/machine-id ] || rm -f /var/lib/dbus/machine-id
