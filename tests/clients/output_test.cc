#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "clients/cli/output/draw.h"
#include "clients/cli/output/font.h"
#include "clients/cli/output/progress_bar.h"
#include "clients/cli/output/text.h"

namespace inferry::cli {
namespace {

using ::testing::ElementsAre;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr uint8_t kGrey = 100;

TEST(Printable, KeepsOrdinaryTextInAnyScript) {
  EXPECT_EQ(Printable("potter's \"wheel\" \\ кот 猫"),
            "potter's \"wheel\" \\ кот 猫");
}

TEST(Printable, EscapesWhatSteersATerminal) {
  EXPECT_EQ(Printable("\033[2J\r\n\177"), R"(\u001b[2J\u000d\u000a\u007f)");
  EXPECT_EQ(Printable("\xC2\x9Bm"), R"(\u009bm)");
  const std::string right_to_left = {'\xE2', '\x80', '\xAE'};
  EXPECT_EQ(Printable(right_to_left), R"(\u202e)");
}

TEST(Printable, ReplacesBytesThatAreNotUtf8) {
  EXPECT_EQ(Printable("a\x9Bz"), "a\uFFFDz");
}

TEST(ErrorLines, KeepsLineBreaksAlone) {
  EXPECT_EQ(ErrorLines("a\033\nb"), "inferry: a\\u001b\nb\n");
}

TEST(Table, AlignsByCharactersAndTakesRaggedRows) {
  EXPECT_EQ(Table({{"café", "1"}, {"b", "2", "x"}, {"c", ""}}),
            "  café  1\n"
            "  b     2  x\n"
            "  c\n");
}

TEST(Json, StringsAreAscii) {
  EXPECT_EQ(JsonString("\"é\\\n\xFF"), R"("\"\u00e9\\\n\ufffd")");
}

TEST(Json, NumbersAreShortAndValid) {
  EXPECT_EQ(JsonNumber(0.62F), "0.62");
  EXPECT_EQ(JsonNumber(450), "450");
  EXPECT_EQ(JsonNumber(kNan), "null");
}

TEST(ProgressLine, ShowsShareRateAndTimeLeft) {
  EXPECT_EQ(ProgressLine(0, 40, 0, 80), "[--------------------] 0/40");
  EXPECT_EQ(ProgressLine(100, 400, 25, 80),
            "[#####---------------] 100/400  4.0/s  1:15 left");
}

TEST(ProgressLine, StopsShortOfTheLastColumn) {
  EXPECT_EQ(ProgressLine(1, 2, 1, 6), "[####");
}

TEST(Font, DrawsLettersOfOtherScriptsWithinTheWidth) {
  absl::StatusOr<Font> font = Font::Open(20);
  ASSERT_TRUE(font.ok()) << font.status();
  EXPECT_NE(font->Render("ж", 99).coverage, font->Render("щ", 99).coverage);
  EXPECT_LT(font->Render("cat", 99).width, font->Render("cats", 99).width);
  EXPECT_EQ(font->Render(std::string(1000, 'x'), 99).width, 99);
}

Picture GreyPicture(Size size) {
  return {size, 3, std::vector<uint8_t>(size.area() * 3, kGrey)};
}

uint8_t RedAt(const Picture& picture, size_t x, size_t y) {
  return picture.pixels[(y * picture.size.width + x) * 3];
}

ptrdiff_t BlackValues(const Picture& picture) {
  return std::count(picture.pixels.begin(), picture.pixels.end(), 0);
}

TEST(DrawMarks, OutlinesTheBoxFromInside) {
  Picture picture = GreyPicture({200, 150});
  const std::vector<Mark> marks = {{{40, 50, 120, 100}, 0, "cat"}};
  ASSERT_TRUE(DrawMarks(marks, picture).ok());
  for (const auto& [x, y] :
       {std::pair{40, 75}, {119, 75}, {110, 50}, {110, 99}}) {
    EXPECT_NE(RedAt(picture, x, y), kGrey) << x << ", " << y;
  }
  for (const auto& [x, y] :
       {std::pair{39, 75}, {120, 75}, {110, 49}, {110, 100}, {80, 75}}) {
    EXPECT_EQ(RedAt(picture, x, y), kGrey) << x << ", " << y;
  }
}

TEST(DrawMarks, KeepsCaptionsWholeAtTheEdgeAndApart) {
  const auto ink_of = [](const std::vector<Mark>& marks) {
    Picture picture = GreyPicture({600, 600});
    EXPECT_TRUE(DrawMarks(marks, picture).ok());
    return BlackValues(picture);
  };
  const Mark middle = {{100, 100, 300, 300}, 0, "Hello 0.99"};
  const ptrdiff_t one = ink_of({middle});
  ASSERT_GT(one, 0);
  EXPECT_EQ(ink_of({{{590, 0, 600, 10}, 0, middle.caption}}), one);
  EXPECT_EQ(ink_of({middle, middle}), 2 * one);
}

TEST(DrawMarks, TakesAnyBoxOnATinyPicture) {
  Picture picture = GreyPicture({1, 1});
  const std::vector<Mark> marks = {{{-1e30F, kNan, 1e30F, 5}, -3, "\xFF"},
                                   {{9, 9, 0, 0}, 1 << 30, ""}};
  ASSERT_TRUE(DrawMarks(marks, picture).ok());
  EXPECT_NE(RedAt(picture, 0, 0), kGrey);
}

TEST(DrawingPaths, NeverRepeatsAPathOrTakesAPictures) {
  const std::vector<std::string> pictures = {"a/x.jpg", "b/x.png", "x-2.jpg",
                                             "./out/../out/y.png"};
  EXPECT_THAT(
      DrawingPaths(pictures, "out"),
      ElementsAre("out/x.png", "out/x-2.png", "out/x-2-2.png", "out/y-2.png"));
}

}  // namespace
}  // namespace inferry::cli
