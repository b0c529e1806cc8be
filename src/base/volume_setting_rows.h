/* Every setting of a volume, once. Whoever includes this defines SETTING, whose arguments are
 *
 *	the type and the arguments of a FIELD_ macro, for struct volume_spec (see base/schema.h)
 *	the policy, as the members of a struct volume_setting (see base/volume_settings.h)
 *
 * Messages list the settings in this order. */

/* clang-format off */
SETTING(STRING, ("plugin", plugin),
	.inherit = INHERIT_IF_UNSET, .compare = COMPARE_ALWAYS, .file_may_omit = true,
	.show = SHOW_ALWAYS, .option = "plugin", .flag = {"plugin"})
SETTING(STRING, ("class", class),
	.inherit = INHERIT_IF_UNSET, .omitted = OMITTED_STAYS, .show = SHOW_IF_SET,
	.option = "class",
	.flag = {"class", "CLASS", "a storage class, which names the driver and its parameters",
		 FLAG_OF_CREATE})
SETTING(STRING, ("handle", handle),
	.outside_spec = true, .option = "handle", .flag = {"handle"})
SETTING(SIZE, ("size", size_bytes),
	.change = CHANGE_WHILE_UNKNOWN, .omitted = OMITTED_STAYS, .option = "size",
	.flag = {"size", "SIZE", "such as 512Mi or 10G"})
SETTING(SIZE, ("maxSize", max_size_bytes),
	.change = CHANGE_ANY_TIME, .file_may_omit = true, .option = "maxSize",
	.flag = {"max-size", "SIZE", "the most that the driver may round up to", FLAG_OF_CREATE})
SETTING(ENUM, ("accessMode", access_mode, csi_access_mode_names),
	.compare = COMPARE_ALWAYS, .change = CHANGE_WHILE_UNUSED, .file_may_omit = true,
	.show = SHOW_ALWAYS, .option = "access",
	.flag = {"access", "MODE",
		 "who may use it at once: single-node-writer (the default), "
		 "single-node-reader-only, single-node-multi-writer, multi-node-reader-only, "
		 "multi-node-single-writer, multi-node-multi-writer, or a Kubernetes mode such as "
		 "ReadWriteMany"})
SETTING(BOOL, ("block", block),
	.compare = COMPARE_ALWAYS, .show = SHOW_ALWAYS,
	.flag = {"block", NULL, "a raw block device, without a filesystem"})
SETTING(BOOL, ("readOnly", read_only, .since = 2),
	.compare = COMPARE_ALWAYS, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET)
SETTING(STRING, ("fsType", fs_type),
	.inherit = INHERIT_UNLESS_BLOCK, .compare = COMPARE_ALWAYS, .change = CHANGE_WHILE_UNUSED,
	.show = SHOW_IF_SET, .option = "fsType",
	.flag = {"fs-type", "TYPE", "the filesystem, such as ext4"})
SETTING(STRV, ("mountOptions", mount_options),
	.inherit = INHERIT_UNLESS_BLOCK, .compare = COMPARE_ALWAYS, .change = CHANGE_WHILE_UNUSED,
	.option = "mountOptions", .flag = {"mount-option", "OPTION", "such as noatime"})
SETTING(STRING, ("owner", ownership.owner), .group = "ownership",
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET,
	.option = "owner",
	.flag = {"owner", "USER", "the owner of the top directory", .form = FORM_USER})
SETTING(STRING, ("group", ownership.group), .group = "ownership",
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET,
	.option = "group",
	.flag = {"group", "GROUP", "the group of the top directory", .form = FORM_GROUP})
SETTING(STRING, ("mode", ownership.mode), .group = "ownership",
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET,
	.option = "mode", .flag = {"mode", "MODE", "the mode of the top directory, in octal"})
SETTING(STRING, ("subPath", ownership.sub_path), .group = "ownership",
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET,
	.option = "subPath",
	.flag = {"sub-path", "DIR",
		 "a directory of the volume that workloads get in place of its top"})
SETTING(STRING, ("fsGroup", ownership.fs_group), .group = "ownership",
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_WHILE_UNUSED, .show = SHOW_IF_SET,
	.option = "fsGroup",
	.flag = {"fs-group", "GROUP", "give this group access to every file", .form = FORM_GROUP})
