#include "store/read/io.h"

/* Workers also wait for etcd, so there are a few more of them than cores. */
#define WAITING_WORKERS 3
#define WORKERS_MAX 12

struct eb_io *eb_io_new(struct eb_meta *meta)
{
	struct eb_io *io = EB_NEW(struct eb_io);

	io->meta = meta;
	io->ns = meta->ns;
	io->workers = EB_MIN(eb_cpu_count() + WAITING_WORKERS, WORKERS_MAX);
	io->pool = eb_pool_new(io->workers);
	io->cache = eb_cache_new(io->ns->config.cache_bytes);
	return io;
}

void eb_io_free(struct eb_io *io)
{
	io->closing = true;
	eb_pool_free(io->pool);
	eb_cache_free(io->cache);
	free(io);
}
