/* Names, S3 settings and S3's answers, as text. Nothing here opens a socket. */
#include <arpa/inet.h>

#include "backup/s3_sign.h"
#include "backup/s3_stored.h"
#include "backup/s3_xml.h"
#include "backup/status.h"
#include "base/text.h"
#include "tests/support/support.h"

#define KEYS "etcd-s3-access-key = id\netcd-s3-secret-key = hush\n"
#define BUCKET KEYS "etcd-s3-bucket = b\n"
#define SECRET "kind: Secret\nstringData:\n  etcd-s3-secret-key: hush\n  etcd-s3-access-key: id\n"
#define HOUR_MS INT64_C(3600000)

static int settings_of(const char *text, struct eb_s3_settings *settings, struct eb_error *err)
{
	EB_CLEANUP(eb_s3_options_clear) struct eb_s3_options options = { 0 };
	int r = eb_s3_options_parse(eb_span_text(text), &options, err);

	return r < 0 ? r : eb_s3_settings_make(&options, settings, err);
}

START_TEST(names_are_frozen_and_parse_back)
{
	static const char *const others[] = {
		"a-b-20231114T221320.123Z-00000000000000ff.ebk.tmp",
		"x/a-b-20231114T221320.123Z-00000000000000ff.ebk",
		"a-b-20231131T221320.123Z-00000000000000ff.ebk",
		"a-b-20231114T221320.123Z-00000000000000FF.ebk",
		"a-b-99991114T221320.123Z-00000000000000ff.ebk",
		"-20231114T221320.123Z-00000000000000ff.ebk",
		"",
	};
	struct eb_backup_id id = { "a-b", INT64_C(1700000000123000000), 255 };
	struct eb_backup_name name = eb_backup_name(&id);
	struct eb_backup_id parsed;

	ck_assert_str_eq(name.text, "a-b-20231114T221320.123Z-00000000000000ff.ebk");
	ck_assert(eb_backup_name_parse(name.text, &parsed));
	ck_assert_str_eq(parsed.namespace_name, "a-b");
	ck_assert(parsed.time_ns == id.time_ns && parsed.store == id.store);
	for (size_t i = 0; i < EB_COUNT(others); i++)
		ck_assert_msg(!eb_backup_name_parse(others[i], &parsed), "%s", others[i]);
}
END_TEST

START_TEST(settings_give_the_buckets_url)
{
	static const char *const cases[][2] = {
		{ BUCKET, "https://b.s3.us-east-1.amazonaws.com/" },
		{ BUCKET "etcd-s3-region = eu-west-1\netcd-s3-endpoint = s3.amazonaws.com",
		  "https://b.s3.eu-west-1.amazonaws.com/" },
		{ KEYS "etcd-s3-bucket = a.b", "https://s3.us-east-1.amazonaws.com/a.b/" },
		{ BUCKET "etcd-s3-endpoint = S3.example:9000", "https://s3.example:9000/b/" },
		{ BUCKET "etcd-s3-endpoint = HTTPS://s3_1:443/", "https://s3_1:443/b/" },
		{ BUCKET "etcd-s3-endpoint = http://[::1]:9000/", "http://[::1]:9000/b/" },
		{ BUCKET "etcd-s3-endpoint = s3.example\netcd-s3-bucket-lookup-type = DNS\n"
			 "etcd-s3-insecure = Yes",
		  "http://b.s3.example/" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_s3_settings_clear) struct eb_s3_settings settings = { 0 };
		struct eb_error err = { 0 };

		ASSERT_OK(settings_of(cases[i][0], &settings, &err), &err);
		ck_assert_str_eq(settings.url, cases[i][1]);
	}
}
END_TEST

