variable "bucket" {
  description = "The name of an existing S3 bucket for the documents. Turn its versioning on, so that earlier stubs keep working."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]+$", var.bucket))
    error_message = "Give the bucket's name alone: no s3://, ARN or prefix."
  }
}

variable "prefix" {
  description = "Where in the bucket the documents go. Two uses of this module in one bucket need different prefixes."
  type        = string
  default     = "nodeboot"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9._/-]*$", var.prefix))
    error_message = "The prefix may hold letters, digits and . _ - / only."
  }
}

# These two are `any` because an object type would silently drop a misspelt field,
# and could not tell a null, which removes an inherited value, from an absent one.

variable "defaults" {
  description = "What every group starts from: the fields of a nodeboot document, and `ignition`, the text of an Ignition config."
  type        = any
  default     = {}
  nullable    = false
}

variable "groups" {
  description = "The node groups by name. Each takes the same fields as `defaults`, and is merged over them."
  type        = any
  nullable    = false

  validation {
    condition     = can(keys(var.groups))
    error_message = "groups must be a map from each group's name to its fields."
  }

  validation {
    condition     = alltrue([for name in try(keys(var.groups), []) : can(regex("^[A-Za-z0-9][A-Za-z0-9._-]*$", name))])
    error_message = "A group's name may hold letters, digits and . _ - only."
  }
}

variable "agents" {
  description = "For images that lack nodeboot: the path of its binary for x86_64, for aarch64, or for both. The user data then fetches it."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.agents), ["x86_64", "aarch64"])) == 0
    error_message = "The keys of agents are x86_64 and aarch64."
  }

  # An ELF header, in base64: 64 bits and little-endian; then, from byte 18, the machine.
  validation {
    condition = alltrue([
      for architecture, path in var.agents :
      can(regex("^f0VMRgIB.{16}${lookup({ x86_64 = "PgAB", aarch64 = "twAB" }, architecture, "")}", filebase64(path)))
    ])
    error_message = "Each of agents must be the path of a Linux executable for that architecture. A release's archive has them in agents/."
  }
}

variable "loader" {
  description = "With agents, what reads the user data on the image: cloud-init, or ignition for Flatcar and Fedora CoreOS."
  type        = string
  default     = "cloud-init"
  nullable    = false

  validation {
    condition     = contains(["cloud-init", "ignition"], var.loader)
    error_message = "loader is cloud-init or ignition."
  }
}

variable "group_pattern" {
  description = "For the policy: the name of the nodes' Auto Scaling groups, in which * stands for any text."
  type        = string
  default     = "*"
  nullable    = false
}

variable "stack_pattern" {
  description = "For the policy: the name of the nodes' CloudFormation stack, in which * stands for any text."
  type        = string
  default     = "*"
  nullable    = false
}

variable "allow_wildcards" {
  description = "Accept a policy that reaches every secret, parameter, group or stack, or a bucket's name with a wildcard."
  type        = bool
  default     = false
  nullable    = false
}

variable "tags" {
  description = "Tags for the S3 objects."
  type        = map(string)
  default     = {}
  nullable    = false
}
