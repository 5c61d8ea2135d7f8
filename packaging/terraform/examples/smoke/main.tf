# Proves nodeboot in your own account and cluster: one instance of EKS's stock image joins, tainted so that it gets no
# ordinary pod. `apply` prints its report, and fails if the boot has. `destroy` removes all of it.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "cluster_name" {
  type = string
}

variable "subnet_id" {
  description = "A subnet from which your nodes reach the cluster and S3."
  type        = string
}

variable "node_role_name" {
  description = "The role of your present nodes, which the cluster lets join. It gets one more policy until `destroy`."
  type        = string
}

variable "release" {
  description = "The folder of an unpacked release, with the command and agents/. By default, the one that holds this example."
  type        = string
  default     = "../../../.."
}

variable "image_id" {
  description = "An x86_64 image. By default, EKS's newest Amazon Linux 2023 for the cluster's version."
  type        = string
  default     = null
}

data "aws_region" "this" {}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

data "aws_ssm_parameter" "image" {
  count = var.image_id == null ? 1 : 0
  name  = "/aws/service/eks/optimized-ami/${data.aws_eks_cluster.this.version}/amazon-linux-2023/x86_64/standard/recommended/image_id"
}

locals {
  reports = "s3://${aws_s3_bucket.this.bucket}/status/"
  # The node looks the rest up.
  cluster = { name = var.cluster_name }
}

resource "aws_s3_bucket" "this" {
  bucket_prefix = "nodeboot-smoke-"
  force_destroy = true
}

module "nodeboot" {
  source = "../.."

  bucket = aws_s3_bucket.this.bucket
  agents = { x86_64 = "${var.release}/agents/nodeboot-x86_64" }

  groups = {
    smoke = {
      cluster = local.cluster
      kubelet = { ready = "ready", taints = [{ key = "nodeboot/smoke", effect = "NoSchedule" }] }
      hooks   = { pre = [{ name = "before", run = "true" }], post = [{ name = "after", run = "true" }] }
      report  = [{ type = "s3", url = local.reports }]
    }
  }
}

resource "aws_iam_role_policy" "this" {
  name_prefix = "nodeboot-smoke-"
  role        = var.node_role_name
  policy      = module.nodeboot.node_policy
}

resource "aws_iam_instance_profile" "this" {
  name_prefix = "nodeboot-smoke-"
  role        = aws_iam_role_policy.this.role
}

resource "aws_instance" "this" {
  ami                    = coalesce(var.image_id, one(data.aws_ssm_parameter.image[*].insecure_value))
  instance_type          = "t3.medium"
  subnet_id              = var.subnet_id
  vpc_security_group_ids = compact([data.aws_eks_cluster.this.vpc_config[0].cluster_security_group_id])
  iam_instance_profile   = aws_iam_instance_profile.this.name
  tags                   = { Name = "nodeboot-smoke", "kubernetes.io/cluster/${var.cluster_name}" = "owned" }

  user_data_base64            = module.nodeboot.user_data_base64["smoke"]
  user_data_replace_on_change = true

  # With one hop, only pods on the host's network can take the node's role.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "terraform_data" "report" {
  triggers_replace = aws_instance.this.id

  provisioner "local-exec" {
    interpreter = ["sh"]
    command     = "${path.module}/await-report.sh"
    environment = {
      NODEBOOT   = "${var.release}/nodeboot"
      REPORT     = "${local.reports}${aws_instance.this.id}"
      AWS_REGION = data.aws_region.this.region
    }
  }
}
