/* No transaction spans SQLite and etcd, so a move has four parts:
 *
 *	1. Mark the root as moving. From here on no daemon starts on it, so its catalog is still.
 *	2. Copy the records in order of key. Each batch also notes its last key in the node's
 *	   record: other hosts use what has arrived at once, so a second run could not tell by
 *	   the records themselves how far the first one came.
 *	3. Mark the root as joined.
 *	4. Delete its own copy. */
#include "cluster/move.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cluster/records.h"
#include "store/blocking.h"
#include "store/record.h"

#define BATCH_RECORDS 100
#define BATCH_BYTES (STORE_MAX_REQUEST_BYTES / 4)
#define MAX_CLASHES_SHOWN 50

struct move {
	const struct catalog_home *home;
	struct enrolment *enrolment;
	GHashTable *ours; /* from key to struct stored_value */
	GHashTable *theirs;

	struct cluster_identity *identity;
	struct node_record *node;
	char *node_key;
	int64_t node_revision;
	GPtrArray *keys; /* of the records that remain to be copied, sorted */
};

static void note_presence(const struct store_entry *entry, void *found)
{
	*(bool *)found = true;
}

bool catalog_home_check(const struct catalog_home *home, GError **error)
{
	const struct enrolment *enrolment = table_get(home->enrolment, SOLE_KEY);
	bool joined = enrolment && enrolment->cluster_id;
	if (joined && enrolment->moving)
		return error_set(
			error, ERROR_CONFLICT,
			"the move of this root's catalog into etcd was interrupted; finish "
			"it with \"berthd --etcd URL --move-catalog\"");
	if (joined && !home->shared)
		return error_set(error, ERROR_CONFLICT,
				 "this root's catalog is in etcd; start berthd with --etcd");
	if (joined && !text_equal(enrolment->node, home->node))
		return error_set(
			error, ERROR_CONFLICT,
			"this root joined its cluster as node %s, not %s; start berthd with "
			"--node %s",
			enrolment->node, home->node, enrolment->node);
	if (joined || !home->shared)
		return true;

	bool has_catalog = false;
	if (!store_read(home->local, CATALOG_PREFIX, note_presence, &has_catalog, &(int64_t){0},
			error))
		return false;
	if (has_catalog)
		return error_set(error, ERROR_CONFLICT,
				 "this root has a catalog of its own; move it into etcd first, by "
				 "running this command once with --move-catalog");
	return true;
}

static char *key_of(const char *prefix, const struct table_spec *spec, const char *key)
{
	return g_strconcat(prefix, spec->name, "/", key, NULL);
}

static void put_record(struct store_request *request, char *key, const struct table_spec *spec,
		       const void *record)
{
	g_autofree char *text = record_encode(spec, record, STORE_FORMAT, NULL);
	store_request_write(request, &(struct store_write){key, text, .privacy = spec->privacy});
}

static int64_t revision_in_etcd(const struct move *move, const char *key)
{
	const struct stored_value *value = g_hash_table_lookup(move->theirs, key);
	return value ? value->revision : 0;
}

/* Leaves *record NULL if there is none. */
static bool read_from_etcd(const struct move *move, const struct table_spec *spec, const char *key,
			   void *record, GError **error)
{
	g_autofree char *stored_key = key_of(CATALOG_PREFIX, spec, key);
	const struct stored_value *value = g_hash_table_lookup(move->theirs, stored_key);
	if (value && !(*(void **)record = record_decode(spec, value->text, error))) {
		g_prefix_error(error, "the stored record %s ", stored_key);
		return false;
	}
	return true;
}

/* Puts the record into the cluster's format, which is an earlier one during an upgrade. */
static bool fit_to_cluster(const struct move *move, const char *key, struct stored_value *value,
			   GError **error)
{
	const char *name = key + strlen(CATALOG_PREFIX);
	g_autofree char *table = g_strndup(name, strcspn(name, "/"));
	const struct table_spec *const *spec = move->home->tables;
	while (*spec && !g_str_equal((*spec)->name, table))
		spec++;
	if (!*spec)
		return true;

	void *record = record_decode(*spec, value->text, error);
	if (!record) {
		g_prefix_error(error, "the stored record %s ", key);
		return false;
	}
	bool secret = record_privacy(*spec, record) == STORE_SECRET;
	unsigned int format = move->identity ? MAX(move->identity->format, 1) : STORE_FORMAT;
	g_autofree char *text = record_encode(*spec, record, format, error);
	schema_free((*spec)->schema, record);
	if (!text)
		return error_prefix(error, "upgrade every node of the cluster before moving %s",
				    name);
	if (secret && !move->home->key_id)
		return error_set(
			error, ERROR_INVALID,
			"the catalog holds secrets, which go to etcd only encrypted (one is in "
			"%s); give a key with --secret-key-file",
			name);
	text_set(&value->text, text);
	return true;
}

