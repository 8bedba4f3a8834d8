#include "server/telemetry/collector.h"

#include <curl/curl.h>

#include <memory>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

size_t DiscardReply(char* /*bytes*/, size_t size, size_t count, void* /*own*/) {
  return size * count;
}

int AskWhetherToStop(void* gives_up, curl_off_t /*total*/, curl_off_t /*done*/,
                     curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return (*static_cast<std::function<bool()>*>(gives_up))() ? 1 : 0;
}

}  // namespace

std::string WithoutSecrets(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parts(
      curl_url(), curl_url_cleanup);
  char* text = nullptr;
  curl_url_set(parts.get(), CURLUPART_URL, url.c_str(),
               CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME);
  for (const CURLUPart part :
       {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY})
    curl_url_set(parts.get(), part, nullptr, 0);
  curl_url_get(parts.get(), CURLUPART_URL, &text, 0);
  const std::unique_ptr<char, decltype(&curl_free)> own(text, curl_free);
  return text != nullptr ? text : "a URL that is not valid";
}

PostSpans ConnectToCollector(const CollectorOptions& options) {
  curl_slist* lines =
      curl_slist_append(nullptr, "Content-Type: application/x-protobuf");
  lines = curl_slist_append(lines, "Expect:");
  for (const auto& [name, value] : options.headers)
    lines = curl_slist_append(lines, absl::StrCat(name, ": ", value).c_str());
  const std::shared_ptr<curl_slist> headers(lines, curl_slist_free_all);
  const std::shared_ptr<CURL> curl(curl_easy_init(), curl_easy_cleanup);
  return [options, headers, curl](const std::string& body,
                                  std::function<bool()> gives_up) {
    if (curl == nullptr) return absl::InternalError("libcurl does not start");
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(curl.get(), option, value);
    };
    constexpr int64_t kYes = 1;
    set(CURLOPT_URL, options.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "inferry");
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_POSTFIELDS, body.data());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    set(CURLOPT_TIMEOUT_MS, options.timeout / std::chrono::milliseconds(1));
    set(CURLOPT_NOSIGNAL, kYes);
    // Else it would wait for a look-up of the name that hangs.
    set(CURLOPT_QUICK_EXIT, kYes);
    set(CURLOPT_WRITEFUNCTION, DiscardReply);
    set(CURLOPT_NOPROGRESS, int64_t{0});
    set(CURLOPT_XFERINFOFUNCTION, AskWhetherToStop);
    set(CURLOPT_XFERINFODATA, &gives_up);
    for (const auto& [option, file] :
         {std::pair(CURLOPT_CAINFO, &options.ca_file),
          std::pair(CURLOPT_SSLCERT, &options.certificate_file),
          std::pair(CURLOPT_SSLKEY, &options.key_file)}) {
      if (!file->empty()) set(option, file->c_str());
    }
    const CURLcode code = curl_easy_perform(curl.get());
    if (code == CURLE_UNSUPPORTED_PROTOCOL ||
        code == CURLE_WEIRD_SERVER_REPLY) {
      return absl::InvalidArgumentError(
          "it does not speak HTTP; port 4317 is usually OTLP/gRPC, and 4318 "
          "OTLP/HTTP");
    }
    if (code != CURLE_OK)
      return absl::UnavailableError(curl_easy_strerror(code));
    int64_t status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2) return absl::OkStatus();
    const bool may_pass = status == 429 || (status >= 502 && status <= 504);
    return absl::Status(may_pass ? absl::StatusCode::kUnavailable
                                 : absl::StatusCode::kInvalidArgument,
                        absl::StrCat("it answers ", status));
  };
}

}  // namespace inferry
