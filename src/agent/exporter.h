/* exporter.h - /metrics and /healthz over HTTP. No request reaches etcd, so no client can load it.
 */
#pragma once
#include "agent/figures.h"

struct eb_exporter;

/* Listens on HOST:PORT, and serves from a thread of its own. Borrows the other two. */
int eb_exporter_start(const char *address, struct eb_figures *figures, struct eb_etcd *etcd,
		      struct eb_exporter **out, struct eb_error *err);

/* Accepts NULL. */
void eb_exporter_stop(struct eb_exporter *exporter);
