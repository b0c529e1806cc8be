/* Three layers. The outer one picks an option for each need. The middle one finds a bipartite
 * matching, which is the whole answer unless there are constraints, counters or devices that
 * several needs can have, and otherwise rules out most hopeless cases. The inner one backtracks,
 * and looks ahead before it descends. */
#include "device/allocate/allocator.h"

#include "base/each.h"

/* Reading an attribute costs about this many plain steps. */
#define ATTRIBUTE_STEPS 2
/* A step passes this many of the devices that a need has. */
#define DEVICES_PER_STEP 16

struct search {
	const GPtrArray *needs;
	guint decided; /* the needs that have an option; the rest are ignored */
	bool all_free;
	int64_t steps_left;
	int64_t round;
};

#define DECIDED_FOR_EACH(item, search)                                                             \
	for (struct need **item##_at = (struct need **)(search)->needs->pdata, *item;              \
	     item##_at < (struct need **)(search)->needs->pdata + (search)->decided &&             \
	     (item = *item##_at);                                                                  \
	     item##_at++)

static bool step(struct search *search)
{
	return --search->steps_left >= 0;
}

static bool is_exclusive(const struct option *option, const struct candidate *device)
{
	return !option->admin && !device->shareable;
}

static bool has(struct search *search, const struct need *need, const struct candidate *device)
{
	search->steps_left -= need->devices->len / DEVICES_PER_STEP;
	return g_ptr_array_find(need->devices, device, NULL);
}

static void assign(struct need *need, struct candidate *device)
{
	if (is_exclusive(need->chosen, device)) {
		if (device->owner)
			g_ptr_array_remove(device->owner->devices, device);
		device->owner = need;
	}
	g_ptr_array_add(need->devices, device);
}

/* Finds the need one more device, if necessary by making another need take a different one. */
static bool augment(struct search *search, struct need *need)
{
	const struct option *option = need->chosen;
	need->visited = search->round;
	ARRAY_FOR_EACH(struct candidate, device, option->candidates) {
		if (!step(search))
			return false;
		if (is_exclusive(option, device) ? !device->owner : !has(search, need, device)) {
			assign(need, device);
			return true;
		}
	}
	ARRAY_FOR_EACH(struct candidate, device, option->candidates) {
		struct need *rival = is_exclusive(option, device) ? device->owner : NULL;
		if (rival && rival->visited != search->round && augment(search, rival)) {
			assign(need, device);
			return true;
		}
	}
	return false;
}

static bool match(struct search *search)
{
	DECIDED_FOR_EACH(need, search)
	{
		while (need->devices->len < need->chosen->count) {
			search->round++;
			if (!augment(search, need))
				return false;
		}
	}
	return true;
}

static void forget_owners(struct search *search, bool keep_answer)
{
	DECIDED_FOR_EACH(need, search)
	{
		ARRAY_FOR_EACH(struct candidate, device, need->devices)
			device->owner = NULL;
		if (!keep_answer)
			g_ptr_array_set_size(need->devices, 0);
		need->visited = 0;
	}
}

static char **values_of(const struct candidate *device, const char *attribute)
{
	return device->attributes ? g_hash_table_lookup(device->attributes, attribute) : NULL;
}

static guint count_of(const struct constraint *constraint, const char *value)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(constraint->counts, value));
}

static bool admits(struct search *search, const struct constraint *constraint,
		   const struct candidate *device)
{
	char **values = values_of(device, constraint->attribute);
	search->steps_left -= ATTRIBUTE_STEPS;
	if (!values || constraint->devices == 0)
		return values;
	STRV_FOR_EACH(value, values) {
		guint count = count_of(constraint, value);
		search->steps_left--;
		if (constraint->distinct ? count > 0 : count == constraint->devices)
			return !constraint->distinct;
	}
	return constraint->distinct;
}

static bool has_room(const struct search *search, const GPtrArray *draws)
{
	ARRAY_FOR_EACH(struct draw, draw, draws) {
		const struct counter *counter = draw->counter;
		quantity_t used = search->all_free ? 0 : counter->used + counter->held;
		if (used + counter->drawn + draw->amount > counter->capacity)
			return false;
	}
	return true;
}

/* A device draws on its counters once, however many have a share of it. */
static const GPtrArray *counter_draws(const struct search *search, const struct candidate *device)
{
	bool drawn = device->users > 0 || (device->drawing && !search->all_free);
	return drawn ? NULL : device->draws;
}

static const GPtrArray *capacity_draws(const struct option *option, const struct candidate *device)
{
	return device->shareable ? g_hash_table_lookup(option->shares, device) : NULL;
}

static bool is_in_claim(struct search *search, const void *claim, const struct candidate *device)
{
	DECIDED_FOR_EACH(need, search)
	{
		if (need->admin_claim == claim && has(search, need, device))
			return true;
	}
	return false;
}

static bool fits(struct search *search, const struct need *need, const struct candidate *device)
{
	const struct option *option = need->chosen;
	if (!step(search) || (is_exclusive(option, device) && device->owner))
		return false;
	if (need->admin_claim && !device->shareable &&
	    is_in_claim(search, need->admin_claim, device))
		return false;
	ARRAY_FOR_EACH(struct constraint, constraint, option->constraints)
		if (!admits(search, constraint, device))
			return false;
	return option->admin || (has_room(search, counter_draws(search, device)) &&
				 has_room(search, capacity_draws(option, device)));
}

