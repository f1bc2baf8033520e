/* Each resource's text depends only on the seed, its number and how often it was edited, so an
 * edit changes nothing else. An edit belongs to the resource that holds its offset in the
 * unedited state.
 */
#include "bench/generate.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/sequence.h"

enum {
	MODULE_RESOURCES = 24,
	MOST_DEPENDENCIES = 9,
	SHORTEST_VALUE = 8,
	VALUE_LENGTHS = 25,
};

#define PIECE_SIZE (256 * EB_KIB)

/* The independent random streams of one seed. */
enum stream {
	STREAM_FILE,
	STREAM_MODULE,
	STREAM_NAME,
	STREAM_BODY,
	STREAM_VALUE,
	STREAM_EDIT,
};

static const char *const words[] = {
	"api",	 "audit",   "auth",   "backup", "batch",  "billing", "cache",	 "catalog",
	"core",	 "events",  "export", "edge",	"ingest", "ledger",  "logs",	 "mail",
	"media", "metrics", "orders", "portal", "proxy",  "queue",   "registry", "reports",
	"risk",	 "search",  "shop",   "stream", "sync",	  "users",   "web",	 "worker",
};

/* A template is JSON with ' for ", no indentation, and these fields:
 *
 *   @1 to @9  that many random hexadecimal digits     @n  a random number below 256
 *   @i        the resource's id                       @r  the resource's name
 *   @m        its module's name                       @v  an id that its module shares
 *   @a        the account number                      @z  a zone letter
 *   @w        a random word                           @b  true or false
 *   @e        the value that edits change             @d  the list of dependencies
 */
static const struct resource_template {
	const char *type;
	const char *attributes;
} templates[] = {
	{
		"aws_instance",
		"'ami': 'ami-0@v',\n'arn': 'arn:aws:ec2:eu-west-1:@a:instance/i-0@i',\n"
		"'associate_public_ip_address': @b,\n'availability_zone': 'eu-west-1@z',\n"
		"'credit_specification': [\n{\n'cpu_credits': 'unlimited'\n}\n],\n"
		"'disable_api_termination': false,\n'ebs_optimized': @b,\n"
		"'iam_instance_profile': '@m-node',\n'id': 'i-0@i',\n"
		"'instance_state': 'running',\n'instance_type': 't3.large',\n"
		"'primary_network_interface_id': 'eni-0@8@8',\n'private_ip': '10.@n.@n.@n',\n"
		"'root_block_device': [\n{\n'delete_on_termination': true,\n"
		"'device_name': '/dev/xvda',\n'encrypted': true,\n'iops': 3000,\n"
		"'volume_id': 'vol-0@8@8',\n'volume_size': @n,\n'volume_type': 'gp3'\n}\n],\n"
		"'subnet_id': 'subnet-0@v',\n'user_data': '@8@8@8@8@8',\n",
	},
	{
		"aws_security_group",
		"'arn': 'arn:aws:ec2:eu-west-1:@a:security-group/sg-0@i',\n"
		"'description': 'Lets @w reach @w',\n'egress': [],\n'id': 'sg-0@i',\n"
		"'ingress': [\n{\n'cidr_blocks': [\n'10.@n.@n.0/24',\n'10.@n.@n.0/24'\n],\n"
		"'from_port': 443,\n'ipv6_cidr_blocks': [],\n'protocol': 'tcp',\n"
		"'security_groups': [\n'sg-0@8@8'\n],\n'self': @b,\n'to_port': 443\n}\n],\n"
		"'name': '@m-@r',\n'owner_id': '@a',\n'revoke_rules_on_delete': false,\n"
		"'timeouts': null,\n'vpc_id': 'vpc-0@v',\n",
	},
	{
		"aws_iam_role",
		"'arn': 'arn:aws:iam::@a:role/@m-@r',\n"
		"'assume_role_policy': "
		"'{\\'Statement\\':[{\\'Action\\':\\'sts:AssumeRole\\',\\'Effect\\':\\'Allow\\',\\'"
		"Principal\\':{\\'Service\\':\\'ec2.amazonaws.com\\'}}],\\'Version\\':\\'2012-10-"
		"17\\'}',\n"
		"'force_detach_policies': @b,\n'id': '@m-@r',\n'managed_policy_arns': [\n"
		"'arn:aws:iam::@a:policy/@w-@w'\n],\n'max_session_duration': 3600,\n"
		"'name': '@m-@r',\n'path': '/',\n'permissions_boundary': null,\n"
		"'unique_id': 'AROA@i',\n",
	},
	{
		"aws_subnet",
		"'arn': 'arn:aws:ec2:eu-west-1:@a:subnet/subnet-0@i',\n"
		"'assign_ipv6_address_on_creation': false,\n"
		"'availability_zone': 'eu-west-1@z',\n'cidr_block': '10.@n.@n.0/24',\n"
		"'enable_dns64': false,\n'id': 'subnet-0@i',\n'ipv6_cidr_block': '',\n"
		"'map_public_ip_on_launch': @b,\n'owner_id': '@a',\n"
		"'private_dns_hostname_type_on_launch': 'ip-name',\n'timeouts': null,\n"
		"'vpc_id': 'vpc-0@v',\n",
	},
	{
		"aws_s3_bucket",
		"'arn': 'arn:aws:s3:::@r-@i',\n'bucket': '@r-@i',\n"
		"'bucket_domain_name': '@r-@i.s3.amazonaws.com',\n'force_destroy': @b,\n"
		"'id': '@r-@i',\n'lifecycle_rule': [],\n'region': 'eu-west-1',\n"
		"'server_side_encryption_configuration': [\n{\n"
		"'kms_master_key_id': '@8-@4-@4-@4-@8@4',\n'sse_algorithm': 'aws:kms'\n}\n],\n"
		"'versioning': [\n{\n'enabled': @b,\n'mfa_delete': false\n}\n],\n",
	},
	{
		"aws_lb_target_group",
		"'arn': 'arn:aws:elasticloadbalancing:eu-west-1:@a:targetgroup/@r/@i',\n"
		"'arn_suffix': 'targetgroup/@r/@i',\n'deregistration_delay': '@n',\n"
		"'health_check': [\n{\n'enabled': true,\n'interval': 30,\n'matcher': '200',\n"
		"'path': '/@w/health',\n'timeout': 5\n}\n],\n"
		"'id': 'arn:aws:elasticloadbalancing:eu-west-1:@a:targetgroup/@r/@i',\n"
		"'name': '@r',\n'port': 8@n,\n'protocol': 'HTTP',\n'target_type': 'ip',\n"
		"'vpc_id': 'vpc-0@v',\n",
	},
};

