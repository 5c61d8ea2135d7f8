# bin/qemu-system-x86_64 and bin/socat.
from_debian qemu-system-{x86,common,data} seabios socat
launcher qemu-system-x86_64 "QEMU_MODULE_DIR=$PREFIX/usr/lib/x86_64-linux-gnu/qemu" \
    "$PREFIX/usr/bin/qemu-system-x86_64" -L "$PREFIX/usr/share/qemu" -L "$PREFIX/usr/share/seabios"
launcher socat "$PREFIX/usr/bin/socat"
