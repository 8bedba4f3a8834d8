#include "server/base/line_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <future>
#include <string>

#include "gtest/gtest.h"

namespace inferry {
namespace {

std::string ReadToEnd(int descriptor) {
  std::string text;
  std::array<char, 4096> bytes = {};
  for (ssize_t n = 0; (n = read(descriptor, bytes.data(), bytes.size())) > 0;)
    text.append(bytes.data(), n);
  return text;
}

TEST(LineWriterTest, CountsEachLineThatAStuckReaderDoesNotGetWhole) {
  constexpr uint64_t kLines = 5000;
  const std::string line = std::string(99, 'x') + "\n";
  for (const int flags : {0, O_NONBLOCK}) {
    std::array<int, 2> ends = {};
    ASSERT_EQ(pipe(ends.data()), 0);
    fcntl(ends[1], F_SETFL, flags);
    uint64_t dropped = 0;
    std::future<std::string> got;
    {
      LineWriter writer(ends[1]);
      for (uint64_t i = 0; i < kLines; ++i) writer.Write(line);
      dropped = writer.dropped();
      got = std::async(std::launch::async, ReadToEnd, ends[0]);
    }
    close(ends[1]);
    std::string expected;
    for (uint64_t i = dropped; i < kLines; ++i) expected += line;
    EXPECT_GT(dropped, 0);
    EXPECT_GE(expected.size(), LineWriter::kMaxWaitingBytes);
    EXPECT_TRUE(got.get() == expected);
    close(ends[0]);
  }
}

}  // namespace
}  // namespace inferry