/* What follows the attributes of every resource. */
static const char resource_tail[] =
	"'tags': {\n'Checksum': '@8@8@8@8@8@8@8@8',\n'Commit': '@8@8@8@8@8',\n"
	"'Request': '@8-@4-@4-@4-@8@4',\n"
	"'Component': '@w',\n'Name': '@m-@r',\n'Release': '@e'\n},\n"
	"'tags_all': {\n'Environment': 'production',\n'ManagedBy': 'terraform',\n"
	"'Name': '@m-@r'\n}\n},\n'sensitive_attributes': [],\n"
	"'private': 'eyJzY2hlbWFfdmVyc2lvbiI6IjEifQ==',\n'dependencies': [\n@d\n]\n}\n"
	"]\n}";

struct writer {
	const struct eb_sample *sample;
	struct eb_buf text;
	size_t depth;
	uint64_t resource;
	uint64_t random;
	uint64_t revision; /* edits to this resource */
};

static uint64_t pick(uint64_t seed, enum stream stream, uint64_t index)
{
	uint64_t state = eb_sequence_next(&seed) + stream;

	state = eb_sequence_next(&state) + index;
	return eb_sequence_next(&state);
}

static void put(struct writer *writer, const char *text)
{
	eb_buf_append(&writer->text, text, strlen(text));
}

static void put_digits(struct writer *writer, uint64_t bits, size_t count, unsigned base)
{
	uint8_t *out = eb_buf_reserve(&writer->text, count);

	for (size_t i = 0; i < count; i++, bits /= base)
		out[i] = (uint8_t) "0123456789abcdef"[bits % base];
	writer->text.size += count;
}

static void put_name(struct writer *writer, uint64_t bits, uint64_t number)
{
	char digits[24];
	char *first = &digits[sizeof(digits) - 1];

	*first = '\0';
	do
		*--first = (char)('0' + number % 10);
	while ((number /= 10) > 0);
	put(writer, words[bits % EB_COUNT(words)]);
	put(writer, "_");
	put(writer, first);
}

static void put_module_name(struct writer *writer)
{
	uint64_t module = writer->resource / MODULE_RESOURCES;

	put_name(writer, pick(writer->sample->seed, STREAM_MODULE, module), module);
}

static void put_resource_name(struct writer *writer, uint64_t resource)
{
	put_name(writer, pick(writer->sample->seed, STREAM_NAME, resource) >> 32,
		 resource % MODULE_RESOURCES);
}

static const struct resource_template *template_of(const struct writer *writer, uint64_t resource)
{
	uint64_t bits = pick(writer->sample->seed, STREAM_NAME, resource);

	return &templates[(uint32_t)bits % EB_COUNT(templates)];
}

