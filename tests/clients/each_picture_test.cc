#include "clients/cli/commands/each_picture.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <vector>

#include "engine/base/status.h"

namespace inferry::cli {
namespace {

using Report = absl::StatusOr<std::string>;

constexpr char kSomeFile[] = "/etc/os-release";

struct Outcome {
  absl::Status status;
  std::string out;
  std::string err;
};

Outcome Capture(const std::vector<std::string>& paths,
                const PictureHandler& handler) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  return {ForEachPicture(paths, handler),
          testing::internal::GetCapturedStdout(),
          testing::internal::GetCapturedStderr()};
}

TEST(ForEachPicture, OverlapsRequestsAndPrintsInOrder) {
  std::latch others_done(2);
  const Outcome outcome = Capture({kSomeFile, kSomeFile, kSomeFile},
                                  [&](size_t index, const std::string&) {
                                    if (index == 0) {
                                      others_done.wait();
                                    } else {
                                      others_done.count_down();
                                    }
                                    return absl::StrCat(index);
                                  });
  EXPECT_TRUE(outcome.status.ok());
  EXPECT_EQ(outcome.out, "012");
  EXPECT_EQ(outcome.err, "");
}

TEST(ForEachPicture, LosesOnlyTheBadPictures) {
  const Outcome outcome =
      Capture({"/missing\n.png", kSomeFile, kSomeFile},
              [](size_t index, const std::string&) -> Report {
                if (index == 1) return Invalid("corrupt");
                return absl::StrCat(index);
              });
  EXPECT_EQ(outcome.status, Invalid("2 of 3 pictures failed"));
  EXPECT_EQ(outcome.out, "2");
  EXPECT_EQ(outcome.err,
            "inferry: /missing\\u000a.png: No such file or directory\n"
            "inferry: /etc/os-release: corrupt\n");
}

TEST(ForEachPicture, StopsAtAFaultThatAllWouldMeet) {
  std::atomic<size_t> calls = 0;
  const Outcome outcome = Capture(std::vector<std::string>(1000, kSomeFile),
                                  [&](size_t, const std::string&) -> Report {
                                    ++calls;
                                    return absl::NotFoundError("no model");
                                  });
  EXPECT_EQ(outcome.status, absl::NotFoundError("no model"));
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(calls, kPicturesInFlight);
}

}  // namespace
}  // namespace inferry::cli
