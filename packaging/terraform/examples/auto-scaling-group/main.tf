# Two self-managed node groups for an EKS cluster, from a bucket and key of their own.

terraform {
  # For `ephemeral` and `plaintext_wo`, which keep the token out of the state.
  required_version = ">= 1.11"

  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.46" }
  }
}

variable "cluster_name" {
  type = string
}

variable "image_id" {
  description = "An AMI that has nodeboot."
  type        = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "registry_token" {
  description = "A secret for the nodes. It reaches them encrypted."
  type        = string
  sensitive   = true
  ephemeral   = true
}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

data "aws_partition" "this" {}

resource "aws_s3_bucket" "nodes" {
  bucket_prefix = "nodeboot-"
}

resource "aws_s3_bucket_versioning" "nodes" {
  bucket = aws_s3_bucket.nodes.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_kms_key" "nodes" {
  description = "Secrets for the nodes of ${var.cluster_name}"
}

resource "aws_kms_ciphertext" "registry_token" {
  key_id       = aws_kms_key.nodes.arn
  plaintext_wo = var.registry_token

  # Terraform cannot see that the token has changed: raise this when it has.
  plaintext_wo_version = 1
}

module "nodeboot" {
  source = "../.."

  # Naming the versioning resource makes the uploads wait for it.
  bucket = aws_s3_bucket_versioning.nodes.bucket

  defaults = {
    cluster = {
      name                 = var.cluster_name
      endpoint             = data.aws_eks_cluster.this.endpoint
      certificateAuthority = data.aws_eks_cluster.this.certificate_authority[0].data
      serviceCidr          = data.aws_eks_cluster.this.kubernetes_network_config[0].service_ipv4_cidr
    }
    kms   = { key = aws_kms_key.nodes.arn }
    files = [{ path = "/etc/registry/token", content = aws_kms_ciphertext.registry_token.ciphertext_blob, encrypted = true }]
    hooks = {
      pre = [{ name = "tune", run = templatefile("${path.module}/tune.sh.tftpl", { max_map_count = 65530 }), when = "boot" }]
    }
    kubelet = { labels = { zone = "{{ instance.zone }}" } }
    report  = [{ type = "tag" }]
  }

  groups = {
    general = {}

    search = {
      hooks = {
        pre  = [{ name = "tune", run = templatefile("${path.module}/tune.sh.tftpl", { max_map_count = 262144 }), when = "boot" }]
        post = [{ name = "announce", run = "print('search node is up')", interpreter = ["python3", "-c"] }]
      }
      kubelet = {
        labels = { team = "search" }
        taints = [{ key = "dedicated", value = "search", effect = "NoSchedule" }]
        flags  = { v = 2 }
      }
    }
  }
}

resource "aws_iam_role" "node" {
  name_prefix = "node-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.${data.aws_partition.this.dns_suffix}" } }]
  })
}

resource "aws_iam_role_policy" "nodeboot" {
  role   = aws_iam_role.node.name
  policy = module.nodeboot.node_policy
}

resource "aws_iam_role_policy_attachment" "eks" {
  for_each = toset(["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"])

  role       = aws_iam_role.node.name
  policy_arn = "arn:${data.aws_partition.this.partition}:iam::aws:policy/${each.key}"
}

resource "aws_iam_instance_profile" "node" {
  role = aws_iam_role.node.name
}

resource "aws_eks_access_entry" "node" {
  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.node.arn
  type          = "EC2_LINUX"
}

resource "aws_launch_template" "group" {
  for_each = module.nodeboot.groups

  name_prefix            = "${each.key}-"
  image_id               = var.image_id
  instance_type          = "m5.large"
  vpc_security_group_ids = [data.aws_eks_cluster.this.vpc_config[0].cluster_security_group_id]
  user_data              = module.nodeboot.user_data_base64[each.key]

  iam_instance_profile {
    arn = aws_iam_instance_profile.node.arn
  }

  # One hop keeps pods from the node's role, and so from its secrets. An AMI from packaging/packer would default to two.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_autoscaling_group" "group" {
  for_each = module.nodeboot.groups

  name_prefix         = "${each.key}-"
  min_size            = 1
  max_size            = 3
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id      = aws_launch_template.group[each.key].id
    version = aws_launch_template.group[each.key].latest_version
  }

  tag {
    key                 = "kubernetes.io/cluster/${var.cluster_name}"
    value               = "owned"
    propagate_at_launch = true
  }

  depends_on = [aws_iam_role_policy.nodeboot]
}