START_TEST(a_file_reads_the_same_however_it_was_saved)
{
	static const char *const forms[] = {
		"[default]\netcd-s3-bucket=b\netcd-s3-access-key=id\netcd-s3-secret-key=a#b="
		":;\n"
		"etcd-s3-folder=x y\netcd-s3-proxy=none",
		"\xef\xbb\xbf# ours\r\n\r\n  ETCD_S3_BUCKET\t= b \r\netcd-s3-access-key = 'id' # "
		"old\r\n"
		"etcd-s3-secret-key = \u201ca#b=:;\u201d\r\netcd-s3-folder = /x "
		"y//\r\netcd-s3-proxy =\r\n",
		("---\netcd-s3: true\netcd-s3-bucket: \"b\"\netcd-s3-access-key: id\n"
		 "etcd-s3-secret-key: a#b=:;\netcd-s3-folder: ./x y/\n"),
		("apiVersion: v1\r\nkind: Secret\r\nstringData:\r\n  etcd-s3-bucket: b\r\n"
		 "  etcd-s3-folder: x y\r\n  etcd-s3-proxy: None\r\n  etcd-s3-region:\r\n  other: "
		 "1\r\n"
		 "data:\r\n  etcd-s3-access-key: aWQK\r\n  etcd-s3-secret-key: YSNiPTo7\r\n"),
	};

	for (size_t i = 0; i < EB_COUNT(forms); i++) {
		EB_CLEANUP(eb_s3_settings_clear) struct eb_s3_settings settings = { 0 };
		struct eb_error err = { 0 };

		ASSERT_OK(settings_of(forms[i], &settings, &err), &err);
		ck_assert_str_eq(settings.where, "s3://b/x y/");
		ck_assert_str_eq(settings.access_key, "id");
		ck_assert_str_eq(settings.secret_key, "a#b=:;");
		ck_assert(!settings.proxy || settings.proxy_variable);
	}
}
END_TEST

START_TEST(bad_settings_are_refused_and_no_secret_is_quoted)
{
	static const char *const cases[][2] = {
		{ KEYS, "etcd-s3-bucket: it is missing" },
		{ KEYS "bucket = b",
		  "line 3: unknown key 'bucket'; did you mean 'etcd-s3-bucket'" },
		{ BUCKET "hush=", "line 4: unknown key" },
		{ BUCKET "hush", "line 4: expected" },
		{ BUCKET "etcd-s3-secret-key = hush", "on line 2 already" },
		{ BUCKET "etcd-s3-session-token = \"hush", "quote" },
		{ BUCKET "etcd-s3-session-token = hu\x01sh", "one line" },
		{ KEYS "etcd-s3-bucket = b/c", "only the bucket's name" },
		{ BUCKET "etcd-s3-endpoint = id:hush@s3.example", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = s3.example/b", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = s3.example?hush", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = s3.example#hush", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = ftp://s3.example", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = file:///hush", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = s3 example", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = [::1%25lo]", "HOST:PORT" },
		{ BUCKET "etcd-s3-endpoint = s3.example:", "port" },
		{ BUCKET "etcd-s3-endpoint = s3.example:0", "port" },
		{ BUCKET "etcd-s3-endpoint = [::1]\netcd-s3-bucket-lookup-type = dns", "path" },
		{ BUCKET "etcd-s3-endpoint = s3.example:70000", "port" },
		{ BUCKET "etcd-s3-endpoint = https://s3.example\netcd-s3-insecure = true", "HTTP" },
		{ BUCKET "etcd-s3-endpoint = 127.0.0.1\netcd-s3-bucket-lookup-type = dns", "path" },
		{ BUCKET "etcd-s3-region = a:b", "etcd-s3-region" },
		{ BUCKET "etcd-s3-folder = a/../b", "'..'" },
		{ BUCKET "etcd-s3-skip-ssl-verify = maybe", "true or false" },
		{ BUCKET "etcd-s3-timeout = 0s", "duration" },
		{ BUCKET "etcd-s3-proxy = id:hush@proxy.example", "URL" },
		{ BUCKET "etcd-s3-endpoint-ca = -----BEGIN CERTIFICATE-----\nAAAA", "no END" },
		{ BUCKET "etcd-s3-retention = -1", "number of backups" },
		{ SECRET, "etcd-s3-bucket: it is missing" },
		{ SECRET "  etcd-s3-endpiont: hush", "did you mean 'etcd-s3-endpoint'" },
		{ SECRET "  etcd-s3-something-new: hush", "unknown key 'etcd-s3-something-new'" },
		{ SECRET "  ETCD_S3_SECRET_KEY: hush", "two spellings" },
		{ SECRET "  etcd-s3-bucket: \"hush\\0\"", "NUL" },
		{ SECRET "  etcd-s3-bucket: hush: x", "line 5" },
		{ SECRET "data:\n  etcd-s3-bucket: hush!", "not base64" },
		{ SECRET "---\n" SECRET, "both have settings" },
		{ "kind: ConfigMap\ndata:\n  etcd-s3-bucket: hush", "no Secret" },
	};

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		EB_CLEANUP(eb_s3_settings_clear) struct eb_s3_settings settings = { 0 };
		struct eb_error err = { 0 };

		ck_assert_msg(settings_of(cases[i][0], &settings, &err) == -EINVAL, "%s",
			      cases[i][0]);
		ASSERT_CONTAINS(err.cause, cases[i][1]);
		ck_assert_ptr_null(strstr(err.cause, "hush"));
	}
}
END_TEST

