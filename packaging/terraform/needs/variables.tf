# What a node of one group needs, by the rules of `nodeboot plan --iam`. A test keeps the two equal.
# This module is private to its parent.

variable "layers" {
  description = "The fields of the defaults, and of the group."
  type        = object({ defaults = any, group = any })
}

variable "stored" {
  description = "What the parent uploaded for the group: each object's URL, and the key that the bucket encrypts it with."
  type        = list(object({ source = string, key = string }))
}

variable "bucket" {
  type = string
}

variable "partition" {
  type = string
}

variable "patterns" {
  description = "For the Auto Scaling group and the stack, where a reporter names none."
  type        = object({ group = string, stack = string })
}
