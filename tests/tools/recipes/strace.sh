# bin/strace.
from_debian strace
launcher strace "$PREFIX/usr/bin/strace"
