variable "texts" {
  type = any
}

variable "vars" {
  type = any
}

output "filled" {
  description = "Each text with the vars that are plain text filled in, percent-encoded."
  value = [
    for text in var.texts : join("", [
      for piece in regexall("(?s)(\\{\\{\\s*vars\\.([\\w-]+)\\s*\\}\\}|[^{]+|.)", text) :
      try(replace(urlencode(var.vars[piece[1]]), "+", "%20"), piece[0])
    ])
  ]
}
