#include "server/base/text.h"

#include <string>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(TextTest, KeepsUtf8AndDropsOtherBytes) {
  EXPECT_EQ(ValidUtf8("crème 猫"), "crème 猫");
  EXPECT_EQ(ValidUtf8("a\xff-b"), "a-b");
}

TEST(TextTest, CutsALongErrorBetweenCharacters) {
  std::string message;
  for (int i = 0; i < 5000; ++i) message += "é";
  const std::string text = ErrorText(absl::InternalError(message));
  EXPECT_EQ(text, message.substr(0, 1996) + "...");
}

TEST(TextTest, QuotesANameOnOneShortLine) {
  EXPECT_EQ(Quoted("a\nb é"), "'a\\nb é'");
  EXPECT_EQ(Quoted(std::string(9000, 'x')),
            "'" + std::string(197, 'x') + "...'");
}

}  // namespace
}  // namespace inferry
