# bin/sops.
from_conda go-sops=3.13
