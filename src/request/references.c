#include "request/references.h"

#include "base/name.h"
#include "csi/client.h"
#include "os/clock.h"

/* The engines know no other namespace. */
#define ENGINES_PREFIX DEFAULT_NAMESPACE "/"

struct asking {
	const struct volume_service *service;
	struct mounter *mounter;
	struct operation *operation;
	char *key;
	bool is_one;
	bool measure_due;
	int64_t engines_asked_us;
	struct csi_condition condition;
};

static void asking_free(void *data)
{
	struct asking *asking = data;
	schema_clear(&csi_condition_schema, &asking->condition);
	g_free(asking->key);
	g_free(asking);
}

static void on_measured(const struct operation_result *result, const GError *error, void *data)
{
	struct asking *asking = data;
	if (!error)
		schema_assign(&csi_condition_schema, &asking->condition, result->detail);
	operation_step_done(false, error, asking->operation);
}

static bool advance(struct operation *operation, void *data, GError **error)
{
	struct asking *asking = data;
	const struct volume_service *service = asking->service;
	bool concerns_engines = !*asking->key || g_str_has_prefix(asking->key, ENGINES_PREFIX);
	bool heard =
		!concerns_engines ||
		service->engines_have_met(ENGINES_PREFIX, &asking->engines_asked_us, service->data);
	if (!asking->measure_due)
		return heard;

	asking->measure_due = false;
	operation_on_done(request_measure(service, asking->mounter, asking->key, asking->is_one),
			  on_measured, asking);
	return operation_step(operation);
}

struct operation *request_references(const struct volume_service *service, struct mounter *mounter,
				     const char *key, bool is_one, bool measures)
{
	static const struct operation_type type = {.advance = advance,
						   .free = asking_free,
						   .needs_no_catalog = true,
						   .succeeds_at_deadline = true};
	struct asking *asking = g_new(struct asking, 1);
	*asking = (struct asking){service, mounter, .key = g_strdup(key), .is_one = is_one,
				  .measure_due = measures};
	asking->operation = catalog_operation(service->catalog, "volume", ENGINES_PREFIX,
					      clock_now_ms() + USAGE_WAIT_MS, &type, asking);
	operation_result(asking->operation)->detail = &asking->condition;
	return asking->operation;
}
