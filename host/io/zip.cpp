// Minizip parses the directory and says where each member lies. Members are then read straight from
// the archive, on several threads at once and without a copy.
#include "io/zip.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <exception>

#include "core/text.hpp"
#include "io/inflate.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kMostMembers = 1'000'000;
constexpr unsigned kEncrypted = 1;

class Slice : public Bytes {
 public:
  Slice(std::string name, SharedBytes whole, Extent extent)
      : Bytes(std::move(name), extent.size), whole_(std::move(whole)), offset_(extent.offset) {}
  void check_unchanged() const override { whole_->check_unchanged(); }

 private:
  void fetch(Index offset, Index count, void* out) const override {
    whole_->read(offset_ + offset, count, out);
  }
  SharedBytes whole_;
  Index offset_;
};

/// The archive as minizip's stream. It reads headers a byte at a time, so reads are buffered.
class Stream {
 public:
  explicit Stream(const Bytes& bytes) : bytes_(bytes) {}

  zlib_filefunc64_def callbacks() {
    zlib_filefunc64_def calls{};
    calls.opaque = this;
    calls.zopen64_file = [](void* self, const void*, int) { return self; };
    calls.zread_file = [](void*, void* self, void* out, uLong count) {
      return static_cast<uLong>(of(self).read(static_cast<char*>(out), static_cast<Index>(count)));
    };
    calls.ztell64_file = [](void*, void* self) {
      return static_cast<ZPOS64_T>(of(self).position_);
    };
    calls.zseek64_file = [](void*, void* self, ZPOS64_T offset, int origin) -> long {
      Stream& stream = of(self);
      const auto size = static_cast<ZPOS64_T>(stream.bytes_.size());
      if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += stream.position_;
      if (origin == ZLIB_FILEFUNC_SEEK_END) offset += size;
      if (offset <= size) stream.position_ = static_cast<Index>(offset);
      return offset <= size ? 0 : -1;
    };
    calls.zclose_file = [](void*, void*) { return 0; };
    calls.zerror_file = [](void*, void*) { return 1; };
    return calls;
  }

  void require(bool sound, const std::string& reason) const {
    if (failure_) std::rethrow_exception(failure_);
    if (!sound) reject("{} is a truncated or damaged zip archive: {}", bytes_.name(), reason);
  }

 private:
  static Stream& of(void* self) { return *static_cast<Stream*>(self); }

  Index read(char* out, Index count) noexcept try {
    const Index left = bytes_.size() - position_;
    count = std::min(count, left);
    if (position_ < start_ || position_ + count > start_ + std::ssize(buffer_))
      buffer_ = bytes_.text(start_ = position_, std::min(std::max<Index>(count, 512), left));
    buffer_.copy(out, count, position_ - start_);
    position_ += count;
    return count;
  } catch (...) {
    failure_ = std::current_exception();
    return 0;
  }

  const Bytes& bytes_;
  Index position_ = 0;
  Index start_ = 0;  ///< Of the buffer.
  std::string buffer_;
  std::exception_ptr failure_;
};

}  // namespace

void locate_in_archive(ZipMember& member, const SharedBytes& archive, Tensor& tensor) {
  if (!member.deflated) {
    tensor.bytes = archive;
    tensor.offset += member.offset;
  } else if (!tensor.strides.empty()) {
    tensor.bytes = member.bytes = spooled(*member.bytes);
  }
  member.bytes->release_buffers();
}

bool is_zip(const Bytes& bytes) {
  const std::string head = bytes.head(4);
  return head == "PK\x03\x04" || head == "PK\x05\x06";
}

std::vector<ZipMember> read_zip(const SharedBytes& archive) {
  Stream stream(*archive);
  zlib_filefunc64_def callbacks = stream.callbacks();
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen2_64("", &callbacks), unzClose);
  unz_global_info64 directory{};
  stream.require(zip && unzGetGlobalInfo64(zip.get(), &directory) == UNZ_OK,
                 "its directory is missing");
  if (directory.number_entry > kMostMembers)
    reject("{} has more than {} members", archive->name(), format_count(kMostMembers));
  std::vector<ZipMember> members;
  std::string name_buffer(UINT16_MAX, '\0');
  while (members.size() < directory.number_entry) {
    unz_file_info64 entry{};
    stream.require((members.empty() ? unzGoToFirstFile : unzGoToNextFile)(zip.get()) == UNZ_OK &&
                       unzGetCurrentFileInfo64(zip.get(), &entry, name_buffer.data(), UINT16_MAX,
                                               nullptr, 0, nullptr, 0) == UNZ_OK,
                   "its directory cannot be read");
    const std::string_view name(name_buffer.data(), entry.size_filename);
    const bool deflated = entry.compression_method == Z_DEFLATED;
    if ((entry.flag & kEncrypted) != 0 || (!deflated && entry.compression_method != 0)) {
      reject("{}: {} is encrypted, or compressed by a method other than deflate", archive->name(),
             quote(name));
    }
    stream.require(
        entry.compressed_size <= static_cast<ZPOS64_T>(archive->size()) &&
            entry.uncompressed_size <= entry.compressed_size * (deflated ? kLargestRatio : 1),
        quote(name) + " has an impossible size");
    stream.require(unzOpenCurrentFile2(zip.get(), nullptr, nullptr, /*raw=*/1) == UNZ_OK,
                   "a member's data cannot be found");
    const Extent extent{static_cast<Index>(unzGetCurrentFileZStreamPos64(zip.get())),
                        static_cast<Index>(entry.compressed_size),
                        static_cast<Index>(entry.uncompressed_size),
                        static_cast<std::uint32_t>(entry.crc)};
    unzCloseCurrentFile(zip.get());
    archive->require(extent.offset, extent.stored_size);
    const std::string title =
        archive->name() + ":" +
        printable(name.substr(0, name.size() - (name.ends_with(".npy") ? 4 : 0)));
    members.push_back({std::string(name),
                       deflated ? inflating(title, archive, extent)
                                : std::make_shared<Slice>(title, archive, extent),
                       deflated, extent.offset});
  }
  return members;
}

}  // namespace gramscope::detail
