#include "store/space/space.h"

struct eb_space *eb_space_new(struct eb_namespace *ns)
{
	struct eb_space *space = EB_NEW(struct eb_space);

	space->ns = ns;
	pthread_mutex_init(&space->mutex, NULL);
	pthread_cond_init(&space->looked, NULL);
	return space;
}

void eb_space_free(struct eb_space *space)
{
	if (!space)
		return;
	eb_reply_free(space->schedule);
	pthread_cond_destroy(&space->looked);
	pthread_mutex_destroy(&space->mutex);
	free(space);
}

void eb_space_invalidate(struct eb_space *space)
{
	EB_LOCK_SCOPE(&space->mutex);

	space->allowance.until_ms = 0;
	space->ahead.began_ms = 0;
	space->capacity_until_ms = 0;
}

void eb_space_add_garbage(struct eb_space *space, uint64_t bytes)
{
	space->garbage += bytes;
}
