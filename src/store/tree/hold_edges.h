/* hold_edges.h - how holds are stored, and how removals and renames respect them.
 *
 * All that concerns a name lies under one prefix, EB_AREA_TIE directory/name/, so that one lookup
 * says whether it is needed and one compare keeps the answer true:
 *
 *   by/HOLDER    for/SECRET     the two ends of a hold
 *   went/NEW     came/OLD       the two ends of a rename whose holds have not followed yet
 *   pending                     the file goes when nothing holds it
 *
 * H1  The two ends of a tie are written and deleted in one transaction.
 * H2  A hold is added only while both entries are as they were read, and an entry is removed only
 *     if its prefix has gained no key since it was found free. So one of the two wins.
 * H3  Whatever adds a hold reads and rewrites EB_AREA_HOLDING, so two that each pass the check for
 *     a cycle cannot make one together.
 * H4  A removal or rename changes only its own name's ties, however many holds there are. Settling
 *     does the rest in small steps that anyone may repeat, and until then a secret stays held.
 */
#pragma once
#include "store/txn/name_state.h"

/* When and by whom a hold was added, or a deletion asked for. */
struct eb_signature {
	int64_t time_ns;
	char author[128];
};

/* Each kind is next to its opposite. */
enum eb_tie_kind {
	EB_TIE_BY,
	EB_TIE_FOR,
	EB_TIE_WENT,
	EB_TIE_CAME,
	EB_TIE_PENDING,
};

struct eb_tie {
	enum eb_tie_kind kind;
	struct eb_name name;
	struct eb_name other; /* all zeros for EB_TIE_PENDING */
	struct eb_signature made;
	bool purge;
	bool for_good;
	int64_t revision;
};

struct eb_ties {
	struct eb_tie *items;
	size_t count;
};

/* Made now, by this user. */
struct eb_tie eb_tie_new(enum eb_tie_kind kind, const struct eb_name *name,
			 const struct eb_name *other);

/* False for a key that is no tie's. A hold counts whatever its value, but a deletion is pending
 * only if its value is sound. */
bool eb_tie_open(const struct eb_meta *meta, const struct eb_kv *kv, struct eb_tie *tie);

/* For a check of the namespace at `revision`: *fault says what is wrong with a key of EB_AREA_TIE,
 * or is NULL. */
int eb_tie_check(const struct eb_ctx *ctx, const struct eb_meta *meta, const struct eb_kv *kv,
		 int64_t revision, const char **fault, struct eb_error *err);

/* Adds the compare that the name gains no tie before the plan lands. */
int eb_plan_ties(struct eb_mutation *plan, const struct eb_name *name, struct eb_ties *ties,
		 struct eb_error *err);

/* The same for a slot, which needs no read if it has no ties. */
int eb_slot_ties(struct eb_mutation *plan, const struct eb_slot *slot, struct eb_ties *ties,
		 struct eb_error *err);
void eb_slot_keep_untied(struct eb_mutation *plan, const struct eb_slot *slot);
void eb_ties_clear(struct eb_ties *ties);

/* The first of a kind that leads to `other`, or anywhere if that is NULL. */
const struct eb_tie *eb_ties_find(const struct eb_ties *ties, enum eb_tie_kind kind,
				  const struct eb_name *other);

/* The rename that left this slot empty, or NULL. Any other has been overtaken. */
const struct eb_tie *eb_ties_departure(const struct eb_ties *ties, const struct eb_slot *slot);

/* Writing and cutting act on both ends. Cutting and keeping compare the tie's revision. */
void eb_tie_write(struct eb_mutation *plan, const struct eb_tie *tie);
void eb_tie_cut(struct eb_mutation *plan, const struct eb_tie *tie);
void eb_tie_keep(struct eb_mutation *plan, const struct eb_tie *tie);

/* The holds among a name's ties, and those that are yet to follow its file from an earlier name. */
int eb_plan_holders(struct eb_mutation *plan, const struct eb_ties *ties, struct eb_ties *holders,
		    struct eb_error *err);

/* EB_E_HELD, with the holders' paths and then `remedy`; NULL advises ending the holds. */
int eb_held_error(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_ties *holders,
		  const char *remedy, struct eb_error *err);
