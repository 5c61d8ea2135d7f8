# bin/qemu-aarch64, with the C library that an aarch64 program needs.
from_debian qemu-user libc6-arm64-cross libgcc-s1-arm64-cross
launcher qemu-aarch64 "$PREFIX/usr/bin/qemu-aarch64" -L "$PREFIX/usr/aarch64-linux-gnu"