/* The example of listing a bucket, from Amazon's "Signature Calculations for the Authorization
 * Header". */
START_TEST(a_signature_is_the_one_that_amazon_documents)
{
	const struct eb_s3_settings settings = {
		.region = (char[]){ "us-east-1" },
		.access_key = (char[]){ "id" },
		.secret_key = (char[]){ "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY" },
	};
	struct eb_s3_hash empty = eb_s3_hash(eb_span_text(""));
	const struct eb_s3_header headers[] = {
		{ "content-type", NULL },
		{ "host", "examplebucket.s3.amazonaws.com" },
		{ "x-amz-content-sha256", empty.text },
		{ "x-amz-date", "20130524T000000Z" },
	};
	const struct eb_s3_signing request = {
		"GET",
		"/",
		"max-keys=2&prefix=J",
		headers,
		EB_COUNT(headers),
		empty.text,
		"20130524T000000Z",
	};
	EB_AUTO_FREE char *authorization = eb_s3_sign(&settings, &request);

	ck_assert_str_eq(
		authorization,
		"AWS4-HMAC-SHA256 Credential=id/20130524/us-east-1/s3/aws4_request, "
		"SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
		"Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}
END_TEST

static bool is_metadata(const char *text)
{
	struct sockaddr_in four = { .sin_family = AF_INET };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6 };

	if (inet_pton(AF_INET, text, &four.sin_addr) == 1)
		return eb_is_metadata_address((struct sockaddr *)&four);
	ck_assert_int_eq(inet_pton(AF_INET6, text, &six.sin6_addr), 1);
	return eb_is_metadata_address((struct sockaddr *)&six);
}

START_TEST(link_local_addresses_are_told_from_the_rest)
{
	ck_assert(is_metadata("169.254.0.1") && is_metadata("::ffff:169.254.255.1"));
	ck_assert(is_metadata("fe80::1"));
	ck_assert(!is_metadata("169.255.0.1") && !is_metadata("127.0.0.1"));
	ck_assert(!is_metadata("::1") && !is_metadata("fd00::1"));
}
END_TEST

START_TEST(answers_are_read_by_their_structure)
{
	EB_CLEANUP(eb_s3_answer_clear) struct eb_s3_answer answer = { 0 };

	ck_assert(eb_s3_answer_parse(
		eb_span_text(
			"<ListBucketResult><Contents><Key>a+b%2b%2F&amp;%00%</Key><Size>7</Size>"
			"<Owner><Key>no</Key></Owner></Contents><CommonPrefixes><Key>no</Key>"
			"</CommonPrefixes><EncodingType>url</EncodingType></ListBucketResult>"),
		&answer));
	ck_assert_uint_eq(answer.object_count, 1);
	ck_assert_str_eq(answer.objects[0].key, "a b+/&%00%");
	ck_assert_uint_eq(answer.objects[0].size, 7);
	eb_s3_answer_clear(&answer);

	ck_assert(!eb_s3_answer_parse(eb_span_text("<Error><Code>cut"), &answer));
	ck_assert(!eb_s3_answer_parse(eb_span_text("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"),
				      &answer));
	ck_assert_ptr_null(answer.root);
}
END_TEST

START_TEST(a_backup_by_hand_hides_no_fault_of_the_schedule)
{
	const int64_t hour_ns = HOUR_MS * EB_NS_PER_MS;
	struct eb_backup_status status = { .all.success_ns = 13 * hour_ns,
					   .scheduled.success_ns = hour_ns,
					   .interval_ms = 12 * HOUR_MS };

	ck_assert_int_eq(eb_backup_health(&status, 14 * hour_ns, 0, 0), EB_BACKUP_OK);
	ck_assert_int_eq(eb_backup_health(&status, 14 * hour_ns + EB_NS_PER_MS, 0, 0),
			 EB_BACKUP_OVERDUE);
	ck_assert_int_eq(eb_backup_health(&status, 20 * hour_ns, 0, 24 * HOUR_MS), EB_BACKUP_OK);
	status.scheduled.failing = true;
	ck_assert_int_eq(eb_backup_health(&status, 13 * hour_ns, 0, 0), EB_BACKUP_FAILING);
}
END_TEST

TEST_SUITE("backup_text", names_are_frozen_and_parse_back, settings_give_the_buckets_url,
	   a_file_reads_the_same_however_it_was_saved,
	   bad_settings_are_refused_and_no_secret_is_quoted,
	   a_signature_is_the_one_that_amazon_documents,
	   link_local_addresses_are_told_from_the_rest, answers_are_read_by_their_structure,
	   a_backup_by_hand_hides_no_fault_of_the_schedule)
