# The two layers merged, as far as permissions depend on it.

locals {
  layers = [var.layers.defaults, var.layers.group]

  # Each section's values, the defaults' first. A group's null drops the section.
  given = {
    for name in ["cluster", "kms", "kubelet", "vars", "decrypt", "files", "directories", "links", "trust", "images", "report"] :
    name => [for layer in local.layers : layer[name] if try(layer[name] != null, false) && try(var.layers.group[name] != null, true)]
  }

  merged = { for name in ["cluster", "kms", "kubelet", "vars"] : name => try(merge(local.given[name]...), {}) }

  # Maps within a section merge by key too.
  nested = {
    for name, section in { auth = "cluster", context = "kms", flags = "kubelet", config = "kubelet" } : name => {
      for key, value in try(merge([for layer in local.given[section] : try(layer[name], null)]...), {}) :
      key => value if value != null && try(local.merged[section][name] != null, false)
    }
  }

  identities = {
    files       = ["path"]
    directories = ["path", "source"]
    links       = ["path"]
    trust       = ["name"]
    images      = ["name"]
    report      = ["type", "url", "key", "stack", "resource", "hook"]
  }

  listed = flatten([
    for list, fields in local.identities : [
      for depth, entries in local.given[list] : [
        for entry in flatten([entries]) : {
          list     = list
          id       = join(" ", [for field in fields : try(tostring(entry[field]), "") if try(entry[field] != null && entry[field] != "nodeboot:status", false)])
          of_group = depth == length(local.given[list]) - 1 && try(var.layers.group[list] != null, false)
          value    = entry
        } if can(keys(entry))
      ]
    ]
  ])

  # An entry with an `if` replaces the inherited one only on some nodes.
  replaced = [for entry in local.listed : entry.id if entry.of_group && try(entry.value["if"] == null, true)]

  entries = {
    for list in keys(local.identities) : list => [
      for entry in local.listed : entry.value
      if entry.list == list && try(entry.value.skip != true, true) && (entry.of_group || !contains(local.replaced, entry.id))
    ]
  }

  # Units, drop-ins and hooks that name a source. One that the group replaces is still granted.
  texts = [
    for entry in flatten([
      for layer in local.layers : [
        [for unit in flatten([try(layer.units, [])]) : [unit, try(unit.dropins, [])]],
        try(values(layer.hooks), []),
      ]
    ]) : entry if try(entry.source != null, false) && try(entry.skip != true, true)
  ]

  includes  = flatten([for layer in local.layers : [for entry in flatten([try(layer.include, [])]) : entry if can(keys(entry))]])
  ignitions = compact([for layer in local.layers : try(tostring(layer.ignition), "")])
}
