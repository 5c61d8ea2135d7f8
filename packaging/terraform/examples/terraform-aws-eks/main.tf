# A managed node group that terraform-aws-eks makes, on EKS's own image.
# That module wraps the parts in MIME, and EKS adds a NodeConfig with the cluster.
# In the whole module, give cloudinit_pre_nodeadm and iam_role_additional_policies to a group of eks_managed_node_groups.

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

variable "subnet_ids" {
  type = list(string)
}

variable "bucket" {
  description = "A bucket with versioning on."
  type        = string
}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

module "nodeboot" {
  source = "../.."

  bucket = var.bucket
  prefix = "${var.cluster_name}/eks-module"
  agents = var.agents

  groups = {
    payments = {
      hooks = {
        pre  = [{ name = "scratch", run = "install -d -m 1777 /mnt/scratch" }]
        post = [{ name = "announce", run = "echo $NODEBOOT_INSTANCE_ID is up" }]
      }
      report = [{ type = "s3", url = "s3://${var.bucket}/${var.cluster_name}/status/" }]
    }
  }
}

resource "aws_iam_policy" "nodeboot" {
  name_prefix = "nodeboot-"
  policy      = module.nodeboot.node_policy
}

module "payments" {
  source  = "terraform-aws-modules/eks/aws//modules/eks-managed-node-group"
  version = "~> 21.0"

  name                 = "payments"
  cluster_name         = var.cluster_name
  cluster_service_cidr = one(data.aws_eks_cluster.this.kubernetes_network_config[*].service_ipv4_cidr)
  subnet_ids           = var.subnet_ids
  ami_type             = "AL2023_x86_64_STANDARD"
  instance_types       = ["m5.large"]

  cluster_primary_security_group_id = data.aws_eks_cluster.this.vpc_config[0].cluster_security_group_id

  cloudinit_pre_nodeadm        = module.nodeboot.user_data_parts["payments"]
  iam_role_additional_policies = { nodeboot = aws_iam_policy.nodeboot.arn }

  # With one hop, only pods on the host's network can take the node's role.
  metadata_options = { http_tokens = "required", http_put_response_hop_limit = 1 }
}
