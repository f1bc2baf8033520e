#include <errno.h>
#include <string.h>

#include "kube/objects.h"
#include "tests/support/support.h"

static struct eb_error err;

/* "Kind name type: key=value ...;" for each object. */
static int describe(const char *input, struct eb_buf *out)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_append(&text, input, strlen(input));

	int r = eb_kube_parse(&text, &objects, &err);

	for (size_t i = 0; r == 0 && i < objects.count; i++) {
		EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
		const struct eb_kube_object *object = &objects.items[i];

		r = eb_kube_data(object, &data, &err);
		eb_buf_printf(out, "%s %s %s:", eb_kube_kind_name(object->kind), object->name,
			      object->type);
		for (size_t k = 0; k < data.count; k++)
			eb_buf_printf(out, " %s=%s", data.items[k].name, data.items[k].value);
		eb_buf_printf(out, ";");
	}
	return r;
}

static const char *const accepted[][2] = {
	{ "kind: Secret\nmetadata: {name: a}\ntype: t\ndata: {x: eA==, y: eQ==}\nstringData: {y: "
	  "z}",
	  "Secret a t: y=z x=x;" },
	{ "\xef\xbb\xbfkind: Secret\r\nstringData:\r\n  a: |\r\n    1\r\n    2\r\n  b:\r\n  c: "
	  "010\r\n",
	  "Secret  : a=1\n2\n b= c=010;" },
	{ "---\n# none\n---\nkind: Pod\n---\nkind: ConfigMap\ndata: {a: eA==}\nbinaryData: {b: "
	  "eA==}",
	  "ConfigMap  : a=eA== b=x;" },
	{ "kind: List\nitems:\n- {kind: Secret, stringData: &d {a: b, c: d}}\n"
	  "- {kind: Secret, stringData: {<<: *d, a: 'null'}}",
	  "Secret  : a=b c=d;Secret  : a=null c=d;" },
	{ "{\"kind\":\"ConfigMapList\",\"items\":[{\"data\":{\"a\":\"\\ud83d\\ude00\",\"n\":5}}]}",
	  "ConfigMap  : a=\xf0\x9f\x98\x80 n=5;" },
	{ "{\"kind\":\"Secret\"}\n{\"kind\":\"ConfigMap\"}", "Secret  :;ConfigMap  :;" },
	{ "{\"kind\":\"Secret\"}\n---\n{kind: ConfigMap}", "Secret  :;ConfigMap  :;" },
	{ "kind: Secret\ndata:\n  a: |\n    eHh4\n    eA==\n  b: ''", "Secret  : a=xxxx b=;" },
	{ "apiVersion: example.com/v1\nkind: Secret", "" },
};

START_TEST(reads_what_kubectl_would)
{
	for (size_t i = 0; i < EB_COUNT(accepted); i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };

		ASSERT_OK(describe(accepted[i][0], &out), &err);
		ck_assert_str_eq(eb_buf_text(&out), accepted[i][1]);
	}
}
END_TEST

static const char *const refused[][2] = {
	{ "", "empty" },
	{ "hunter2", "neither" },
	{ "kind: Secret\ndata: {a: \"hunter2", "not YAML at line 2" },
	{ "{\"kind\":\"Secret\"}\n{\"data\": {\"a\": \"hunter2", "ends too soon at line 2" },
	{ "kind: Secret\ndata: {a: hunter2}", "not base64" },
	{ "kind: Secret\ndata: {a: eHh4-hunter2}", "not base64" },
	{ "kind: Secret\ndata: hunter2", "no keys under data" },
	{ "kind: Secret\nstringData: {a: [hunter2]}", "not text" },
	{ "kind: Secret\nstringData: {../a: hunter2}", "../a" },
	{ "kind: Secret\nstringData: {..data: hunter2}", "..data" },
	{ "kind: Secret\nstringData:\n  a: x\n  a: hunter2", "line 4 repeats a key" },
	{ "kind: Secret\nstringData: {a: !vault hunter2}", "tag" },
	{ "kind: ConfigMap\ndata: {a: hunter2}\nbinaryData: {a: eA==}", "both" },
	{ "kind: Secret\ndata: &a {b: *a}", "no anchor" },
};

START_TEST(refuses_with_the_cause_and_no_value)
{
	for (size_t i = 0; i < EB_COUNT(refused); i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };

		ck_assert_int_lt(describe(refused[i][0], &out), 0);
		ASSERT_CONTAINS(err.cause, refused[i][1]);
		ck_assert_ptr_null(strstr(err.cause, "hunter2"));
	}
}
END_TEST

START_TEST(refuses_bombs)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf out = { 0 };

	eb_buf_printf(&text, "kind: Secret\na0: &a0 x\n");
	for (int i = 0; i < 60; i++)
		eb_buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i + 1, i + 1, i, i);
	ck_assert_int_eq(describe(eb_buf_text(&text), &out), -EFBIG);

	text.size = 0;
	eb_buf_printf(&text, "a: ");
	for (int i = 0; i < 100000; i++)
		eb_buf_append(&text, "[", 1);
	ck_assert_int_eq(describe(eb_buf_text(&text), &out), -EINVAL);
	ASSERT_CONTAINS(err.cause, "too deeply");

	text.size = 0;
	for (int i = 0; i < EB_KUBE_VALUES_MAX; i++)
		eb_buf_append(&text, "[{},", 4);
	ck_assert_int_eq(describe(eb_buf_text(&text), &out), -EFBIG);
}
END_TEST

TEST_SUITE("kube", reads_what_kubectl_would, refuses_with_the_cause_and_no_value, refuses_bombs)
