#include "document/encoding.h"

#include <string.h>

#include "base/error.h"

#define UTF8_BOM "\xef\xbb\xbf"

enum encoding {
	ENCODING_UTF8,
	ENCODING_UTF16_LITTLE,
	ENCODING_UTF16_BIG,
};

/* Without a mark, the zero half of the first character tells, as all three formats start with
 * ASCII. */
static enum encoding detect(const unsigned char *bytes, size_t size_bytes)
{
	if (size_bytes < 2)
		return ENCODING_UTF8;
	if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
		return ENCODING_UTF16_LITTLE;
	if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]))
		return ENCODING_UTF16_BIG;
	return ENCODING_UTF8;
}

static char *from_utf16(const unsigned char *bytes, size_t size_bytes, bool big_endian)
{
	size_t length = size_bytes / 2;
	g_autofree gunichar2 *units = g_new(gunichar2, length);
	for (size_t i = 0; i < length; i++) {
		units[i] = bytes[2 * i + !big_endian] << 8 | bytes[2 * i + big_endian];
		if (!units[i])
			return NULL;
	}
	return size_bytes % 2 == 0 ? g_utf16_to_utf8(units, length, NULL, NULL, NULL) : NULL;
}

static char *from_utf8(const char *file, const char *bytes, size_t size_bytes, GError **error)
{
	const char *fault;
	if (g_utf8_validate_len(bytes, size_bytes, &fault))
		return g_strndup(bytes, size_bytes);

	unsigned int line = 1;
	for (const char *at = bytes; at < fault; at++)
		line += *at == '\n';
	if (!*fault)
		return error_set(error, ERROR_INVALID, "%s:%u: text cannot hold a NUL character",
				 file, line);
	return error_set(error, ERROR_INVALID,
			 "%s:%u: the byte 0x%02x is not text in UTF-8; save the file as UTF-8",
			 file, line, (unsigned char)*fault);
}

/* A mark can start any line of files that were joined with cat. */
static void unify_lines(char *text)
{
	char *out = text;
	for (const char *in = text; *in;) {
		if ((out == text || out[-1] == '\n') &&
		    strncmp(in, UTF8_BOM, strlen(UTF8_BOM)) == 0) {
			in += strlen(UTF8_BOM);
		} else if (*in == '\r') {
			in += in[1] == '\n' ? 2 : 1;
			*out++ = '\n';
		} else {
			*out++ = *in++;
		}
	}
	*out = '\0';
}

char *encoding_normalise(const char *file, const char *bytes, size_t size_bytes, GError **error)
{
	const unsigned char *raw = (const unsigned char *)bytes;
	enum encoding encoding = detect(raw, size_bytes);
	char *text;
	if (encoding == ENCODING_UTF8) {
		text = from_utf8(file, size_bytes ? bytes : "", size_bytes, error);
	} else {
		text = from_utf16(raw, size_bytes, encoding == ENCODING_UTF16_BIG);
		if (!text)
			error_store(error, ERROR_INVALID,
				    "%s:1: this is not text in UTF-8 or UTF-16", file);
	}
	if (text)
		unify_lines(text);
	return text;
}
