id = "v" namespace = "n" plugin_id = "p" capacity_min = "1GiB" snapshot_id = "s"
capability { access_mode = "single-node-writer" attachment_mode = "file-system" }
capability { access_mode = "multi-node-reader-only" attachment_mode = "block-device" }
mount_options { fs_type = "xfs" mount_flags = ["ro"] }
secrets { a = "b" } context { c = "d" }
topology_request { required { topology { segments { z = "a" } } } }
