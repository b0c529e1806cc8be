/* In this order:
 *
 *	1. A claim and a PersistentVolume among the objects are paired if one names the other.
 *	2. Each other claim gets the smallest of those PersistentVolumes that fits.
 *	3. Each PersistentVolume is looked for in the catalog, where it may have a claim's name.
 *	4. Each claim that is left keeps the volume that has its name, or else takes a stored
 *	   PersistentVolume, or else stands for a new volume.
 *
 * Nothing is reserved. If the catalog changes before the decisions are carried out, the bind or
 * the registration is refused. */
#include "volume/pv/plan.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "volume/pv/pool.h"

#define SCHEMA_TYPE struct pv_object
const struct schema pv_object_schema = SCHEMA({
	FIELD_STRING("namespace", namespace, .required = true),
	FIELD_STRING("name", name, .required = true),
	FIELD_SIZE("size", size_bytes),
	FIELD_STRING("plugin", plugin),
	FIELD_STRING("handle", handle),
	FIELD_BOOL("block", block),
	FIELD_POINTER("persistentVolume", persistent_volume, &persistent_volume_schema),
	FIELD_POINTER("claim", claim, &pv_claim_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct pv_decision
const struct schema pv_decision_schema = SCHEMA({
	FIELD_STRING("key", key, .required = true),
	FIELD_STRING("formerKey", former_key),
	FIELD_BOOL("paired", paired),
	FIELD_BOOL("bound", bound),
	FIELD_BOOL("satisfied", satisfied),
	FIELD_BOOL("goesWithVolume", goes_with_volume),
	FIELD_STRING("state", state),
	FIELD_INT("expandFromBytes", expand_from_bytes),
	FIELD_STRING("refusal", refusal),
	FIELD_STRING("field", field),
	FIELD_END,
});
#undef SCHEMA_TYPE

/* The PersistentVolumes among the objects, or those of the catalog. */
struct offers {
	GPtrArray *all;
	GHashTable *by_name; /* a free one, if several have the name */
	GHashTable *by_key;  /* of the objects, only those that have a claimRef */
	struct pv_pool *pool;
};

struct plan {
	const GPtrArray *objects;
	GPtrArray *decisions;
	struct offers given;
	struct offers stored;
	GHashTable *volumes;    /* by key */
	GHashTable *identities; /* from identity_of to a stored offer */
};

static void offer_free(void *data)
{
	struct pv_offer *offer = data;
	g_free(offer->key);
	g_free(offer);
}

static void decision_free(void *decision)
{
	schema_free(&pv_decision_schema, decision);
}

static struct offers offers_new(void)
{
	return (struct offers){g_ptr_array_new_with_free_func(offer_free),
			       g_hash_table_new(g_str_hash, g_str_equal),
			       g_hash_table_new(g_str_hash, g_str_equal)};
}

static void offers_clear(struct offers *offers)
{
	pv_pool_free(offers->pool);
	g_hash_table_unref(offers->by_key);
	g_hash_table_unref(offers->by_name);
	g_ptr_array_unref(offers->all);
}

/* Takes the key. */
static struct pv_offer *offers_add(struct offers *offers, struct pv_offer draft, bool by_key)
{
	struct pv_offer *offer = g_memdup2(&draft, sizeof(draft));
	offer->taken = offer->side->bound;
	g_ptr_array_add(offers->all, offer);
	char *name = offer->side->name ?: "";
	const struct pv_offer *other = g_hash_table_lookup(offers->by_name, name);
	if (!other || other->taken)
		g_hash_table_insert(offers->by_name, name, offer);
	if (by_key && !g_hash_table_contains(offers->by_key, offer->key))
		g_hash_table_insert(offers->by_key, offer->key, offer);
	return offer;
}

/* Neither a plugin's name nor a PersistentVolume's has a slash. */
static char *identity_of(const struct persistent_volume *side, const char *plugin,
			 const char *handle)
{
	return g_strjoin("/", side->name ?: "", plugin ?: "", handle, NULL);
}

static void take_stock(struct plan *plan, const GPtrArray *volumes)
{
	ARRAY_FOR_EACH_AT(struct pv_object, object, i, plan->objects) {
		struct pv_decision *decision = g_new0(struct pv_decision, 1);
		decision->key = name_join(object->namespace, object->name);
		g_ptr_array_add(plan->decisions, decision);
		const struct persistent_volume *side = object->persistent_volume;
		if (side)
			offers_add(&plan->given,
				   (struct pv_offer){side, object->size_bytes, object->block,
						     .key = g_strdup(decision->key), .index = i},
				   side->bound);
	}
	ARRAY_FOR_EACH_AT(struct volume, volume, i, volumes) {
		char *key = name_join(volume->namespace, volume->name);
		g_hash_table_insert(plan->volumes, key, volume);
		const struct persistent_volume *side = volume->spec.persistent_volume;
		if (!volume->registered || !side)
			continue;
		struct pv_offer offer = {side, volume->capacity_bytes, volume->spec.block,
					 .key = g_strdup(key), .index = i};
		struct pv_offer *added = offers_add(&plan->stored, offer, true);
		const char *plugins[] = {volume->spec.plugin, volume->driver, NULL};
		STRV_FOR_EACH(plugin, plugins)
			g_hash_table_insert(plan->identities,
					    identity_of(side, plugin, volume->handle), added);
	}
	plan->given.pool = pv_pool_new(plan->given.all);
	plan->stored.pool = pv_pool_new(plan->stored.all);
}

static const char *wanted_name(const struct pv_claim *claim)
{
	return text_is_empty(claim->volume_name) ? NULL : claim->volume_name;
}

static bool check_fit(struct pv_decision *decision, const struct pv_claim *claim,
		      const struct pv_offer *offer, bool is_anothers)
{
	const char *reason = is_anothers ? "belongs to another claim"
					 : pv_claim_misfit(claim, offer->size_bytes, offer->block,
							   offer->side->access_modes);
	if (reason)
		decision->refusal =
			g_strdup_printf("PersistentVolume %s %s", offer->side->name ?: "", reason);
	return !reason;
}

static void pair(struct plan *plan, struct pv_offer *offer, struct pv_decision *of_claim)
{
	struct pv_decision *of_volume = plan->decisions->pdata[offer->index];
	offer->taken = of_volume->paired = of_claim->paired = of_claim->bound = true;
	text_set(&of_volume->key, of_claim->key);
}

static void pair_objects(struct plan *plan)
{
	ARRAY_FOR_EACH_AT(struct pv_object, object, i, plan->objects) {
		if (!object->claim)
			continue;
		struct pv_decision *decision = plan->decisions->pdata[i];
		const char *wanted = wanted_name(object->claim);
		struct pv_offer *offer =
			wanted ? g_hash_table_lookup(plan->given.by_name, wanted)
			       : g_hash_table_lookup(plan->given.by_key, decision->key);
		if (!offer)
			continue;
		bool names_claim = offer->side->bound && g_str_equal(offer->key, decision->key);
		decision->paired = true;
		if (check_fit(decision, object->claim, offer, offer->taken && !names_claim))
			pair(plan, offer, decision);
	}
	ARRAY_FOR_EACH_AT(struct pv_object, object, i, plan->objects) {
		struct pv_decision *decision = plan->decisions->pdata[i];
		if (!object->claim || decision->paired || wanted_name(object->claim))
			continue;
		struct pv_offer *offer = pv_pool_best(plan->given.pool, object->claim);
		if (offer)
			pair(plan, offer, decision);
	}
}

/* Finds the name that a PersistentVolume has in the catalog by now. */
static void follow_volume(struct plan *plan, const struct pv_offer *given)
{
	const struct pv_object *object = plan->objects->pdata[given->index];
	struct pv_decision *decision = plan->decisions->pdata[given->index];
	g_autofree char *identity = identity_of(given->side, object->plugin, object->handle);
	struct pv_offer *stored = g_hash_table_lookup(plan->identities, identity);
	decision->bound = given->taken || (stored && stored->taken);
	if (stored && !given->taken) {
		text_set(&decision->key, stored->key);
	} else if (stored && !stored->taken) {
		decision->former_key = g_strdup(stored->key);
		stored->taken = true;
	}
}

static void take_stored(struct pv_decision *decision, const struct pv_claim *claim,
			struct pv_offer *offer)
{
	if (!check_fit(decision, claim, offer, offer->taken))
		return;
	decision->former_key = g_strdup(offer->key);
	offer->taken = decision->bound = decision->satisfied = true;
}

/* A volume that was registered by a command offers nothing to claims, so its own mode counts. */
static void check_plain_fit(struct pv_decision *decision, const struct pv_claim *claim,
			    const struct volume *volume)
{
	const char *mode = strv_length(claim->access_modes) > 0 ? claim->access_modes[0] : "";
	bool needs_many = g_str_has_suffix(mode, "Many") || g_str_has_prefix(mode, "multi-node");
	const char *reason =
		pv_claim_misfit(claim, volume->capacity_bytes, volume->spec.block, NULL);
	if (needs_many &&
	    !g_str_has_prefix(csi_access_mode_names[volume->spec.access_mode], "multi-node"))
		reason = "is for one node";
	if (wanted_name(claim))
		reason = "is no PersistentVolume";
	if (reason)
		decision->refusal = g_strconcat(
			"berth has a registered volume of this name, which ", reason, NULL);
}

/* For a claim that no PersistentVolume among the objects is paired with. */
static void settle_claim(struct plan *plan, const struct pv_claim *claim,
			 struct pv_decision *decision, const struct volume *volume)
{
	const char *wanted = wanted_name(claim);
	bool needs_existing = wanted || claim->existing_only;
	struct pv_offer *offer = g_hash_table_lookup(plan->stored.by_key, decision->key);
	decision->goes_with_volume = needs_existing || offer;
	decision->satisfied = volume && volume->registered;
	if (!volume) {
		offer = wanted ? g_hash_table_lookup(plan->stored.by_name, wanted)
			       : pv_pool_best(plan->stored.pool, claim);
		if (offer)
			take_stored(decision, claim, offer);
		else if (needs_existing)
			decision->refusal =
				g_strdup("it asks for an existing PersistentVolume, and none "
					 "that fits is in berth or in these files");
	} else if (!volume->registered) {
		if (needs_existing)
			decision->refusal =
				g_strdup("it asks for an existing PersistentVolume, but berth "
					 "has created a volume of this name");
	} else if (!offer) {
		check_plain_fit(decision, claim, volume);
	} else if (wanted && !text_equal(wanted, offer->side->name)) {
		decision->field = g_strdup("spec.volumeName");
		decision->refusal = g_strdup_printf("the volume %s is already PersistentVolume %s",
						    volume->name, offer->side->name ?: "");
	} else if (offer->taken) {
		decision->bound = check_fit(decision, claim, offer, false);
	} else {
		take_stored(decision, claim, offer);
	}
}

GPtrArray *pv_plan(const GPtrArray *objects, const GPtrArray *volumes)
{
	struct plan plan = {
		.objects = objects,
		.decisions = g_ptr_array_new_with_free_func(decision_free),
		.given = offers_new(),
		.stored = offers_new(),
		.volumes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.identities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	take_stock(&plan, volumes);
	pair_objects(&plan);
	ARRAY_FOR_EACH(struct pv_offer, given, plan.given.all)
		follow_volume(&plan, given);

	ARRAY_FOR_EACH_AT(struct pv_object, object, i, objects) {
		struct pv_decision *decision = plan.decisions->pdata[i];
		const struct volume *volume = g_hash_table_lookup(plan.volumes, decision->key);
		if (object->claim && decision->paired) {
			decision->goes_with_volume = decision->satisfied = true;
			continue;
		}
		if (object->claim)
			settle_claim(&plan, object->claim, decision, volume);
		if (!volume)
			continue;
		decision->state = g_strdup(volume_state_name(volume));
		int64_t size_bytes = object->claim ? object->claim->size_bytes : object->size_bytes;
		if (!object->persistent_volume && !decision->satisfied &&
		    volume->state == VOLUME_READY && size_bytes > volume->capacity_bytes)
			decision->expand_from_bytes = volume->capacity_bytes;
	}

	g_hash_table_unref(plan.identities);
	g_hash_table_unref(plan.volumes);
	offers_clear(&plan.stored);
	offers_clear(&plan.given);
	return plan.decisions;
}