static void start_line(struct writer *writer)
{
	uint8_t *out = eb_buf_reserve(&writer->text, 1 + 2 * writer->depth);

	out[0] = '\n';
	memset(out + 1, ' ', 2 * writer->depth);
	writer->text.size += 1 + 2 * writer->depth;
}

static void put_dependencies(struct writer *writer)
{
	uint64_t first = writer->resource - writer->resource % MODULE_RESOURCES;
	uint64_t count = 1 + eb_sequence_next(&writer->random) % MOST_DEPENDENCIES;

	for (uint64_t i = 0; i < count; i++) {
		put(writer, "\"module.");
		put_module_name(writer);
		put(writer, ".");
		put(writer, template_of(writer, first + i)->type);
		put(writer, ".");
		put_resource_name(writer, first + i);
		put(writer, i + 1 < count ? "\"," : "\"");
		if (i + 1 < count)
			start_line(writer);
	}
}

/* Unedited values repeat across a module, as tags do. Each edit gives another length. */
static size_t value_length(uint64_t revision)
{
	return SHORTEST_VALUE + (VALUE_LENGTHS / 2 + 11 * revision) % VALUE_LENGTHS;
}

static void put_editable_value(struct writer *writer)
{
	uint64_t owner =
		writer->revision > 0 ? writer->resource : writer->resource / MODULE_RESOURCES;
	uint64_t state = pick(writer->sample->seed, STREAM_VALUE, owner) + writer->revision;

	for (size_t i = value_length(writer->revision); i > 0; i--)
		put_digits(writer, eb_sequence_next(&state), 1, 16);
}

static void put_field(struct writer *writer, char field)
{
	uint64_t seed = writer->sample->seed;
	uint64_t bits = eb_sequence_next(&writer->random);

	switch (field) {
	case 'n':
		eb_buf_printf(&writer->text, "%u", (unsigned)(bits % 256));
		break;
	case 'i':
		put_digits(writer, pick(seed, STREAM_BODY, writer->resource), 16, 16);
		break;
	case 'r':
		put_resource_name(writer, writer->resource);
		break;
	case 'm':
		put_module_name(writer);
		break;
	case 'v':
		put_digits(writer, pick(seed, STREAM_MODULE, writer->resource / MODULE_RESOURCES),
			   16, 16);
		break;
	case 'a':
		put_digits(writer, pick(seed, STREAM_FILE, 0), 12, 10);
		break;
	case 'z':
		eb_buf_append(&writer->text, &"abc"[bits % 3], 1);
		break;
	case 'w':
		put(writer, words[bits % EB_COUNT(words)]);
		break;
	case 'b':
		put(writer, bits % 2 ? "true" : "false");
		break;
	case 'e':
		put_editable_value(writer);
		break;
	case 'd':
		put_dependencies(writer);
		break;
	default:
		put_digits(writer, bits, (size_t)(field - '0'), 16);
	}
}

/* Fills in a template's fields, and indents by the brackets that end and start its lines. */
static void expand(struct writer *writer, const char *template)
{
	for (const char *at = template; *at;) {
		size_t length = strcspn(at, "@\n");
		uint8_t *out = eb_buf_reserve(&writer->text, length);

		for (size_t i = 0; i < length; i++)
			out[i] = (uint8_t)(at[i] == '\'' ? '"' : at[i]);
		writer->text.size += length;
		at += length;
		if (*at == '@') {
			put_field(writer, at[1]);
			at += 2;
		} else if (*at == '\n') {
			writer->depth += length > 0 && (at[-1] == '{' || at[-1] == '[');
			at++;
			writer->depth -= *at == '}' || *at == ']';
			start_line(writer);
		}
	}
}

static void put_resource(struct writer *writer)
{
	const struct resource_template *template = template_of(writer, writer->resource);

	writer->random = pick(writer->sample->seed, STREAM_BODY, writer->resource);
	writer->depth = 2;
	expand(writer, writer->resource > 0 ? ",\n" : "\n");
	expand(writer, "{\n'module': 'module.@m',\n'mode': 'managed',\n'type': '");
	put(writer, template->type);
	expand(writer, "',\n'name': '@r',\n"
		       "'provider': 'provider[\\'registry.terraform.io/hashicorp/aws\\']',\n"
		       "'instances': [\n{\n'schema_version': 1,\n'attributes': {\n");
	expand(writer, template->attributes);
	expand(writer, resource_tail);
}

/* Returns the length that the header has before any save. */
static size_t put_header(struct writer *writer)
{
	static const uint64_t first_serial = 97; /* so that it soon gains a digit */

	writer->random = pick(writer->sample->seed, STREAM_FILE, 1);
	expand(writer, "{\n'version': 4,\n'terraform_version': '1.9.5',\n'serial': ");

	size_t start = writer->text.size;

	eb_buf_printf(&writer->text, "%" PRIu64, first_serial + writer->sample->saves);

	size_t grown = writer->text.size - start - 2;

	expand(writer, ",\n'lineage': '@8-@4-@4-@4-@8@4',\n'resources': [");
	return writer->text.size - grown;
}

