#include "device/specs.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "cdi/gpu.h"
#include "cdi/host_nodes.h"
#include "cdi/index.h"
#include "os/file.h"

#define KUBELET_PREFIX "/var/lib/kubelet/"

struct specs {
	struct loop *loop;
	char *directory;
	char *root;
	GMutex lock;
	struct cdi_index *index; /* under the lock; NULL until it is first needed */
};

struct rival {
	char *driver;
	char *resource_claim;
	char **names;
};

struct job {
	struct specs *specs;
	struct own_spec *spec;
	char **names;
	json_t *edits;
	GPtrArray *rivals;
	GError *error;
	specs_done_fn *done;
	void *data;
};

struct specs *specs_new(struct loop *loop, const char *directory, const char *root)
{
	struct specs *specs = g_new0(struct specs, 1);
	specs->loop = loop;
	specs->directory = g_canonicalize_filename(directory, NULL);
	specs->root = g_strdup(root);
	g_mutex_init(&specs->lock);
	return specs;
}

void specs_free(struct specs *specs)
{
	if (!specs)
		return;
	cdi_index_free(specs->index);
	g_mutex_clear(&specs->lock);
	g_free(specs->directory);
	g_free(specs->root);
	g_free(specs);
}

/* The parts of a CDI name end in a letter or digit, which ours need not. */
static const char *ending_for(const char *name, const char *ending)
{
	return *name && g_ascii_isalnum(name[strlen(name) - 1]) ? "" : ending;
}

struct own_spec *specs_alias(const struct specs *specs, const char *namespace, const char *workload,
			     const char *uid)
{
	struct own_spec *spec = g_new(struct own_spec, 1);
	spec->kind = g_str_equal(namespace, DEFAULT_NAMESPACE)
			     ? g_strdup("berth/workload")
			     : g_strconcat("berth.", namespace, ending_for(namespace, ".0"),
					   "/workload", NULL);
	spec->device = g_strconcat(workload, ending_for(workload, ":0"), NULL);
	spec->path = cdi_spec_path(specs->directory, "berth/workload", uid);
	return spec;
}

struct own_spec *specs_answer(const struct specs *specs, const char *driver,
			      const char *resource_claim_uid)
{
	g_autofree char *digest = text_sha256(driver);
	struct own_spec *spec = g_new(struct own_spec, 1);
	spec->kind = g_strdup("berth/device-plugin");
	spec->device = g_strdup_printf("claim-%s-%.8s", resource_claim_uid, digest);
	spec->path = cdi_spec_path(specs->directory, spec->kind, spec->device);
	return spec;
}

void own_spec_free(struct own_spec *spec)
{
	if (!spec)
		return;
	g_free(spec->kind);
	g_free(spec->device);
	g_free(spec->path);
	g_free(spec);
}

char *own_spec_name(const struct own_spec *spec)
{
	return g_strconcat(spec->kind, "=", spec->device, NULL);
}

static void rival_free(void *data)
{
	struct rival *rival = data;
	g_free(rival->driver);
	g_free(rival->resource_claim);
	g_strfreev(rival->names);
	g_free(rival);
}

GPtrArray *rivals_new(void)
{
	return g_ptr_array_new_with_free_func(rival_free);
}

void rivals_add(GPtrArray *rivals, const char *driver, const char *resource_claim, char **names)
{
	if (!names)
		return;
	struct rival *rival = g_new(struct rival, 1);
	*rival = (struct rival){g_strdup(driver), g_strdup(resource_claim), names};
	g_ptr_array_add(rivals, rival);
}

/*
 * On a worker
 */

static struct cdi_edits *resolve(struct specs *specs, char *const *names, GError **error)
{
	if (strv_length(names) == 0)
		return g_new0(struct cdi_edits, 1);

	const char *directories[] = {CDI_STATIC_DIRECTORY, CDI_DYNAMIC_DIRECTORY, NULL, NULL};
	if (!strv_contains((char **)directories, specs->directory))
		directories[2] = specs->directory;
	g_mutex_lock(&specs->lock);
	if (specs->index)
		cdi_index_refresh(specs->index);
	else
		specs->index = cdi_index_load(directories);
	struct cdi_edits *edits = cdi_index_resolve(specs->index, names, error);
	g_mutex_unlock(&specs->lock);
	return edits;
}

/* Takes the edits. */
static void write_spec(struct job *job, struct cdi_edits *edits)
{
	struct cdi_device device = {.name = job->spec->device, .edits = *edits};
	g_autoptr(GPtrArray) devices = g_ptr_array_new();
	g_ptr_array_add(devices, &device);
	cdi_spec_write(&(struct cdi_spec){.kind = job->spec->kind, .devices = devices},
		       job->spec->path, &job->error);
	cdi_edits_free(edits);
}