/*
 * Looking, before anything changes
 */

static bool check_cluster(const struct move *move, GError **error)
{
	const struct catalog_home *home = move->home;
	const struct enrolment *enrolment = move->enrolment;
	const struct cluster_identity *identity = move->identity;
	if (enrolment->cluster_id && !text_equal(enrolment->node, home->node))
		return error_set(error, ERROR_CONFLICT,
				 "this root is node %s of its cluster, not %s", enrolment->node,
				 home->node);
	if (enrolment->cluster_id && !(identity && text_equal(identity->id, enrolment->cluster_id)))
		return error_set(error, ERROR_CONFLICT,
				 "this root belongs to another catalog than the one in this etcd; "
				 "check --etcd and --etcd-prefix");
	if (identity && identity->key_id && !text_equal(identity->key_id, home->key_id))
		return error_set(
			error, ERROR_CONFLICT,
			"the catalog in etcd is encrypted; give its key with --secret-key-file");
	if (move->node && !text_equal(move->node->host_id, enrolment->host_id))
		return error_set(error, ERROR_CONFLICT,
				 "the node name %s is already in use by another host", home->node);
	return true;
}

static bool refuse_clashes(const GPtrArray *clashes, GError **error)
{
	g_autoptr(GString) list = g_string_new("");
	for (guint i = 0; i < MIN(clashes->len, MAX_CLASHES_SHOWN); i++)
		g_string_append_printf(list, "%s%s", i ? ", " : "",
				       (char *)clashes->pdata[i] + strlen(CATALOG_PREFIX));
	if (clashes->len > MAX_CLASHES_SHOWN)
		g_string_append_printf(list, " and %u more", clashes->len - MAX_CLASHES_SHOWN);
	return error_set(error, ERROR_CONFLICT,
			 "these names clash with others in etcd, so nothing was changed: %s",
			 list->str);
}

/* A record that etcd has word for word, such as a class applied on both sides, is no clash. */
static bool choose_keys(struct move *move, GError **error)
{
	const char *moved_up_to = move->node ? move->node->moved_up_to : NULL;
	g_autoptr(GPtrArray) clashes = g_ptr_array_new();
	g_autofree const char **keys = strmap_keys(move->ours);
	STRV_FOR_EACH(key, keys) {
		struct stored_value *ours = g_hash_table_lookup(move->ours, key);
		const struct stored_value *theirs = g_hash_table_lookup(move->theirs, key);
		if (g_strcmp0(key, moved_up_to) <= 0)
			continue;
		if (!fit_to_cluster(move, key, ours, error))
			return false;
		if (!theirs)
			g_ptr_array_add(move->keys, (char *)key);
		else if (!g_str_equal(ours->text, theirs->text))
			g_ptr_array_add(clashes, (char *)key);
	}
	return clashes->len == 0 || refuse_clashes(clashes, error);
}

static bool look(struct move *move, GError **error)
{
	const struct catalog_home *home = move->home;
	return (move->ours = store_list_and_wait(home->local, CATALOG_PREFIX, error)) &&
	       (move->theirs = store_list_and_wait(home->shared, CATALOG_PREFIX, error)) &&
	       read_from_etcd(move, &identity_spec, SOLE_KEY, &move->identity, error) &&
	       read_from_etcd(move, &nodes_spec, home->node, &move->node, error) &&
	       check_cluster(move, error);
}

/*
 * Changing
 */

static bool write_enrolment(struct move *move, GError **error)
{
	g_autofree char *key = key_of(NODE_PREFIX, &enrolment_spec, SOLE_KEY);
	struct store_request *request = store_request_new();
	put_record(request, key, &enrolment_spec, move->enrolment);
	return store_commit_and_wait(move->home->local, request, NULL, error);
}

