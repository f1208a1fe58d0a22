#include "io/zip_checksums.hpp"

#include <isa-l/crc.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

class VerifyingArchive : public Bytes {
 public:
  VerifyingArchive(SharedBytes archive, std::vector<Extent> extents)
      : Bytes(archive->name(), archive->size()), archive_(std::move(archive)) {
    std::ranges::sort(extents, {}, &Extent::offset);
    members_.reserve(extents.size());
    for (const Extent& extent : extents) {
      if (!members_.empty() && extent.offset < members_.back().end)
        reject("{} is a damaged zip archive: its members overlap", name());
      members_.push_back(
          {{extent.offset, extent.offset}, extent.offset + extent.size, extent.checksum});
    }
  }

  bool seeks_quickly() const override { return archive_->seeks_quickly(); }
  void check_unchanged() const override { archive_->check_unchanged(); }
  void release_buffers() const override {
    const std::scoped_lock guard(mutex_);
    islands_.clear();
  }

 private:
  /// Bytes that have been read, and their CRC.
  struct Span {
    Index begin = 0;
    Index end = 0;
    std::uint32_t crc = 0;
    bool operator==(const Span&) const = default;
  };

  struct Member {
    Span head;  ///< What has been read from its start on.
    Index end = 0;
    std::uint32_t expected = 0;
  };

  void fetch(Index offset, Index count, void* out) const override {
    // The sum is taken while the bytes are still in the cache.
    constexpr Index kChunkBytes = Index{256} << 10;
    for (Index begin = offset; begin < offset + count; begin += kChunkBytes) {
      const Index end = std::min(begin + kChunkBytes, offset + count);
      unsigned char* data = static_cast<unsigned char*>(out) + (begin - offset);
      archive_->read(begin, end - begin, data);
      for (auto member = std::ranges::upper_bound(members_, begin, {}, &Member::end);
           member != members_.end() && member->head.begin < end; ++member) {
        const Index first = std::max(begin, member->head.begin);
        absorb(*member, first, std::min(end, member->end), data + (first - begin));
      }
    }
  }

  /// Adds whatever part of [begin, end) is new.
  void absorb(Member& member, Index begin, Index end, const unsigned char* data) const {
    std::unique_lock guard(mutex_);
    for (Index at = begin; at < end;) {
      const auto [before, gap_end] = surroundings(member, at, end);
      if (before.end > at) {
        at = before.end;
        continue;
      }
      guard.unlock();
      const std::uint32_t crc = crc32_gzip_refl(before.crc, data + (at - begin), gap_end - at);
      guard.lock();
      // If another thread has changed the surroundings meanwhile, this stretch is tried again.
      if (surroundings(member, at, end) == std::pair(before, gap_end))
        store(member, {before.begin, gap_end, crc});
    }
    if (member.head.end < member.end || member.head.crc == member.expected) return;
    // A file that is being written is not damaged.
    check_unchanged();
    reject("{} is damaged: the checksum of bytes {} to {} is wrong", name(),
           format_count(member.head.begin), format_count(member.end));
  }

  /// The span that reaches `at`, or else an empty one there; and where the next span begins, up to
  /// `limit`.
  std::pair<Span, Index> surroundings(const Member& member, Index at, Index limit) const {
    const auto next = islands_.upper_bound(at);
    const Index gap_end = next == islands_.end() ? limit : std::min(limit, next->first);
    if (member.head.end >= at) return {member.head, gap_end};
    const bool reached = next != islands_.begin() && std::prev(next)->second.end >= at;
    return {reached ? std::prev(next)->second : Span{at, at}, gap_end};
  }

  /// Replaces the span of the same start, and joins the one that follows.
  void store(Member& member, Span span) const {
    if (const auto next = islands_.find(span.end); next != islands_.end()) {
      const Span& after = next->second;
      span.crc = crc32_combine(span.crc, after.crc, after.end - after.begin);
      span.end = after.end;
      islands_.erase(next);
    }
    (span.begin == member.head.begin ? member.head : islands_[span.begin]) = span;
  }

  SharedBytes archive_;
  mutable std::mutex mutex_;
  mutable std::vector<Member> members_;
  mutable std::map<Index, Span> islands_;  ///< The spans that touch no head, by their starts.
};

}  // namespace

SharedBytes verifying(SharedBytes archive, std::vector<Extent> members) {
  return std::make_shared<VerifyingArchive>(std::move(archive), std::move(members));
}

}  // namespace gramscope::detail
