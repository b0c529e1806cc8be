/* berth df: the volumes and snapshots of all namespaces, summed up. */
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/lists/volume_cells.h"

/* For each backend, so that one that hangs does not keep the others from being shown. */
#define ROOM_TIMEOUT_MS 3000

static void add_to(json_t *sum, const char *member, int64_t amount)
{
	int64_t total;
	if (__builtin_add_overflow(json_integer_value(json_object_get(sum, member)), amount,
				   &total))
		total = INT64_MAX;
	json_object_set_new(sum, member, json_integer(total));
}

/* `sums` is an object, by name. */
static json_t *sum_named(json_t *sums, const char *name)
{
	if (!json_object_get(sums, name))
		json_object_set_new(sums, name,
				    json_pack("{s:s,s:i,s:i,s:i,s:i,s:i,s:i}", "name", name,
					      "volumes", 0, "inUse", 0, "temporary", 0, "sizeBytes",
					      0, "usedBytes", 0, "idleBytes", 0));
	return json_object_get(sums, name);
}

static void count_volume(json_t *sum, const json_t *volume)
{
	/* It is about to go, and often shares its blocks with its source. */
	if (json_object_get(volume, "holder") &&
	    !text_equal(json_get_string(volume, "state"), "filling"))
		return add_to(sum, "temporary", 1);

	bool in_use = json_array_size(json_object_get(volume, "claims")) > 0;
	bool of_share = text_equal(volume_row_scope(volume), "share");
	int64_t size_bytes = json_integer_value(json_object_get(volume, "capacityBytes"));
	int64_t used_bytes = of_share ? 0 : volume_row_space(volume, "usedBytes");
	add_to(sum, "volumes", 1);
	add_to(sum, "inUse", in_use);
	add_to(sum, "sizeBytes", size_bytes);
	add_to(sum, "usedBytes", used_bytes);
	add_to(sum, "idleBytes", in_use ? 0 : size_bytes ?: used_bytes);
	if (of_share || !volume_row_scope(volume))
		add_to(sum, "unmeasured", 1);

	/* For a driver that does not tell its capacity. Of several shares, the fullest counts. */
	const json_t *room = json_object_get(sum, "availableBytes");
	int64_t available_bytes = volume_row_space(volume, "availableBytes");
	if (of_share &&
	    json_is_true(json_object_get(json_object_get(volume, "space"), "current")) &&
	    (!room || available_bytes < json_integer_value(room)))
		json_object_set_new(sum, "availableBytes", json_integer(available_bytes));
}

static void count_snapshot(json_t *sums, const json_t *snapshot)
{
	const char *plugin = json_get_string(snapshot, "plugin") ?: "";
	const char *time = json_get_string(snapshot, "createdAt");
	if (!json_object_get(sums, plugin))
		json_object_set_new(sums, plugin, json_pack("{s:s}", "name", plugin));
	json_t *sum = json_object_get(sums, plugin);
	add_to(sum, "snapshots", 1);
	add_to(sum, "sizeBytes", json_integer_value(json_object_get(snapshot, "sizeBytes")));
	/* Times are in UTC, so their order is that of their text. */
	if (!json_object_get(sum, "oldestAt") ||
	    g_strcmp0(time, json_get_string(sum, "oldestAt")) < 0)
		json_object_set_new(sum, "oldestAt", json_text(time));
	if (g_strcmp0(time, json_get_string(sum, "newestAt")) > 0)
		json_object_set_new(sum, "newestAt", json_text(time));
}

/* `member` is "plugin" or "class". Returns the sums as a list. */
static json_t *ask_room(struct cli *cli, json_t *sums, const char *member)
{
	g_autofree char *path = client_path(cli, "capacity", NULL, NULL);
	json_t *list = json_array(), *sum;
	const char *name;
	json_object_foreach(sums, name, sum) {
		json_auto_t *body = json_pack("{s:s}", member, name);
		struct request request = {"POST", path, body, .waits = true,
					  .timeout_ms = ROOM_TIMEOUT_MS};
		g_autoptr(GError) why = NULL;
		json_auto_t *room = client_call(cli, &request, &why);
		if (room)
			json_object_set_new(sum, "availableBytes",
					    json_integer(json_integer_value(
						    json_object_get(room, "availableBytes"))));
		else if (!json_object_get(sum, "availableBytes"))
			json_object_set_new(sum, "whyUnknown", json_text(why->message));
		json_array_append(list, sum);
	}
	return list;
}