/* Takes the node's name in etcd, so that the root is tied only to a cluster that will have it. */
static bool reserve_name(struct move *move, GError **error)
{
	if (!move->identity) {
		move->identity = g_new0(struct cluster_identity, 1);
		move->identity->id = g_uuid_string_random();
		move->identity->format = STORE_FORMAT;
	}
	if (!move->node) {
		move->node = g_new0(struct node_record, 1);
		move->node->host_id = g_strdup(move->enrolment->host_id);
		move->node->reads_format = STORE_FORMAT;
	}
	text_set(&move->identity->key_id, move->home->key_id);

	g_autofree char *identity_key = key_of(CATALOG_PREFIX, &identity_spec, SOLE_KEY);
	struct store_request *request = store_request_new();
	store_request_compare(request, identity_key, revision_in_etcd(move, identity_key));
	store_request_compare(request, move->node_key, revision_in_etcd(move, move->node_key));
	put_record(request, identity_key, &identity_spec, move->identity);
	put_record(request, move->node_key, &nodes_spec, move->node);
	return store_commit_and_wait(move->home->shared, request, &move->node_revision, error);
}

static bool mark_root(struct move *move, bool moving, GError **error)
{
	text_set(&move->enrolment->cluster_id, move->identity->id);
	text_set(&move->enrolment->node, move->home->node);
	move->enrolment->moving = moving;
	return write_enrolment(move, error);
}

/* Copies a batch that starts at index *next, and moves that on. */
static bool copy_batch(struct move *move, unsigned int *next, GError **error)
{
	struct store_request *request = store_request_new();
	for (size_t size_bytes = 0; *next < move->keys->len && request->writes->len < BATCH_RECORDS;
	     ++*next) {
		char *key = move->keys->pdata[*next];
		const struct stored_value *value = g_hash_table_lookup(move->ours, key);
		size_bytes += strlen(value->text);
		if (size_bytes > BATCH_BYTES && request->writes->len > 0)
			break;
		store_request_compare(request, key, 0);
		store_request_write(
			request, &(struct store_write){key, value->text, .privacy = STORE_PRIVATE});
		text_set(&move->node->moved_up_to, key);
	}
	store_request_compare(request, move->node_key, move->node_revision);
	put_record(request, move->node_key, &nodes_spec, move->node);
	return store_commit_and_wait(move->home->shared, request, &move->node_revision, error);
}

static bool copy_catalog(struct move *move, unsigned int *moved, GError **error)
{
	/* The host's ID is stored first, or a second run would not know the node's record as its
	 * own. */
	if (!write_enrolment(move, error) || !reserve_name(move, error) ||
	    !mark_root(move, true, error))
		return false;
	while (*moved < move->keys->len) {
		if (!copy_batch(move, moved, error))
			return false;
	}
	return mark_root(move, false, error);
}

static bool delete_own_copy(struct move *move, GError **error)
{
	struct store_request *request = store_request_new();
	g_autofree const char **keys = strmap_keys(move->ours);
	for (const char **key = keys; *key; key++) {
		store_request_write(request, &(struct store_write){(char *)*key});
		if (request->writes->len < BATCH_RECORDS && key[1])
			continue;
		if (!store_commit_and_wait(move->home->local, request, NULL, error))
			return false;
		request = store_request_new();
	}
	store_request_free(request);
	return true;
}

static bool run_move(struct move *move, unsigned int *moved, GError **error)
{
	bool copied = move->enrolment->cluster_id && !move->enrolment->moving;
	if (!look(move, error) || !(copied || choose_keys(move, error)))
		return false;
	if (!(copied || copy_catalog(move, moved, error)) || !delete_own_copy(move, error))
		return error_prefix(error, "the move is unfinished, so run this command again");
	return true;
}

bool catalog_home_move(const struct catalog_home *home, unsigned int *moved, GError **error)
{
	g_autofree char *new_id = g_uuid_string_random();
	struct enrolment fresh = {new_id};
	const struct enrolment *stored = table_get(home->enrolment, SOLE_KEY);
	struct move move = {
		.home = home,
		.enrolment = schema_copy(enrolment_spec.schema, stored ?: &fresh),
		.node_key = key_of(CATALOG_PREFIX, &nodes_spec, home->node),
		.keys = g_ptr_array_new(),
	};
	*moved = 0;
	bool done = run_move(&move, moved, error);

	schema_free(enrolment_spec.schema, move.enrolment);
	schema_free(identity_spec.schema, move.identity);
	schema_free(nodes_spec.schema, move.node);
	g_clear_pointer(&move.ours, g_hash_table_unref);
	g_clear_pointer(&move.theirs, g_hash_table_unref);
	g_ptr_array_unref(move.keys);
	g_free(move.node_key);
	return done;
}
