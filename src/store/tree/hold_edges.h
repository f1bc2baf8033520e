/* hold_edges.h - how holds are stored, and how removals and renames respect them.
 *
 * All that concerns a name lies under one prefix, EB_AREA_HOLD directory/name/, so that one lookup
 * says whether it is needed and one compare keeps the answer true:
 *
 *   by/HOLDER    for/SECRET     the two ends of a hold
 *   went/NEW     came/OLD       the two ends of a rename whose holds have not followed yet
 *   pending                     the file goes when nothing holds it
 *
 * H1  The two ends of a hold edge are written and deleted in one transaction.
 * H2  A hold is added only while both entries are as they were read, and an entry is removed only
 *     if its prefix has gained no key since it was found free. So one of the two wins.
 * H3  Whatever adds a hold reads and rewrites EB_AREA_NEW_HOLD, so two that each pass the check for
 *     a cycle cannot make one together.
 * H4  A removal or rename changes only its own name's edges, however many holds there are. The rest
 *     is reconciled in small steps that anyone may repeat, and until then a secret stays held.
 */
#pragma once
#include "store/txn/name_state.h"

/* When and by whom a hold was added, or a deletion asked for. */
struct eb_attribution {
	int64_t time_ns;
	char author[128];
};

/* Each kind is next to its opposite. */
enum eb_edge_kind {
	EB_EDGE_BY,
	EB_EDGE_FOR,
	EB_EDGE_WENT,
	EB_EDGE_CAME,
	EB_EDGE_PENDING,
};

struct eb_hold_edge {
	enum eb_edge_kind kind;
	struct eb_name name;
	struct eb_name other; /* all zeros for EB_EDGE_PENDING */
	struct eb_attribution made;
	bool purge;
	bool for_good;
	uint64_t generation_id; /* that a pending deletion is meant for; 0 in stored format 1 */
	int64_t revision;
};

struct eb_hold_edges {
	struct eb_hold_edge *items;
	size_t count;
};

/* Made now, by this user. */
struct eb_hold_edge eb_edge_new(enum eb_edge_kind kind, const struct eb_name *name,
				const struct eb_name *other);

/* False for a key that is no hold edge's. A hold counts whatever its value, but a deletion is
 * pending only if its value is sound. */
bool eb_edge_open(const struct eb_meta *meta, const struct eb_kv *kv, struct eb_hold_edge *edge);

/* For a check of the namespace at `revision`: *fault says what is wrong with a key of EB_AREA_HOLD,
 * or is NULL. */
int eb_edge_check(const struct eb_ctx *ctx, const struct eb_meta *meta, const struct eb_kv *kv,
		  int64_t revision, const char **fault, struct eb_error *err);

/* Adds the compare that the name gains no hold edge before the mutation lands. */
int eb_plan_edges(struct eb_mutation *mutation, const struct eb_name *name,
		  struct eb_hold_edges *edges, struct eb_error *err);

/* The same for a state, which needs no read if it has no hold edges. */
int eb_plan_edges_of(struct eb_mutation *mutation, const struct eb_name_state *state,
		     struct eb_hold_edges *edges, struct eb_error *err);
void eb_keep_unheld(struct eb_mutation *mutation, const struct eb_name_state *state);
void eb_edges_clear(struct eb_hold_edges *edges);

/* The first of a kind that leads to `other`, or anywhere if that is NULL. */
const struct eb_hold_edge *eb_edges_find(const struct eb_hold_edges *edges, enum eb_edge_kind kind,
					 const struct eb_name *other);

/* The pending deletion among a state's hold edges, unless the file has been saved since. A save
 * ends the mark on its own name, but not one that is yet to follow from an earlier name. */
const struct eb_hold_edge *eb_edges_pending(const struct eb_hold_edges *edges,
					    const struct eb_name_state *state);

/* For a save: ends the name's pending deletion, if it has one. */
void eb_plan_end_pending(struct eb_mutation *mutation, const struct eb_name_state *state);

/* The rename that left this state empty, or NULL. Any other has been overtaken. */
const struct eb_hold_edge *eb_edges_departure(const struct eb_hold_edges *edges,
					      const struct eb_name_state *state);

/* Writing and cutting act on both ends. Cutting and keeping compare the hold edge's revision. */
void eb_edge_write(struct eb_mutation *mutation, const struct eb_hold_edge *edge);
void eb_edge_cut(struct eb_mutation *mutation, const struct eb_hold_edge *edge);
void eb_edge_keep(struct eb_mutation *mutation, const struct eb_hold_edge *edge);

/* The holds among a name's hold edges, and those that are yet to follow its file from an earlier
 * name. */
int eb_plan_holders(struct eb_mutation *mutation, const struct eb_hold_edges *edges,
		    struct eb_hold_edges *holders, struct eb_error *err);

/* EB_E_HELD, with the holders' paths and then `remedy`; NULL advises ending the holds. */
int eb_held_error(const struct eb_ctx *ctx, struct eb_meta *meta,
		  const struct eb_hold_edges *holders, const char *remedy, struct eb_error *err);
