#include "libexec/backup/tags.h"

#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"

#define SETTING_PREFIX "setting."
#define NOTICE_KEY "incomplete"
#define ID_LENGTH 64
#define SHORT_ID_LENGTH 8
/* Far from an overflow, and exact in any reader of JSON. */
#define MAX_SERIAL (INT64_C(1) << 52)

static const struct {
	const char *key;
	size_t offset;
} texts[] = {
	{"volume", offsetof(struct backup, volume)},
	{"volume-uid", offsetof(struct backup, volume_uid)},
	{"schedule", offsetof(struct backup, schedule)},
	{"schedule-uid", offsetof(struct backup, schedule_uid)},
	{"run", offsetof(struct backup, run)},
	{"cut", offsetof(struct backup, cut)},
};

/* restic splits tags at commas, and trims them. */
static void add_tag(char ***tags, const char *prefix, const char *key, const char *value)
{
	g_autofree char *escaped = g_uri_escape_string(value, "/\"{}[]:=", true);
	g_autofree char *tag = g_strconcat(prefix, key, "=", escaped, NULL);
	strv_append(tags, tag);
}

char **backup_to_tags(const struct backup *backup)
{
	char **tags = NULL;
	strv_append(&tags, "berth");
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		add_tag(&tags, "", texts[i].key, G_STRUCT_MEMBER(char *, backup, texts[i].offset));
	g_autofree char *serial = g_strdup_printf("%" PRId64, backup->serial);
	add_tag(&tags, "", "serial", serial);
	g_autofree char *cut_size = g_strdup_printf("%" PRId64, backup->cut_size);
	add_tag(&tags, "", "cut-size", cut_size);

	const char *key;
	json_t *value;
	json_object_foreach(backup->settings, key, value) {
		g_autofree char *text = json_print(value);
		add_tag(&tags, SETTING_PREFIX, key, text);
	}
	return tags;
}

static void read_tag(struct backup *backup, const char *tag)
{
	g_auto(GStrv) parts = g_strsplit(tag, "=", 2);
	g_autofree char *value =
		parts[0] && parts[1] ? g_uri_unescape_string(parts[1], NULL) : NULL;
	if (!value || !g_utf8_validate(value, -1, NULL))
		return;

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (g_str_equal(parts[0], texts[i].key))
			text_set(&G_STRUCT_MEMBER(char *, backup, texts[i].offset), value);
	if (g_str_equal(parts[0], "serial"))
		g_ascii_string_to_signed(value, 10, 0, MAX_SERIAL, &backup->serial, NULL);
	if (g_str_equal(parts[0], "cut-size"))
		g_ascii_string_to_signed(value, 10, 0, MAX_SERIAL, &backup->cut_size, NULL);
	if (g_str_has_prefix(parts[0], SETTING_PREFIX))
		json_object_set_new(backup->settings, parts[0] + strlen(SETTING_PREFIX),
				    json_parse(value, strlen(value), NULL));
}

static bool is_id(const char *id)
{
	return id && strlen(id) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH;
}

static struct backup *read_backup(const json_t *snapshot)
{
	struct backup *backup = g_new(struct backup, 1);
	*backup = (struct backup){g_strdup(json_get_string(snapshot, "id")),
				  g_strdup(json_get_string(snapshot, "time")),
				  g_strdup(json_get_string(snapshot, "hostname") ?: ""),
				  .settings = json_object()};
	size_t index;
	json_t *tag;
	json_array_foreach(json_object_get(snapshot, "tags"), index, tag)
		read_tag(backup, json_string_value(tag) ?: "");

	bool whole = backup->time && is_id(backup->id);
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		whole = whole && G_STRUCT_MEMBER(char *, backup, texts[i].offset);
	if (!whole)
		g_clear_pointer(&backup, backup_free);
	return backup;
}

static int compare_backups(const void *a, const void *b)
{
	const struct backup *first = *(struct backup *const *)a,
			    *second = *(struct backup *const *)b;
	return strcmp(first->volume, second->volume) ?: (first->serial > second->serial) - (first->serial < second->serial) ?: strcmp(first->time, second->time);
}

char **notice_tags(const char *id, const char *schedule_uid)
{
	char **tags = NULL;
	strv_append(&tags, "berth");
	add_tag(&tags, "", NOTICE_KEY, id);
	add_tag(&tags, "", "schedule-uid", schedule_uid);
	return tags;
}

/* What follows `key=`, not unescaped; or NULL. */
static const char *find_tag(const json_t *snapshot, const char *key)
{
	size_t index;
	json_t *tag;
	json_array_foreach(json_object_get(snapshot, "tags"), index, tag) {
		const char *text = json_string_value(tag) ?: "";
		if (g_str_has_prefix(text, key) && text[strlen(key)] == '=')
			return text + strlen(key) + 1;
	}
	return NULL;
}

void notices_read(const json_t *snapshots, const char *schedule_uid, char ***notices,
		  char ***disowned)
{
	size_t i, j;
	json_t *notice, *snapshot;
	json_array_foreach(snapshots, i, notice) {
		const char *named = find_tag(notice, NOTICE_KEY);
		if (!named || strlen(named) < SHORT_ID_LENGTH ||
		    !is_id(json_get_string(notice, "id")) ||
		    (schedule_uid && !text_equal(find_tag(notice, "schedule-uid"), schedule_uid)))
			continue;
		strv_append(notices, json_get_string(notice, "id"));
		json_array_foreach(snapshots, j, snapshot) {
			const char *id = json_get_string(snapshot, "id");
			if (is_id(id) && g_str_has_prefix(id, named) &&
			    text_equal(find_tag(snapshot, "schedule-uid"),
				       find_tag(notice, "schedule-uid")))
				strv_append(disowned, id);
		}
	}
}

GPtrArray *backups_read(const json_t *snapshots)
{
	g_auto(GStrv) notices = NULL;
	g_auto(GStrv) disowned = NULL;
	notices_read(snapshots, NULL, &notices, &disowned);

	GPtrArray *backups = g_ptr_array_new_with_free_func(backup_free);
	size_t index;
	json_t *snapshot;
	json_array_foreach(snapshots, index, snapshot) {
		if (strv_contains(disowned, json_get_string(snapshot, "id") ?: ""))
			continue;
		struct backup *backup = read_backup(snapshot);
		if (backup)
			g_ptr_array_add(backups, backup);
	}
	g_ptr_array_sort(backups, compare_backups);
	return backups;
}
