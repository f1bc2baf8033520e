#include "bench/gauge.h"

#include <math.h>
#include <time.h>

#include "etcd/maintenance.h"

struct reading {
	const struct eb_trial *trial;
	struct eb_cost totals;
};

/* The sum over the first `count` endpoints. */
static double metric(struct eb_etcd *etcd, size_t count, const char *name)
{
	double sum = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t value = 0;

		if (eb_etcd_metric(EB_BACKGROUND, etcd, i, name, &value, NULL) < 0)
			return NAN;
		sum += (double)value;
	}
	return sum;
}

/* These two make no gRPC call, which would count. */
static int read_traffic(void *argument, struct eb_error *err)
{
	struct reading *reading = argument;
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	int r = eb_etcd_open(&reading->trial->direct, &etcd, err);

	if (r < 0)
		return r;
	reading->totals.writes = metric(etcd, 1, "etcd_server_proposals_committed_total");
	if (reading->trial->link.tally)
		return 0;

	size_t all = eb_etcd_endpoint_count(etcd);

	reading->totals.etcd_bytes =
		metric(etcd, all, "etcd_network_client_grpc_received_bytes_total");
	reading->totals.received_bytes =
		metric(etcd, all, "etcd_network_client_grpc_sent_bytes_total");
	return 0;
}

static int read_leases(void *argument, struct eb_error *err)
{
	struct reading *reading = argument;
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	int r = eb_etcd_open(&reading->trial->direct, &etcd, err);

	if (r == 0)
		reading->totals.leases = metric(etcd, 1, "etcd_debugging_lease_granted_total") -
					 metric(etcd, 1, "etcd_debugging_lease_revoked_total");
	return r;
}

static struct eb_cost ask_etcd(const struct eb_trial *trial, eb_child_main *read)
{
	struct reading reading = { trial, eb_cost_unknown() };

	(void)eb_child_call(read, &reading, sizeof(reading), trial->round->options->ctx, NULL,
			    NULL);
	return reading.totals;
}

double eb_gauge_leases(const struct eb_trial *trial)
{
	return ask_etcd(trial, read_leases).leases;
}

/* Only growth is about etcd's own work. */
static double etcd_seconds(const struct eb_trial *trial)
{
	struct timespec used;
	clockid_t clock;

	if (trial->round->workload != EB_WORKLOAD_GROWTH ||
	    clock_getcpuclockid(eb_temp_cluster_pid(trial->scratch, 0), &clock) != 0 ||
	    clock_gettime(clock, &used) < 0)
		return NAN;
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static struct eb_cost totals_of(const struct eb_gauge *gauge)
{
	const struct eb_tally *tally = gauge->link->tally;
	bool uses_etcd = gauge->link == &gauge->trial->link;
	struct eb_cost totals =
		uses_etcd ? ask_etcd(gauge->trial, read_traffic) : eb_cost_unknown();

	if (tally) {
		totals.trips = (double)tally->depth;
		totals.calls = (double)tally->calls;
		totals.etcd_bytes = (double)tally->sent;
		totals.received_bytes = (double)tally->received;
	}
	return totals;
}

struct eb_gauge eb_gauge_start_on(const struct eb_trial *trial, const struct eb_link *link)
{
	struct eb_gauge gauge = { .trial = trial, .link = link };

	eb_link_settle(link, trial->round->options->ctx);
	gauge.before = totals_of(&gauge);
	gauge.before.etcd_seconds = etcd_seconds(trial);
	if (link->tally)
		link->tally->largest_reply = 0;
	return gauge;
}

struct eb_gauge eb_gauge_start(const struct eb_trial *trial)
{
	return eb_gauge_start_on(trial, &trial->link);
}

void eb_gauge_stop(const struct eb_gauge *gauge, struct eb_cost *cost)
{
	const struct eb_trial *trial = gauge->trial;
	const struct eb_tally *tally = gauge->link->tally;
	const struct eb_cost *before = &gauge->before;

	cost->trips = tally ? (double)tally->depth - before->trips : NAN;
	eb_link_settle(gauge->link, trial->round->options->ctx);
	cost->etcd_seconds = etcd_seconds(trial) - before->etcd_seconds;

	struct eb_cost after = totals_of(gauge);

	cost->calls = after.calls - before->calls;
	cost->writes = after.writes - before->writes;
	cost->etcd_bytes = after.etcd_bytes - before->etcd_bytes;
	cost->received_bytes = after.received_bytes - before->received_bytes;
	if (tally && trial->round->workload == EB_WORKLOAD_GROWTH)
		cost->largest_reply = (double)tally->largest_reply;
}

int eb_gauge_script(const struct eb_trial *trial, enum eb_step step, uint64_t size,
		    const char *script, struct eb_error *err)
{
	struct eb_gauge gauge = eb_gauge_start(trial);
	struct eb_cost cost;
	int r = eb_trial_script(trial, script, &cost, err);

	if (r < 0)
		return r;
	eb_gauge_stop(&gauge, &cost);
	if (trial->mount.file)
		cost.peak_memory = NAN; /* that of cp, not of a mount */
	eb_trial_record_at(trial, step, size, cost);
	return 0;
}
