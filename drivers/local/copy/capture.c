#include "drivers/local/copy/capture.h"

#include <unistd.h>

#include "base/error.h"
#include "drivers/local/copy/copy.h"
#include "drivers/local/copy/file_tree.h"
#include "drivers/local/copy/freeze.h"
#include "drivers/local/copy/image_copy.h"
#include "drivers/local/copy/precopy.h"
#include "drivers/local/copy/subvolume.h"
#include "os/clock.h"

/* Twice the longest tick of the clock that stamps files. */
#define STAMP_TICK_NS (20 * 1000 * 1000)

static bool copy_still(const struct entry *source, const char *to, const struct record *record,
		       GError **error)
{
	if (record->kind != KIND_DIRECTORY)
		return image_copy(source, to, record, error);
	g_autofree char *from = entry_file(source, ENTRY_DATA);
	return subvolume_copy(source->pool, from, to) || copy_tree(source->pool, from, to, error);
}

/* A second change within one tick gets the same ctime as the first, and would go unseen. */
static void outwait_stamp(const struct file_tree_summary *summary)
{
	if (g_get_real_time() * 1000 - summary->last_change_ns < STAMP_TICK_NS)
		g_usleep(STAMP_TICK_NS / 1000);
}

static bool flush_device(const struct entry *volume, GError **error)
{
	g_autofree char *image = entry_file(volume, ENTRY_IMAGE);
	g_auto(loopdev_t) device = LOOPDEV_NONE;
	return loopdev_find(image, &device, error) &&
	       (device.fd < 0 || fsync(device.fd) == 0 ||
		error_from_errno(error, "flush %s", device.path));
}

/* How one volume is known to have stood still. */
struct hold {
	struct freeze freeze;
	bool frozen;
	bool copied;                     /* at once, as a subvolume */
	struct file_tree_summary before; /* of one that cannot be frozen */
	GError *unlisted;                /* why that could not be made */
};

static bool can_freeze(const struct capture_job *job)
{
	return job->record->kind == KIND_FILESYSTEM;
}

static bool summarise(const struct capture_job *job, struct file_tree_summary *summary,
		      GError **error)
{
	g_autofree char *from = entry_file(job->source, entry_contents_name(job->record));
	return file_tree_summarise(from, 0, summary, error);
}

/* Two subvolumes cannot be copied at the same instant. */
static bool copy_at_once(const struct capture_job *job, size_t unfrozen_count)
{
	g_autofree char *from = entry_file(job->source, ENTRY_DATA);
	return unfrozen_count == 1 && job->record->kind == KIND_DIRECTORY &&
	       subvolume_copy(job->source->pool, from, job->to);
}

/* The instant of the copies lies within this call. */
static bool hold_all(const struct capture_job *jobs, struct hold *holds, size_t count,
		     GError **error)
{
	size_t unfrozen_count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!can_freeze(&jobs[i]))
			unfrozen_count++;
		else if (!(holds[i].frozen = freeze_begin(jobs[i].source, &holds[i].freeze, error)))
			return false;
	}
	int64_t now_ms = clock_wall_ms();
	for (size_t i = 0; i < count; i++) {
		jobs[i].record->created_wall_ms = now_ms;
		if (can_freeze(&jobs[i]) ||
		    (holds[i].copied = copy_at_once(&jobs[i], unfrozen_count)))
			continue;
		if (jobs[i].record->kind == KIND_BLOCK && !flush_device(jobs[i].source, error))
			return false;
		summarise(&jobs[i], &holds[i].before, &holds[i].unlisted);
		outwait_stamp(&holds[i].before);
	}
	return true;
}

enum attempt {
	ATTEMPT_DONE,
	ATTEMPT_DISTURBED,
	ATTEMPT_FAILED,
};

static enum attempt copy_unfrozen(const struct capture_job *job, struct hold *hold, GError **error)
{
	g_autoptr(GError) why = g_steal_pointer(&hold->unlisted);
	bool copied = !why && copy_still(job->source, job->to, job->record, &why);

	/* A file that vanished under the walk is no failure either. */
	struct file_tree_summary after;
	summarise(job, &after, NULL);
	if (hold->before.fingerprint != after.fingerprint && !job->source->pool->closing &&
	    !error_is(why, ERROR_TOO_LARGE))
		return ATTEMPT_DISTURBED;
	if (!copied)
		g_propagate_error(error, g_steal_pointer(&why));
	return copied ? ATTEMPT_DONE : ATTEMPT_FAILED;
}

/* Its writers need not wait for the other volumes. */
static enum attempt copy_and_thaw(struct precopy *precopy, const struct capture_job *job,
				  struct hold *hold, GError **error)
{
	bool copied = precopy_complete(precopy, job, error);
	hold->frozen = false;
	return freeze_end(&hold->freeze, copied ? error : NULL) && copied ? ATTEMPT_DONE
									  : ATTEMPT_FAILED;
}

/* Those that may be disturbed go first, since that undoes all. Those that are mounted nowhere go
 * last, since nobody waits for them. */
static enum attempt attempt_copies(const struct capture_job *jobs, size_t count,
				   const struct capture_job **last, GError **error)
{
	g_autoptr(precopy_t) precopy = precopy_run(jobs, count, error);
	if (!precopy)
		return ATTEMPT_FAILED;

	g_autofree struct hold *holds = g_new0(struct hold, count);
	enum attempt attempt = hold_all(jobs, holds, count, error) ? ATTEMPT_DONE : ATTEMPT_FAILED;
	for (size_t i = 0; i < count && attempt == ATTEMPT_DONE; i++) {
		*last = &jobs[i];
		if (!can_freeze(&jobs[i]) && !holds[i].copied)
			attempt = copy_unfrozen(&jobs[i], &holds[i], error);
	}
	for (size_t i = 0; i < count && attempt == ATTEMPT_DONE; i++)
		if (holds[i].frozen && holds[i].freeze.opened.root_fd >= 0)
			attempt = copy_and_thaw(precopy, &jobs[i], &holds[i], error);
	for (size_t i = 0; i < count; i++) {
		if (holds[i].frozen && attempt == ATTEMPT_DONE)
			attempt = copy_and_thaw(precopy, &jobs[i], &holds[i], error);
		else if (holds[i].frozen)
			freeze_end(&holds[i].freeze, NULL);
		g_clear_error(&holds[i].unlisted);
	}
	return attempt;
}

bool capture_together(const struct capture_job *jobs, size_t count, GError **error)
{
	const struct capture_job *last = jobs;
	for (int i = 0; i < CAPTURE_MAX_ATTEMPTS; i++) {
		enum attempt attempt = attempt_copies(jobs, count, &last, error);
		if (attempt != ATTEMPT_DISTURBED)
			return attempt == ATTEMPT_DONE;
		for (size_t j = 0; j < count; j++)
			if (!file_tree_remove(jobs[j].to, error))
				return false;
	}
	return error_set(error, ERROR_BUSY,
			 "the volume%s%s kept changing while it was copied, and only a sized "
			 "filesystem volume can be frozen; pause its writers",
			 count > 1 ? " " : "", count > 1 ? last->source->id : "");
}

bool capture(const struct entry *source, const char *to, struct record *record, GError **error)
{
	if (source->shelf == SHELF_SNAPSHOTS)
		return copy_still(source, to, record, error);
	return capture_together(&(struct capture_job){source, to, record}, 1, error);
}
