# One layer, the defaults or a group: checked, and stored in S3.
# This module is private to its parent.

variable "layer" {
  description = "The layer's name, for messages, and its fields."
  type        = object({ name = string, fields = any })

  validation {
    condition     = can(keys(var.layer.fields))
    error_message = "${var.layer.name} must be an object. For a YAML file, write yamldecode(file(PATH))."
  }
}

variable "bucket" {
  type = string
}

variable "key" {
  type = string
}

variable "tags" {
  type = map(string)
}
