#include "server/access/token_file.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "engine/base/file.h"
#include "gtest/gtest.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;

class TokenFileTest : public testing::Test {
 protected:
  void SetUp() override {
    Write("one\n#two\n  # A remark, with spaces.\nthree\n");
    auto opened = TokenFile::Open(path);
    ASSERT_TRUE(opened.ok()) << opened.status();
    file = *std::move(opened);
  }
  void TearDown() override { std::filesystem::remove(path); }

  void Write(absl::string_view text) const {
    ASSERT_TRUE(WriteFile(path, text).ok());
  }

  void Pass(milliseconds time) {
    for (const auto end = now + time; now < end;)
      file->Refresh(now += TokenFile::kRefreshPause);
  }

  std::string Admitted() const {
    std::string admitted;
    for (const std::string token : {"one", "#two", "two", "three", "{"}) {
      if (file->Has(TokenFile::DigestOf(token))) admitted += token + " ";
    }
    return admitted;
  }

  const std::string path =
      testing::TempDir() + "inferry-tokens-" + std::to_string(getpid());
  Clock::time_point now;
  std::unique_ptr<TokenFile> file;
};

TEST_F(TokenFileTest, ACommentIsNoToken) {
  EXPECT_EQ(Admitted(), "one three ");
}

TEST_F(TokenFileTest, ShortGapsChangeNothingHoweverManyTheyAre) {
  const uint64_t revision = file->revision();
  for (int i = 0; i < 3; ++i) {
    Write("");
    Pass(milliseconds(1750));
    EXPECT_EQ(Admitted(), "one three ");
    Write("three\none\n");
    Pass(TokenFile::kRefreshPause);
  }
  EXPECT_EQ(file->revision(), revision);
}

TEST_F(TokenFileTest, AdmitsNobodyAfterTwoSecondsWithoutAToken) {
  const uint64_t revision = file->revision();
  Write("#one\n");
  Pass(milliseconds(1000));
  std::filesystem::remove(path);
  Pass(milliseconds(1000));
  EXPECT_EQ(Admitted(), "");
  EXPECT_GT(file->revision(), revision);
  Write("one\nthree\n");
  Pass(TokenFile::kRefreshPause);
  EXPECT_EQ(Admitted(), "one three ");
}

TEST_F(TokenFileTest, ADamagedFileRevokesButAddsNothing) {
  Write("{\nnot a token\nthree\n");
  Pass(TokenFile::kRefreshPause);
  EXPECT_EQ(Admitted(), "three ");
  EXPECT_FALSE(TokenFile::Open(path).ok());
}

}  // namespace
}  // namespace inferry
