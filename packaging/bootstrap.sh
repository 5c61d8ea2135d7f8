#!/bin/bash
# Stands in for Amazon Linux 2's /etc/eks/bootstrap.sh, with the same options and variables.
#
# eksctl and many templates patch the original with sed. The lines that they look for are here too:
# the one that sets errexit, and the assignments of these two variables, each on a line of its own.
set -o allexport
set -o errexit

words=()
while (($#)); do
    case $1 in
        --kubelet-extra-args)
            KUBELET_EXTRA_ARGS=$2
            shift
            ;;
        --use-max-pods)
            USE_MAX_PODS="$2"
            shift
            ;;
        *) words+=("$1") ;;
    esac
    shift $(($# > 0))
done
KUBELET_EXTRA_ARGS="${KUBELET_EXTRA_ARGS:-}"
USE_MAX_PODS="${USE_MAX_PODS:-true}"

PATH=$PATH:/usr/bin
exec nodeboot bootstrap "${words[@]}"
