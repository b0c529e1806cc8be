/* Versions by the rules of Semantic Versioning 2.0.0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum semver_part {
	SEMVER_MAJOR,
	SEMVER_MINOR,
	SEMVER_PATCH,
	SEMVER_PARTS,
};

bool semver_is_valid(const char *text);

/* These take valid versions. Build metadata plays no part in the order. */
int64_t semver_number(const char *text, enum semver_part part);
int semver_compare(const char *a, const char *b);
