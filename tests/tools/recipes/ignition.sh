# bin/ignition: Debian 12's, which is 2.14. It changes / unless it is given -root.
from_debian ignition
mkdir -p bin
ln -s ../usr/lib/dracut/modules.d/30ignition/ignition bin/
