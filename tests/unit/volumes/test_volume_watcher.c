/* The volume watcher on a real store, with leadership given and taken away by hand. Its calls are
 * for the end-to-end tests and the simulator. */
#include "support/run.h"

#include "base/strmap.h"
#include "catalog/claim_plan.h"
#include "catalog/secret.h"
#include "store/sqlite.h"
#include "volume/plan.h"
#include "volume/watcher.h"

struct fixture {
	char *root;
	struct loop *loop;
	struct daemon_context *context;
	struct store *store;
	struct tables *node_state, *catalog_tables;
	struct cluster *cluster;
	struct catalog *catalog;
	struct registry *registry;
	struct controllers *controllers;
	struct volume_watcher *watcher;
};

static int set_up(void **state)
{
	struct fixture *f = *state = g_new0(struct fixture, 1);
	f->root = scratch_new();
	g_autofree char *path = g_build_filename(f->root, SQLITE_STORE_FILE, NULL);
	f->loop = loop_new();
	f->context = daemon_context_new(f->loop, "n1", f->root);
	f->store = sqlite_store_open(f->loop, path, NULL);
	f->node_state = tables_new(f->store, NODE_PREFIX);
	f->catalog_tables = tables_new(f->store, CATALOG_PREFIX);
	f->cluster = cluster_new_lone(f->context);
	f->catalog = catalog_new(f->context, f->catalog_tables, f->cluster, NULL);
	f->registry = registry_new(f->context, f->node_state, 1000, NULL);
	f->controllers = controllers_new(f->catalog, f->registry);
	f->watcher = volume_watcher_new(f->catalog, f->registry, f->controllers);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	volume_watcher_stop(f->watcher);
	registry_stop(f->registry);
	tables_stop(f->node_state);
	tables_stop(f->catalog_tables);
	loop_settle(f->loop);
	volume_watcher_free(f->watcher);
	controllers_free(f->controllers);
	registry_free(f->registry);
	catalog_free(f->catalog);
	cluster_free(f->cluster);
	tables_free(f->catalog_tables);
	tables_free(f->node_state);
	store_free(f->store);
	daemon_context_free(f->context);
	loop_free(f->loop);
	scratch_free(f->root);
	g_free(f);
	return 0;
}

static void on_stored(enum txn_outcome outcome, const GError *error, void *stored)
{
	assert_no_error(error);
	*(bool *)stored = true;
}

static void store(struct fixture *f, const struct volume *volume)
{
	bool stored = false;
	struct catalog_change *change = catalog_change_new(f->catalog);
	catalog_change_volume(change, "default/db", volume);
	catalog_change_commit(change, on_stored, &stored);
	run_until(f->loop, stored);
}

/* Attached to n1, with a reader of each of these names. */
static struct volume *volume_with_readers(const char *names)
{
	struct volume_spec spec = {"p", "h", .access_mode = CSI_ACCESS_MULTI_NODE_READER_ONLY};
	struct volume *volume = volume_new("default", "db", "uid", &spec);
	volume->state = VOLUME_READY;
	for (; *names; names++) {
		char uid[] = {*names, '\0'};
		volume_admit(volume, &(struct claim){uid, uid, "n1", "id", true}, true,
			     &(struct leader_term){"n1", 1});
		volume_attachment(volume, "n1")->state = ATTACHMENT_ATTACHED;
	}
	return volume;
}

static void a_volume_without_claims_leaves_no_work_or_memory(void **state)
{
	struct fixture *f = *state;
	g_autoptr(volume_record) volume = volume_with_readers("");
	store(f, volume);
	int64_t revision = table_revision(f->catalog->volumes, "default/db");

	run_until(f->loop, volume_watcher_load(f->watcher) == 0);
	assert_int_equal(table_revision(f->catalog->volumes, "default/db"), revision);
}

static void one_of_two_readers_is_reaped_and_the_watcher_goes_idle(void **state)
{
	struct fixture *f = *state;
	g_autoptr(volume_record) volume = volume_with_readers("ab");
	store(f, volume);
	run_until(f->loop, volume_watcher_load(f->watcher) == 0);
	assert_true(schema_equal(&volume_schema, catalog_volume(f->catalog, "default/db"), volume));

	volume_edit_claim(volume, volume_claim(volume, "a"))->state = CLAIM_NODE_DETACHED;
	store(f, volume);
	run_until(f->loop, !volume_claim(catalog_volume(f->catalog, "default/db"), "a"));
	run_until(f->loop, volume_watcher_load(f->watcher) == 0);
	const struct volume *after = catalog_volume(f->catalog, "default/db");
	assert_int_equal(volume_claim(after, "b")->state, CLAIM_TAKEN);
	assert_int_equal(volume_attachment(after, "n1")->state, ATTACHMENT_ATTACHED);
}

