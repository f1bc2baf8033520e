#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#include "terraform/secrets.h"

#define ZLIB_CONST
#include <zlib.h>

#define NAME_START "tfstate-"

enum {
	GZIP_WINDOW = 16 + MAX_WBITS,
	ZLIB_MEMORY_LEVEL = 8,
};

int eb_secret_home_locate(struct eb_secret_home *home, const char *name, const char *workspace,
			  struct eb_error *err)
{
	bool whole = strncmp(name, NAME_START, strlen(NAME_START)) == 0;

	home->name = whole ? eb_strdup(name)
			   : eb_format(NAME_START "%s-%s", workspace ? workspace : "default", name);

	const char *rest = home->name + strlen(NAME_START);
	size_t length = workspace ? strlen(workspace) : strcspn(rest, "-");

	if (!eb_kube_name_valid(home->name) || length == 0 ||
	    (workspace && strncmp(rest, workspace, length) != 0) || rest[length] != '-')
		return eb_error_set(err, -EINVAL,
				    "Terraform would not read a Secret named %s; name it "
				    "tfstate-%s-SUFFIX, in lower-case letters, digits and dashes",
				    name, workspace ? workspace : "WORKSPACE");
	home->workspace = eb_format("%.*s", (int)length, rest);
	home->suffix = eb_strdup(rest + length + 1);

	int r = eb_label_check(EB_SECRET_WORKSPACE_LABEL, home->workspace, err);

	return r < 0 ? r : eb_label_check(EB_SECRET_SUFFIX_LABEL, home->suffix, err);
}

void eb_secret_home_clear(struct eb_secret_home *home)
{
	free(home->name);
	free(home->workspace);
	free(home->suffix);
	eb_pairs_clear(&home->labels);
	*home = (struct eb_secret_home){ 0 };
}

static json_t *labels_of(const struct eb_secret_home *home)
{
	json_t *labels =
		eb_must(json_pack("{s:s, s:s, s:s, s:s}", "tfstate", "true", EB_SECRET_SUFFIX_LABEL,
				  home->suffix, EB_SECRET_WORKSPACE_LABEL, home->workspace,
				  "app.kubernetes.io/managed-by", "terraform"));

	/* As in Terraform, the user's labels win. */
	for (size_t i = 0; i < home->labels.count; i++)
		json_object_set_new(labels, home->labels.items[i].name,
				    json_string((const char *)home->labels.items[i].value));
	return labels;
}

struct packing {
	const struct eb_secret_home *home;
	json_t *items;
	z_stream zlib;
	uint8_t *part;
};

static void packing_clear(struct packing *packing)
{
	deflateEnd(&packing->zlib);
	free(packing->part);
}

static void start_part(struct packing *packing)
{
	packing->zlib.next_out = packing->part;
	packing->zlib.avail_out = EB_SECRET_PART_BYTES;
}

static void end_part(struct packing *packing)
{
	const struct eb_secret_home *home = packing->home;
	size_t size = EB_SECRET_PART_BYTES - packing->zlib.avail_out;
	EB_AUTO_FREE char *name = eb_secret_part_name(home->name, json_array_size(packing->items));
	EB_AUTO_FREE char *base64 = eb_alloc(size / 3 + 2, 4);

	EVP_EncodeBlock((uint8_t *)base64, packing->part, (int)size);

	json_t *metadata = json_pack("{s:s, s:s*, s:o, s:{s:s}}", "name", name, "namespace",
				     home->k8s_namespace, "labels", labels_of(home), "annotations",
				     "encoding", "gzip");

	json_array_append_new(packing->items,
			      eb_must(json_pack("{s:s, s:s, s:o, s:s, s:{s:s}}", "apiVersion", "v1",
						"kind", "Secret", "metadata", metadata, "type",
						"Opaque", "data", EB_SECRET_DATA_KEY, base64)));
	start_part(packing);
}

static void deflate_into_parts(struct packing *packing, struct eb_span bytes, int flush)
{
	z_stream *zlib = &packing->zlib;

	zlib->next_in = bytes.data;
	zlib->avail_in = (uInt)bytes.size;
	/* It stops only for want of input or of room. */
	while (deflate(zlib, flush) != Z_STREAM_END && zlib->avail_out == 0)
		end_part(packing);
}

static int pack_chunk(struct eb_span bytes, void *packing, struct eb_error *err)
{
	(void)err;
	deflate_into_parts(packing, bytes, Z_NO_FLUSH);
	return 0;
}

int eb_secrets_pack(const struct eb_ctx *ctx, const struct eb_secret_home *home,
		    struct eb_reader *reader, json_t *items, struct eb_error *err)
{
	EB_CLEANUP(packing_clear) struct packing packing = { .home = home, .items = items };

	if (eb_reader_size(reader) == 0)
		return eb_error_set(err, -ENODATA,
				    "it is empty, which Terraform would take for no resources");
	if (deflateInit2(&packing.zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW,
			 ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return eb_error_set(err, -ENOMEM, "zlib cannot start");
	packing.part = eb_resize(NULL, EB_SECRET_PART_BYTES, 1);
	start_part(&packing);

	int r = eb_reader_stream(ctx, reader, pack_chunk, &packing, err);

	if (r < 0)
		return r;
	deflate_into_parts(&packing, eb_span_of(NULL, 0), Z_FINISH);
	if (packing.zlib.avail_out < EB_SECRET_PART_BYTES)
		end_part(&packing);
	return 0;
}

char *eb_secrets_surplus_command(const struct eb_secret_home *home, size_t count)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf line = { 0 };

	eb_buf_printf(&line, "kubectl delete secrets");
	if (home->k8s_namespace)
		eb_buf_printf(&line, " -n %s", home->k8s_namespace);
	eb_buf_printf(&line,
		      " -l tfstate=true," EB_SECRET_WORKSPACE_LABEL "=%s," EB_SECRET_SUFFIX_LABEL
		      "=%s --field-selector '",
		      home->workspace, home->suffix);
	for (size_t i = 0; i < count; i++) {
		EB_AUTO_FREE char *name = eb_secret_part_name(home->name, i);

		eb_buf_printf(&line, "%smetadata.name!=%s", i ? "," : "", name);
	}
	return eb_format("%s'", eb_buf_text(&line));
}
