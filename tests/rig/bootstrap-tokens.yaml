# The token rigrig.0123456789abcdef, and the rights that kubeadm gives such a token.
apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata: {name: bootstrap-token-rigrig, namespace: kube-system}
stringData: {token-id: rigrig, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bootstrappers-request-certificates}
subjects: [{kind: Group, name: "system:bootstrappers"}]
roleRef: {kind: ClusterRole, name: "system:node-bootstrapper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bootstrappers-are-approved}
subjects: [{kind: Group, name: "system:bootstrappers"}]
roleRef: {kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
