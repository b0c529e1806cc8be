#include "engine/ask/memory.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "os/log.h"

#define MEMORY_FILE "engines.json"
#define MEMORY_MAX_BYTES (64 << 20)
/* The names of about twenty volumes. */
#define BYTES_PER_PAUSE_MS 400
#define RETRY_MS 2000

enum due {
	DUE_NEVER,
	DUE_SOON,
	DUE_NOW,
};

struct engine_memory {
	struct loop *loop;
	char *path;
	engine_memory_fn *contents;
	loop_fn *written;
	void *data;
	char *text; /* of the file; the worker's while `saving` */
	bool saving;
	GError *failure; /* of the last write; likewise */
	bool failing;
	int64_t began_us;   /* when the last write took its text */
	int64_t covered_us; /* the same, of the last one that has ended */
	enum due due;
	struct timer *pause;
	bool stopped;
};

static void write_text(void *data)
{
	struct engine_memory *memory = data;
	file_write(memory->path, memory->text, 0600, FILE_DURABLE, &memory->failure);
}

static void save_if_due(void *data)
{
	struct engine_memory *memory = data;
	if (memory->due != DUE_NEVER)
		engine_memory_save(memory);
}

static void on_written(void *data)
{
	struct engine_memory *memory = data;
	g_autoptr(GError) failure = g_steal_pointer(&memory->failure);
	if (failure && !memory->failing)
		log_warning("cannot note the container engines", "error", failure->message);
	memory->failing = failure;
	memory->saving = false;
	memory->covered_us = memory->began_us;

	if (memory->stopped || memory->due == DUE_NOW) {
		save_if_due(memory);
	} else if (failure) {
		memory->due = DUE_SOON;
		timer_start(memory->pause, RETRY_MS);
	} else {
		timer_start(memory->pause, strlen(memory->text) / BYTES_PER_PAUSE_MS);
	}
	memory->written(memory->data);
}

void engine_memory_save(struct engine_memory *memory)
{
	memory->due = memory->saving ? DUE_NOW : DUE_NEVER;
	if (memory->saving)
		return;

	json_auto_t *contents = memory->contents(memory->data);
	g_autofree char *text = json_print(contents);
	if (text_equal(text, memory->text) && !memory->failing)
		return;
	text_set(&memory->text, text);
	memory->saving = true;
	memory->began_us = g_get_monotonic_time();
	loop_offload(memory->loop, write_text, on_written, memory);
}

void engine_memory_save_soon(struct engine_memory *memory)
{
	if (memory->saving || timer_is_running(memory->pause))
		memory->due = MAX(memory->due, DUE_SOON);
	else
		engine_memory_save(memory);
}

bool engine_memory_flush(struct engine_memory *memory, int64_t since_us)
{
	if (memory->covered_us > since_us)
		return true;
	if (memory->due != DUE_NEVER && memory->began_us <= since_us)
		engine_memory_save(memory);
	return !memory->saving;
}

json_t *engine_memory_read(const struct engine_memory *memory)
{
	size_t size_bytes;
	g_autofree char *text = file_read(memory->path, MEMORY_MAX_BYTES, &size_bytes, NULL);
	return text ? json_parse(text, size_bytes, NULL) : NULL;
}

struct engine_memory *engine_memory_new(const struct daemon_context *context,
					engine_memory_fn *contents, loop_fn *written, void *data)
{
	struct engine_memory *memory = g_new(struct engine_memory, 1);
	*memory = (struct engine_memory){
		context->loop, g_build_filename(context->root, MEMORY_FILE, NULL),
		contents,      written,
		data,          .pause = timer_new(context->loop, save_if_due, memory)};
	return memory;
}

void engine_memory_stop(struct engine_memory *memory)
{
	memory->stopped = true;
	timer_stop(memory->pause);
	save_if_due(memory);
}

void engine_memory_free(struct engine_memory *memory)
{
	timer_free(memory->pause);
	g_free(memory->text);
	g_free(memory->path);
	g_free(memory);
}
