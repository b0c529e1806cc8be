#include "drivers/local/copy/precopy.h"

#include <unistd.h>

#include "base/error.h"
#include "drivers/local/copy/file_tree.h"
#include "drivers/local/copy/freeze.h"
#include "drivers/local/copy/image_copy.h"
#include "drivers/local/copy/write_watch.h"
#include "os/log.h"

#define LITTLE_BYTES (1 << 20)

struct member {
	const struct capture_job *job;
	struct opened_filesystem opened;
	struct image_copier *copier;
};

struct precopy {
	struct member *members; /* the jobs whose volumes are mounted filesystems */
	size_t count;
	struct write_watch *watch; /* of their devices, in the same order; or NULL */
};

/* What is in the cache would otherwise reach the image only in the freeze, which is also where a
 * failure to write it counts. */
static void flush(const struct member *member)
{
	syncfs(member->opened.root_fd);
}

static bool find_members(struct precopy *precopy, const struct capture_job *jobs, size_t count,
			 dev_t *devices, GError **error)
{
	for (size_t i = 0; i < count; i++) {
		struct member member = {&jobs[i], OPENED_FILESYSTEM_NONE};
		if (jobs[i].record->kind == KIND_FILESYSTEM &&
		    !freeze_open_filesystem(jobs[i].source, &member.opened, error)) {
			filesystem_close(&member.opened);
			return false;
		}
		if (member.opened.root_fd < 0)
			continue;
		precopy->members[precopy->count++] = member;
		struct stat status;
		if (fstat(member.opened.root_fd, &status) < 0)
			return error_from_errno(error, "look at volume %s", jobs[i].source->id);
		devices[precopy->count - 1] = status.st_dev;
		flush(&member);
	}
	return true;
}

static bool run_passes(struct precopy *precopy, GError **error)
{
	for (size_t i = 0; i < precopy->count; i++) {
		const struct capture_job *job = precopy->members[i].job;
		precopy->members[i].copier =
			image_copier_new(job->source, job->to, job->record, error);
		if (!precopy->members[i].copier)
			return false;
	}
	for (size_t i = 0; i < precopy->count; i++)
		if (!image_copier_first_pass(precopy->members[i].copier, IMAGE_PACE_GENTLE, error))
			return false;

	int64_t before_bytes = INT64_MAX;
	for (int pass = 1; pass < PRECOPY_MAX_PASSES; pass++) {
		int64_t copied_bytes = 0;
		for (size_t i = 0; i < precopy->count; i++) {
			flush(&precopy->members[i]);
			g_autoptr(GArray) changed = write_watch_take(precopy->watch, i);
			copied_bytes += extents_total_bytes(changed);
			if (!image_copier_update(precopy->members[i].copier, changed,
						 IMAGE_PACE_GENTLE, error))
				return false;
		}
		if (copied_bytes <= LITTLE_BYTES || copied_bytes > before_bytes / 10 * 9)
			break;
		before_bytes = copied_bytes;
	}
	return true;
}

struct precopy *precopy_run(const struct capture_job *jobs, size_t count, GError **error)
{
	g_autoptr(precopy_t) precopy = g_new0(struct precopy, 1);
	precopy->members = g_new(struct member, count);
	g_autofree dev_t *devices = g_new(dev_t, count);
	if (!find_members(precopy, jobs, count, devices, error))
		return NULL;
	if (precopy->count == 0)
		return g_steal_pointer(&precopy);

	g_autoptr(GError) why = NULL;
	precopy->watch = write_watch_new(devices, precopy->count, &why);
	if (!precopy->watch)
		log_warning("writes cannot be traced, so writers wait for the whole copy", "volume",
			    precopy->members[0].job->source->id, "error", why->message);
	return !precopy->watch || run_passes(precopy, error) ? g_steal_pointer(&precopy) : NULL;
}

void precopy_free(struct precopy *precopy)
{
	if (!precopy)
		return;
	write_watch_free(precopy->watch);
	for (size_t i = 0; i < precopy->count; i++) {
		image_copier_free(precopy->members[i].copier);
		filesystem_close(&precopy->members[i].opened);
	}
	g_free(precopy->members);
	g_free(precopy);
}

bool precopy_complete(struct precopy *precopy, const struct capture_job *job, GError **error)
{
	size_t i = 0;
	while (i < precopy->count && precopy->members[i].job != job)
		i++;
	if (i == precopy->count || !precopy->watch)
		return image_copy(job->source, job->to, job->record, error);

	struct member *member = &precopy->members[i];
	g_autoptr(GArray) changed = write_watch_take(precopy->watch, i);
	if (write_watch_has_told_all(precopy->watch, i))
		return image_copier_update(member->copier, changed, IMAGE_PACE_FAST, error) &&
		       image_copier_finish(member->copier, error);

	log_warning("some writes were not traced, so writers wait for the whole copy", "volume",
		    job->source->id);
	g_clear_pointer(&member->copier, image_copier_free);
	return file_tree_remove(job->to, error) &&
	       image_copy(job->source, job->to, job->record, error);
}