/* A volume that is local to another node is one that this node does not lead. */
static void work_is_dropped_when_the_lead_goes_and_resumed_when_it_comes(void **state)
{
	struct fixture *f = *state;
	g_autoptr(volume_record) volume = volume_with_readers("a");
	volume_edit_claim(volume, volume_claim(volume, "a"))->state = CLAIM_NODE_DETACHED;
	store(f, volume);
	run_until(f->loop,
		  volume_attachment(catalog_volume(f->catalog, "default/db"), "n1")->state ==
			  ATTACHMENT_DETACHING);
	run_until(f->loop, !catalog_is_changing(f->catalog, "default/db"));
	assert_int_equal(volume_watcher_load(f->watcher), 1);

	volume->host = g_strdup("n2");
	store(f, volume);
	assert_int_equal(volume_watcher_load(f->watcher), 0);

	g_clear_pointer(&volume->host, g_free);
	store(f, volume);
	run_until(f->loop,
		  volume_attachment(catalog_volume(f->catalog, "default/db"), "n1")->state ==
			  ATTACHMENT_DETACHING);
}

static void on_operation_done(const struct operation_result *result, const GError *error,
			      void *done)
{
	*(bool *)done = true;
}

static void await(struct fixture *f, struct operation *operation)
{
	bool done = false;
	operation_on_done(operation, on_operation_done, &done);
	run_until(f->loop, done);
}

static char *no_other_user(const char *key, void *data)
{
	return NULL;
}

static void a_secret_is_not_deleted_under_its_first_user(void **state)
{
	struct fixture *f = *state;
	const char *key = "default/login";
	await(f, secret_put(f->catalog, key, &(struct secret){0}, WAIT_FOREVER));
	g_autoptr(volume_record) volume = volume_with_readers("");
	strmap_set(&volume->spec.secrets, "default", key);

	/* The deletion looks while the volume's commit is under way. */
	struct operation *deletion =
		secret_delete(f->catalog, key, no_other_user, NULL, WAIT_FOREVER);
	bool stored = false;
	struct catalog_change *change = catalog_change_new(f->catalog);
	assert_true(secrets_require(f->catalog, volume->spec.secrets, change->txn, NULL));
	catalog_change_volume(change, "default/db", volume);
	catalog_change_commit(change, on_stored, &stored);
	await(f, deletion);
	run_until(f->loop, stored);
	assert_non_null(table_get(f->catalog->secrets, key));
}

static void note_delete(struct volume_memory *memory, enum rpc_code code)
{
	g_autoptr(GError) error =
		error_new(rpc_code_is_refusal(code) ? ERROR_REFUSED : ERROR_FAILED, "no");
	volume_memory_note_call(
		memory, NULL,
		&(struct csi_result){CSI_DELETE_VOLUME, code, csi_code_outcome(code), error});
}

/* `first` is RPC_OK if there was no earlier call. */
static enum volume_state state_after_deletes(enum rpc_code first, enum rpc_code last)
{
	g_autoptr(volume_record) volume = volume_with_readers("");
	struct volume_view view = {.leader = &(struct leader_term){"n1", 1}};
	struct volume_memory memory = {0};
	volume->state = VOLUME_DELETING;
	if (first != RPC_OK)
		note_delete(&memory, first);
	note_delete(&memory, last);
	volume_plan_write(volume, &memory, &view);
	volume_memory_clear(&memory);
	return volume->state;
}

static void a_refused_delete_revives_a_volume_only_if_none_can_have_landed(void **state)
{
	for (enum rpc_code code = RPC_CANCELLED; code < RPC_CODE_COUNT; code++) {
		bool unread = code == RPC_FAILED_PRECONDITION || code == RPC_UNIMPLEMENTED ||
			      code == RPC_UNAUTHENTICATED;
		enum volume_state expected = unread ? VOLUME_READY : VOLUME_DELETING;
		assert_int_equal(state_after_deletes(RPC_OK, code), expected);
		assert_int_equal(state_after_deletes(code, RPC_FAILED_PRECONDITION), expected);
	}
}

static void a_successor_waits_out_an_attach_that_was_turned_round(void **state)
{
	g_autoptr(volume_record) volume = volume_with_readers("a");
	struct attachment *attachment = volume_attachment(volume, "n1");
	volume_edit_claim(volume, volume_claim(volume, "a"))->state = CLAIM_NODE_DETACHED;
	attachment->state = ATTACHMENT_DETACHING;
	attachment->abandoned = true;

	enum csi_method method;
	struct volume_view view = {.leader = &(struct leader_term){"n2", 2}};
	volume_plan_write(volume, &(struct volume_memory){0}, &view);
	assert_false(volume_plan_call(volume, attachment, &method));

	g_autoptr(GPtrArray) ended_terms = g_ptr_array_new();
	g_ptr_array_add(ended_terms, &(struct leader_term){"n1", 1});
	view.ended_terms = ended_terms;
	volume_plan_write(volume, &(struct volume_memory){0}, &view);
	assert_true(volume_plan_call(volume, attachment, &method));
	assert_int_equal(method, CSI_CONTROLLER_UNPUBLISH_VOLUME);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_volume_without_claims_leaves_no_work_or_memory,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			one_of_two_readers_is_reaped_and_the_watcher_goes_idle, set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			work_is_dropped_when_the_lead_goes_and_resumed_when_it_comes, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_secret_is_not_deleted_under_its_first_user,
						set_up, tear_down),
		cmocka_unit_test(a_refused_delete_revives_a_volume_only_if_none_can_have_landed),
		cmocka_unit_test(a_successor_waits_out_an_attach_that_was_turned_round),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
