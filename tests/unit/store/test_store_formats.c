/* Which format a record is stored in, and what is refused while the catalog is on an earlier one.
 * How the versions of a record share the items of a long list. */
#include "store/record.h"
#include "support/notes.h"

struct page {
	char *text;
	char *needed;
	char *advisory;
};

struct book {
	struct page cover;
	GPtrArray *pages;
};

#define SCHEMA_TYPE struct page
static const struct schema page_schema = SCHEMA({
	FIELD_STRING("text", text),
	FIELD_STRING("needed", needed, .since = 2),
	FIELD_STRING("advisory", advisory, .since = 2, .advisory = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct book
static const struct schema book_schema = SCHEMA({
	FIELD_STRUCT("cover", cover, &page_schema),
	FIELD_LIST("pages", pages, &page_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

static const struct table_spec books_spec = {"books", &book_schema, .version = 1};

static void assert_stored_as(const struct book *book, unsigned int format, const char *version,
			     bool has_advisory)
{
	g_autofree char *text = record_encode(&books_spec, book, format, NULL);
	assert_non_null(text);
	assert_true(g_str_has_prefix(text, version));
	assert_int_equal(strstr(text, "advisory") != NULL, has_advisory);
}

static void test_a_record_has_the_earliest_format_that_holds_it(void **state)
{
	assert_stored_as(&(struct book){{"old"}}, 2, "{\"version\":1", false);
	assert_stored_as(&(struct book){{.needed = "new"}}, 2, "{\"version\":2", false);
	assert_stored_as(&(struct book){{.advisory = "new"}}, 2, "{\"version\":2", true);
}

static void test_an_earlier_format_drops_what_is_advisory_and_refuses_the_rest(void **state)
{
	struct page first = {"old"}, second = {"old", .advisory = "new"};
	g_autoptr(GPtrArray) pages = g_ptr_array_new();
	g_ptr_array_add(pages, &first);
	g_ptr_array_add(pages, &second);
	struct book book = {.pages = pages};
	assert_stored_as(&book, 1, "{\"version\":1", false);

	GError *error = NULL;
	second.needed = "new";
	assert_null(record_encode(&books_spec, &book, 1, &error));
	assert_error(error, ERROR_UNSUPPORTED, "needs format 2");
}

static void test_a_new_kind_of_record_needs_its_format(void **state)
{
	GError *error = NULL;
	struct table_spec spec = {"books", &book_schema, .version = 2};
	assert_null(record_encode(&spec, &(struct book){{"old"}}, 1, &error));
	assert_error(error, ERROR_UNSUPPORTED, "needs format 2");
}

#define SCHEMA_TYPE struct page
static const struct schema leaf_schema = SHARED_SCHEMA({
	FIELD_STRING("text", text),
	FIELD_STRING("advisory", advisory, .since = 2, .advisory = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct binder {
	json_t *note;
	GPtrArray *leaves;
};

#define SCHEMA_TYPE struct binder
static const struct schema binder_schema = SCHEMA({
	FIELD_JSON("note", note),
	FIELD_LIST("leaves", leaves, &leaf_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

static const struct table_spec binders_spec = {"binders", &binder_schema, .version = 1};

/* The JSON of these tests is written with single quotes. */
static struct binder *read_binder(const char *fields, const struct binder *earlier, GError **error)
{
	g_autofree char *text = g_strdup_printf("{'version':2,'record':%s}", fields);
	return record_decode_after(&binders_spec, g_strdelimit(text, "'", '"'), earlier, error);
}

/* Frees the binder. */
static void assert_written_as(struct binder *binder, unsigned int format, const char *expected)
{
	g_autofree char *text = record_encode(&binders_spec, binder, format, NULL);
	assert_string_equal(g_strdelimit(text, "\"", '\''), expected);
	schema_free(&binder_schema, binder);
}

static void test_the_next_version_shares_the_items_that_have_not_changed(void **state)
{
	struct binder *old = read_binder(
		"{'leaves':[{'text':'a'},{'text':'b'},{'text':'c'},{'text':'d'}]}", NULL, NULL);
	struct binder *new = read_binder(
		"{'leaves':[{'text':'b'},{'text':'c2'},{'text':'d'},{}],'note':1}", old, NULL);
	assert_ptr_equal(new->leaves->pdata[0], old->leaves->pdata[1]);
	assert_ptr_equal(new->leaves->pdata[2], old->leaves->pdata[3]);
	schema_free(&binder_schema, old);
	assert_written_as(new, 2,
			  "{'version':1,'record':{'note':1,"
			  "'leaves':[{'text':'b'},{'text':'c2'},{'text':'d'},{}]}}");
}

static void test_an_edited_item_is_written_anew_and_only_in_its_own_copy(void **state)
{
	struct binder *first = read_binder("{'leaves':[{'text':'a'}]}", NULL, NULL);
	struct binder *second = schema_copy(&binder_schema, first);
	struct page *leaf = schema_list_edit(&leaf_schema, second->leaves, first->leaves->pdata[0]);
	leaf->text[0] = 'b';
	assert_written_as(second, 2, "{'version':1,'record':{'leaves':[{'text':'b'}]}}");

	leaf = schema_list_edit(&leaf_schema, first->leaves, first->leaves->pdata[0]);
	assert_string_equal(leaf->text, "a");
	leaf->text[0] = 'c';
	assert_written_as(first, 2, "{'version':1,'record':{'leaves':[{'text':'c'}]}}");
}

static void test_a_kept_text_is_held_to_the_format_too(void **state)
{
	const char *fields = "{'leaves':[{'text':'a','advisory':'new'},{'text':'b'}]}";
	g_autofree char *whole = g_strdup_printf("{'version':2,'record':%s}", fields);
	assert_written_as(read_binder(fields, NULL, NULL), 2, whole);
	assert_written_as(read_binder(fields, NULL, NULL), 1,
			  "{'version':1,'record':{'leaves':[{'text':'a'},{'text':'b'}]}}");
}

static void test_a_list_is_read_alike_however_it_was_written(void **state)
{
	assert_written_as(read_binder("{'leaves':[{'text':'a'} , {}]}", NULL, NULL), 2,
			  "{'version':1,'record':{'leaves':[{'text':'a'},{}]}}");
	assert_written_as(read_binder("{'note':{'leaves':[{}]}}", NULL, NULL), 2,
			  "{'version':1,'record':{'note':{'leaves':[{}]}}}");
	assert_written_as(read_binder("{'note':{'leaves':[{}]},'leaves':[]}", NULL, NULL), 2,
			  "{'version':1,'record':{'note':{'leaves':[{}]}}}");

	GError *error = NULL;
	assert_null(read_binder("{'leaves':[{},{'text':1}]}", NULL, &error));
	assert_error(error, ERROR_CORRUPT, "leaves[1].text: expected a string");
	assert_null(read_binder("{'leaves':[{}],'leaves':[{}]}", NULL, &error));
	assert_error(error, ERROR_CORRUPT, "is damaged");
	assert_null(read_binder("{'leaves':[{},]}", NULL, &error));
	assert_error(error, ERROR_CORRUPT, "is damaged");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_record_has_the_earliest_format_that_holds_it),
		cmocka_unit_test(
			test_an_earlier_format_drops_what_is_advisory_and_refuses_the_rest),
		cmocka_unit_test(test_a_new_kind_of_record_needs_its_format),
		cmocka_unit_test(test_the_next_version_shares_the_items_that_have_not_changed),
		cmocka_unit_test(test_an_edited_item_is_written_anew_and_only_in_its_own_copy),
		cmocka_unit_test(test_a_kept_text_is_held_to_the_format_too),
		cmocka_unit_test(test_a_list_is_read_alike_however_it_was_written),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
