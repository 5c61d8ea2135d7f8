# Fills in `{{ vars.NAME }}`. This module is private to its parent.

variable "texts" {
  type = any
}

variable "vars" {
  type = any
}

variable "encode" {
  description = "Whether values are percent-encoded, as they are in a URL."
  type        = bool
  default     = true
}

output "filled" {
  description = "Each text with the vars that are plain text filled in."
  value = [
    for text in var.texts : join("", [
      for piece in regexall("(?s)(\\{\\{\\s*vars\\.([\\w-]+)\\s*(?:\\|\\s*default\\s*\\([^{}]*\\)\\s*)?\\}\\}|[^{]+|.)", text) :
      try(var.encode ? replace(urlencode(var.vars[piece[1]]), "+", "%20") : format("%s", var.vars[piece[1]]), piece[0])
    ])
  ]
}
