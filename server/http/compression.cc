#include "server/http/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status.h"

namespace inferry {
namespace {

// What zlib wants added to the window's bits to choose a wrapper.
constexpr int kGzipWrapper = 16;
constexpr int kEitherWrapper = 32;
constexpr int kMemoryLevel = 8;
// A shorter reply fits one packet as it is.
constexpr size_t kMinCompressedBytes = 1 << 10;

using Ending = std::unique_ptr<z_stream, int (*)(z_stream*)>;

z_stream StreamOf(absl::string_view data) {
  z_stream stream = {};
  stream.next_in = reinterpret_cast<const Bytef*>(data.data());
  stream.avail_in = data.size();
  return stream;
}

// Appends what one call of `step` writes, and returns zlib's code.
int Pump(z_stream& stream, int (*step)(z_stream*, int), int flush,
         std::string& out) {
  std::array<char, 64 << 10> block;
  stream.next_out = reinterpret_cast<Bytef*>(block.data());
  stream.avail_out = block.size();
  const int code = step(&stream, flush);
  out.append(block.data(), block.size() - stream.avail_out);
  return code;
}

absl::Status NoMemory() {
  return absl::ResourceExhaustedError("out of memory");
}

const char* NameOf(Coding coding) {
  if (coding == Coding::kIdentity) return "identity";
  return coding == Coding::kGzip ? "gzip" : "deflate";
}

absl::StatusOr<std::string> Deflate(Coding coding, absl::string_view data) {
  z_stream stream = StreamOf(data);
  const int bits = MAX_WBITS + (coding == Coding::kGzip ? kGzipWrapper : 0);
  // Many clients ask for it by default, so it must cost little.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, bits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return NoMemory();
  }
  const Ending ending(&stream, deflateEnd);
  std::string out;
  int code = Z_OK;
  while (code == Z_OK) code = Pump(stream, deflate, Z_FINISH, out);
  if (code != Z_STREAM_END) return absl::InternalError("zlib cannot deflate");
  return out;
}

}  // namespace

std::optional<Coding> CodingNamed(absl::string_view name) {
  name = absl::StripAsciiWhitespace(name);
  if (name.empty()) return Coding::kIdentity;
  for (const Coding coding :
       {Coding::kIdentity, Coding::kGzip, Coding::kDeflate}) {
    if (absl::EqualsIgnoreCase(name, NameOf(coding))) return coding;
  }
  return std::nullopt;
}

Coding PreferredCoding(absl::string_view accepted) {
  Coding best = Coding::kIdentity;
  float best_weight = 0;
  for (const absl::string_view item : absl::StrSplit(accepted, ',')) {
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(item, absl::MaxSplits(';', 1));
    const std::optional<Coding> coding = CodingNamed(halves.first);
    absl::string_view rest = absl::StripAsciiWhitespace(halves.second);
    float weight = 1;
    if (absl::ConsumePrefix(&rest, "q=") && !absl::SimpleAtof(rest, &weight)) {
      continue;
    }
    if (coding && weight > best_weight) {
      best = *coding;
      best_weight = weight;
    }
  }
  return best;
}

absl::StatusOr<std::string> Inflate(absl::string_view data, size_t limit,
                                    MemoryCharge& memory) {
  z_stream stream = StreamOf(data);
  if (inflateInit2(&stream, MAX_WBITS + kEitherWrapper) != Z_OK) {
    return NoMemory();
  }
  const Ending ending(&stream, inflateEnd);
  std::string out;
  while (true) {
    const int code = Pump(stream, inflate, Z_NO_FLUSH, out);
    if (out.size() > limit) {
      return absl::OutOfRangeError(absl::StrCat(
          "the body inflates past the limit of ", limit, " bytes"));
    }
    RETURN_IF_ERROR(memory.Admit(data.size() + out.size()));
    if (code == Z_STREAM_END) {
      if (stream.avail_in == 0) return out;
      inflateReset(&stream);  // A gzip file may have several members.
    } else if (code != Z_OK) {
      return Invalid("the body does not fit its Content-Encoding: ",
                     stream.msg == nullptr ? "it ends too soon" : stream.msg);
    }
  }
}

bool IsWorthCompressing(Coding coding, const HttpReply& reply) {
  return coding != Coding::kIdentity &&
         reply.body.size() >= kMinCompressedBytes;
}

void Compress(Coding coding, HttpReply& reply) {
  absl::StatusOr<std::string> packed =
      CatchExceptions([&] { return Deflate(coding, reply.body); });
  if (!packed.ok()) return;
  reply.body = *std::move(packed);
  reply.headers.emplace_back("Content-Encoding", NameOf(coding));
  reply.headers.emplace_back("Vary", "Accept-Encoding");
}

}  // namespace inferry
