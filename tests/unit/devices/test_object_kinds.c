/* The store of objects, with a kind that is nothing but its row. */
#include "support/run.h"

#include "base/json.h"
#include "object/write.h"
#include "store/sqlite.h"

static const struct object_kind widget_kind = {
	"Widget",           "example.test/v1", "widgets",        .namespaced = true,
	.table = "widgets", .since = 2,        .max_objects = 2,
};

struct bench {
	char *root;
	struct loop *loop;
	struct daemon_context *context;
	struct store *store;
	struct tables *tables;
	struct objects *objects;
	struct collection *widgets;

	unsigned int writing;
	GError *error; /* of the last write that failed */
};

static void start(struct bench *bench)
{
	g_autofree char *path = g_build_filename(bench->root, SQLITE_STORE_FILE, NULL);
	bench->context = daemon_context_new(bench->loop, "n1", bench->root);
	bench->store = sqlite_store_open(bench->loop, path, NULL);
	bench->tables = tables_new(bench->store, NODE_PREFIX);
	bench->objects = objects_new(bench->context, bench->tables, NULL);
	bench->widgets = objects_add(bench->objects, &widget_kind, NULL);
	assert_non_null(bench->widgets);
}

static void stop(struct bench *bench)
{
	tables_stop(bench->tables);
	loop_settle(bench->loop);
	objects_free(bench->objects);
	tables_free(bench->tables);
	store_free(bench->store);
	loop_settle(bench->loop);
	daemon_context_free(bench->context);
}

static void on_written(const struct object_result *result, void *data)
{
	struct bench *bench = data;
	bench->writing--;
	if (result->error) {
		g_clear_error(&bench->error);
		bench->error = g_error_copy(result->error);
	}
}

static void begin(struct bench *bench, enum object_verb verb, const char *name, int size)
{
	json_auto_t *object = json_pack("{s{ss}s{si}si}", "metadata", "name", name, "spec", "size",
					size, "status", size);
	bench->writing++;
	collection_write(bench->widgets, &(struct object_write){verb, "team", name, object},
			 on_written, bench);
}

static int64_t change(struct bench *bench, enum object_verb verb, const char *name, int size)
{
	begin(bench, verb, name, size);
	run_until(bench->loop, bench->writing == 0);
	return collection_version(bench->widgets);
}

static int setup(void **state)
{
	struct bench *bench = *state = g_new0(struct bench, 1);
	bench->root = scratch_new();
	bench->loop = loop_new();
	start(bench);
	/* As in a daemon, the first revision goes to something else. */
	change(bench, OBJECT_CREATE, "first", 0);
	change(bench, OBJECT_DELETE, "first", 0);
	return 0;
}

static int teardown(void **state)
{
	g_autofree struct bench *bench = *state;
	assert_no_error(bench->error);
	stop(bench);
	loop_free(bench->loop);
	scratch_free(bench->root);
	return 0;
}

static void note_event(const char *key, const void *detail, void *text)
{
	const struct object_event *event = detail;
	g_string_append(text, event->deleted ? "deleted " : event->before ? "changed " : "new ");
}

static void a_row_is_enough_to_store_and_watch_a_kind(void **state)
{
	struct bench *bench = *state;
	int64_t created = change(bench, OBJECT_CREATE, "a", 1);
	g_autoptr(GString) events = g_string_new(NULL);
	struct subscription *subscription =
		collection_subscribe(bench->widgets, note_event, events);
	assert_int_equal(change(bench, OBJECT_APPLY, "a", 1), created);
	change(bench, OBJECT_APPLY, "a", 2);
	change(bench, OBJECT_SET_STATUS, "a", 3);
	change(bench, OBJECT_CREATE, "b", 1);
	int64_t deleted = change(bench, OBJECT_DELETE, "b", 0);
	subscription_free(subscription);
	assert_string_equal(events->str, "changed changed new deleted ");

	stop(bench);
	start(bench);
	assert_int_equal(collection_version(bench->widgets), deleted);
	json_auto_t *list = collection_list(bench->widgets, "team");
	const char *kind, *namespace;
	int generation, size, status;
	assert_int_equal(json_unpack(list, "[{sss{sssi}s{si}si}!]", "kind", &kind, "metadata",
				     "namespace", &namespace, "generation", &generation, "spec",
				     "size", &size, "status", &status),
			 0);
	assert_string_equal(kind, "Widget");
	assert_string_equal(namespace, "team");
	assert_true(generation == 2 && size == 2 && status == 3);
}

static void creations_that_race_do_not_pass_the_limit(void **state)
{
	struct bench *bench = *state;
	begin(bench, OBJECT_CREATE, "a", 1);
	begin(bench, OBJECT_CREATE, "b", 1);
	change(bench, OBJECT_CREATE, "c", 1);
	assert_error(bench->error, ERROR_TOO_LARGE, "there are already 2 Widgets");
	assert_int_equal(table_size(collection_table(bench->widgets)), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_row_is_enough_to_store_and_watch_a_kind, setup,
						teardown),
		cmocka_unit_test_setup_teardown(creations_that_race_do_not_pass_the_limit, setup,
						teardown),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
