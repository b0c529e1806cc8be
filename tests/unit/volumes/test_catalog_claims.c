#include "support/testing.h"

#include "catalog/claim_plan.h"

static const struct leader_term leader = {"n1", 7};

static struct volume *ready_volume(enum csi_access_mode mode)
{
	struct volume_spec spec = {"p", "h", .access_mode = mode};
	struct volume *volume = volume_new("default", "db", "uid", &spec);
	volume->state = VOLUME_READY;
	return volume;
}

static void admit(struct volume *volume, char *uid, char *node, bool read_only)
{
	assert_true(volume_admits(volume, node, read_only, NULL));
	volume_admit(volume, &(struct claim){uid, uid, node, "id", read_only}, true, &leader);
}

static void each_access_mode_admits_its_share(void **state)
{
	/* With a first workload on n1, which writes if it may. */
	const struct {
		enum csi_access_mode mode;
		bool writer_here, reader_here, writer_there, reader_there;
	} cases[] = {
		{CSI_ACCESS_SINGLE_NODE_WRITER, false, false, false, false},
		{CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER, false, false, false, false},
		{CSI_ACCESS_SINGLE_NODE_READER_ONLY, false, false, false, false},
		{CSI_ACCESS_SINGLE_NODE_MULTI_WRITER, true, true, false, false},
		{CSI_ACCESS_MULTI_NODE_READER_ONLY, false, true, false, true},
		{CSI_ACCESS_MULTI_NODE_SINGLE_WRITER, false, true, false, true},
		{CSI_ACCESS_MULTI_NODE_MULTI_WRITER, true, true, true, true},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(volume_record) volume = ready_volume(cases[i].mode);
		admit(volume, "first", "n1", csi_access_mode_is_read_only(cases[i].mode));
		assert_int_equal(volume_admits(volume, "n1", false, NULL), cases[i].writer_here);
		assert_int_equal(volume_admits(volume, "n1", true, NULL), cases[i].reader_here);
		assert_int_equal(volume_admits(volume, "n2", false, NULL), cases[i].writer_there);
		assert_int_equal(volume_admits(volume, "n2", true, NULL), cases[i].reader_there);
	}
}

static void a_past_claim_keeps_its_slot_until_the_detach(void **state)
{
	g_autoptr(volume_record) volume = ready_volume(CSI_ACCESS_SINGLE_NODE_WRITER);
	GError *error = NULL;
	admit(volume, "w", "n1", false);
	volume_attachment(volume, "n1")->state = ATTACHMENT_ATTACHED;

	volume_detach_claim(volume, "w", &leader);
	assert_int_equal(volume_attachment(volume, "n1")->state, ATTACHMENT_DETACHING);
	assert_false(volume_admits(volume, "n2", false, &error));
	assert_error(error, ERROR_BUSY, "workload w on node n1 (being released: node-detached)");

	volume_drop_attachment(volume, "n1", &leader);
	assert_true(volume_admits(volume, "n2", false, NULL));
}

static void no_detach_while_another_claim_on_the_node_remains(void **state)
{
	g_autoptr(volume_record) volume = ready_volume(CSI_ACCESS_SINGLE_NODE_MULTI_WRITER);
	admit(volume, "a", "n1", false);
	admit(volume, "b", "n1", false);
	volume_attachment(volume, "n1")->state = ATTACHMENT_ATTACHED;

	volume_detach_claim(volume, "a", &leader);
	assert_null(volume_claim(volume, "a"));
	assert_int_equal(volume_attachment(volume, "n1")->state, ATTACHMENT_ATTACHED);
}

static void only_a_leader_begins_a_detach(void **state)
{
	g_autoptr(volume_record) volume = ready_volume(CSI_ACCESS_SINGLE_NODE_WRITER);
	admit(volume, "w", "n2", false);
	volume_attachment(volume, "n2")->state = ATTACHMENT_ATTACHED;

	volume_detach_claim(volume, "w", NULL);
	assert_int_equal(volume_attachment(volume, "n2")->state, ATTACHMENT_ATTACHED);
	assert_true(volume_settle_node(volume, "n2", &leader));
	assert_int_equal(volume_attachment(volume, "n2")->state, ATTACHMENT_DETACHING);
	assert_false(volume_settle_node(volume, "n2", &leader));
}

static void a_stored_controller_detached_claim_is_only_freed(void **state)
{
	g_autoptr(volume_record) volume = ready_volume(CSI_ACCESS_SINGLE_NODE_WRITER);
	volume_admit(volume, &(struct claim){"w", "w", "n1", "id"}, true, NULL);
	volume_edit_claim(volume, volume_claim(volume, "w"))->state = CLAIM_ANY_STATE;

	assert_true(volume_settle_node(volume, "n1", &leader));
	assert_null(volume_claim(volume, "w"));
	assert_null(volume_attachment(volume, "n1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_access_mode_admits_its_share),
		cmocka_unit_test(a_past_claim_keeps_its_slot_until_the_detach),
		cmocka_unit_test(no_detach_while_another_claim_on_the_node_remains),
		cmocka_unit_test(only_a_leader_begins_a_detach),
		cmocka_unit_test(a_stored_controller_detached_claim_is_only_freed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
