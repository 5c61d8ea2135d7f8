# bin/packer.
from_conda packer=1.15.1
