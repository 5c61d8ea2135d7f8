# An EKS managed node group on EKS's own image.
# EKS adds a NodeConfig with the cluster, its labels and the number of pods; the stub adds the rest.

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

variable "node_role_name" {
  description = "A role with the usual EKS node policies."
  type        = string
}

data "aws_iam_role" "node" {
  name = var.node_role_name
}

module "nodeboot" {
  source = "../.."

  bucket = var.bucket
  prefix = "${var.cluster_name}/managed"
  agents = var.agents

  groups = {
    payments = {
      kubelet = { labels = { zone = "{{ instance.zone }}" } }
      hooks   = { post = [{ name = "announce", run = "logger payments node is up", onFailure = "continue" }] }
    }
  }
}

resource "aws_iam_role_policy" "nodeboot" {
  role   = data.aws_iam_role.node.name
  policy = module.nodeboot.node_policy
}

resource "aws_launch_template" "payments" {
  name_prefix = "payments-"
  user_data   = module.nodeboot.user_data_base64["payments"]

  # One hop keeps pods from the node's role, and so from its secrets.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_eks_node_group" "payments" {
  cluster_name    = var.cluster_name
  node_group_name = "payments"
  node_role_arn   = data.aws_iam_role.node.arn
  subnet_ids      = var.subnet_ids
  ami_type        = "AL2023_x86_64_STANDARD"
  instance_types  = ["m5.large"]

  launch_template {
    id      = aws_launch_template.payments.id
    version = aws_launch_template.payments.latest_version
  }

  scaling_config {
    min_size     = 1
    desired_size = 1
    max_size     = 3
  }

  depends_on = [aws_iam_role_policy.nodeboot]
}
