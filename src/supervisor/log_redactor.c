/* Each form of a value is cut into lines, and each line into pieces of REDACT_PIECE_BYTES; the last
 * piece overlaps the one before. A shorter value is one piece. Cleaning takes the digest of what
 * starts at each byte of the text, so a value that the driver has cut short or wrapped is blanked
 * but for a part of one piece.
 *
 * The digest is no cryptographic one. It keeps a deleted secret from lying readable on the disk;
 * what protects the file is its mode, as for the log itself. */
#include "supervisor/log_redactor.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "base/each.h"
#include "base/secrets/redact.h"
#include "base/secrets/secret_forms.h"
#include "os/file.h"

/* FNV-1a. */
#define DIGEST_START UINT64_C(0xcbf29ce484222325)
#define DIGEST_PRIME UINT64_C(0x100000001b3)

#define WORD_SEPARATORS " \t\r\n\"',;=:@&{}"

struct log_redactor {
	char *path;
	GHashTable *digests; /* a set */
	GArray *unsaved;     /* of uint64_t */
	off_t saved_bytes;
};

static uint64_t digest_add(uint64_t digest, char byte)
{
	return (digest ^ (unsigned char)byte) * DIGEST_PRIME;
}

static bool has_digest(GHashTable *digests, uint64_t digest)
{
	return g_hash_table_contains(digests, GSIZE_TO_POINTER(digest));
}

/* `added`, unless it is NULL, gets those that are new to the set. */
static void add_pieces(GHashTable *digests, GArray *added, const char *bytes, size_t length)
{
	size_t piece_bytes = MIN(length, REDACT_PIECE_BYTES);
	for (size_t start = 0; start < length; start += piece_bytes) {
		const char *piece = bytes + MIN(start, length - piece_bytes);
		uint64_t digest = DIGEST_START;
		for (size_t i = 0; i < piece_bytes; i++)
			digest = digest_add(digest, piece[i]);
		if (g_hash_table_add(digests, GSIZE_TO_POINTER(digest)) && added)
			g_array_append_val(added, digest);
	}
}

static void add_value(GHashTable *digests, GArray *added, const char *value)
{
	g_auto(GStrv) forms = secret_forms(value);
	STRV_FOR_EACH(form, forms) {
		g_auto(GStrv) lines = g_strsplit(form, "\n", -1);
		for (char **line = lines; *line; line++) {
			size_t length = strlen(g_strstrip(*line));
			if (length >= REDACT_WORD_BYTES || !lines[1])
				add_pieces(digests, added, *line, length);
		}
	}

	/* A value may be a whole configuration file or a URL, of which the driver prints one part.
	 * The short words that are keys in it are no secrets. */
	for (const char *at = value; *at;) {
		size_t gap = strspn(at, WORD_SEPARATORS);
		bool follows_key = memchr(at, '=', gap) || memchr(at, ':', gap);
		size_t length = strcspn(at + gap, WORD_SEPARATORS);
		if (length >= (follows_key ? REDACT_WORD_BYTES : REDACT_PIECE_BYTES))
			add_pieces(digests, added, at + gap, length);
		at += gap + length;
	}
}

struct log_redactor *log_redactor_open(const char *path)
{
	struct log_redactor *redactor = g_new(struct log_redactor, 1);
	*redactor = (struct log_redactor){g_strdup(path), g_hash_table_new(NULL, NULL),
					  g_array_new(false, false, sizeof(uint64_t))};
	g_autofd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	uint64_t block[512];
	for (ssize_t size_bytes; fd >= 0 && (size_bytes = read(fd, block, sizeof(block))) > 0;) {
		for (size_t i = 0; i < size_bytes / sizeof(uint64_t); i++) {
			g_hash_table_add(redactor->digests, GSIZE_TO_POINTER(block[i]));
			redactor->saved_bytes += sizeof(uint64_t);
		}
	}
	return redactor;
}

void log_redactor_free(struct log_redactor *redactor)
{
	if (!redactor)
		return;
	g_hash_table_unref(redactor->digests);
	g_array_unref(redactor->unsaved);
	g_free(redactor->path);
	g_free(redactor);
}

void log_redactor_learn(struct log_redactor *redactor, char *const *values)
{
	STRV_FOR_EACH(value, values)
		add_value(redactor->digests, redactor->unsaved, value);
	if (redactor->unsaved->len == 0)
		return;

	/* At an offset, so that a write that was cut short is overwritten. */
	g_autofd int fd = open(redactor->path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	ssize_t size_bytes = (ssize_t)(redactor->unsaved->len * sizeof(uint64_t));
	if (fd >= 0 &&
	    pwrite(fd, redactor->unsaved->data, size_bytes, redactor->saved_bytes) == size_bytes) {
		redactor->saved_bytes += size_bytes;
		g_array_set_size(redactor->unsaved, 0);
	}
}

bool log_redactor_is_full(const struct log_redactor *redactor)
{
	return g_hash_table_size(redactor->digests) >= LOG_REDACTOR_MAX_DIGESTS;
}

void log_redactor_forget(struct log_redactor *redactor)
{
	file_remove(redactor->path, NULL);
	g_hash_table_remove_all(redactor->digests);
	g_array_set_size(redactor->unsaved, 0);
	redactor->saved_bytes = 0;
}

static void mark_pieces(GHashTable *digests, const char *text, bool *hidden)
{
	for (size_t start = 0; g_hash_table_size(digests) > 0 && text[start]; start++) {
		const char *at = text + start;
		uint64_t digest = DIGEST_START;
		for (size_t length = 1; length <= REDACT_PIECE_BYTES && at[length - 1]; length++) {
			digest = digest_add(digest, at[length - 1]);
			if (redact_is_quoted(text, start, length) && has_digest(digests, digest))
				memset(hidden + start, true, length);
		}
	}
}

char *log_redactor_clean(const struct log_redactor *redactor, char *const *others, const char *text)
{
	g_autoptr(GHashTable) other_digests = g_hash_table_new(NULL, NULL);
	STRV_FOR_EACH(value, others)
		add_value(other_digests, NULL, value);

	g_autofree bool *hidden = g_new0(bool, strlen(text) + 1);
	mark_pieces(redactor->digests, text, hidden);
	mark_pieces(other_digests, text, hidden);
	return redact_marked(text, hidden);
}
