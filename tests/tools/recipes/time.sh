# bin/time: GNU time, for a program's peak memory.
from_debian time
launcher time "$PREFIX/usr/bin/time"
