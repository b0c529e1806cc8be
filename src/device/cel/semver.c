#include "device/cel/semver.h"

#include <glib.h>
#include <string.h>

#define DIGITS "0123456789"
#define IDENTIFIER DIGITS "-ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define MAX_NUMBER_DIGITS 18

/* Passes identifiers joined by dots, or returns NULL. */
static const char *skip_identifiers(const char *text, bool allow_leading_zero)
{
	for (;; text++) {
		size_t length = strspn(text, IDENTIFIER);
		bool padded = length > 1 && *text == '0' && strspn(text, DIGITS) == length;
		if (length == 0 || (padded && !allow_leading_zero))
			return NULL;
		text += length;
		if (*text != '.')
			return text;
	}
}

bool semver_is_valid(const char *text)
{
	for (int part = 0; part < SEMVER_PARTS; part++) {
		size_t length = strspn(text, DIGITS);
		if (length == 0 || length > MAX_NUMBER_DIGITS || (length > 1 && *text == '0'))
			return false;
		text += length;
		if (part != SEMVER_PATCH && *text++ != '.')
			return false;
	}
	if (*text == '-')
		text = skip_identifiers(text + 1, false);
	if (text && *text == '+')
		text = skip_identifiers(text + 1, true);
	return text && !*text;
}

int64_t semver_number(const char *text, enum semver_part part)
{
	for (enum semver_part passed = 0; passed < part; passed++)
		text += strspn(text, DIGITS) + 1;
	return g_ascii_strtoll(text, NULL, 10);
}

static int order_of(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int compare_identifiers(const char *a, const char *b)
{
	size_t a_length = strspn(a, IDENTIFIER);
	size_t b_length = strspn(b, IDENTIFIER);
	bool a_numeric = strspn(a, DIGITS) == a_length;
	bool b_numeric = strspn(b, DIGITS) == b_length;
	int by_length = order_of((int64_t)a_length, (int64_t)b_length);
	if (a_numeric != b_numeric)
		return a_numeric ? -1 : 1;
	if (a_numeric && by_length != 0)
		return by_length;
	return order_of(memcmp(a, b, MIN(a_length, b_length)), 0) ?: by_length;
}

int semver_compare(const char *a, const char *b)
{
	for (enum semver_part part = 0; part < SEMVER_PARTS; part++) {
		int order = order_of(semver_number(a, part), semver_number(b, part));
		if (order != 0)
			return order;
	}
	a += strspn(a, DIGITS ".");
	b += strspn(b, DIGITS ".");
	/* A pre-release comes before its release, but a longer one after its own beginning. */
	if (*a != '-' || *b != '-')
		return order_of(*a != '-', *b != '-');
	do {
		int order = compare_identifiers(++a, ++b);
		if (order != 0)
			return order;
		a += strspn(a, IDENTIFIER);
		b += strspn(b, IDENTIFIER);
	} while (*a == '.' && *b == '.');
	return order_of(*a == '.', *b == '.');
}
