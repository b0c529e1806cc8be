#include "kube/refusals.h"

#include "base/text.h"
#include "object/json.h"
#include "os/clock.h"

struct refusals {
	json_t *entries; /* by key_of, in order */
};

struct refusals *refusals_new(void)
{
	return g_memdup2(&(struct refusals){json_object()}, sizeof(struct refusals));
}

void refusals_free(struct refusals *refusals)
{
	if (refusals)
		json_decref(refusals->entries);
	g_free(refusals);
}

static char *key_of(const struct refusal *refusal)
{
	return g_strjoin("\n", refusal->client ?: "", refusal->program, refusal->request, NULL);
}

bool refusals_note(struct refusals *refusals, const struct refusal *refusal, const char *reason)
{
	json_t *entries = refusals->entries;
	g_autofree char *key = key_of(refusal);
	g_autofree char *now = clock_format(clock_wall_ms());
	const json_t *last = json_object_get(entries, key);
	json_int_t count = json_integer_value(json_object_get(last, "count")) + 1;
	bool is_news = !text_equal(json_get_string(last, "reason"), reason);

	json_object_del(entries, key);
	if (json_object_size(entries) == REFUSALS_MAX)
		json_object_del(entries, json_object_iter_key(json_object_iter(entries)));
	json_object_set_new(entries, key,
			    json_pack("{so*sosososIss}", "driver", json_text(refusal->client),
				      "program", json_text(refusal->program), "request",
				      json_text(refusal->request), "reason", json_text(reason),
				      "count", count, "lastAt", now));
	return is_news;
}

void refusals_forget(struct refusals *refusals, const struct refusal *refusal)
{
	g_autofree char *key = key_of(refusal);
	json_object_del(refusals->entries, key);
}

void refusals_forget_client(struct refusals *refusals, const char *client)
{
	JSON_FOR_EACH_MEMBER(key, entry, refusals->entries)
		if (text_equal(json_get_string(entry, "driver"), client))
			json_object_del(refusals->entries, key);
}

json_t *refusals_list(const struct refusals *refusals)
{
	json_t *list = json_array();
	JSON_FOR_EACH_MEMBER(key, entry, refusals->entries)
		json_array_append(list, entry);
	return list;
}
