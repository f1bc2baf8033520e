#include "cluster/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_plan plan = { .secured = true };

	if (eb_plan_parse(&plan, eb_span_of(data, size), NULL) < 0)
		return 0;
	if (plan.member_count < 1 || eb_plan_peer_port(&plan, plan.member_count - 1) == 0)
		abort();
	return 0;
}
