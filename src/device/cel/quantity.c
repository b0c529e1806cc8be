#include "device/cel/quantity.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define MAX_EXPONENT 100
#define NANO_EXPONENT 9
#define SHORT_DECIMAL_DIGITS 18
#define SHORT_BINARY_DIGITS 14

/* The number is digits * 10^exponent * 2^shift. */
struct scaled {
	quantity_t digits;
	int exponent;
	int shift;
	bool has_digits;
	int whole_digits; /* after any leading zeros */
	int fraction_digits;
};

static const char *read_digits(const char *text, struct scaled *number)
{
	bool fraction = false;
	for (; g_ascii_isdigit(*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		if (number->digits > QUANTITY_LIMIT || number->exponent < -MAX_EXPONENT)
			return NULL;
		number->digits = number->digits * 10 + (*text - '0');
		number->exponent -= fraction;
		number->has_digits = true;
		number->whole_digits += !fraction && number->digits > 0;
		number->fraction_digits += fraction;
	}
	return text;
}

static bool read_suffix(const char *text, struct scaled *number)
{
	static const char decimal[] = "num kMGTPE";
	static const char binary[] = "KMGTPE";
	if (!*text)
		return true;
	if (!text[1] && *text != ' ' && strchr(decimal, *text)) {
		number->exponent += 3 * (int)(strchr(decimal, *text) - decimal) - 9;
		return true;
	}
	if (g_str_equal(text + 1, "i") && strchr(binary, *text)) {
		number->shift = 10 * (int)(strchr(binary, *text) - binary + 1);
		return true;
	}
	gint64 exponent;
	if (g_ascii_tolower(*text) != 'e' ||
	    !g_ascii_string_to_signed(text + 1, 10, -MAX_EXPONENT, MAX_EXPONENT, &exponent, NULL))
		return false;
	number->exponent += (int)exponent;
	return true;
}

static struct quantity_form form_of(const struct scaled *number)
{
	int digits = MAX(number->whole_digits, 1) + number->fraction_digits;
	if (number->shift > 0)
		return (struct quantity_form){number->fraction_digits > 0 ||
					      digits + number->shift * 3 / 10 >
						      SHORT_BINARY_DIGITS};
	return (struct quantity_form){digits > SHORT_DECIMAL_DIGITS || number->exponent < 0,
				      number->exponent - NANO_EXPONENT};
}

static bool parse(const char *text, quantity_t *quantity, struct scaled *number)
{
	bool negative = *text == '-';
	*number = (struct scaled){.exponent = NANO_EXPONENT};
	const char *suffix = read_digits(text + (negative || *text == '+'), number);
	quantity_t value;
	if (!suffix || !read_suffix(suffix, number) ||
	    __builtin_mul_overflow(number->digits, (quantity_t)1 << number->shift, &value))
		return false;

	int exponent = number->exponent;
	for (; exponent < 0; exponent++)
		value = value / 10 + (value % 10 != 0);
	for (; exponent > 0 && value <= QUANTITY_LIMIT; exponent--)
		value *= 10;
	/* Kubernetes caps what is written with a binary suffix. */
	if (number->shift > 0)
		value = MIN(value, (quantity_t)INT64_MAX * QUANTITY_ONE);
	*quantity = negative ? -value : value;
	return value <= QUANTITY_LIMIT;
}

bool quantity_parse(const char *text, quantity_t *quantity)
{
	struct scaled number;
	return parse(text, quantity, &number) && number.has_digits;
}

bool quantity_parse_form(const char *text, quantity_t *quantity, struct quantity_form *form)
{
	struct scaled number;
	if (!*text || !parse(text, quantity, &number))
		return false;
	*form = form_of(&number);
	return number.has_digits || !form->is_long;
}

char *quantity_format(quantity_t quantity, bool binary)
{
	static const char *const decimal_units[] = {"n", "u", "m", "",  "k", "M",
						    "G", "T", "P", "E", NULL};
	static const char *const binary_units[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", NULL};
	if (quantity == 0)
		return g_strdup("0");

	binary = binary && quantity % ((quantity_t)1024 * QUANTITY_ONE) == 0;
	const char *const *unit = binary ? binary_units : decimal_units;
	int base = binary ? 1024 : 1000;
	quantity_t count = ABS(quantity) / (binary ? QUANTITY_ONE : 1);
	for (; unit[1] && count % base == 0; unit++)
		count /= base;

	GString *text = g_string_new(*unit);
	for (; count > 0; count /= 10)
		g_string_prepend_c(text, (char)('0' + count % 10));
	return g_string_free(g_string_prepend(text, quantity < 0 ? "-" : ""), false);
}
