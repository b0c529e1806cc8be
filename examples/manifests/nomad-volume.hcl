# A Nomad volume specification. With an external_id it would register a volume instead.
id           = "mysql"
type         = "csi"
plugin_id    = "csi.example.com"
capacity_min = "16MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type     = "ext4"
  mount_flags = ["noatime"]
}

parameters {
  tier = "gold"
}

secrets {
  token = "change-me"
}
