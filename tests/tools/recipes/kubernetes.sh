# bin/kubelet, bin/kube-apiserver, bin/kube-controller-manager, bin/kubectl and bin/etcd.
from_conda kubernetes-{node,server,client}=1.34.3 etcd=3.4.16
