# A Karpenter node class on EKS's own image: `tofu output -raw node_class | kubectl apply -f -`.
# Karpenter adds a NodeConfig with the cluster, labels and taints; the stub adds the rest.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "cluster_name" {
  type = string
}

variable "agents" {
  description = "The paths of nodeboot's binaries, such as { x86_64 = \"agents/nodeboot-x86_64\" }."
  type        = map(string)
}

variable "bucket" {
  description = "A bucket with versioning on."
  type        = string
}

variable "node_role_name" {
  description = "The role of Karpenter's nodes."
  type        = string
}

module "nodeboot" {
  source = "../.."

  bucket = var.bucket
  prefix = "${var.cluster_name}/karpenter"
  agents = var.agents

  groups = {
    default = {
      files   = [{ path = "/etc/motd", content = "{{ instance.id }} in {{ instance.zone }}\n", template = true }]
      kubelet = { labels = { lifecycle = "{{ instance.lifecycle }}" } }
      report  = [{ type = "s3", url = "s3://${var.bucket}/${var.cluster_name}/status/{{ instance.id }}.json" }]
    }
  }
}

resource "aws_iam_role_policy" "nodeboot" {
  role   = var.node_role_name
  policy = module.nodeboot.node_policy
}

output "node_class" {
  value = yamlencode({
    apiVersion = "karpenter.k8s.aws/v1"
    kind       = "EC2NodeClass"
    metadata   = { name = "default" }
    spec = {
      amiSelectorTerms           = [{ alias = "al2023@latest" }]
      role                       = var.node_role_name
      subnetSelectorTerms        = [{ tags = { "karpenter.sh/discovery" = var.cluster_name } }]
      securityGroupSelectorTerms = [{ tags = { "karpenter.sh/discovery" = var.cluster_name } }]
      userData                   = module.nodeboot.user_data["default"]

      # One hop keeps pods from the node's role, and so from its secrets.
      metadataOptions = { httpTokens = "required", httpPutResponseHopLimit = 1 }
    }
  })
}
