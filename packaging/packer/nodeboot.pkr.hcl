# Bakes nodeboot into an AMI. See docs/install.md.
packer {
  required_plugins {
    amazon = {
      source  = "github.com/hashicorp/amazon"
      version = ">= 1.3.0"
    }
  }
}

variable "package" {
  type        = string
  description = "What packaging/build made: an rpm for Amazon Linux 2023, a deb for an Ubuntu of your own."

  validation {
    condition     = can(regex("(\\.(x86_64|aarch64)\\.rpm|_(amd64|arm64)\\.deb)$", var.package))
    error_message = "The package must be a deb or rpm, under the name that packaging/build gave it."
  }
}

variable "region" {
  type = string
}

variable "kubernetes_version" {
  type        = string
  default     = "1.34"
  description = "Chooses the EKS image that is built on."
}

variable "source_ami" {
  type        = string
  default     = null
  description = "Another image to build on. It needs kubelet and containerd. A deb always needs this."
}

variable "replace_bootstrap_sh" {
  type        = bool
  default     = false
  description = "Puts nodeboot's /etc/eks/bootstrap.sh in the place of the image's own."
}

locals {
  format = regex("[a-z]+$", var.package)
  arm    = can(regex("(aarch64\\.rpm|arm64\\.deb)$", var.package))
  arch   = local.arm ? "arm64" : "x86_64"
  user   = { rpm = "ec2-user", deb = "ubuntu" }[local.format]
  image  = "amazon-eks-node-al2023-${local.arch}-standard-${var.kubernetes_version}-*"

  # Canonical's image for EKS will not do for a deb: its kubelet is a snap. Packer refuses a build with no source.
  searches = var.source_ami == null && local.format == "rpm"
}

source "amazon-ebs" "node" {
  ami_name      = "nodeboot-${local.format}-${local.arch}-${formatdate("YYYYMMDD-hhmmss", timestamp())}"
  region        = var.region
  instance_type = local.arm ? "t4g.small" : "t3.small"
  ssh_username  = local.user
  imds_support  = "v2.0"
  source_ami    = var.source_ami

  dynamic "source_ami_filter" {
    for_each = local.searches ? [1] : []
    content {
      filters     = { name = local.image, architecture = local.arch }
      owners      = ["amazon"]
      most_recent = true
    }
  }
}

build {
  sources = ["source.amazon-ebs.node"]

  provisioner "file" {
    source      = var.package
    destination = "/tmp/nodeboot.${local.format}"
  }

  provisioner "shell" {
    script          = "${path.root}/provision.sh"
    execute_command = "sudo sh -e {{ .Path }} /tmp/nodeboot.${local.format} ${var.replace_bootstrap_sh}"
  }
}