SETTING(MAP, ("parameters", parameters),
	.inherit = INHERIT_KEYS, .compare = COMPARE_ALWAYS, .change = CHANGE_TO_NONE,
	.omitted = OMITTED_STAYS_IF_CREATED, .show = SHOW_ALWAYS, .option = "param.",
	.flag = {"param", "KEY=VALUE", "a parameter for the driver"})
SETTING(MAP, ("mutableParameters", mutable_parameters),
	.inherit = INHERIT_KEYS, .omitted = OMITTED_STAYS, .show = SHOW_ALWAYS,
	.flag = {"mutable-param", "KEY=VALUE", "a parameter that can be changed later",
		 FLAG_OF_CREATE})
SETTING(MAP, ("context", context),
	.outside_spec = true, .option = "context.",
	.flag = {"context", "KEY=VALUE", "an attribute that the driver needs to mount it",
		 FLAG_OF_REGISTER})
SETTING(MAP, ("annotations", annotations),
	.outside_spec = true, .compare = COMPARE_NEVER)
SETTING(MAP, ("secrets", secrets),
	.inherit = INHERIT_KEYS, .change = CHANGE_ANY_TIME, .show = SHOW_ALWAYS, .option = "secret",
	.flag = {"secret", "[OPERATION=]SECRET",
		 "credentials for the driver, for every operation or for one of provision, "
		 "controllerPublish, nodeStage, nodePublish, controllerExpand, nodeExpand, "
		 "controllerModify", .form = FORM_KEY_IS_OPTIONAL})
SETTING(MAPS, ("requisiteTopology", requisite_topology), .group = "topology",
	.inherit = INHERIT_IF_UNSET, .compare = COMPARE_ALWAYS, .change = CHANGE_UNLESS_PLACED,
	.omitted = OMITTED_STAYS_IF_CREATED,
	.flag = {"topology", "KEY=VALUE,...", "a place that the volume may be in"})
SETTING(MAPS, ("preferredTopology", preferred_topology), .group = "topology",
	.inherit = INHERIT_IF_UNSET, .compare = COMPARE_ALWAYS, .change = CHANGE_UNLESS_PLACED,
	.omitted = OMITTED_STAYS_IF_CREATED,
	.flag = {"prefer-topology", "KEY=VALUE,...", "a place to try first", FLAG_OF_CREATE})
SETTING(STRING, ("fromSnapshot", from_snapshot),
	.omitted = OMITTED_STAYS, .show = SHOW_IF_SET, .option = "fromSnapshot",
	.flag = {"from-snapshot", "SNAPSHOT", "start with the contents of a snapshot",
		 FLAG_OF_CREATE})
SETTING(STRING, ("fromVolume", from_volume),
	.omitted = OMITTED_STAYS, .show = SHOW_IF_SET, .option = "fromVolume",
	.flag = {"from-volume", "VOLUME", "start with a copy of another volume", FLAG_OF_CREATE})
SETTING(ENUM, ("reclaimPolicy", reclaim_policy, reclaim_policy_names),
	.inherit = INHERIT_IF_UNSET, .change = CHANGE_ANY_TIME, .omitted = OMITTED_STAYS,
	.show = SHOW_ALWAYS, .option = "reclaimPolicy")
SETTING(MAP, ("labels", labels, .since = 2),
	.change = CHANGE_ANY_TIME, .omitted = OMITTED_STAYS, .file_may_omit = true,
	.show = SHOW_IF_SET, .option = "label.",
	.flag = {"label", "KEY=VALUE", "a label, by which lists and schedules choose volumes"})
SETTING(BOOL, ("protected", protected, .since = 2),
	.change = CHANGE_ANY_TIME, .omitted = OMITTED_STAYS, .file_may_omit = true,
	.show = SHOW_IF_SET, .option = "protect",
	.flag = {"protect", NULL, "refuse to delete or deregister it, until --unprotect"})
SETTING(STRING, ("workload", workload, .since = 2),
	.compare = COMPARE_ALWAYS, .show = SHOW_IF_SET)
SETTING(BOOL, ("repeatCalls", repeat_calls, .since = 2),
	.compare = COMPARE_ALWAYS, .show = SHOW_IF_SET)
SETTING(POINTER, ("persistentVolume", persistent_volume, &persistent_volume_schema),
	.change = CHANGE_ANY_TIME)
/* clang-format on */
