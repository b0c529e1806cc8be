#include "store/store.h"

#include <string.h>

#include "base/error.h"

struct late_result {
	enum txn_outcome outcome;
	GError *error;
	store_done_fn *done;
	void *data;
};

static void compare_clear(void *item)
{
	struct store_compare *compare = item;
	g_free(compare->key);
}

static void write_clear(void *item)
{
	struct store_write *write = item;
	g_free(write->key);
	g_free(write->value);
}

struct store_request *store_request_new(void)
{
	struct store_request *request = g_new(struct store_request, 1);
	request->compares = g_array_new(false, false, sizeof(struct store_compare));
	request->writes = g_array_new(false, false, sizeof(struct store_write));
	g_array_set_clear_func(request->compares, compare_clear);
	g_array_set_clear_func(request->writes, write_clear);
	return request;
}

void store_request_free(struct store_request *request)
{
	if (!request)
		return;

	g_array_unref(request->compares);
	g_array_unref(request->writes);
	g_free(request);
}

void store_request_compare(struct store_request *request, const char *key, int64_t revision)
{
	STORE_FOR_EACH_COMPARE(earlier, request) {
		if (earlier->revision == revision && g_str_equal(earlier->key, key))
			return;
	}
	struct store_compare compare = {g_strdup(key), revision};
	g_array_append_val(request->compares, compare);
}

void store_request_write(struct store_request *request, const struct store_write *write)
{
	struct store_write copy = *write;
	copy.key = g_strdup(write->key);
	copy.value = g_strdup(write->value);
	STORE_FOR_EACH_WRITE(earlier, request) {
		if (g_str_equal(earlier->key, copy.key)) {
			write_clear(earlier);
			*earlier = copy;
			return;
		}
	}
	g_array_append_val(request->writes, copy);
}

static size_t request_size_bytes(const struct store_request *request)
{
	size_t size_bytes = 0;
	/* etcd is sent each compared key twice: to compare it, and to read it if that fails. */
	STORE_FOR_EACH_COMPARE(compare, request)
		size_bytes += 2 * strlen(compare->key);
	STORE_FOR_EACH_WRITE(write, request)
		size_bytes += strlen(write->key) + strlen(write->value ?: "");
	return size_bytes;
}

bool store_request_check(const struct store_request *request, GError **error)
{
	if (MAX(request->compares->len, request->writes->len) > STORE_MAX_OPERATIONS)
		return error_set(error, ERROR_TOO_LARGE,
				 "one change can involve at most %d stored records",
				 STORE_MAX_OPERATIONS);

	size_t size_bytes = request_size_bytes(request);
	if (size_bytes > STORE_MAX_REQUEST_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "the change would store %zu bytes, and the limit is %d",
				 size_bytes, STORE_MAX_REQUEST_BYTES);
	return true;
}

void store_commit(struct store *store, struct store_request *request, store_done_fn *done,
		  void *data)
{
	if (!store->stopped) {
		store->type->commit(store, request, done, data);
		return;
	}
	store_request_free(request);
	store_finish_later(store, TXN_FAILED,
			   error_new(ERROR_UNAVAILABLE, "the daemon is stopping"), done, data);
}

bool store_read(struct store *store, const char *prefix, store_entry_fn *fn, void *data,
		int64_t *revision, GError **error)
{
	g_assert(!store->shared);
	return store->type->read(store, prefix, fn, data, revision, error);
}

struct store_watch *store_watch(struct store *store, const char *prefix,
				const struct store_watcher *watcher, void *data)
{
	return store->type->watch(store, prefix, watcher, data);
}

void store_unwatch(struct store *store, struct store_watch *watch)
{
	if (watch)
		store->type->unwatch(store, watch);
}

void store_stop(struct store *store)
{
	if (!store || store->stopped)
		return;

	store->stopped = true;
	if (store->type->stop)
		store->type->stop(store);
}

void store_free(struct store *store)
{
	if (store)
		store->type->free(store);
}

static void deliver_late_result(void *data)
{
	g_autofree struct late_result *late = data;
	late->done(&(struct store_result){.outcome = late->outcome, .error = late->error},
		   late->data);
	g_clear_error(&late->error);
}

void store_finish_later(struct store *store, enum txn_outcome outcome, GError *error,
			store_done_fn *done, void *data)
{
	struct late_result late = {outcome, error, done, data};
	loop_post(store->loop, deliver_late_result, g_memdup2(&late, sizeof(late)));
}

GError *store_conflict_error(void)
{
	return error_new(ERROR_CONFLICT, "a stored record was changed meanwhile");
}

char *store_prefix_end(const char *prefix)
{
	char *end = g_strdup(prefix);
	g_assert(*end);
	end[strlen(end) - 1]++;
	return end;
}
