# shellcheck shell=sh
# What the deb and the rpm do on a first install and on the last removal. An upgrade does neither.
replacement=/usr/share/nodeboot/bootstrap.sh

on_install() {
    systemctl --quiet --no-reload enable nodeboot.service
    if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
    if [ -e /etc/eks/bootstrap.sh ] || [ -L /etc/eks/bootstrap.sh ]; then
        echo "nodeboot: kept /etc/eks/bootstrap.sh. To use nodeboot's: ln -sf $replacement /etc/eks/"
    else
        mkdir -p /etc/eks
        ln -s "$replacement" /etc/eks/bootstrap.sh
    fi
}

on_removal() {
    systemctl --quiet --no-reload disable nodeboot.service
    # A failed boot leaves this behind, and systemd keeps kubelet's condition on it until a reload.
    rm -f /run/nodeboot/hold
    if [ "$(readlink /etc/eks/bootstrap.sh)" = "$replacement" ]; then
        rm /etc/eks/bootstrap.sh
        rmdir --ignore-fail-on-non-empty /etc/eks
    fi
}
