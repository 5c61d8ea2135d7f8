# shellcheck shell=bash
# The rig's control plane: etcd, kube-apiserver and kube-controller-manager.

# Makes pki/NAME.crt and pki/NAME.key, signed by the cluster's CA.
cmd_cert() { # NAME SUBJECT [OPENSSL_ARGUMENT...]
    new_cert "$@" -CA "$RIG_DIR/pki/ca.crt" -CAkey "$RIG_DIR/pki/ca.key" -addext basicConstraints=CA:FALSE
}

# The same as X.509 version 1, which is what `openssl x509 -req` makes of a request with no extensions.
cmd_old_cert() { # NAME SUBJECT
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "$2" -keyout "$RIG_DIR/pki/$1.key" |
        openssl x509 -req -days 30 -CA "$RIG_DIR/pki/ca.crt" -CAkey "$RIG_DIR/pki/ca.key" -out "$RIG_DIR/pki/$1.crt"
    openssl x509 -in "$RIG_DIR/pki/$1.crt" -noout -text
}

# The same, valid only between two moments, each written as YYYYMMDDHHMMSSZ. It serves for 127.0.0.1 too.
cmd_dated_cert() { # NAME SUBJECT START END
    cd "$RIG_DIR/pki" || return
    printf '%s\n' '[ca]' default_ca=own '[own]' database=issued serial=serial new_certs_dir=. policy=any \
        copy_extensions=copy '[any]' O=optional CN=supplied >dated.conf
    : >issued
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "$2" -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$1.key" -out "$1.csr"
    openssl ca -batch -notext -config dated.conf -md sha256 -rand_serial -cert ca.crt -keyfile ca.key \
        -startdate "$3" -enddate "$4" -in "$1.csr" -out "$1.crt"
}

new_cert() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
        -keyout "$RIG_DIR/pki/$1.key" -out "$RIG_DIR/pki/$1.crt" "${@:3}" 2>>"$RIG_DIR/openssl.log"
}

cmd_kubectl() {
    sealed "$RIG_DIR/kubernetes/bin/kubectl" --kubeconfig="$RIG_DIR/pki/admin.conf" \
        --cache-dir="$RIG_DIR/pki/cache" --request-timeout=60s "$@"
}

kubeconfig() { # CLUSTER USER, as YAML maps
    cat <<YAML
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
clusters: [{name: rig, cluster: $1}]
users: [{name: rig, user: $2}]
YAML
}

daemon() { # PROGRAM ARGUMENT...
    env -i "PATH=$PATH" setpriv --pdeathsig KILL "$RIG_DIR/kubernetes/bin/$1" "${@:2}" \
        </dev/null >"$RIG_DIR/$1.log" 2>&1 &
    echo $! >"$RIG_DIR/$1.pid"
}

cmd_signal() { kill -s "$2" "$(<"$RIG_DIR/$1.pid")"; } # PROGRAM SIGNAL

start_cluster() {
    local pki=$RIG_DIR/pki
    mkdir "$pki"
    new_cert ca /CN=rig-ca
    cmd_cert server /CN=kube-apiserver -addext subjectAltName=IP:127.0.0.1,DNS:localhost
    cmd_cert admin /O=system:masters/CN=admin
    kubeconfig "{server: '$API', certificate-authority: ca.crt}" \
        '{client-certificate: admin.crt, client-key: admin.key}' >"$pki/admin.conf"
    kubeconfig "{server: 'http://127.0.0.1:9443/'}" '{}' >"$pki/webhook.conf"

    daemon etcd --data-dir="$RIG_DIR/etcd" --unsafe-no-fsync \
        --{listen,advertise}-client-urls=http://127.0.0.1:2379 \
        --{listen,initial-advertise}-peer-urls=http://127.0.0.1:2380 \
        --initial-cluster=default=http://127.0.0.1:2380
    daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
        --{bind,advertise}-address=127.0.0.1 --endpoint-reconciler-type=none \
        --tls-cert-file="$pki/server.crt" --tls-private-key-file="$pki/server.key" \
        --client-ca-file="$pki/ca.crt" --authorization-mode=Node,RBAC --enable-bootstrap-token-auth \
        --enable-admission-plugins=NodeRestriction \
        --authentication-token-webhook-{config-file="$pki/webhook.conf",version=v1,cache-ttl=1s} \
        --service-account-{issuer="$API",key-file="$pki/server.crt",signing-key-file="$pki/server.key"} \
        --service-cluster-ip-range=10.96.0.0/24
    wait_for 180 cmd_kubectl get --raw /readyz
    daemon kube-controller-manager --kubeconfig="$pki/admin.conf" --leader-elect=false --secure-port=0 \
        --controllers=bootstrapsigner,csrapproving,csrsigning,nodelifecycle \
        --cluster-signing-{cert-file="$pki/ca.crt",key-file="$pki/ca.key"}
    cmd_kubectl create --validate=false --filename="$HERE/bootstrap-tokens.yaml" >/dev/null
    cmd_kubectl create configmap cluster-info --namespace=kube-public >/dev/null --from-literal=kubeconfig="apiVersion: v1
kind: Config
clusters: [{name: '', cluster: {server: '$API', certificate-authority-data: $(base64 -w0 "$pki/ca.crt")}}]"
}
