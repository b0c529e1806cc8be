#include "device/resource_claim_refs.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "plugin/types.h"

static bool check_class_wants(const GPtrArray *wants, GError **error)
{
	if (schema_list_length(wants) > RESOURCE_CLAIM_MAX_ITEMS)
		return error_set(error, ERROR_INVALID,
				 "at most %d classes of device can be asked for",
				 RESOURCE_CLAIM_MAX_ITEMS);
	ARRAY_FOR_EACH(struct class_want, want, wants) {
		const char *implicit = implicit_class_of(want->class);
		if (!implicit && driver_is_device_plugin(want->class)
			    ? !plugin_name_check(PLUGIN_BIT(PLUGIN_DEVICE), want->class, error)
			    : !name_check("device class", implicit ?: want->class, error))
			return false;
		if (want->count < 0 || want->count > REQUEST_MAX_DEVICES)
			return error_set(error, ERROR_INVALID,
					 "the count of devices of class %s must be from 1 to %d",
					 want->class, REQUEST_MAX_DEVICES);
	}
	return true;
}

static const struct pod_resource_claim *pod_find(const struct pod *pod, const char *name)
{
	ARRAY_FOR_EACH(struct pod_resource_claim, claim, pod->claims)
		if (g_str_equal(claim->name, name))
			return claim;
	return NULL;
}

static bool check_pod_resource_claim(const struct pod *pod, const struct pod_resource_claim *claim,
				     GError **error)
{
	if (!name_check("resource claim", claim->name, error))
		return false;
	if (pod_find(pod, claim->name) != claim)
		return error_set(error, ERROR_INVALID, "the pod has two claims called %s",
				 claim->name);
	if (!claim->resource_claim_name == !claim->template_name)
		return error_set(error, ERROR_INVALID,
				 "claim %s of the pod needs either resourceClaimName or "
				 "resourceClaimTemplateName",
				 claim->name);
	return name_check("resource claim", claim->resource_claim_name ?: claim->template_name,
			  error);
}

static bool check_container(const struct pod *pod, const struct pod_container *container,
			    GError **error)
{
	if (!name_check("container", container->name, error))
		return false;
	ARRAY_FOR_EACH(struct pod_container, other, pod->containers)
		if (other != container && g_str_equal(other->name, container->name))
			return error_set(error, ERROR_INVALID,
					 "the pod has two containers called %s", container->name);
	ARRAY_FOR_EACH(struct container_resource_claim, use, container->claims) {
		if (!name_check("resource claim", use->name, error) ||
		    (use->request && !name_check("request", use->request, error)))
			return false;
		if (!pod_find(pod, use->name))
			return error_set(error, ERROR_INVALID,
					 "container %s uses claim %s, which is not among the pod's "
					 "resourceClaims",
					 container->name, use->name);
	}
	return check_class_wants(container->devices, error);
}

bool wants_check(const struct device_wants *wants, GError **error)
{
	const struct pod *pod = wants->pod ?: &(struct pod){0};
	if (strv_length(wants->resource_claims) + schema_list_length(pod->claims) +
		    schema_list_length(pod->containers) >
	    WORKLOAD_MAX_RESOURCE_CLAIMS)
		return error_set(error, ERROR_TOO_LARGE,
				 "a workload can have at most %d resource claims and containers",
				 WORKLOAD_MAX_RESOURCE_CLAIMS);
	STRV_FOR_EACH(name, wants->resource_claims)
		if (!name_check("resource claim", name, error))
			return false;
	ARRAY_FOR_EACH(struct pod_resource_claim, claim, pod->claims)
		if (!check_pod_resource_claim(pod, claim, error))
			return false;
	ARRAY_FOR_EACH(struct pod_container, container, pod->containers)
		if (!check_container(pod, container, error))
			return false;
	return check_class_wants(wants->devices, error);
}

static void resource_claim_ref_free(void *data)
{
	struct resource_claim_ref *ref = data;
	schema_clear(&resource_claim_spec_schema, &ref->spec);
	g_clear_pointer(&ref->loans, g_ptr_array_unref);
	g_free(ref->name);
	g_free(ref->container);
	g_free(ref->resource_claim_name);
	g_free(ref->key);
	g_free(ref->template_name);
	g_free(ref);
}

struct binder {
	const char *namespace;
	const char *workload;
	const char *uid;
	GPtrArray *refs;
};

static struct resource_claim_ref *bind_named(const struct binder *binder,
					     const char *resource_claim_name)
{
	struct resource_claim_ref *ref = g_new0(struct resource_claim_ref, 1);
	ref->resource_claim_name = g_strdup(resource_claim_name);
	ref->key = name_join(binder->namespace, resource_claim_name);
	ARRAY_FOR_EACH(struct resource_claim_ref, earlier, binder->refs)
		ref->repeats |= g_str_equal(earlier->key, ref->key);
	g_ptr_array_add(binder->refs, ref);
	return ref;
}

