#!/bin/sh
# Stands in for Amazon Linux 2's /etc/eks/bootstrap.sh, with the same options and variables.
exec /usr/bin/nodeboot bootstrap "$@"
