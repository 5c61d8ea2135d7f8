#!/bin/sh
# Fetches the pinned agent from S3 and installs it, on an image that lacks it. It runs on every boot, and needs only
# sh, curl, grep, sed, coreutils and systemd.
#
# User data gets this script less its comments, which must stand on lines of their own. With the stub it may take 8 KB.
#
# shellcheck disable=SC2154 # the settings line assigns them
# shellcheck disable=SC2046,SC2086 # globbing is off, and what is unquoted is meant to be split, or cannot be
# shellcheck disable=SC2030,SC2031 # a report is stored in a subshell, so that it changes none of the download's variables
# shellcheck disable=SC2015,SC2059,SC2163 # the longer forms do the same here
set -f
# The agent's own variables. The file is systemd's and no script, so it is read and not run.
for line in $(grep -so '^\w*=\S*' /etc/nodeboot/environment | tr -d \"\'); do export $line; done
# Becomes: export from=s3://BUCKET/FOLDER prefix=/usr x86_64=SHA256 aarch64=SHA256, the configuration's name and revision,
# the URL of its s3 reporter as `report`, and the stub's proxy and switches.
# An object that is not named after its hash has its key, below the folder, as a second word: 'SHA256 KEY?versionId=ID'.
@SETTINGS@

sha256() { sha256sum | cut -c-64; }
is_true() { [ "${1#[Tt]}" != "$1" ]; }

# HEX MASK: prints the bytes, with those bits flipped in each.
xor() {
  for pair in $(echo $1 | sed 's/../& /g'); do
    byte=$((0x$pair ^ $2))
    printf \\$((byte / 64))$((byte / 8 % 8))$((byte % 8))
  done
}

# TEXT: $key becomes the HMAC-SHA256 of it under $key.
# curl cannot sign before 7.75, and 7.81 leaves the token unsigned. openssl would take the key on its command line.
chain_hmac() {
  padded=$(printf %s%0$((128 - ${#key}))d $key 0)
  inner=$({ xor $padded 54; printf "$1"; } | sha256)
  key=$({ xor $padded 92; xor $inner 0; } | sha256)
}

# HEADER ARGUMENT...: the header reaches curl on its standard input, where `ps` does not show it.
ask_imds() {
  header=$1
  shift
  echo X-aws-ec2-metadata-token$header | curl -qsSf -m3 -H@- --noproxy '*' -w '\n' "$@"
}
# PATH: prints that item, or one a line for a list in braces.
metadata() { ask_imds :$token "$imds/latest/meta-data/$1"; }
# NAME: prints one of the role's credentials.
credential() { echo $credentials | sed -n 's/.*"'$1'" *: *"\([^"]*\).*/\1/p'; }

# Sets $token, $region, $domain, $ipv4 and $credentials.
read_instance() {
  imds_v4=169.254.169.254 imds_v6='[fd00:ec2::254]'
  case $AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE in *6) imds_v4= ;; *4) imds_v6= ;; esac
  for imds in ${AWS_EC2_METADATA_SERVICE_ENDPOINT:-$imds_v4 $imds_v6}; do
    imds=${imds%/}
    token=$(ask_imds -ttl-seconds:60 -XPUT $imds/latest/api/token) && break
  done
  [ $token ] || return
  # An instance may lack the last two. If that matters, it is told below.
  set -- $(metadata '{placement/region,services/domain,iam/security-credentials/,local-ipv4}' 2>/dev/null)
  region=$1 domain=$2 ipv4=$4 credentials=$(metadata iam/security-credentials/$3)
  [ $(credential SecretAccessKey) ] || { echo the instance has no role >&2; false; }
}

# BUCKET/KEY: sets $url, by the agent's own rules.
locate() {
  path=$1 host=s3 url=${AWS_ENDPOINT_URL_S3:-$AWS_ENDPOINT_URL}
  is_true $AWS_IGNORE_CONFIGURED_ENDPOINT_URLS && url=
  is_true $AWS_USE_FIPS_ENDPOINT && host=s3-fips
  is_true ${AWS_USE_DUALSTACK_ENDPOINT:-${ipv4:-true}} && host=$host.dualstack
  # A bucket's name with a dot does not match S3's wildcard certificate.
  [ $url ] || case ${path%%/*} in *[._A-Z]*) ;; *) host=${path%%/*}.$host path=${path#*/} ;; esac
  url=${url:-https://$host.$region.$domain}
  url=${url%/}/$path
}

# METHOD: prints the headers for $url, with Signature Version 4. All that is sent is signed.
signed_headers() {
  target=${url#*//}\?
  query=${target#*\?} target=${target%%\?*}
  now=$(date -u +%Y%m%dT%H%M%SZ)
  scope=${now%T*}/$region/s3/aws4_request
  headers=$(printf '%s\n' host:${target%%/*} x-amz-content-sha256:UNSIGNED-PAYLOAD x-amz-date:$now x-amz-security-token:$(credential Token))
  names=$(echo $headers | sed 's/:[^ ]*//g; s/ /;/g')
  request=$(printf '%s\n/%s\n%s\n%s\n\n%s\nUNSIGNED-PAYLOAD' $1 ${target#*/} "${query%?}" "$headers" $names | sha256)
  key=$(printf AWS4$(credential SecretAccessKey) | od -vAn -tx1 | tr -d ' \n')
  for part in $(echo $scope | tr / ' ') "AWS4-HMAC-SHA256\n$now\n$scope\n$request"; do chain_hmac "$part"; done
  echo "$headers"
  echo Authorization:AWS4-HMAC-SHA256 Credential=$(credential AccessKeyId)/$scope,SignedHeaders=$names,Signature=$key
}

# METHOD BUCKET/KEY FILE CURL_ARGUMENT...: one attempt, whose reply goes to FILE. Its standard error has the cause of a failure.
ask_s3() {
  method=$1 file=$3 region=${bucket_region:-$region}
  locate $2
  shift 3
  # The reply's headers, and then its status.
  reply=$(signed_headers $method | curl -qsSp -y20 --connect-timeout 9 ${AWS_CA_BUNDLE:+--cacert $AWS_CA_BUNDLE} \
    -X$method -H@- -D- -o$file -w ' %{http_code}' "$@" $url) || return
  [ ${reply##* } = 200 ] && return
  named=$(echo $reply | sed -nE 's/.*(bucket-region: |<Region>)([-a-z0-9]+).*/\2/p' - $file | tail -1)
  bucket_region=${named:-$region}
  # Only the code is told, since S3's message may quote the token.
  echo HTTP ${reply##* } $(sed -n 's/.*<Code>\(\w*\).*/\1/p' $file) >&2
  false
}

# CAUSE: stores a status as the agent's s3 reporter would. The agent's own takes its place later.
store_report() (
  [ "$report" ] && read_instance || exit
  cause=$(echo "cannot install $object: $*" | tr -cd ' -~' | tr '\\"' "/'")
  set -- $(metadata '{instance-id,instance-type,placement/availability-zone}')
  place=$(echo "${report#*//}" | sed -E "s|/\$|/$1.json|; s/[{][{] *instance[.]/{/g; s/ *[}][}]/}/g
    s/[{]id}/$1/g; s/[{]type}/$2/g; s/[{]zone}/$3/g; s/[{]region}/$region/g; s/=/%3D/g; s/:/%3A/g")
  # Any other fact is known only to the agent.
  case $place in *'{'*) exit ;; esac
  status=$(printf '{"version":1,"state":"failed","instanceId":"%s","configName":"%s","configRevision":"%s","startedAt":"%s",
"steps":[],"error":{"step":"loader","message":"%s","retrying":true}}' $1 "$name" "$revision" $(date -u +%FT%TZ) "$cause")
  store() { ask_s3 PUT "$place" $run/reply -m3 -H Content-Type: --data-binary "$status"; }
  # The first attempt may only learn the bucket's region.
  bucket_region=
  store || store
)

# CAUSE: a unit goes on trying while the rest of the machine boots. Within that unit, systemd-run does nothing.
give_up() {
  rm -f $new_agent
  echo "$*" >$run/loading
  echo "nodeboot: kubelet is held: cannot install $object: $*" | tee /dev/console >&2
  systemd-run --no-block --unit=nodeboot-loader -pRestart=on-failure -pRestartSec=60 /bin/sh $0 2>&-
  store_report "$*"
  exit 1
}

pin=$(printenv $(uname -m))
hash=${pin% *} object=$from/${pin#* } run=/run/nodeboot
new_agent=$prefix/bin/.nodeboot agent=$prefix/bin/nodeboot
[ -e $agent ] || agent=/usr/bin/nodeboot
# With $run/loading there, an attempt in this boot has not got to its end.
[ -x $agent ] && [ ! -e $run/loading ] && [ $(sha256 <$agent) = "$hash" ] && exit

mkdir -p $run $prefix/bin
# For the agent's timeline.
[ -e $run/loader-began ] || cat /proc/uptime >$run/loader-began
# While $run/loading exists nothing starts, not even an agent that is not the pinned one. Each unit's second condition does
# for this boot what the package's drop-in will, and kubelet's has that one's name. So systemd reloads only once.
: >$run/loading
for unit in kubelet/hold nodeadm-run/ nodeboot/loading; do
  folder=/run/systemd/system/${unit%/*}.service.d
  mkdir -p $folder
  printf '[Unit]\nConditionPathExists=!%s\n' $run/loading $run/${unit#*/} >$folder/10-nodeboot-hold.conf
done
systemctl daemon-reload &

[ $hash ] || give_up none was packed for $(uname -m)
for pause in 1 2 4 8 16 32 0; do
  # The wait is until the hold is in force, and any report has been stored.
  { read_instance && wait && ask_s3 GET ${object#s3://} $new_agent -m600; } 2>$run/loading && break
  cause=$(cat $run/loading)
  [ $pause = 0 ] && give_up $cause
  # The instance may be gone long before the last attempt.
  [ $pause = 8 ] && store_report $cause &
  sleep $pause
done
[ $(sha256 <$new_agent) = $hash ] || give_up its SHA-256 is wrong
chmod +x $new_agent
output=$($new_agent install --prefix $prefix 2>&1) || give_up $output
rm $new_agent
# The agent takes the hold over.
mv $run/loading $run/hold
# It has failed if the user data holds no NodeConfig.
systemctl reset-failed nodeadm-config 2>&-
systemctl start --no-block nodeboot
