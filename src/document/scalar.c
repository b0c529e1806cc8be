#include "document/scalar.h"

#include <math.h>
#include <string.h>

#define NUMBER_MAX_BYTES 400

static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
static const char *const truths[] = {"true", "True", "TRUE", "yes", "Yes", "YES",
				     "on",   "On",   "ON",   "y",   "Y",   NULL};
static const char *const falsehoods[] = {"false", "False", "FALSE", "no", "No", "NO",
					 "off",   "Off",   "OFF",   "n",  "N",  NULL};

bool scalar_parse_bool(const char *text, bool *truth)
{
	*truth = g_strv_contains(truths, text);
	return *truth || g_strv_contains(falsehoods, text);
}

/* Copies what follows the sign, without underscores. False if that cannot be a number. */
static bool take_digits(const char *text, char digits[static NUMBER_MAX_BYTES], bool *negative)
{
	*negative = *text == '-';
	text += *text == '-' || *text == '+';
	if (!g_ascii_isdigit(*text) && *text != '.')
		return false;

	size_t length = 0;
	for (; *text && length < NUMBER_MAX_BYTES - 1; text++)
		if (*text != '_')
			digits[length++] = *text;
	digits[length] = '\0';
	return !*text;
}

static unsigned int take_base(const char **digits)
{
	if ((*digits)[0] != '0' || !(*digits)[1])
		return 10;

	char letter = g_ascii_tolower((*digits)[1]);
	if (!strchr("xob", letter))
		return 8;
	*digits += 2;
	return letter == 'x' ? 16 : letter == 'o' ? 8 : 2;
}

bool scalar_parse_int(const char *text, int64_t *number)
{
	char buffer[NUMBER_MAX_BYTES];
	bool negative;
	if (!take_digits(text, buffer, &negative))
		return false;

	const char *digits = buffer;
	unsigned int base = take_base(&digits);
	guint64 magnitude;
	if (!g_ascii_string_to_unsigned(digits, base, 0, (guint64)INT64_MAX + negative, &magnitude,
					NULL))
		return false;
	*number = (int64_t)(negative ? 0 - magnitude : magnitude);
	return true;
}

bool scalar_parse_float(const char *text, double *number)
{
	char digits[NUMBER_MAX_BYTES], *end;
	bool negative;
	if (!take_digits(text, digits, &negative) || digits[strspn(digits, "0123456789.eE+-")])
		return false;

	*number = g_ascii_strtod(digits, &end) * (negative ? -1 : 1);
	return end != digits && !*end && isfinite(*number);
}

enum value_type scalar_type(const char *text)
{
	bool truth;
	int64_t whole;
	double real;
	if (g_strv_contains(nulls, text))
		return VALUE_NULL;
	if (scalar_parse_bool(text, &truth))
		return VALUE_BOOL;
	if (scalar_parse_int(text, &whole))
		return VALUE_INT;
	return scalar_parse_float(text, &real) ? VALUE_FLOAT : VALUE_STRING;
}
