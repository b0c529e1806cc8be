/* Kubernetes quantities, such as "80Gi", "500m" and "1e3", held exactly. */
#pragma once

#include <stdbool.h>

#define QUANTITY_ONE 1000000000

/* In billionths, which is as fine as Kubernetes goes. */
__extension__ typedef __int128 quantity_t;

/* 10^24 either way: far past any real amount, and sums of them cannot overflow. */
#define QUANTITY_LIMIT ((quantity_t)1000000000000 * 1000000000000 * QUANTITY_ONE)

/* False for what is no quantity, or is past QUANTITY_LIMIT. A finer fraction rounds away from 0. */
bool quantity_parse(const char *text, quantity_t *quantity);

/* In the largest unit that leaves a whole number, with a suffix such as "Mi" if `binary` and one
 * fits. The caller frees it. */
char *quantity_format(quantity_t quantity, bool binary);

/* Kubernetes holds a quantity as a 64-bit integer times a power of ten, or if it cannot be sure of
 * that, as a long decimal. isInteger() tells of that form, not of the value: it is false for
 * "1000m" and for "1.5Gi". */
struct quantity_form {
	bool is_long;
	int power;
};

/* Like quantity_parse, but it also takes what Kubernetes takes with no digits, such as "Mi". */
bool quantity_parse_form(const char *text, quantity_t *quantity, struct quantity_form *form);
