#include "server/grpc/tls_credentials.h"

#include <mutex>
#include <string>
#include <utility>

#include "grpc/grpc.h"
#include "grpc/grpc_security.h"

namespace inferry {
namespace {

class Renewed final : public grpc::ServerCredentials {
 public:
  explicit Renewed(const WatchedTls& tls) : tls_(tls) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {
  }

 private:
  int AddPortToServer(const std::string& address,
                      grpc_server* server) override {
    const auto clients =
        tls_.Get()->client_ca.empty()
            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* credentials =
        grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                clients, Fetch, this));
    const int port =
        grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* data, grpc_ssl_server_certificate_config** config) {
    Renewed& self = *static_cast<Renewed*>(data);
    const WatchedTls::IdentityPtr identity = self.tls_.Get();
    const std::lock_guard lock(self.mutex_);
    if (std::exchange(self.given_, identity) == identity)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {identity->key.c_str(),
                                             identity->certificate.c_str()};
    // gRPC insists on roots even where it asks no client for a certificate.
    const std::string& roots = identity->client_ca.empty()
                                   ? identity->certificate
                                   : identity->client_ca;
    *config =
        grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const WatchedTls& tls_;
  std::mutex mutex_;
  WatchedTls::IdentityPtr given_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> RenewedCredentials(
    const WatchedTls& tls) {
  return std::make_shared<Renewed>(tls);
}

}  // namespace inferry