static void refuse_common_gpu(struct job *job, const struct cdi_edits *edits,
			      const struct rival *rival)
{
	g_mutex_lock(&job->specs->lock);
	struct cdi_edits *theirs = cdi_index_resolve(job->specs->index, rival->names, NULL);
	g_mutex_unlock(&job->specs->lock);
	g_autofree char *path = theirs ? gpu_find_common_node(edits, theirs) : NULL;
	if (path)
		job->error =
			error_new(ERROR_REFUSED,
				  "plugin %s offers the same GPU, and has given %s to claim "
				  "%s; remove one of the two plugins, or let each have GPUs of "
				  "its own",
				  rival->driver, path, rival->resource_claim);
	cdi_edits_free(theirs);
}

static void verify(void *data)
{
	struct job *job = data;
	struct cdi_edits *edits = resolve(job->specs, job->names, &job->error);
	bool has_gpu = edits && gpu_is_among(edits);
	ARRAY_FOR_EACH(const struct rival, rival, has_gpu ? job->rivals : NULL)
		if (!job->error)
			refuse_common_gpu(job, edits, rival);
	cdi_edits_free(edits);
}

/* A driver in a pod takes the path at which it wrote a file for the host's path of that file. */
static void move_under_root(const struct specs *specs, char **path)
{
	if (!*path || !g_str_has_prefix(*path, KUBELET_PREFIX))
		return;
	g_autofree char *moved =
		g_build_filename(specs->root, *path + strlen(KUBELET_PREFIX), NULL);
	if (g_file_test(moved, G_FILE_TEST_EXISTS))
		text_set(path, moved);
}

static void write_alias(void *data)
{
	struct job *job = data;
	struct cdi_edits *edits = resolve(job->specs, job->names, &job->error);
	if (!edits)
		return;
	ARRAY_FOR_EACH(struct cdi_hook, hook, edits->hooks)
		move_under_root(job->specs, &hook->path);
	ARRAY_FOR_EACH(struct cdi_mount, mount, edits->mounts)
		move_under_root(job->specs, &mount->host_path);
	ARRAY_FOR_EACH(struct cdi_device_node, node, edits->device_nodes)
		move_under_root(job->specs, &node->host_path);
	g_autofree char *list = job->names ? g_strjoinv(",", job->names) : NULL;
	g_autofree char *variable = g_strconcat(DEVICES_VARIABLE "=", list, NULL);
	strv_append(&edits->env, variable);
	write_spec(job, edits);
}

/* An answer may give a GPU's nodes and still leave its libraries to the vendor's runtime. The nodes
 * are enough on the host, so the vendor's spec need not exist. Takes the edits. */
static struct cdi_edits *add_libraries(struct specs *specs, struct cdi_edits *edits)
{
	if (schema_list_length(edits->device_nodes) == 0)
		return edits;
	struct cdi_edits *whole = schema_copy(&cdi_edits_schema, edits);
	g_auto(GStrv) names = gpu_take_runtime_request(whole);
	struct cdi_edits *vendors = names ? resolve(specs, names, NULL) : NULL;
	if (!vendors) {
		cdi_edits_free(whole);
		return edits;
	}
	cdi_edits_merge(whole, vendors);
	cdi_edits_free(vendors);
	cdi_edits_free(edits);
	return whole;
}

static void write_edits(void *data)
{
	struct job *job = data;
	struct cdi_edits *edits = schema_decode(&cdi_edits_schema, job->edits, &job->error);
	if (edits && cdi_resolve_host_nodes(edits, &job->error))
		write_spec(job, add_libraries(job->specs, edits));
	else
		cdi_edits_free(edits);
}

static void remove_spec(void *data)
{
	struct job *job = data;
	file_remove(job->spec->path, &job->error);
}

/*
 * On the loop
 */

static void finish(void *data)
{
	struct job *job = data;
	job->done(job->error, job->data);
	own_spec_free(job->spec);
	g_strfreev(job->names);
	json_decref(job->edits);
	g_clear_pointer(&job->rivals, g_ptr_array_unref);
	g_clear_error(&job->error);
	g_free(job);
}

static void start(loop_fn *work, const struct job *job)
{
	loop_offload(job->specs->loop, work, finish, g_memdup2(job, sizeof(*job)));
}

void specs_verify(struct specs *specs, char *const *names, GPtrArray *rivals, specs_done_fn *done,
		  void *data)
{
	start(verify, &(struct job){specs, NULL, g_strdupv((char **)names), .rivals = rivals,
				    .done = done, .data = data});
}

void specs_write_alias(struct specs *specs, struct own_spec *spec, char *const *names,
		       specs_done_fn *done, void *data)
{
	start(write_alias,
	      &(struct job){specs, spec, g_strdupv((char **)names), .done = done, .data = data});
}

void specs_write_edits(struct specs *specs, struct own_spec *spec, const json_t *edits,
		       specs_done_fn *done, void *data)
{
	start(write_edits, &(struct job){specs, spec, .edits = json_deep_copy(edits), .done = done,
					 .data = data});
}

void specs_remove(struct specs *specs, struct own_spec *spec, specs_done_fn *done, void *data)
{
	start(remove_spec, &(struct job){specs, spec, .done = done, .data = data});
}
