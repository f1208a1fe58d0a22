#include <gtest/gtest.h>
#include <unistd.h>

/// A test that hangs ends the run with SIGALRM.
class TimeLimit : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { alarm(600); }
};

/// Exits with 77, which CTest takes for a skip, only where every test skipped itself.
int main(int count, char** words) {
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&count, words);
  testing::UnitTest::GetInstance()->listeners().Append(new TimeLimit);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  const bool skipped = all.skipped_test_count() > 0 && all.successful_test_count() == 0;
  return status == 0 && skipped ? kSkipped : status;
}
