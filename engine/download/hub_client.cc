#include "engine/download/hub_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "engine/base/checkpoint.h"
#include "engine/base/status.h"
#include "engine/model/json.h"

namespace inferry {
namespace {

constexpr size_t kMaxPageBytes = 16 << 20;
constexpr int kMaxPages = 64;
constexpr int64_t kMaxRedirects = 8;
constexpr int64_t kConnectSeconds = 20;
// A mirror may fetch a whole file before it sends the first byte.
constexpr int64_t kSilentSeconds = 300;

bool IsHexadecimal(absl::string_view text, size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isxdigit(c) && !absl::ascii_isupper(c);
         });
}

std::string PercentEncoded(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.c_str(), 0), curl_free);
  return encoded == nullptr ? "" : encoded.get();
}

struct Transfer {
  HubClient::Sink sink;
  absl::Status fault;
};

size_t OnBytes(char* bytes, size_t /*unit*/, size_t size, void* data) {
  auto& transfer = *static_cast<Transfer*>(data);
  transfer.fault =
      CatchExceptions([&] { return transfer.sink({bytes, size}); });
  return transfer.fault.ok() ? size : 0;
}

int OnProgress(void* data, curl_off_t /*total*/, curl_off_t /*done*/,
               curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  absl::Status& fault = static_cast<Transfer*>(data)->fault;
  fault.Update(Checkpoint());
  return fault.ok() ? 0 : 1;
}

// From the header `Link: <URL>; rel="next"`.
std::string NextPageOf(CURL* curl) {
  curl_header* header = nullptr;
  if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
    return "";
  const absl::string_view links = header->value;
  const size_t end = links.find(">; rel=\"next\"");
  if (end == absl::string_view::npos) return "";
  const size_t begin = links.rfind('<', end) + 1;
  return std::string(links.substr(begin, end - begin));
}

}  // namespace

bool IsCommitId(absl::string_view text) { return IsHexadecimal(text, 40); }

absl::Status AddListedFiles(const std::string& page, HubFiles& files) {
  ASSIGN_OR_RETURN(const Json list, Json::ParseList(page));
  for (const Json& entry : list.Items()) {
    if (entry["type"].String() != "file") continue;
    const std::string path = entry["path"].String();
    const int64_t size = entry["size"].Int(-1);
    const std::string checksum =
        entry["lfs"]["oid"].String(entry["oid"].String());
    if (!IsPlainPath(path) || size < 0)
      return Invalid(entry.key_path(), " has no plain path, or no size");
    // The hub hides those of a gated model from strangers, who cannot read it.
    const bool is_shown = IsCommitId(checksum) || IsHexadecimal(checksum, 64);
    files[path] = {static_cast<uint64_t>(size), is_shown ? checksum : ""};
  }
  return list.status();
}

absl::StatusOr<std::string> HubClient::FindCommit() const {
  std::string text;
  RETURN_IF_ERROR(GetText(absl::StrCat(environment_.endpoint, "/api/models/",
                                       model_.repository(), "/revision/",
                                       PercentEncoded(model_.revision)),
                          text)
                      .status());
  const absl::StatusOr<Json> info = Json::Parse(text);
  if (!info.ok() || !IsCommitId((*info)["sha"].String()))
    return absl::UnavailableError(
        "the hub's answer names no commit; is HF_ENDPOINT right?");
  return (*info)["sha"].String();
}

absl::StatusOr<HubFiles> HubClient::ListFiles(const std::string& commit) const {
  HubFiles files;
  std::string url =
      absl::StrCat(environment_.endpoint, "/api/models/", model_.repository(),
                   "/tree/", commit, "?recursive=true");
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages)
      return Invalid("its list of files has more than ", kMaxPages, " pages");
    std::string page;
    ASSIGN_OR_RETURN(url, GetText(url, page));
    RETURN_IF_ERROR(
        Annotate(AddListedFiles(page, files), "the hub's list of files"));
  }
  return files;
}

absl::Status HubClient::Download(const std::string& commit,
                                 const std::string& file, uint64_t offset,
                                 Sink sink) const {
  const std::string path =
      absl::StrReplaceAll(PercentEncoded(file), {{"%2F", "/"}});
  return Get(absl::StrCat(environment_.endpoint, "/", model_.repository(),
                          "/resolve/", commit, "/", path),
             offset, sink)
      .status();
}

absl::StatusOr<std::string> HubClient::GetText(const std::string& url,
                                               std::string& text) const {
  return Get(url, 0, [&](absl::string_view bytes) {
    text.append(bytes.data(), bytes.size());
    return text.size() <= kMaxPageBytes
               ? absl::OkStatus()
               : Invalid("the hub's answer has more than ", kMaxPageBytes,
                         " bytes");
  });
}

absl::StatusOr<std::string> HubClient::Get(const std::string& url,
                                           uint64_t offset, Sink sink) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(
      curl_easy_init(), curl_easy_cleanup);
  if (curl == nullptr) return absl::InternalError("libcurl does not start");
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(curl.get(), option, value);
  };
  constexpr int64_t kYes = 1;
  Transfer transfer = {sink};
  std::array<char, CURL_ERROR_SIZE> error = {};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "inferry");
  set(CURLOPT_FOLLOWLOCATION, kYes);
  set(CURLOPT_MAXREDIRS, kMaxRedirects);
  set(CURLOPT_FAILONERROR, kYes);
  set(CURLOPT_NOSIGNAL, kYes);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, kYes);
  set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(offset));
  set(CURLOPT_ERRORBUFFER, error.data());
  set(CURLOPT_WRITEFUNCTION, OnBytes);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, OnProgress);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, int64_t{0});
  if (!environment_.ca_file.empty())
    set(CURLOPT_CAINFO, environment_.ca_file.c_str());
  // libcurl drops it at a redirect to another scheme, host or port.
  if (!environment_.token.empty() &&
      url.starts_with(environment_.endpoint + "/")) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, environment_.token.c_str());
  }
  const CURLcode code = curl_easy_perform(curl.get());
  RETURN_IF_ERROR(transfer.fault);
  if (code == CURLE_OK) return NextPageOf(curl.get());
  if (code == CURLE_RANGE_ERROR)
    return absl::OutOfRangeError("the server cannot resume a download");
  if (code != CURLE_HTTP_RETURNED_ERROR)
    return absl::UnavailableError(absl::StrCat(
        "cannot reach the hub: ",
        error[0] != '\0' ? error.data() : curl_easy_strerror(code)));
  int64_t status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  return ErrorOfStatus(status);
}

absl::Status HubClient::ErrorOfStatus(int64_t status) const {
  const std::string answer = absl::StrCat("the hub answers ", status);
  if (status == 416) return absl::OutOfRangeError(answer);
  if (status == 429 || status >= 500) return absl::UnavailableError(answer);
  // It gives a stranger 401 for a model that does not exist, too.
  return absl::NotFoundError(absl::StrCat(
      answer,
      "; check the name and the revision. A private or gated model needs ",
      environment_.token.empty() ? "a token in HF_TOKEN"
                                 : "a token that may read it"));
}

}  // namespace inferry
