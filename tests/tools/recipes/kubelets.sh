# 1.29/kubelet to 1.34/kubelet: every minor version that the agent's tables of flags and feature gates cover.
for minor in 1.{29..34}; do
    from_conda "kubernetes-node=$minor"
    mkdir "$minor"
    cp conda/bin/kubelet "$minor"
    rm -r conda bin
done
