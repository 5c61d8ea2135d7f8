# bin/curl: 7.61, as Amazon Linux 2 first had it. It cannot sign for AWS.
from_conda curl=7.61
