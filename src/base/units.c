#include "base/units.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

/* Beyond this a duration is a mistake, and adding it to a clock cannot overflow. */
#define DURATION_MAX_MS (INT64_C(100) * 365 * 24 * 3600 * 1000)

static const char size_prefixes[] = "KMGTPE";

/* The number digits / scale. Kept exact, since a double cannot hold every size. */
struct decimal {
	uint64_t digits;
	uint64_t scale;
};

static bool decimal_read(const char **cursor, struct decimal *number)
{
	bool in_fraction = false;
	int digit_count = 0;
	*number = (struct decimal){.scale = 1};
	for (; g_ascii_isdigit(**cursor) || (**cursor == '.' && !in_fraction); (*cursor)++) {
		if (**cursor == '.') {
			in_fraction = true;
			continue;
		}
		if (++digit_count > 19)
			return false;
		number->digits = number->digits * 10 + (**cursor - '0');
		if (in_fraction)
			number->scale *= 10;
	}
	return digit_count > 0;
}

/* number * unit, rounded up; false if that does not fit. */
static bool decimal_times(struct decimal number, uint64_t unit, int64_t *product)
{
	uint64_t whole = number.digits / number.scale, rest = number.digits % number.scale;
	long double exact_part = (long double)rest * unit / number.scale;
	uint64_t part = exact_part;
	part += part < exact_part;
	return !__builtin_mul_overflow(whole, unit, product) &&
	       !__builtin_add_overflow(*product, part, product);
}

static uint64_t power(uint64_t base, size_t exponent)
{
	return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

/* The bytes that a suffix stands for, or 0. */
static uint64_t size_unit(const char *suffix)
{
	guint64 exponent;
	if (!*suffix || g_ascii_strcasecmp(suffix, "B") == 0)
		return 1;
	if (g_ascii_tolower(*suffix) == 'e' &&
	    g_ascii_string_to_unsigned(suffix + 1 + (suffix[1] == '+'), 10, 0, 18, &exponent, NULL))
		return power(10, exponent);
	/* A lone "m" is a thousandth to Kubernetes and a mebibyte to Docker. */
	if (g_str_equal(suffix, "m"))
		return 0;

	const char *prefix = strchr(size_prefixes, g_ascii_toupper(*suffix++));
	bool binary = prefix && g_ascii_tolower(*suffix) == 'i';
	suffix += binary;
	if (!prefix || (*suffix && g_ascii_strcasecmp(suffix, "B") != 0))
		return 0;
	return power(binary ? 1024 : 1000, prefix - size_prefixes + 1);
}

bool size_parse(const char *text, int64_t *size_bytes, GError **error)
{
	g_autofree char *trimmed = g_strstrip(g_strdup(text));
	g_autofree char *shown = text_shorten(text, 40);
	const char *cursor = trimmed;
	struct decimal number;
	uint64_t unit =
		decimal_read(&cursor, &number) ? size_unit(cursor + strspn(cursor, " ")) : 0;
	if (unit == 0)
		return error_set(error, ERROR_INVALID, "\"%s\" is not a size; try \"10Gi\"", shown);
	if (!decimal_times(number, unit, size_bytes))
		return error_set(error, ERROR_INVALID,
				 "\"%s\" is too large a size; the limit is 8Ei", shown);
	return true;
}

char *size_format(int64_t size_bytes)
{
	if (size_bytes < 1024)
		return g_strdup_printf("%" PRId64, size_bytes);

	double value = size_bytes / 1024.0;
	const char *prefix = size_prefixes;
	for (; value >= 1024; prefix++)
		value /= 1024;
	int64_t tenths = ((int64_t)(value * 20) + 1) / 2;
	if (tenths % 10 == 0)
		return g_strdup_printf("%" PRId64 "%ci", tenths / 10, *prefix);
	return g_strdup_printf("%" PRId64 ".%d%ci", tenths / 10, (int)(tenths % 10), *prefix);
}

static const struct {
	const char *suffix;
	int64_t ms;
} duration_units[] = {{"ms", 1}, {"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}};

static bool duration_read_part(const char **cursor, int64_t *part_ms)
{
	struct decimal number;
	if (!decimal_read(cursor, &number))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(duration_units); i++) {
		if (g_str_has_prefix(*cursor, duration_units[i].suffix)) {
			*cursor += strlen(duration_units[i].suffix);
			return decimal_times(number, duration_units[i].ms, part_ms);
		}
	}
	return false;
}

bool duration_parse(const char *text, int64_t *duration_ms, GError **error)
{
	g_autofree char *trimmed = g_strstrip(g_strdup(text));
	const char *cursor = g_str_equal(trimmed, "0") ? "0s" : trimmed;
	int64_t total_ms = 0, part_ms;
	do {
		if (!duration_read_part(&cursor, &part_ms) ||
		    part_ms > DURATION_MAX_MS - total_ms) {
			g_autofree char *shown = text_shorten(text, 40);
			return error_set(error, ERROR_INVALID,
					 "\"%s\" is not a duration; try \"30s\" or \"1h30m\"",
					 shown);
		}
		total_ms += part_ms;
	} while (*cursor);
	*duration_ms = total_ms;
	return true;
}

char *duration_format(int64_t duration_ms)
{
	if (duration_ms < 1000)
		return g_strdup_printf("%" PRId64 "ms", duration_ms);
	if (duration_ms < 60000 && duration_ms % 1000 >= 100)
		return g_strdup_printf("%d.%ds", (int)(duration_ms / 1000),
				       (int)(duration_ms % 1000 / 100));

	GString *text = g_string_new(NULL);
	for (size_t i = 1; i < G_N_ELEMENTS(duration_units); i++) {
		int64_t count = duration_ms / duration_units[i].ms;
		duration_ms %= duration_units[i].ms;
		if (count > 0)
			g_string_append_printf(text, "%" PRId64 "%s", count,
					       duration_units[i].suffix);
	}
	return g_string_free(text, false);
}
