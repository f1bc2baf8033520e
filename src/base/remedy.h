/* remedy.h - what to do about a failure, where that depends on the front end. The core picks the
 * remedy, and the program or the library words it in its own commands or functions. */
#pragma once

enum eb_remedy {
	EB_REMEDY_NONE,
	EB_REMEDY_OTHER_ETCD,
	EB_REMEDY_MAKE_KEY,
	EB_REMEDY_FIND_NAMESPACE,
	EB_REMEDY_CHANGE_NAMESPACE,
	EB_REMEDY_ENCRYPT_NAMESPACE,
	EB_REMEDY_REMOVE_NAMESPACE,
	EB_REMEDY_FINISH_RESTORE,
	EB_REMEDY_FIND_GENERATION,
	EB_REMEDY_FIND_TAG,
	EB_REMEDY_MOVE_TAG,
	EB_REMEDY_EXACT_ROLLBACK,
	EB_REMEDY_FORCE_SAVE,
	EB_REMEDY_FIND_LOCK,
	EB_REMEDY_BREAK_LOCK,
	EB_REMEDY_END_OLD_LOCKS,
	EB_REMEDY_FIND_HOLD,
	EB_REMEDY_END_HOLDS,
	EB_REMEDY_KEEP_FILE,
	EB_REMEDY_RECONCILE_HOLDS,
	EB_REMEDY_VERIFY,
	EB_REMEDY_FIND_SOUND_GENERATION,
	EB_REMEDY_REPLACE_DAMAGED_FILE,
	EB_REMEDY_FREE_NAMESPACE,
	EB_REMEDY_FREE_CLUSTER,
	EB_REMEDY_PURGE,
	EB_REMEDY_DEFRAGMENT,
	EB_REMEDY_DISARM,
	EB_REMEDY_COUNT,
};

/* Sets the process's wording, which the log uses too. Call it before any thread starts. A remedy
 * with no text is left out of messages. */
void eb_remedies_use(const char *const texts[EB_REMEDY_COUNT]);
