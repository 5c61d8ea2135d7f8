# Takes one wrapping off each text. This module is private to its parent.

variable "texts" {
  type = any
}

locals {
  # With JSON's escapes and percent-encoding undone. jsondecode does both, once they are written its way.
  plain = [
    for text in var.texts :
    jsondecode(replace(replace(jsonencode(text), "/(?:\\\\\\\\)+([nrt/]|u00[[:xdigit:]]{2})|(?:\\\\\\\\)+\\\\(\")/", "\\$1$2"), "/%(?:25)*([0-7][[:xdigit:]])/", "\\u00$1"))
  ]
}

output "plain" {
  value = local.plain
}

output "decoded" {
  description = "What the base64 in each text holds, where that is text too, and so starts with one of A to f. Wrapped lines are tried both apart and joined."
  value = [
    for text in local.plain : join("\n", [
      for run in distinct(regexall(
        "[A-Za-f][[:alnum:]+/]{3}(?:[[:alnum:]+/]{4}){9,}(?:[[:alnum:]+/]{3}=|[[:alnum:]+/]{2}==)?",
        "${text}\n${replace(text, "/([[:alnum:]+/]{40})\\s+/", "$1")}",
      )) : try(base64decode(run), "")
    ])
  ]
}
