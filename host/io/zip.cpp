// Minizip finds and walks the directory. Members are then read straight from
// the archive, on several threads at once and without a copy.
#include "io/zip.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "core/text.hpp"
#include "io/inflate.hpp"
#include "io/zip_checksums.hpp"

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

/// From the directory's entry at `at`, by sections 4.3.7, 4.3.12 and 4.5.3 of PKWARE's APPNOTE.
/// Minizip has a call for this, but that of Debian 12 and Ubuntu 22.04 misreads ZIP64 on 64 bits.
Extent extent_of(const Bytes& archive, Index at, const unz_file_info64& entry) {
  const auto field = [&](Index place, int size) {
    return static_cast<Index>(little_endian(archive.text(place, size).data(), size) &
                              (UINT64_MAX >> 2U));
  };
  std::array values{field(at + 24, 4), field(at + 20, 4), field(at + 42, 4)};
  Index extra = at + 46 + static_cast<Index>(entry.size_filename);
  for (const Index end = extra + static_cast<Index>(entry.size_file_extra); extra + 4 <= end;
       extra += 4 + field(extra + 2, 2)) {
    if (field(extra, 2) != 1) continue;
    for (Index wide = extra + 4; Index & value : values) {
      if (value == UINT32_MAX) value = field(std::exchange(wide, wide + 8), 8);
    }
  }
  const auto [size, stored_size, header] = values;
  if (archive.text(header, 4) != "PK\x03\x04")
    reject("{} is a damaged zip archive: a member is not in its place", archive.name());
  return {header + 30 + field(header + 26, 2) + field(header + 28, 2), stored_size, size,
          static_cast<std::uint32_t>(entry.crc)};
}

/// torch.save writes zeros when it is told to compute no checksums.
bool has_stored_checksum(const ZipMember& member, const Extent& extent) {
  return !member.deflated && extent.checksum != 0;
}

/// Gives each member its `bytes`, from the extent of the same index.
void open_members(const SharedBytes& archive, const std::vector<Extent>& extents,
                  std::vector<ZipMember>& members) {
  std::vector<Extent> summed;
  for (std::size_t at = 0; at < members.size(); ++at) {
    if (has_stored_checksum(members[at], extents[at])) summed.push_back(extents[at]);
  }
  const SharedBytes verified = summed.empty() ? archive : verifying(archive, std::move(summed));
  for (std::size_t at = 0; at < members.size(); ++at) {
    ZipMember& member = members[at];
    std::string_view key = member.name;
    if (key.ends_with(".npy")) key.remove_suffix(4);
    const std::string title = archive->name() + ":" + printable(key);
    member.bytes = member.deflated ? inflating(title, archive, extents[at])
                                   : std::make_shared<Slice>(title, verified, extents[at]);
    if (has_stored_checksum(member, extents[at])) member.verified_archive = verified;
  }
}

}  // namespace

void locate_in_archive(ZipMember& member, const SharedBytes& archive, Tensor& tensor) {
  if (!member.deflated) {
    tensor.bytes = member.verified_archive ? member.verified_archive : archive;
    tensor.offset += member.offset;
  } else if (!tensor.strides.empty()) {
    tensor.bytes = member.bytes = spooled(*member.bytes);
  }
  member.bytes->release_buffers();
}

SharedBytes slice_of(std::string name, SharedBytes whole, Index offset, Index size) {
  whole->require(offset, size);
  return std::make_shared<Slice>(std::move(name), std::move(whole), Extent{offset, size, size});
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
  std::vector<Extent> extents;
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
    const Extent extent = extent_of(*archive, static_cast<Index>(unzGetOffset64(zip.get())), entry);
    stream.require(extent.stored_size <= archive->size() &&
                       extent.size <= extent.stored_size * (deflated ? kLargestRatio : 1),
                   quote(name) + " has an impossible size");
    archive->require(extent.offset, extent.stored_size);
    members.push_back({std::string(name), nullptr, deflated, extent.offset});
    extents.push_back(extent);
  }
  open_members(archive, extents, members);
  return members;
}

}  // namespace gramscope::detail
