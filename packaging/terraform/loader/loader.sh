#!/bin/sh
# Fetches the pinned agent from S3 and installs it, on an image that lacks it. It runs on every boot, and needs only
# sh, curl, grep, sed, coreutils and systemd.
#
# With the stub it must stay under 4 KB, hence the short names. It goes into user data without its comments, blank
# lines and indentation, and without the spaces around |, || and &&.
#
# shellcheck disable=SC2154 # the settings line assigns them
# shellcheck disable=SC2046,SC2086 # globbing is off, and what is unquoted is meant to be split, or cannot be
# shellcheck disable=SC2015,SC2059,SC2163 # the longer forms do the same here
set -f
# The agent's own variables. The file is systemd's and no script, so it is read and not run.
for v in $(grep -so '^\w*=\S*' /etc/nodeboot/environment | tr -d \"\'); do export $v; done
# Becomes: export from=s3://BUCKET/FOLDER prefix=/usr x86_64=SHA256 aarch64=SHA256, and the stub's proxy and switches.
# An object that is not named after its hash has its key, below the folder, as a second word: 'SHA256 KEY?versionId=ID'.
@SETTINGS@

sum() { sha256sum | cut -c-64; }
on() { [ "${1#[Tt]}" != "$1" ]; }

# HEX MASK: prints the bytes, with those bits flipped in each.
raw() {
    h=$1
    while [ $h ]; do
        t=${h#??}
        b=$((0x${h%"$t"}^$2)) h=$t
        printf \\$((b/64))$((b/8%8))$((b%8))
    done
}

# TEXT: $key becomes the HMAC-SHA256 of it under $key.
# curl cannot sign before 7.75, and 7.81 leaves the token unsigned. openssl would take the key on its command line.
mac() {
    k=$(printf %s%0$((128-${#key}))d $key 0)
    key=$({ raw $k 92; raw $({ raw $k 54; printf "$1"; } | sum) 0; } | sum)
}

# Headers reach curl on its standard input, where `ps` does not show them.
imds() { echo X-aws-ec2-metadata-token$tok | curl -qsSfm3 -H@- --noproxy \* -w'\n' "$@"; }
# NAME: one of the role's credentials.
cred() { echo $role | sed -n 's/.*"'$1'" *: *"\([^"]*\).*/\1/p'; }

# One attempt at the download. Its standard error has the cause.
get() {
    a=169.254.169.254 b="[fd00:ec2::254]"
    case $AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE in *6) a=;; *4) b=; esac
    for m in ${AWS_EC2_METADATA_SERVICE_ENDPOINT:-$a $b}; do
        m=${m%/}/latest tok=-ttl-seconds:60
        tok=:$(imds -XPUT $m/api/token) && break
    done
    [ $tok != : ] || return
    m=$m/meta-data/ p=iam/security-credentials/
    # $1 is the region, $2 the partition's domain, $3 the role, and $4 the IPv4 address if there is one.
    set -- $(imds $m"{placement/region,services/domain,$p,local-ipv4}")
    role=$(imds $m$p$3)
    key=$(cred SecretAccessKey)
    [ $key ] || { echo the instance has no role >&2; return 1; }

    # The region, host, path and URL. $to is where S3 has said that the bucket is.
    r=${to:-$1} h=s3 p=${obj#s3://} u=${AWS_ENDPOINT_URL_S3:-$AWS_ENDPOINT_URL}
    on $AWS_IGNORE_CONFIGURED_ENDPOINT_URLS && u=
    on $AWS_USE_FIPS_ENDPOINT && h=s3-fips
    on ${AWS_USE_DUALSTACK_ENDPOINT:-${4:-t}} && h=$h.dualstack
    # A bucket's name with a dot does not match S3's wildcard certificate.
    [ $u ] || case ${p%%/*} in *[._A-Z]*) ;; *) h=${p%%/*}.$h p=${p#*/}; esac
    u=${u:-https://$h.$r.$2}
    u=${u%/}/$p

    # Signature Version 4. The names to be signed are taken from the headers, so that none is left out.
    p=${u#*//}\? now=$(date -u +%Y%m%dT%H%M%SZ) a=AWS4-HMAC-SHA256 y=UNSIGNED-PAYLOAD
    s=${now%T*}/$r/s3/aws4_request q=${p#*\?} p=${p%%\?*}
    key=$(printf AWS4$key | od -vAn -tx1 | tr -d ' \n')
    for v in ${now%T*} $r s3 aws4_request; do mac $v; done
    head=$(echo host:${p%%/*}; printf 'x-amz-%s\n' content-sha256:$y date:$now security-token:$(cred Token))
    n=$(echo $head | sed 's/:[^ ]*//g;s/ /;/g')
    mac "$a\n$now\n$s\n$(printf 'GET\n/%s\n%s\n%s\n\n%s\n%s' ${p#*/} "${q%?}" "$head" $n $y | sum)"

    # Until the hold is in force.
    wait
    v=$(printf '%s\n' $head "Authorization:$a Credential=$(cred AccessKeyId)/$s,SignedHeaders=$n,Signature=$key" | curl -qsSpy20 -m600 --connect-timeout 9 ${AWS_CA_BUNDLE:+--cacert $AWS_CA_BUNDLE} -H@- -D- -o$new -w' %{http_code}' $u) || return
    [ ${v##* } = 200 ] && return
    to=$(echo $v | sed -nE 's/.*(t-region: |<Region>)([-a-z0-9]+).*/\2/p' - $new | tail -1)
    # Only the code is told, since S3's message may quote the token.
    echo HTTP ${v##* } $(sed -n 's/.*<Code>\(\w*\).*/\1/p' $new) >&2
    false
}

# A unit goes on trying while the rest of the machine boots. Within that unit, systemd-run does nothing.
die() {
    rm -f $new
    echo "nodeboot: kubelet is held: cannot install $obj: $*" | tee /dev/console >&2
    systemd-run --no-block --unit=nodeboot-loader -pRestart=on-failure -pRestartSec=60 /bin/sh $0 2>&-
    exit 1
}

v=$(printenv $(uname -m))
pin=${v% *} obj=$from/${v#* } bin=$prefix/bin run=/run/nodeboot
new=$bin/.nodeboot v=$bin/nodeboot log=$run/loading
[ -e $v ] || v=/usr/bin/nodeboot
# With $log there, an attempt in this boot has not got to its end.
[ -x $v ] && [ ! -e $log ] && [ $(sum <$v) = "$pin" ] && exit

# While $log exists nothing starts, not even an agent that is not the pinned one. Each unit's second condition does
# for this boot what the package's drop-in will, and kubelet's has that one's name. So systemd reloads only once.
mkdir -p $run $bin
: >$log
for v in kubelet/hold nodeadm-run/ nodeboot/loading; do
    p=/run/systemd/system/${v%/*}.service.d
    mkdir -p $p
    printf '[Unit]\nConditionPathExists=!%s\n' $log $run/${v#*/} >$p/10-nodeboot-hold.conf
done
systemctl daemon-reload &

[ $pin ] || die none was packed for $(uname -m)
for i in 1 2 4 8 16 32 0; do
    get 2>$log && break
    [ $i = 0 ] && die $(cat $log)
    sleep $i
done
[ $(sum <$new) = $pin ] || die its SHA-256 is wrong
chmod +x $new
v=$($new install --prefix $prefix 2>&1) || die $v
rm $new
# The agent takes the hold over.
mv $log $run/hold
# It has failed if the user data holds no NodeConfig.
systemctl reset-failed nodeadm-config 2>&-
systemctl start --no-block nodeboot
