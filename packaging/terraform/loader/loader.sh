#!/bin/sh
# Fetches the pinned agent from S3 and installs it, on an image that lacks it. It runs on every boot, and needs only
# sh, curl, grep, sed, coreutils and systemd.
#
# With the stub it must stay under 4 KB, so user data gets `loader.min`: this script without its comments and needless
# spaces, and with one letter for each name of its own. Those are the names with an underscore that it assigns or defines.
# After a change, run `UPDATE=1 cargo test --test program loader::`.
#
# shellcheck disable=SC2154 # the settings line assigns them
# shellcheck disable=SC2046,SC2086 # globbing is off, and what is unquoted is meant to be split, or cannot be
# shellcheck disable=SC2015,SC2059,SC2163 # the longer forms do the same here
set -f
# The agent's own variables. The file is systemd's and no script, so it is read and not run.
for env_line in $(grep -so '^\w*=\S*' /etc/nodeboot/environment | tr -d \"\'); do export $env_line; done
# Becomes: export from=s3://BUCKET/FOLDER prefix=/usr x86_64=SHA256 aarch64=SHA256, and the stub's proxy and switches.
# An object that is not named after its hash has its key, below the folder, as a second word: 'SHA256 KEY?versionId=ID'.
@SETTINGS@

sha256_hex() { sha256sum | cut -c-64; }
is_true() { [ "${1#[Tt]}" != "$1" ]; }

# HEX MASK: prints the bytes, with those bits flipped in each.
xor_bytes() {
    hex_left=$1
    while [ $hex_left ]; do
        hex_after=${hex_left#??}
        one_byte=$((0x${hex_left%"$hex_after"}^$2)) hex_left=$hex_after
        printf \\$((one_byte/64))$((one_byte/8%8))$((one_byte%8))
    done
}

# TEXT: $signing_key becomes the HMAC-SHA256 of it under $signing_key.
# curl cannot sign before 7.75, and 7.81 leaves the token unsigned. openssl would take the key on its command line.
chain_hmac() {
    padded_key=$(printf %s%0$((128-${#signing_key}))d $signing_key 0)
    signing_key=$({ xor_bytes $padded_key 92; xor_bytes $({ xor_bytes $padded_key 54; printf "$1"; } | sha256_hex) 0; } | sha256_hex)
}

# Headers reach curl on its standard input, where `ps` does not show them.
ask_imds() { echo X-aws-ec2-metadata-token$header_end | curl -qsSfm3 -H@- --noproxy \* -w'\n' "$@"; }
# NAME: prints one of the role's credentials.
role_field() { echo $role_json | sed -n 's/.*"'$1'" *: *"\([^"]*\).*/\1/p'; }

# One attempt. Its standard error has the cause of a failure.
download_agent() {
    imds_v4=169.254.169.254 imds_v6="[fd00:ec2::254]"
    case $AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE in *6) imds_v4=;; *4) imds_v6=; esac
    for imds_url in ${AWS_EC2_METADATA_SERVICE_ENDPOINT:-$imds_v4 $imds_v6}; do
        imds_url=${imds_url%/}/latest header_end=-ttl-seconds:60
        header_end=:$(ask_imds -XPUT $imds_url/api/token) && break
    done
    [ $header_end != : ] || return
    imds_url=$imds_url/meta-data/ roles_path=iam/security-credentials/
    # $1 is the region, $2 the partition's domain, $3 the role, and $4 the IPv4 address if there is one.
    set -- $(ask_imds $imds_url"{placement/region,services/domain,$roles_path,local-ipv4}")
    role_json=$(ask_imds $imds_url$roles_path$3)
    signing_key=$(role_field SecretAccessKey)
    [ $signing_key ] || { echo the instance has no role >&2; return 1; }

    s3_region=${redirect_region:-$1} s3_host=s3 s3_path=${agent_object#s3://} s3_url=${AWS_ENDPOINT_URL_S3:-$AWS_ENDPOINT_URL}
    is_true $AWS_IGNORE_CONFIGURED_ENDPOINT_URLS && s3_url=
    is_true $AWS_USE_FIPS_ENDPOINT && s3_host=s3-fips
    is_true ${AWS_USE_DUALSTACK_ENDPOINT:-${4:-t}} && s3_host=$s3_host.dualstack
    # A bucket's name with a dot does not match S3's wildcard certificate.
    [ $s3_url ] || case ${s3_path%%/*} in *[._A-Z]*);; *) s3_host=${s3_path%%/*}.$s3_host s3_path=${s3_path#*/}; esac
    s3_url=${s3_url:-https://$s3_host.$s3_region.$2}
    s3_url=${s3_url%/}/$s3_path

    # Signature Version 4. The names to be signed are taken from the headers, so that none is left out.
    bare_url=${s3_url#*//}\? amz_date=$(date -u +%Y%m%dT%H%M%SZ) sig_algorithm=AWS4-HMAC-SHA256 payload_hash=UNSIGNED-PAYLOAD
    sig_scope=${amz_date%T*}/$s3_region/s3/aws4_request url_query=${bare_url#*\?} bare_url=${bare_url%%\?*}
    signing_key=$(printf AWS4$signing_key | od -vAn -tx1 | tr -d ' \n')
    for scope_part in $(echo $sig_scope | tr / ' '); do chain_hmac $scope_part; done
    header_lines=$(echo host:${bare_url%%/*}; printf 'x-amz-%s\n' content-sha256:$payload_hash date:$amz_date security-token:$(role_field Token))
    header_names=$(echo $header_lines | sed 's/:[^ ]*//g;s/ /;/g')
    chain_hmac "$sig_algorithm\n$amz_date\n$sig_scope\n$(printf 'GET\n/%s\n%s\n%s\n\n%s\n%s' \
        ${bare_url#*/} "${url_query%?}" "$header_lines" $header_names $payload_hash | sha256_hex)"

    # Until the hold is in force.
    wait
    # The reply's headers, and then its status.
    s3_reply=$(printf '%s\n' $header_lines \
        "Authorization:$sig_algorithm Credential=$(role_field AccessKeyId)/$sig_scope,SignedHeaders=$header_names,Signature=$signing_key" | \
        curl -qsSpy20 -m600 --connect-timeout 9 ${AWS_CA_BUNDLE:+--cacert $AWS_CA_BUNDLE} -H@- -D- -o$new_agent -w' %{http_code}' $s3_url) || return
    [ ${s3_reply##* } = 200 ] && return
    redirect_region=$(echo $s3_reply | sed -nE 's/.*(t-region: |<Region>)([-a-z0-9]+).*/\2/p' - $new_agent | tail -1)
    # Only the code is told, since S3's message may quote the token.
    echo HTTP ${s3_reply##* } $(sed -n 's/.*<Code>\(\w*\).*/\1/p' $new_agent) >&2
    false
}

# A unit goes on trying while the rest of the machine boots. Within that unit, systemd-run does nothing.
give_up() {
    rm -f $new_agent
    echo "$own_name: kubelet is held: cannot install $agent_object: $*" | tee /dev/console >&2
    systemd-run --no-block --unit=$own_name-loader -pRestart=on-failure -pRestartSec=60 /bin/sh $0 2>&-
    exit 1
}

own_name=nodeboot arch_setting=$(printenv $(uname -m))
pinned_hash=${arch_setting% *} agent_object=$from/${arch_setting#* } bin_folder=$prefix/bin run_folder=/run/$own_name
new_agent=$bin_folder/.$own_name old_agent=$bin_folder/$own_name loading_file=$run_folder/loading
[ -e $old_agent ] || old_agent=/usr/bin/$own_name
# With $loading_file there, an attempt in this boot has not got to its end.
[ -x $old_agent ] && [ ! -e $loading_file ] && [ $(sha256_hex <$old_agent) = "$pinned_hash" ] && exit

# While $loading_file exists nothing starts, not even an agent that is not the pinned one. Each unit's second condition does
# for this boot what the package's drop-in will, and kubelet's has that one's name. So systemd reloads only once.
mkdir -p $run_folder $bin_folder
: >$loading_file
for unit_and_file in kubelet/hold nodeadm-run/ $own_name/loading; do
    dropin_folder=/run/systemd/system/${unit_and_file%/*}.service.d
    mkdir -p $dropin_folder
    printf '[Unit]\nConditionPathExists=!%s\n' $loading_file $run_folder/${unit_and_file#*/} >$dropin_folder/10-$own_name-hold.conf
done
systemctl daemon-reload &

[ $pinned_hash ] || give_up none was packed for $(uname -m)
for next_pause in 1 2 4 8 16 32 0; do
    download_agent 2>$loading_file && break
    [ $next_pause = 0 ] && give_up $(cat $loading_file)
    sleep $next_pause
done
[ $(sha256_hex <$new_agent) = $pinned_hash ] || give_up its SHA-256 is wrong
chmod +x $new_agent
install_output=$($new_agent install --prefix $prefix 2>&1) || give_up $install_output
rm $new_agent
# The agent takes the hold over.
mv $loading_file $run_folder/hold
# It has failed if the user data holds no NodeConfig.
systemctl reset-failed nodeadm-config 2>&-
systemctl start --no-block $own_name
