/* What restic prints while it backs up. How that is cut into pieces makes no difference. */
#include "libexec/backup/repository.c" /* NOLINT(bugprone-suspicious-include) */

#include "fuzz.h"

static void feed(struct transfer *transfer, const uint8_t *data, size_t size_bytes,
		 size_t piece_bytes)
{
	/* So that no progress is printed. */
	*transfer = (struct transfer){-1, .reported_ms = INT64_MAX, .line = g_string_new(NULL)};
	struct child child = {.data = transfer};
	for (size_t at = 0; at < size_bytes; at += piece_bytes)
		g_assert_true(read_status(&child, (const char *)data + at,
					  MIN(piece_bytes, size_bytes - at), NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_auto(transfer_t) whole;
	g_auto(transfer_t) in_pieces;
	feed(&whole, data, size_bytes, size_bytes);
	feed(&in_pieces, data, size_bytes, 7);
	g_assert_cmpstr(whole.id, ==, in_pieces.id);
	g_assert_cmpint(whole.done_bytes, ==, in_pieces.done_bytes);
	g_assert_cmpint(whole.total_bytes, ==, in_pieces.total_bytes);
	g_assert_cmpint(whole.total_bytes, >=, 0);
	return 0;
}
