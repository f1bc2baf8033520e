#include "cli/internal.h"

const char *const eb_cli_remedies[EB_REMEDY_COUNT] = {
	[EB_REMEDY_OTHER_ETCD] = "or use --local",
	[EB_REMEDY_MAKE_KEY] = "check --key-file, or make a key with 'etcdblob keygen'",
	[EB_REMEDY_FIND_NAMESPACE] =
		"'etcdblob ns ls' lists them, and a first put or mount makes one",
	[EB_REMEDY_CHANGE_NAMESPACE] = "change it with 'etcdblob ns set'",
	[EB_REMEDY_ENCRYPT_NAMESPACE] =
		"make one with 'etcdblob ns create --encrypt' and copy the files",
	[EB_REMEDY_REMOVE_NAMESPACE] = "'etcdblob ns rm' removes a namespace",
	[EB_REMEDY_FINISH_RESTORE] =
		"run 'etcdblob backup restore' again, or remove it with 'etcdblob ns rm'",
	[EB_REMEDY_FIND_GENERATION] = "'etcdblob history' lists those that are",
	[EB_REMEDY_FIND_TAG] = "'etcdblob tag ls' lists its tags",
	[EB_REMEDY_MOVE_TAG] = "choose another name, or move it with --force",
	[EB_REMEDY_EXACT_ROLLBACK] = "--exact restores the old serial too, and stores nothing",
	[EB_REMEDY_FORCE_SAVE] = "to mean it, remove the file first or use 'etcdblob put --force'",
	[EB_REMEDY_FORCE_BUNDLE] = "give another path, or replace all that is in it with --force",
	[EB_REMEDY_GET_BUNDLE] = "'etcdblob get -r' reads all of it",
	[EB_REMEDY_PURGE_BUNDLE] = "purge that with 'etcdblob rm -r --purge', and save it anew",
	[EB_REMEDY_FINISH_PUBLICATION] =
		"'etcdblob agent --once' finishes that, with a role that may write",
	[EB_REMEDY_FIND_LOCK] = "'etcdblob locks' lists the ids",
	[EB_REMEDY_BREAK_LOCK] = "wait, or break that lock with 'etcdblob unlock'",
	[EB_REMEDY_END_OLD_LOCKS] =
		"wait until 'etcdblob locks' lists none, or break them with 'etcdblob unlock'",
	[EB_REMEDY_FIND_HOLD] = "'etcdblob hold ls' lists what there is",
	[EB_REMEDY_END_HOLDS] = "remove the holders first, or see 'etcdblob hold rm'",
	[EB_REMEDY_KEEP_FILE] = "'etcdblob hold keep' takes the deletion back",
	[EB_REMEDY_RECONCILE_HOLDS] =
		"'etcdblob agent --once' brings the remaining holds up to date",
	[EB_REMEDY_VERIFY] = "run 'etcdblob verify'",
	[EB_REMEDY_FIND_SOUND_GENERATION] = "'etcdblob verify' names the last good generation",
	[EB_REMEDY_REPLACE_DAMAGED_FILE] =
		"'etcdblob verify' names the file; save it again, or use 'etcdblob rm --purge' on "
		"it or on its damaged --generation",
	[EB_REMEDY_FREE_NAMESPACE] = "free space with 'etcdblob rm --purge', or with 'etcdblob ns "
				     "set' lower --keep or raise --limit",
	[EB_REMEDY_FREE_CLUSTER] = "free space with 'etcdblob rm --purge' or a lower --keep, then "
				   "run 'etcdblob gc --compact', which compacts the whole cluster",
	[EB_REMEDY_PURGE] = "remove it with its history, by 'etcdblob rm -r --purge'",
	[EB_REMEDY_DEFRAGMENT] =
		"shrink it with 'etcdblob gc --compact --defrag', which acts on the whole cluster",
	[EB_REMEDY_DISARM] =
		"free space with 'etcdblob rm --purge', then run 'etcdblob gc --compact --defrag' "
		"to compact, defragment and disarm the whole cluster",
};
