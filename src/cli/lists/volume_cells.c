#include "cli/lists/volume_cells.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"

#define SHOWN_HOLDERS 3
#define NOTE_MAX_BYTES 100
/* A measurement this close to now, or to the end of a use, is as good as one made then. */
#define FRESH_MS 5000

int64_t time_ms(const char *text)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text ?: "", NULL);
	return time ? g_date_time_to_unix(time) * 1000 + g_date_time_get_microsecond(time) / 1000
		    : 0;
}

const char *volume_row_trouble(const json_t *volume)
{
	const json_t *health = json_object_get(volume, "health");
	return json_object_get(health, "message") ? json_get_string(health, "state") : NULL;
}

int64_t volume_row_space(const json_t *volume, const char *member)
{
	return json_integer_value(json_object_get(json_object_get(volume, "space"), member));
}

const char *volume_row_scope(const json_t *volume)
{
	return json_get_string(json_object_get(volume, "space"), "scope");
}

char *cell_volume_size(const json_t *volume)
{
	return cell_size(json_object_get(volume, "capacityBytes"));
}

/* A star marks what is not the volume's alone. */
static char *marked_size(const json_t *volume, const char *member, bool is_own)
{
	g_autofree char *size = size_format(volume_row_space(volume, member));
	return volume_row_scope(volume) ? g_strconcat(size, is_own ? "" : "*", NULL) : NULL;
}

char *cell_volume_used(const json_t *volume)
{
	return marked_size(volume, "usedBytes", !text_equal(volume_row_scope(volume), "share"));
}

char *cell_volume_available(const json_t *volume)
{
	return marked_size(volume, "availableBytes",
			   text_equal(volume_row_scope(volume), "volume"));
}

char *cell_volume_percent(const json_t *volume)
{
	const char *scope = volume_row_scope(volume);
	return scope ? g_strdup_printf("%d%%%s", (int)volume_row_space(volume, "usedPercent"),
				       g_str_equal(scope, "volume") ? "" : "*")
		     : NULL;
}

char *cell_volume_state(const json_t *volume)
{
	const char *state = json_get_string(volume, "state");
	return g_strdup(text_equal(state, "ready") ? volume_row_trouble(volume) ?: state : state);
}

static char *join_holders(const json_t *holders)
{
	size_t count = json_array_size(holders);
	GString *text = g_string_new(NULL);
	for (size_t i = 0; i < MIN(count, SHOWN_HOLDERS); i++)
		g_string_append_printf(text, "%s%s", i ? ", " : "",
				       json_string_value(json_array_get(holders, i)));
	if (count > SHOWN_HOLDERS)
		g_string_append_printf(text, " and %zu more", count - SHOWN_HOLDERS);
	return g_string_free(text, false);
}

char *cell_volume_holders(const json_t *volume)
{
	return join_holders(json_object_get(volume, "usedBy"));
}

char *cell_volume_last_use(const json_t *volume)
{
	const json_t *last = json_object_get(volume, "lastUse");
	g_autofree char *age = cell_age(json_object_get(last, "endedAt"));
	const char *holder = json_get_string(last, "holder");
	return age ? g_strconcat(age, " ago", holder ? " by " : NULL, holder, NULL) : NULL;
}

G_GNUC_PRINTF(2, 3)
static void add_note(GString *notes, const char *format, ...)
{
	g_string_append(notes, notes->len ? "; " : "");
	va_list args;
	va_start(args, format);
	g_string_append_vprintf(notes, format, args);
	va_end(args);
}

static void note_space(GString *notes, const json_t *volume, bool in_use)
{
	const json_t *expansion = json_object_get(volume, "expansion");
	g_autofree char *size = cell_size(json_object_get(expansion, "sizeBytes"));
	if (size && text_equal(json_get_string(expansion, "step"), "node") &&
	    (!in_use || json_object_get(expansion, "lastError")))
		add_note(notes, "expansion to %s pending until the next mount", size);
	else if (size)
		add_note(notes, "expansion to %s pending", size);

	const char *scope = volume_row_scope(volume);
	if (scope && !g_str_equal(scope, "volume"))
		add_note(notes, "* %s", g_str_equal(scope, "disk") ? "host's disk" : "whole share");

	const json_t *space = json_object_get(volume, "space");
	g_autofree char *age = cell_age(json_object_get(space, "measuredAt"));
	const char *ended = json_get_string(json_object_get(volume, "lastUse"), "endedAt");
	int64_t lag_ms = (in_use ? clock_wall_ms() : time_ms(ended)) -
			 time_ms(json_get_string(space, "measuredAt"));
	bool is_old = lag_ms > FRESH_MS ||
		      (in_use && (!json_is_true(json_object_get(space, "current")) ||
				  text_equal(volume_row_trouble(volume), "unreachable")));
	if (age && is_old)
		add_note(notes, "measured %s ago", age);

	const char *failure = json_get_string(json_object_get(volume, "usage"), "error");
	if (failure && !text_equal(volume_row_trouble(volume), "unreachable")) {
		g_autofree char *why = text_shorten_middle(failure, NOTE_MAX_BYTES);
		add_note(notes, "cannot be measured: %s", why);
	}
	if (text_equal(json_get_string(json_object_get(volume, "health"), "state"), "unknown"))
		add_note(notes, "not checked from this node");
}

char *cell_volume_notes(const json_t *volume)
{
	GString *notes = g_string_new(NULL);
	const char *trouble = volume_row_trouble(volume);
	if (trouble) {
		g_autofree char *why = text_shorten_middle(
			json_get_string(json_object_get(volume, "health"), "message"),
			NOTE_MAX_BYTES);
		g_autofree char *state = cell_volume_state(volume);
		bool is_said = text_equal(state, trouble) && !g_str_equal(trouble, "abnormal");
		add_note(notes, "%s%s%s", is_said ? "" : trouble, is_said ? "" : ": ", why);
	}

	bool in_use = json_array_size(json_object_get(volume, "usedBy")) > 0;
	note_space(notes, volume, in_use);
	g_autofree char *last_use = in_use ? NULL : cell_volume_last_use(volume);
	if (last_use)
		add_note(notes, "last used %s", last_use);
	const json_t *containers = in_use ? NULL : json_object_get(volume, "containers");
	g_autofree char *stopped = join_holders(containers);
	if (*stopped)
		add_note(notes, "in stopped container%s %s",
			 json_array_size(containers) > 1 ? "s" : "", stopped);
	const char *holder = json_get_string(json_object_get(volume, "holder"), "workload");
	if (holder && !text_equal(json_get_string(volume, "state"), "filling"))
		add_note(notes, "temporary, goes with workload %s", holder);
	if (json_is_true(json_object_get(volume, "replaced")))
		add_note(notes, "kept from a revert or a move");
	if (json_is_true(json_object_get(volume, "protected")))
		add_note(notes, "protected");
	return g_string_free(notes, false);
}
