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

variable "tags" {
  description = "Tags for the S3 objects."
  type        = map(string)
  default     = {}
  nullable    = false
}
