#include "support/testing.h"

#include "view/space.h"

#define MIB (INT64_C(1) << 20)

static struct space measure(int64_t capacity_mib, struct space_facts facts)
{
	facts.measured_ms = 1;
	return space_of(&(struct volume){.capacity_bytes = capacity_mib * MIB}, &facts);
}

static void what_only_root_may_use_is_no_room(void **state)
{
	struct space space = measure(20, (struct space_facts){.bytes = {15 * MIB, 14 * MIB, 0}});
	assert_int_equal(space.used_percent, 100);
	assert_int_equal(space.scope, SPACE_OF_VOLUME);
}

static void a_driver_may_leave_out_what_is_available(void **state)
{
	struct space space = measure(100, (struct space_facts){.bytes = {100 * MIB, 10 * MIB, 0}});
	assert_int_equal(space.used_percent, 10);
	assert_int_equal(space.available_bytes, 90 * MIB);
}

static void a_total_far_from_the_size_is_a_shares_unless_the_disk_is_its_own(void **state)
{
	struct space_facts facts = {.bytes = {100 * MIB, 10 * MIB, 90 * MIB}};
	assert_int_equal(measure(1, facts).scope, SPACE_OF_SHARE);
	assert_int_equal(measure(1000, facts).scope, SPACE_OF_SHARE);
	assert_int_equal(measure(0, facts).scope, SPACE_OF_SHARE);
	facts.own_filesystem = true;
	assert_int_equal(measure(1000, facts).scope, SPACE_OF_VOLUME);
}

static void a_directory_is_as_full_as_the_hosts_disk(void **state)
{
	struct space space = measure(
		0, (struct space_facts){.bytes = {100 * MIB, MIB, 5 * MIB}, .built_in = true});
	assert_int_equal(space.scope, SPACE_OF_DISK);
	assert_int_equal(space.used_bytes, MIB);
	assert_int_equal(space.used_percent, 95);
}

static void inodes_can_run_out_first_and_wild_figures_stay_in_range(void **state)
{
	struct space space = measure(100, (struct space_facts){.bytes = {100 * MIB, MIB, 99 * MIB},
							       .inodes = {50, 50, 0}});
	assert_int_equal(space_percent(&space), 100);
	space = measure(1, (struct space_facts){.bytes = {INT64_MAX, INT64_MAX, INT64_MAX}});
	assert_int_equal(space.used_percent, 50);
	space = measure(1, (struct space_facts){.bytes = {INT64_MAX, INT64_MIN, INT64_MIN}});
	assert_in_range(space.used_percent, 0, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_only_root_may_use_is_no_room),
		cmocka_unit_test(a_driver_may_leave_out_what_is_available),
		cmocka_unit_test(a_total_far_from_the_size_is_a_shares_unless_the_disk_is_its_own),
		cmocka_unit_test(a_directory_is_as_full_as_the_hosts_disk),
		cmocka_unit_test(inodes_can_run_out_first_and_wild_figures_stay_in_range),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
