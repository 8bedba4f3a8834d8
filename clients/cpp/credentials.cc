#include "clients/cpp/credentials.h"

#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"

namespace inferry {
namespace {

constexpr uint64_t kMaxFileBytes = 16 << 20;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

// Null if `pem` holds none.
template <typename T>
T* Parse(const std::string& pem,
         T* (*read)(BIO*, T**, pem_password_cb*, void*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  char no_password[] = "";  // Or OpenSSL would ask the terminal for one.
  return read(text.get(), nullptr, nullptr, no_password);
}

absl::StatusOr<Certificate> FirstCertificate(const std::string& pem,
                                             const std::string& path) {
  Certificate certificate(Parse(pem, PEM_read_bio_X509), X509_free);
  if (!certificate) return Invalid(path, " holds no PEM certificate");
  return certificate;
}

absl::Status ReadPair(const Endpoint& endpoint, Credentials& into) {
  if (endpoint.cert_file.empty() || endpoint.key_file.empty()) {
    return Invalid("a client certificate and its key must be given together");
  }
  ASSIGN_OR_RETURN(into.cert_pem,
                   ReadTextFile(endpoint.cert_file, kMaxFileBytes));
  ASSIGN_OR_RETURN(into.key_pem,
                   ReadTextFile(endpoint.key_file, kMaxFileBytes));
  ASSIGN_OR_RETURN(const Certificate certificate,
                   FirstCertificate(into.cert_pem, endpoint.cert_file));
  const Key key(Parse(into.key_pem, PEM_read_bio_PrivateKey), EVP_PKEY_free);
  if (!key) {
    return Invalid(endpoint.key_file, " holds no unencrypted PEM private key");
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid(endpoint.key_file, " is not the key of ",
                   endpoint.cert_file);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFirstToken(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxFileBytes));
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line.front() != '#') return std::string(line);
  }
  return Invalid(path, " holds no token");
}

absl::StatusOr<std::string> ReadToken(const Endpoint& endpoint) {
  const std::string& path = endpoint.token_file;
  std::string token = endpoint.token;
  if (!path.empty()) {
    ASSIGN_OR_RETURN(token, ReadFirstToken(path));
  }
  absl::StripAsciiWhitespace(&token);
  // gRPC aborts on other metadata.
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return Invalid("the token", path.empty() ? "" : " in ", path,
                   " must be printable ASCII");
  }
  return token;
}

}  // namespace

absl::StatusOr<Credentials> ReadCredentials(const Endpoint& endpoint) {
  Credentials credentials;
  if (!endpoint.ca_file.empty()) {
    ASSIGN_OR_RETURN(credentials.ca_pem,
                     ReadTextFile(endpoint.ca_file, kMaxFileBytes));
    RETURN_IF_ERROR(
        FirstCertificate(credentials.ca_pem, endpoint.ca_file).status());
  }
  if (!endpoint.cert_file.empty() || !endpoint.key_file.empty()) {
    RETURN_IF_ERROR(ReadPair(endpoint, credentials));
  }
  ASSIGN_OR_RETURN(credentials.token, ReadToken(endpoint));
  return credentials;
}

}  // namespace inferry
