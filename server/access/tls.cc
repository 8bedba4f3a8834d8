#include "server/access/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "engine/base/status.h"
#include "engine/base/text_file.h"
#include "server/base/log.h"

namespace inferry {
namespace {

struct Free {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
};
using Bio = std::unique_ptr<BIO, Free>;
using Certificate = std::unique_ptr<X509, Free>;
using Key = std::unique_ptr<EVP_PKEY, Free>;

constexpr absl::string_view kSessionContext = "inferry";
constexpr uint64_t kMaxFileBytes = 1 << 20;
// An editor may leave a shorter one as it saves the file.
constexpr std::chrono::seconds kLongestGap(2);

// No error may quote its bytes.
struct SecretFile {
  std::string path;
  std::string bytes;
};

Bio BioOf(const SecretFile& file) {
  return Bio(
      BIO_new_mem_buf(file.bytes.data(), static_cast<int>(file.bytes.size())));
}

// OpenSSL would otherwise ask at the terminal.
int NoPassword(char* /*into*/, int /*size*/, int /*writes*/, void* /*data*/) {
  return -1;
}

absl::Status Fault(const SecretFile& file, absl::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return Invalid(file.path, ": ", what,
                 reason == nullptr ? "" : absl::StrCat(" (", reason, ")"));
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(
    const SecretFile& file) {
  const Bio bio = BioOf(file);
  std::vector<Certificate> all;
  while (X509* next =
             PEM_read_bio_X509(bio.get(), nullptr, NoPassword, nullptr)) {
    all.emplace_back(next);
  }
  // Any other reason is a damaged or half-written one.
  if (all.empty() ||
      ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return Fault(file, "expected certificates in PEM form");
  ERR_clear_error();
  return all;
}

absl::Status UsePair(const SecretFile& chain_file, const SecretFile& key_file,
                     SSL_CTX* context) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> chain,
                   ReadCertificates(chain_file));
  const Key key(PEM_read_bio_PrivateKey(BioOf(key_file).get(), nullptr,
                                        NoPassword, nullptr));
  if (key == nullptr) {
    return Fault(key_file, "expected a private key in PEM form, unencrypted");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return Fault(key_file, absl::StrCat("it is not the key of the first ",
                                        "certificate in ", chain_file.path));
  }
  bool is_usable = SSL_CTX_use_certificate(context, chain[0].get()) == 1 &&
                   SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i)
    is_usable &= SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  return is_usable ? absl::OkStatus() : Fault(chain_file, "TLS cannot use it");
}

absl::Status RequireClientsOf(const SecretFile& file, SSL_CTX* context) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> trusted,
                   ReadCertificates(file));
  for (const Certificate& one : trusted) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), one.get()) != 1 ||
        SSL_CTX_add_client_CA(context, one.get()) != 1)
      return Fault(file, "TLS cannot use it");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                     nullptr);
  // Without it, a client that resumes its session is turned away.
  SSL_CTX_set_session_id_context(
      context, reinterpret_cast<const unsigned char*>(kSessionContext.data()),
      kSessionContext.size());
  return absl::OkStatus();
}

// Gives `identity` a new context, from its texts.
absl::Status MakeContext(const TlsFiles& files, TlsIdentity& identity) {
  identity.context = {SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
  SSL_CTX* const context = identity.context.get();
  if (context == nullptr) return absl::InternalError("OpenSSL cannot start");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE |
                                SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  // Tickets resume sessions with no memory here.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  RETURN_IF_ERROR(UsePair({files.certificate, identity.certificate},
                          {files.key, identity.key}, context));
  if (files.client_ca.empty()) return absl::OkStatus();
  return RequireClientsOf({files.client_ca, identity.client_ca}, context);
}

absl::StatusOr<TlsIdentity> ReadIdentity(const TlsFiles& files) {
  TlsIdentity identity;
  ASSIGN_OR_RETURN(identity.certificate,
                   ReadTextFile(files.certificate, kMaxFileBytes));
  ASSIGN_OR_RETURN(identity.key, ReadTextFile(files.key, kMaxFileBytes));
  if (!files.client_ca.empty()) {
    ASSIGN_OR_RETURN(identity.client_ca,
                     ReadTextFile(files.client_ca, kMaxFileBytes));
  }
  RETURN_IF_ERROR(MakeContext(files, identity));
  return identity;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WatchedTls>> WatchedTls::Open(TlsFiles files) {
  if (files.certificate.empty()) return nullptr;
  ASSIGN_OR_RETURN(TlsIdentity identity, Annotate(ReadIdentity(files), "TLS"));
  std::unique_ptr<WatchedTls> watched(new WatchedTls(std::move(files)));
  watched->Set(std::move(identity));
  return watched;
}

WatchedTls::IdentityPtr WatchedTls::Get() const {
  const std::lock_guard lock(mutex_);
  return identity_;
}

void WatchedTls::Refresh(Clock::time_point now) {
  constexpr absl::string_view kOldStays =
      "the previously loaded files stay in use";
  pair_warning_.Update(CatchExceptions([this] { return RenewPair(); }),
                       kOldStays);
  if (files_.client_ca.empty()) return;

  const absl::Status fault =
      CatchExceptions([this] { return RenewAuthorities(); });
  // Having no descriptor or memory to spare says nothing of the file.
  if (fault.ok() || absl::IsResourceExhausted(fault)) {
    without_authorities_since_.reset();
    return authorities_warning_.Update(fault, kOldStays);
  }
  if (!without_authorities_since_) without_authorities_since_ = now;
  if (now - *without_authorities_since_ < kLongestGap) return;
  TlsIdentity closed = *Get();
  closed.admits_nobody = true;
  Set(std::move(closed));
  authorities_warning_.Update(fault,
                              "new connections are rejected until it is fixed");
}

absl::Status WatchedTls::RenewPair() {
  const IdentityPtr old = Get();
  TlsIdentity next = *old;
  ASSIGN_OR_RETURN(next.certificate,
                   ReadTextFile(files_.certificate, kMaxFileBytes));
  ASSIGN_OR_RETURN(next.key, ReadTextFile(files_.key, kMaxFileBytes));
  if (next.certificate == old->certificate && next.key == old->key)
    return absl::OkStatus();
  RETURN_IF_ERROR(MakeContext(files_, next));
  Set(std::move(next));
  LogInfo(absl::StrCat("reloaded ", files_.certificate, ", ", files_.key));
  return absl::OkStatus();
}

absl::Status WatchedTls::RenewAuthorities() {
  const IdentityPtr old = Get();
  TlsIdentity next = *old;
  ASSIGN_OR_RETURN(next.client_ca,
                   ReadTextFile(files_.client_ca, kMaxFileBytes));
  if (next.client_ca == old->client_ca && !old->admits_nobody)
    return absl::OkStatus();
  next.admits_nobody = false;
  RETURN_IF_ERROR(MakeContext(files_, next));
  Set(std::move(next));
  LogInfo("reloaded " + files_.client_ca);
  return absl::OkStatus();
}

void WatchedTls::Set(TlsIdentity identity) {
  IdentityPtr next = std::make_shared<const TlsIdentity>(std::move(identity));
  const std::lock_guard lock(mutex_);
  identity_.swap(next);
}

}  // namespace inferry
