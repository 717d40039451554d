#!/bin/bash
# A one-node cluster, a registry and a Docker engine, in namespaces and cgroups of their own.
# They all end when standard input closes. Usage: cluster.sh FOLDER
set -eu
folder=$1
cgroup=oddout-cluster-${3:-$$}
address=198.18.0.1 # on the private loopback interface: a node's address may not be 127.0.0.1

hierarchies() { findmnt --raw --noheadings --types cgroup,cgroup2 --output "$1"; }
unified() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

# Runs on the machine: makes the cgroups, and removes them after everything in them has gone.
outside() {
    trap '' INT TERM
    for top in $(hierarchies TARGET); do mkdir "$top/$cgroup"; done
    trap 'for top in $(hierarchies TARGET); do find "$top/$cgroup" -depth -type d -delete; done' EXIT
    if unified; then
        echo 150000 >"/sys/fs/cgroup/$cgroup/cpu.max"
        echo 8G >"/sys/fs/cgroup/$cgroup/memory.max"
    else
        echo 150000 >"/sys/fs/cgroup/cpu/$cgroup/cpu.cfs_quota_us"
        echo 4096 >"/sys/fs/cgroup/cpu/$cgroup/cpu.shares"
        echo 8G >"/sys/fs/cgroup/memory/$cgroup/memory.limit_in_bytes"
        cp /sys/fs/cgroup/cpuset/cpuset.{cpus,mems} "/sys/fs/cgroup/cpuset/$cgroup/"
    fi
    env --default-signal unshare --net --mount --uts --ipc --pid --fork "$0" "$folder" enter $$
}

enter() {
    for top in $(hierarchies TARGET); do echo 0 >"$top/$cgroup/cgroup.procs"; done
    # The machine's /proc is still mounted, so this is the id that the machine knows.
    read -r pid _ </proc/self/stat
    echo "$pid"
    exec unshare --cgroup --mount-proc "$0" "$folder" inside >"$folder/cluster.log" 2>&1
}

inside() {
    isolate
    cd "$folder"
    configure
    start_all
    cat >/dev/null
}

isolate() {
    local mounts resolver
    mounts=$(hierarchies TARGET,FSTYPE,FS-OPTIONS)
    while read -r target type options; do
        umount "$target"
        mount -t "$type" -o "$options" "$type" "$target"
    done <<<"$mounts"
    if unified; then # a cgroup that hands controllers down may hold no process
        mkdir /sys/fs/cgroup/daemons
        echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
        sed 's/\w\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    fi
    resolver=$(readlink -m /etc/resolv.conf)
    for private in /run /var/lib /var/log; do mount -t tmpfs tmpfs $private; done
    if [ -d /etc/docker ]; then mount -t tmpfs tmpfs /etc/docker; fi
    [ -e "$resolver" ] || install -D /dev/null "$resolver"
    cover "$resolver" "nameserver 10.0.2.3" # slirp4netns, through which images are built
    # The kubelet would otherwise change these for the whole machine.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        cover "/proc/sys/${setting%=*}" "${setting#*=}"
    done
    mount --make-rshared /
    ip link set lo up
    ip address add $address/32 dev lo
}

cover() {
    local stand_in
    stand_in=$(mktemp -p /run)
    echo "$2" >"$stand_in"
    mount --bind "$stand_in" "$1"
}

configure() {
    rm -rf etcd kubelet
    mkdir -p cni
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    openssl req -x509 -key accounts.key -subj /CN=cluster -out server.crt \
        -addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign
    : >tokens.csv
    for user in admin:system:masters tester:testers stranger:strangers; do
        local name=${user%%:*} token
        token=$(openssl rand -hex 16)
        echo "$token,$name,$name,${user#*:}" >>tokens.csv
        cat >"$name.kubeconfig" <<END
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: server.crt}}]
users: [{name: $name, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: $name, namespace: tests}}]
current-context: test
END
    done
    cat >registry.yaml <<END
{version: 0.1, storage: {filesystem: {rootdirectory: $folder/registry}}, http: {addr: "127.0.0.1:5000"}}
END
    cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods",
 "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.19.0.0/24"}}]}
END
    cat >containerd.toml <<END
version = 2
root = "$folder/containerd"
state = "/run/node"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "/run/node/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "127.0.0.1:5000/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "${CNI_PATH:-/usr/lib/cni}", conf_dir = "$folder/cni" }
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $address
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/node/containerd.sock
cgroupDriver: cgroupfs
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /run/volume-plugins
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
# Far less than a run prints, so that nothing can depend on a pod's log.
containerLogMaxSize: 1Ki
END
}

start() { "$@" >"$1.log" 2>&1 </dev/null & }

start_all() {
    start docker-registry serve registry.yaml
    start dockerd -H "unix://$folder/docker.sock" --data-root "$folder/docker" \
        --bridge=none --iptables=false --ip-forward=false --ip-masq=false
    start containerd --config containerd.toml
    start etcd --data-dir etcd
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
        --advertise-address=$address --tls-cert-file=server.crt --tls-private-key-file=accounts.key \
        --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=test \
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
        --service-cluster-ip-range=198.18.1.0/24 --kubelet-preferred-address-types=InternalIP
    until kubectl --kubeconfig=admin.kubeconfig --cache-dir=/run/kubectl get --raw=/readyz; do
        sleep 1
    done </dev/null &
    wait $!
    local client=(--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0)
    start kube-controller-manager "${client[@]}" --flex-volume-plugin-dir=/run/volume-plugins
    start kube-scheduler "${client[@]}"
    start kubelet --kubeconfig=admin.kubeconfig --config=kubelet.yaml --root-dir="$folder/kubelet" \
        --hostname-override=gpu-node --node-ip=$address
}

"${2:-outside}"
