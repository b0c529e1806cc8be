/* The local driver's pure rules: from a request to a record, and mount options. */
#include "base/strmap.h"
#include "drivers/local/options.h"
#include "drivers/local/pool/record.h"
#include "os/syscalls.h"
#include "support/testing.h"

#define MIB (INT64_C(1) << 20)

static int64_t planned_size(struct order order, const struct record *source, GError **error)
{
	order.name = "db";
	g_autoptr(record_t) record = record_plan(&order, source, error);
	assert_true(!record || record_fills(record, &order, NULL));
	return record ? record->size_bytes : -1;
}

static void test_size_is_whole_sectors_with_room_for_a_journal(void **state)
{
	assert_int_equal(planned_size((struct order){0}, NULL, NULL), 0);
	assert_int_equal(planned_size((struct order){.range = {10000000000}}, NULL, NULL),
			 10000000000);
	assert_int_equal(planned_size((struct order){.range = {1}}, NULL, NULL), 8 * MIB);
	assert_int_equal(
		planned_size((struct order){.range = {513}, .use.block = true}, NULL, NULL), 1024);
	assert_int_equal(planned_size((struct order){.range = {0, 9 * MIB + 1}}, NULL, NULL),
			 9 * MIB);
}

static void test_impossible_sizes_are_refused(void **state)
{
	g_autoptr(GError) error = NULL;
	planned_size((struct order){.range = {MIB, MIB}}, NULL, &error);
	assert_error(error, ERROR_TOO_LARGE, "above the limit");
	planned_size((struct order){.range = {INT64_MAX}}, NULL, &error);
	assert_error(error, ERROR_TOO_LARGE, "1Ei");
	planned_size((struct order){.range = {-1}}, NULL, &error);
	assert_error(error, ERROR_INVALID, "negative");
}

static void test_copy_is_never_smaller_or_of_another_kind_than_its_source(void **state)
{
	const struct record source = {
		.kind = KIND_FILESYSTEM, .fs_type = "ext4", .size_bytes = 32 * MIB};
	g_autoptr(GError) error = NULL;
	assert_int_equal(planned_size((struct order){.range = {MIB}}, &source, NULL), 32 * MIB);
	planned_size((struct order){.range = {0, 16 * MIB}}, &source, &error);
	assert_error(error, ERROR_TOO_LARGE, "above the limit");
	planned_size((struct order){.use.block = true}, &source, &error);
	assert_error(error, ERROR_INVALID, "block device");
	planned_size((struct order){.use.fs_type = "xfs"}, &source, &error);
	assert_error(error, ERROR_INVALID, "holds ext4");
}

static void test_directory_may_be_asked_for_with_a_size(void **state)
{
	g_autoptr(GHashTable) parameters = NULL;
	strmap_set(&parameters, "backing", "directory");
	strmap_set(&parameters, "csi.storage.k8s.io/pvc/name", "db");
	g_autoptr(record_t) record =
		record_plan(&(struct order){.range = {MIB}, .parameters = parameters}, NULL, NULL);
	assert_int_equal(record->kind, KIND_DIRECTORY);
	assert_int_equal(record->size_bytes, MIB);
}

static void test_options_split_into_those_of_the_bind_and_of_the_filesystem(void **state)
{
	g_auto(options_t) options;
	options_parse((char *[]){"ro,noatime,,context=\"a:c1,c2\"", "rw,strictatime",
				 "nodev,discard", NULL},
		      &options);
	assert_int_equal(options.set, MOUNT_ATTR_STRICTATIME | MOUNT_ATTR_NODEV);
	assert_int_equal(options.clear, MOUNT_ATTR__ATIME);
	g_autofree char *rest = g_strjoinv(" ", options.filesystem);
	assert_string_equal(rest, "context=a:c1,c2 discard");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_size_is_whole_sectors_with_room_for_a_journal),
		cmocka_unit_test(test_impossible_sizes_are_refused),
		cmocka_unit_test(test_copy_is_never_smaller_or_of_another_kind_than_its_source),
		cmocka_unit_test(test_directory_may_be_asked_for_with_a_size),
		cmocka_unit_test(test_options_split_into_those_of_the_bind_and_of_the_filesystem),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
