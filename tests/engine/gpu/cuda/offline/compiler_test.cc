#include "engine/backends/gpu/cuda/compiler.h"

#include <gmock/gmock.h>

#include <string>

#include "tests/engine/gpu/cuda/support/asserts.h"

namespace inferry::gpu::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr int kFutureCapability = 990;
constexpr const char* kSource = R"(KERNEL run(BUFFER(x), int count) {
  GLOBAL float* x = (GLOBAL float*)ADDRESS(x);
  const uint i = GROUP_ID * GROUP_SIZE + THREAD_ID;
  if (i < count) x[i] = x[i] * x[i + 1] + from_f16(to_f16(x[i + 2] / x[i]));
})";

TEST(Compiler, MakesMachineCodeForKnownDevices) {
  for (const int capability : {80, 90}) {
    ASSERT_VALUE(const Compiler compiler, Compiler::For(capability));
    EXPECT_THAT(compiler.description(),
                HasSubstr(absl::StrCat("sm_", capability)));
    ASSERT_VALUE(const auto output, compiler.Compile(kSource));
    EXPECT_THAT(output.binary, StartsWith("\177ELF"));
  }
}

TEST(Compiler, MakesExactPtxForLaterDevices) {
  ASSERT_VALUE(const Compiler compiler, Compiler::For(kFutureCapability));
  ASSERT_VALUE(const auto output, compiler.Compile(kSource));
  EXPECT_THAT(output.binary, HasSubstr(".entry run("));
  EXPECT_THAT(output.binary, HasSubstr(".maxntid 256"));
  EXPECT_THAT(output.binary, HasSubstr("div.rn.f32"));
  // Without .rn, the driver could still contract them.
  EXPECT_THAT(output.binary, HasSubstr("mul.rn.f32"));
  EXPECT_THAT(output.binary, Not(HasSubstr("fma.")));
}

TEST(Compiler, RefusesAnAncientDevice) {
  EXPECT_EQ(Compiler::For(30).status().code(),
            absl::StatusCode::kFailedPrecondition);
}

TEST(Compiler, NamesTheLineOfAnError) {
  ASSERT_VALUE(const Compiler compiler, Compiler::For(90));
  const absl::Status status =
      compiler.Compile("KERNEL run() {\n missing(); }").status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInternal);
  EXPECT_THAT(std::string(status.message()), HasSubstr("kernel(2): error"));
}

}  // namespace
}  // namespace inferry::gpu::cuda
