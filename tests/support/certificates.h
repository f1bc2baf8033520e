/* certificates.h - throw-away certificates, sound or not, written to the current folder. */
#pragma once

struct test_certificate {
	const char *file;   /* written as FILE.crt and FILE.key */
	const char *issuer; /* another's file; NULL: this is a CA */
	const char *user;   /* the common name; NULL: the file */
	const char *hosts;  /* such as "IP:127.0.0.1,DNS:localhost"; may be NULL */
	int days_ago;	    /* when it was issued; it is good for 30 days */
};

void test_certificate_write(struct test_certificate request);
