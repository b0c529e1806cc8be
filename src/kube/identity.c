#include "kube/identity.h"

#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/error.h"

#define TOKEN_BYTES 32
#define SCHEME "Bearer "

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_EXTENSION, X509_EXTENSION_free)

#define SCHEMA_TYPE struct kube_identity
const struct schema kube_identity_schema = SCHEMA({
	FIELD_INT("port", port, .required = true),
	FIELD_STRING("token", token, .required = true),
	FIELD_STRING("nodeUid", unused_node_uid),
	FIELD_STRING("authority", authority, .required = true),
	FIELD_STRING("certificate", certificate, .required = true),
	FIELD_STRING("key", key, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

struct profile {
	const char *name;
	long serial;
	const char *extensions[6][2];
};

static const struct profile authority_profile = {
	"berth Kubernetes API authority",
	1,
	{
		{"basicConstraints", "critical,CA:TRUE,pathlen:0"},
		{"keyUsage", "critical,keyCertSign"},
		{"subjectKeyIdentifier", "hash"},
	},
};

static const struct profile server_profile = {
	"berth Kubernetes API",
	2,
	{
		{"basicConstraints", "critical,CA:FALSE"},
		{"keyUsage", "critical,digitalSignature"},
		{"extendedKeyUsage", "serverAuth"},
		{"subjectAltName", "IP:" KUBE_HOST ",DNS:localhost"},
		{"authorityKeyIdentifier", "keyid"},
	},
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct profile *profile)
{
	X509V3_CTX context = {0};
	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (size_t i = 0; profile->extensions[i][0]; i++) {
		g_autoptr(X509_EXTENSION) extension = X509V3_EXT_nconf(
			NULL, &context, profile->extensions[i][0], profile->extensions[i][1]);
		if (!extension || !X509_add_ext(certificate, extension, -1))
			return false;
	}
	return true;
}

/* Valid for all time: nothing would renew it in a running driver, and a host with no clock of its
 * own boots in 1970. A NULL issuer means that it signs itself. */
static X509 *certify(const struct profile *profile, EVP_PKEY *key, X509 *issuer,
		     EVP_PKEY *issuer_key)
{
	g_autoptr(X509) made = X509_new();
	issuer = issuer ?: made;
	bool ok = made && X509_set_version(made, X509_VERSION_3) &&
		  ASN1_INTEGER_set(X509_get_serialNumber(made), profile->serial) &&
		  ASN1_TIME_set(X509_getm_notBefore(made), 0) &&
		  ASN1_TIME_set_string_X509(X509_getm_notAfter(made), "99991231235959Z") &&
		  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
					     (const unsigned char *)profile->name, -1, -1, 0) &&
		  X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
		  X509_set_pubkey(made, key) && add_extensions(made, issuer, profile) &&
		  X509_sign(made, issuer_key, EVP_sha256());
	return ok ? g_steal_pointer(&made) : NULL;
}

/* Of the certificate, or else of the key. */
static char *print_pem(X509 *certificate, EVP_PKEY *key)
{
	g_autoptr(BIO) text = BIO_new(BIO_s_mem());
	if (!text ||
	    !(certificate ? PEM_write_bio_X509(text, certificate)
			  : PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)))
		g_error("out of memory");

	char *bytes;
	long size_bytes = BIO_get_mem_data(text, &bytes);
	return g_strndup(bytes, size_bytes);
}

struct kube_identity *kube_identity_generate(GError **error)
{
	unsigned char secret[TOKEN_BYTES];
	g_autoptr(EVP_PKEY) authority_key = EVP_EC_gen("P-256");
	g_autoptr(EVP_PKEY) key = EVP_EC_gen("P-256");
	g_autoptr(X509) authority = certify(&authority_profile, authority_key, NULL, authority_key);
	g_autoptr(X509) certificate =
		authority ? certify(&server_profile, key, authority, authority_key) : NULL;
	if (!certificate || RAND_bytes(secret, sizeof(secret)) != 1)
		return error_set(error, ERROR_FAILED, "cannot make a certificate: %s",
				 ERR_reason_error_string(ERR_get_error()) ?: "OpenSSL failed");

	struct kube_identity identity = {
		.token = g_compute_checksum_for_data(G_CHECKSUM_SHA256, secret, sizeof(secret)),
		.authority = print_pem(authority, NULL),
		.certificate = print_pem(certificate, NULL),
		.key = print_pem(NULL, key),
	};
	return g_memdup2(&identity, sizeof(identity));
}

bool kube_identity_admits(const struct kube_identity *identity, const char *authorization)
{
	size_t token_bytes = strlen(identity->token);
	return authorization && token_bytes > 0 &&
	       strlen(authorization) == strlen(SCHEME) + token_bytes &&
	       g_ascii_strncasecmp(authorization, SCHEME, strlen(SCHEME)) == 0 &&
	       CRYPTO_memcmp(authorization + strlen(SCHEME), identity->token, token_bytes) == 0;
}

json_t *kube_identity_kubeconfig(const struct kube_identity *identity)
{
	g_autofree char *authority =
		g_base64_encode((const guchar *)identity->authority, strlen(identity->authority));
	json_t *cluster = json_pack("{s:o, s:s}", "server",
				    json_sprintf("https://" KUBE_HOST ":%" PRId64, identity->port),
				    "certificate-authority-data", authority);
	json_t *user = json_pack("{s:s}", "token", identity->token);
	json_t *context = json_pack("{s:s, s:s}", "cluster", "berth", "user", "berth");

	json_t *config = json_pack("{s:s, s:s, s:s}", "apiVersion", "v1", "kind", "Config",
				   "current-context", "berth");
	const char *const named = "[{s:s, s:o}]";
	json_object_set_new(config, "clusters",
			    json_pack(named, "name", "berth", "cluster", cluster));
	json_object_set_new(config, "users", json_pack(named, "name", "berth", "user", user));
	json_object_set_new(config, "contexts",
			    json_pack(named, "name", "berth", "context", context));
	return config;
}