/* The outputs take up exactly the bytes that are left. */
static void put_outputs(struct writer *writer, uint64_t left)
{
	static const char end[] = "\",\n      \"type\": \"string\"\n    }\n  },\n"
				  "  \"check_results\": null\n}\n";
	size_t start = writer->text.size;

	writer->depth = 2;
	expand(writer, "\n],\n'outputs': {\n'summary': {\n'value': '@e");

	size_t used = writer->text.size - start + value_length(0) - value_length(writer->revision) +
		      strlen(end);
	size_t stop = writer->text.size + (left > used ? left - used : 0);

	while (writer->text.size < stop)
		expand(writer, " @w");
	writer->text.size = stop;
	put(writer, end);
}

static int emit_state(const struct eb_sample *sample, int (*sink)(void *, struct eb_span),
		      void *context)
{
	struct writer writer = { .sample = sample };
	uint64_t size = EB_MAX(sample->size, EB_SAMPLE_STATE_MIN);
	uint64_t offset = put_header(&writer); /* in the unedited state */
	size_t edit = 0;
	int r = 0;

	for (; r >= 0; writer.resource++) {
		size_t start = writer.text.size;

		writer.revision = 0;
		put_resource(&writer);
		if (offset + writer.text.size - start + EB_SAMPLE_STATE_MIN / 2 > size) {
			writer.text.size = start;
			break;
		}
		offset += writer.text.size - start;
		for (; edit < sample->edit_count && sample->edits[edit] < offset; edit++)
			writer.revision++;
		if (writer.revision > 0) {
			writer.text.size = start;
			put_resource(&writer);
		}
		if (writer.text.size >= PIECE_SIZE) {
			r = sink(context, eb_buf_span(&writer.text));
			writer.text.size = 0;
		}
	}
	if (r >= 0) {
		writer.revision = sample->edit_count - edit;
		put_outputs(&writer, size - offset);
		r = sink(context, eb_buf_span(&writer.text));
	}
	eb_buf_clear(&writer.text);
	return r;
}

static int emit_random(const struct eb_sample *sample, int (*sink)(void *, struct eb_span),
		       void *context)
{
	EB_AUTO_FREE uint8_t *piece = eb_alloc(PIECE_SIZE, 1);
	uint64_t state = pick(sample->seed, STREAM_FILE, 2);
	int r = 0;

	for (uint64_t at = 0; at < sample->size && r >= 0; at += PIECE_SIZE) {
		size_t size = EB_MIN(sample->size - at, PIECE_SIZE);

		eb_sequence_fill(&state, piece, size);
		r = sink(context, eb_span_of(piece, size));
	}
	return r;
}

/* Gives the bytes to `sink` piece by piece. A negative result stops it and is returned. */
static int emit(const struct eb_sample *sample, int (*sink)(void *, struct eb_span), void *context)
{
	return sample->kind == EB_SAMPLE_STATE ? emit_state(sample, sink, context)
					       : emit_random(sample, sink, context);
}

static int compare_offsets(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a;
	uint64_t second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

void eb_sample_edit(struct eb_sample *sample, size_t count)
{
	sample->saves++;
	if (count == 0)
		return;

	/* One edit in each equal part of the file: they cannot bunch up in a few chunks. */
	uint64_t part = EB_MAX(sample->size / count, 1);

	for (size_t i = 0; i < count; i++) {
		uint64_t offset =
			i * part + pick(sample->seed, STREAM_EDIT, sample->edit_count) % part;

		EB_PUSH(sample->edits, sample->edit_count, offset);
	}
	qsort(sample->edits, sample->edit_count, sizeof(*sample->edits), compare_offsets);
}

void eb_sample_clear(struct eb_sample *sample)
{
	free(sample->edits);
	*sample = (struct eb_sample){ 0 };
}

static int append_piece(void *out, struct eb_span piece)
{
	eb_buf_append(out, piece.data, piece.size);
	return 0;
}

void eb_sample_append(const struct eb_sample *sample, struct eb_buf *out)
{
	(void)emit(sample, append_piece, out);
}

static int write_piece(void *fd, struct eb_span piece)
{
	return eb_write_all(*(int *)fd, piece.data, piece.size);
}

int eb_sample_write(const struct eb_sample *sample, const char *path, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		return eb_error_errno(err, "cannot create %s", path);

	int r = emit(sample, write_piece, &fd);

	return r < 0 ? eb_error_set(err, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}
