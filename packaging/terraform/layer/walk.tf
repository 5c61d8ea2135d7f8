# The layer as flat lists, so that each rule is one line whatever the depth of its field.
# A `kind` is a place in the document less its indexes, such as "units[].dropins[]".

locals {
  # The field names of each kind, generated from `nodeboot schema`.
  generated = jsondecode(file("${path.module}/fields.json"))
  schema    = { for kind, fields in local.generated : kind => split(" ", fields.all) }
  required  = { for kind, fields in local.generated : kind => compact(split(" ", fields.required)) if kind != "" }

  level0 = [{ at = var.layer.name, kind = "", value = var.layer.fields }]

  # HCL has no recursion, so the walk is written out for the two levels that a document has.
  level1 = flatten([
    for name in keys(var.layer.fields) : [
      [for value in [var.layer.fields[name]] : { at = "${var.layer.name}.${name}", kind = name, value = value } if contains(keys(local.schema), name)],
      [
        for index, value in flatten([var.layer.fields[name]]) :
        { at = "${var.layer.name}.${name}[${index}]", kind = "${name}[]", value = value } if contains(keys(local.schema), "${name}[]")
      ],
    ]
  ])

  level2 = flatten([
    for parent in local.level1 : [
      for name in try(keys(parent.value), []) : [
        [for value in [parent.value[name]] : { at = "${parent.at}.${name}", kind = "${parent.kind}.${name}", value = value } if contains(keys(local.schema), "${parent.kind}.${name}")],
        [
          for index, value in flatten([parent.value[name]]) :
          { at = "${parent.at}.${name}[${index}]", kind = "${parent.kind}.${name}[]", value = value } if contains(keys(local.schema), "${parent.kind}.${name}[]")
        ],
      ]
    ]
  ])

  objects = concat(local.level0, local.level1, local.level2)

  fields = flatten([
    for parent in local.objects : [
      for name in try(keys(parent.value), []) : {
        at       = "${parent.at}.${name}"
        kind     = trimprefix("${parent.kind}.${name}", ".")
        known    = contains(concat(local.schema[parent.kind], parent.kind == "" ? ["ignition"] : []), name)
        siblings = local.schema[parent.kind]
        value    = parent.value[name]
      }
    ]
  ])

  # The values of each kind of field that the layer has.
  values = { for field in local.fields : field.kind => field.value... }
}