static json_t *sum_up(struct cli *cli, const json_t *plugins, const json_t *classes,
		      const json_t *volumes, const json_t *snapshots)
{
	json_auto_t *by_plugin = json_object(), *by_class = json_object(), *cuts = json_object();
	size_t index;
	const char *name;
	json_t *item;
	json_array_foreach(plugins, index, item)
		if (g_str_has_prefix(json_get_string(item, "type") ?: "", "csi"))
			sum_named(by_plugin, json_get_string(item, "name") ?: "");
	json_array_foreach(classes, index, item)
		sum_named(by_class, json_get_string(item, "name") ?: "");
	json_array_foreach(volumes, index, item) {
		count_volume(sum_named(by_plugin, json_get_string(item, "plugin") ?: ""), item);
		if (json_get_string(item, "class"))
			count_volume(sum_named(by_class, json_get_string(item, "class")), item);
	}
	json_array_foreach(snapshots, index, item)
		count_snapshot(cuts, item);

	json_t *listed_cuts = json_array();
	json_object_foreach(cuts, name, item)
		json_array_append(listed_cuts, item);
	return json_pack("{s:o,s:o,s:o}", "plugins", ask_room(cli, by_plugin, "plugin"), "classes",
			 ask_room(cli, by_class, "class"), "snapshots", listed_cuts);
}

static char *cell_bytes(const json_t *value)
{
	return value ? size_format(json_integer_value(value)) : NULL;
}

static char *cell_notes(const json_t *sum)
{
	g_auto(GStrv) notes = NULL;
	static const char *const counts[][2] = {{"unmeasured", "not counted in USED"},
						{"temporary", "more, temporary"}};
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
		json_int_t count = json_integer_value(json_object_get(sum, counts[i][0]));
		g_autofree char *note = g_strdup_printf("%lld %s", count, counts[i][1]);
		if (count > 0)
			strv_append(&notes, note);
	}
	g_autofree char *why = text_shorten(json_get_string(sum, "whyUnknown") ?: "", 80);
	if (*why)
		strv_append(&notes, why);
	return notes ? g_strjoinv("; ", notes) : NULL;
}

static void print_sums(const struct cli *cli, const char *title, const json_t *sums)
{
	const struct column columns[] = {
		{title, "name"},
		{"VOLUMES", "volumes"},
		{"IN USE", "inUse"},
		{"SIZE", "sizeBytes", cell_bytes},
		{"USED", "usedBytes", cell_bytes},
		{"IDLE", "idleBytes", cell_bytes},
		{"ROOM LEFT", "availableBytes", cell_bytes},
		{"NOTES", NULL, cell_notes},
		{0},
	};
	output_list(cli, sums, columns);
}

static bool show_sums(struct cli *cli, GError **error)
{
	static const struct column snapshot_columns[] = {
		{"SNAPSHOTS OF", "name"},         {"COUNT", "snapshots"},
		{"SIZE", "sizeBytes", cell_size}, {"OLDEST", "oldestAt", cell_age},
		{"NEWEST", "newestAt", cell_age}, {0},
	};
	json_auto_t *plugins = client_get(cli, "/v1/plugins", error);
	json_auto_t *classes = plugins ? client_get(cli, "/v1/storage-classes", error) : NULL;
	json_auto_t *volumes = classes ? client_get(cli, "/v1/volumes?usage=true", error) : NULL;
	json_auto_t *snapshots = volumes ? client_get(cli, "/v1/snapshots", error) : NULL;
	if (!snapshots)
		return false;

	json_auto_t *sums = sum_up(cli, plugins, classes, volumes, snapshots);
	if (cli->json)
		return output_object(cli, sums);
	print_sums(cli, "PLUGIN", json_object_get(sums, "plugins"));
	if (json_array_size(json_object_get(sums, "classes")) > 0) {
		output_line("%s", "");
		print_sums(cli, "CLASS", json_object_get(sums, "classes"));
	}
	if (json_array_size(snapshots) > 0) {
		output_line("%s", "");
		output_list(cli, json_object_get(sums, "snapshots"), snapshot_columns);
	}
	return true;
}

static const struct command commands[] = {
	{
		.name = "df",
		.summary = "Sum up volumes and snapshots, with the room left in each backend",
		.description = "It covers all namespaces. IDLE is the size of the volumes that "
			       "nothing uses now.",
		.example = "berth df",
		.run = show_sums,
	},
	{0},
};

const struct command_group df_commands = {"Volumes", commands};