static void count_values(struct constraint *constraint, const struct candidate *device, int change)
{
	if (!constraint->counts)
		constraint->counts = g_hash_table_new(g_str_hash, g_str_equal);
	STRV_FOR_EACH(value, values_of(device, constraint->attribute))
		g_hash_table_insert(constraint->counts, (void *)value,
				    GUINT_TO_POINTER(count_of(constraint, value) + (guint)change));
	constraint->devices += (guint)change;
	if (constraint->devices == 0)
		g_clear_pointer(&constraint->counts, g_hash_table_unref);
}

/* With 1, or with -1 to undo that. */
static void charge(const struct search *search, const struct option *option,
		   struct candidate *device, int change)
{
	ARRAY_FOR_EACH(struct constraint, constraint, option->constraints)
		count_values(constraint, device, change);
	if (option->admin)
		return;

	device->users -= change < 0;
	ARRAY_FOR_EACH(struct draw, draw, counter_draws(search, device))
		draw->counter->drawn += change * draw->amount;
	device->users += change > 0;
	const GPtrArray *share = capacity_draws(option, device);
	ARRAY_FOR_EACH(struct draw, draw, share)
		draw->counter->drawn += change * draw->amount;
}

/* Do enough candidates from `first` on still fit, each by itself? Under a constraint that they
 * differ, only those with different first values count. */
static bool has_enough(struct search *search, const struct need *need, guint first)
{
	const struct option *option = need->chosen;
	const char *distinct = NULL;
	ARRAY_FOR_EACH(struct constraint, constraint, option->constraints)
		if (constraint->distinct)
			distinct = constraint->attribute;

	g_autoptr(GHashTable) seen = distinct ? g_hash_table_new(g_str_hash, g_str_equal) : NULL;
	guint missing = option->count - need->devices->len;
	for (guint i = first; missing > 0 && i < option->candidates->len; i++) {
		const struct candidate *device = option->candidates->pdata[i];
		if (fits(search, need, device) &&
		    (!seen || g_hash_table_add(seen, values_of(device, distinct)[0])))
			missing--;
	}
	return missing == 0;
}

/* Completes need `at` from its candidate `first` on, and then the later needs. */
static bool backtrack(struct search *search, guint at, guint first)
{
	if (at == search->decided)
		return true;
	struct need *need = search->needs->pdata[at];
	const struct option *option = need->chosen;
	if (need->devices->len == option->count)
		return backtrack(search, at + 1, 0);
	for (guint later = at; later < search->decided; later++)
		if (!has_enough(search, search->needs->pdata[later], later == at ? first : 0))
			return false;

	for (guint i = first; i < option->candidates->len && search->steps_left > 0; i++) {
		struct candidate *device = option->candidates->pdata[i];
		if (!fits(search, need, device))
			continue;
		assign(need, device);
		charge(search, option, device, 1);
		bool found = backtrack(search, at, i + 1);
		charge(search, option, device, -1);
		if (found)
			return true;
		if (device->owner == need)
			device->owner = NULL;
		g_ptr_array_remove_index(need->devices, need->devices->len - 1);
	}
	return false;
}

static bool is_more_than_a_matching(const struct search *search)
{
	DECIDED_FOR_EACH(need, search)
	{
		if (array_item_or_null(need->chosen->constraints, 0))
			return true;
		ARRAY_FOR_EACH(struct candidate, device, need->devices)
			if (device->draws || !is_exclusive(need->chosen, device))
				return true;
	}
	return false;
}

/* Can the first `decided` needs be met with the options chosen for them? */
static bool solve_decided(struct search *search, guint decided)
{
	search->decided = decided;
	bool found = match(search);
	if (found && is_more_than_a_matching(search)) {
		forget_owners(search, false);
		found = backtrack(search, 0, 0);
	}
	forget_owners(search, found && decided == search->needs->len);
	return found;
}

static bool choose_options(struct search *search, guint at)
{
	if (at == search->needs->len)
		return solve_decided(search, at);

	struct need *need = search->needs->pdata[at];
	/* Where there is a choice, try it before multiplying it by the choices that follow. */
	bool try_first = need->options->len > 1 && at + 1 < search->needs->len;
	ARRAY_FOR_EACH(struct option, option, need->options) {
		need->chosen = option;
		if (!step(search))
			return false;
		if (option->candidates->len >= option->count &&
		    (!try_first || solve_decided(search, at + 1)) && choose_options(search, at + 1))
			return true;
	}
	return false;
}

static bool has_a_chance(const struct need *need)
{
	ARRAY_FOR_EACH(struct option, option, need->options)
		if (option->candidates->len >= option->count)
			return true;
	return false;
}

enum verdict allocator_solve(const GPtrArray *needs, bool all_free)
{
	for (guint i = 0; i < needs->len; i++)
		if (!has_a_chance(needs->pdata[i]))
			return VERDICT_IMPOSSIBLE;

	struct search search = {needs, .all_free = all_free, .steps_left = ALLOCATOR_MAX_STEPS};
	if (choose_options(&search, 0))
		return VERDICT_FOUND;
	return search.steps_left > 0 ? VERDICT_IMPOSSIBLE : VERDICT_GAVE_UP;
}
