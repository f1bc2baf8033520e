#include "store/read/io.h"

/* Workers also wait for etcd, so there are a few more of them than cores. */
#define WAITING_WORKERS 3
#define WORKERS_MAX 12
#define FETCHERS_MAX 4

struct eb_io *eb_io_new(struct eb_meta *meta)
{
	struct eb_io *io = EB_NEW(struct eb_io);

	io->meta = meta;
	io->ns = meta->ns;
	io->workers = EB_MIN(eb_cpu_count() + WAITING_WORKERS, WORKERS_MAX);
	io->pool = eb_pool_new(io->workers);
	io->fetchers = eb_pool_new(FETCHERS_MAX);
	io->cache = eb_cache_new(io->ns->config.cache_bytes / 2);
	io->stored = eb_cache_new(io->ns->config.cache_bytes);
	if (!io->ns->config.short_lived)
		io->ids = eb_cache_new(io->ns->config.cache_bytes / 16);
	return io;
}

void eb_io_free(struct eb_io *io)
{
	io->closing = true;
	eb_pool_free(io->pool);
	eb_pool_free(io->fetchers);
	eb_cache_free(io->cache);
	eb_cache_free(io->stored);
	if (io->ids)
		eb_cache_free(io->ids);
	free(io);
}