static struct resource_claim_ref *bind_generated(const struct binder *binder, const char *purpose)
{
	g_autofree char *seed = g_strdup_printf("%s %u", binder->uid, binder->refs->len);
	g_autofree char *digest = text_sha256(seed);
	g_autofree char *name =
		g_strdup_printf("%.64s-%.48s-%.10s", binder->workload, purpose, digest);
	struct resource_claim_ref *ref = bind_named(binder, name);
	ref->generated = true;
	return ref;
}

static void bind_classes(const struct binder *binder, const GPtrArray *wants, const char *container)
{
	if (schema_list_length(wants) == 0)
		return;

	struct resource_claim_ref *ref = bind_generated(binder, container ?: "devices");
	ref->container = g_strdup(container);
	ARRAY_FOR_EACH_AT(struct class_want, want, want_index, wants) {
		struct resource_claim_request *request = g_new0(struct resource_claim_request, 1);
		request->name = g_strdup_printf("request-%u", want_index);
		request->exactly = g_new0(struct alternative, 1);
		request->exactly->class = g_strdup(want->class);
		request->exactly->count = want->count;
		schema_list_add(&ref->spec.devices.requests, request);
	}
}

static bool is_used(const struct pod *pod, const struct pod_resource_claim *claim)
{
	ARRAY_FOR_EACH(struct pod_container, container, pod->containers)
		ARRAY_FOR_EACH(struct container_resource_claim, use, container->claims)
			if (g_str_equal(use->name, claim->name))
				return true;
	return false;
}

static void loan_free(void *data)
{
	struct loan *loan = data;
	g_free(loan->container);
	g_free(loan->request);
	g_free(loan);
}

static bool comes_after(const struct pod *pod, const char *name, guint index)
{
	ARRAY_FOR_EACH_AT(struct pod_container, container, container_index, pod->containers)
		if (text_equal(container->name, name))
			return container_index > index;
	return false;
}

/* Lends an init container the requests of later containers until it has enough, and returns how
 * many devices it still lacks. A request is lent whole, since a driver answers for it as one. */
static int64_t borrow(const struct binder *binder, const struct pod *pod, guint index,
		      const struct class_want *want)
{
	const struct pod_container *container = pod->containers->pdata[index];
	int64_t missing = MAX(want->count, 1);
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, binder->refs) {
		if (!comes_after(pod, ref->container, index))
			continue;
		ARRAY_FOR_EACH(struct resource_claim_request, request, ref->spec.devices.requests) {
			if (missing <= 0 || !g_str_equal(request->exactly->class, want->class))
				continue;
			const struct loan loan = {g_strdup(container->name),
						  g_strdup(request->name)};
			ref->loans = ref->loans ?: g_ptr_array_new_with_free_func(loan_free);
			g_ptr_array_add(ref->loans, g_memdup2(&loan, sizeof(loan)));
			missing -= MAX(request->exactly->count, 1);
		}
	}
	return missing;
}

static void bind_init_container(const struct binder *binder, const struct pod *pod, guint index)
{
	const struct pod_container *container = pod->containers->pdata[index];
	g_autoptr(GPtrArray) rest = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH(struct class_want, want, container->devices) {
		const struct class_want own = {want->class, borrow(binder, pod, index, want)};
		if (own.count > 0)
			g_ptr_array_add(rest, g_memdup2(&own, sizeof(own)));
	}
	bind_classes(binder, rest, container->name);
}

static void bind_pod(const struct binder *binder, const struct pod *pod)
{
	ARRAY_FOR_EACH(struct pod_resource_claim, claim, pod->claims) {
		if (!is_used(pod, claim))
			continue;
		struct resource_claim_ref *ref =
			claim->resource_claim_name ? bind_named(binder, claim->resource_claim_name)
						   : bind_generated(binder, claim->name);
		ref->name = g_strdup(claim->name);
		ref->template_name = g_strdup(claim->template_name);
	}
	ARRAY_FOR_EACH(struct pod_container, container, pod->containers)
		if (!container->ends_first)
			bind_classes(binder, container->devices, container->name);
	/* From the last, so that each can borrow what the later ones have added. */
	for (guint i = schema_list_length(pod->containers); i-- > 0;)
		if (((const struct pod_container *)pod->containers->pdata[i])->ends_first)
			bind_init_container(binder, pod, i);
}

GPtrArray *resource_claim_refs_new(const char *namespace, const char *workload, const char *uid,
				   const struct device_wants *wants)
{
	struct binder binder = {namespace, workload, uid,
				g_ptr_array_new_with_free_func(resource_claim_ref_free)};
	bind_classes(&binder, wants->devices, NULL);
	STRV_FOR_EACH(name, wants->resource_claims)
		bind_named(&binder, name);
	if (wants->pod)
		bind_pod(&binder, wants->pod);
	return binder.refs;
}

const struct resource_claim_ref *resource_claim_refs_find(const GPtrArray *refs, const char *name)
{
	ARRAY_FOR_EACH(struct resource_claim_ref, ref, refs)
		if (text_equal(ref->name, name))
			return ref;
	return NULL;
}
