// libzip parses the directory. Members are then read straight from the archive, which libzip's own
// reads, one thread at a time and through a copy, could not do quickly.
#include "io/zip.hpp"

#include <zip.h>

#include <algorithm>
#include <exception>

#include "core/text.hpp"
#include "io/inflate.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kMostMembers = 1'000'000;
/// Deflate cannot shrink anything by more.
constexpr Index kLargestRatio = 1032;

class Slice : public Bytes {
 public:
  Slice(std::string name, SharedBytes whole, Extent extent)
      : Bytes(std::move(name), extent.size), whole_(std::move(whole)), offset_(extent.offset) {}

 private:
  void fetch(Index offset, Index count, void* out) const override {
    whole_->read(offset_ + offset, count, out);
  }
  SharedBytes whole_;
  Index offset_;
};

/// Serves libzip's reads, and so learns where a member's data starts, which it does not tell.
struct Cursor {
  const Bytes& bytes;
  Index position = 0;
  Index last_read = 0;
  zip_error_t error{};
  std::exception_ptr failure = nullptr;

  zip_int64_t serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_READ: {
        const Index count = std::min(static_cast<Index>(length), bytes.size() - position);
        bytes.read(last_read = position, count, data);
        position += count;
        return count;
      }
      case ZIP_SOURCE_SEEK: {
        const Index target =
            zip_source_seek_compute_offset(position, bytes.size(), data, length, &error);
        if (target >= 0) position = target;
        return target < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_TELL:
        return position;
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        status->size = bytes.size();
        status->valid |= ZIP_STAT_SIZE;
        return sizeof *status;
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      default:
        return 0;
    }
  }

  static zip_int64_t callback(void* self, void* data, zip_uint64_t length,
                              zip_source_cmd_t command) {
    auto& cursor = *static_cast<Cursor*>(self);
    try {
      return cursor.serve(data, length, command);
    } catch (...) {
      cursor.failure = std::current_exception();
      return -1;
    }
  }

  [[noreturn]] void damaged(const std::string& reason) const {
    if (failure) std::rethrow_exception(failure);
    reject("{} is a truncated or damaged zip archive: {}", bytes.name(), reason);
  }
};

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(Cursor& cursor) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_function_create(Cursor::callback, &cursor, &error);
  Archive archive(source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr,
                  zip_discard);
  const std::string reason = zip_error_code_zip(&error) == ZIP_ER_NOZIP
                                 ? "its directory is missing"
                                 : zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive) return archive;
  zip_source_free(source);
  cursor.damaged(reason);
}

Index data_offset(zip_t* archive, Cursor& cursor, Index index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, index, ZIP_FL_COMPRESSED), zip_fclose);
  char byte = 0;
  if (!file || zip_fread(file.get(), &byte, 1) != 1 || cursor.position != cursor.last_read + 1) {
    cursor.damaged("a member's data cannot be found");
  }
  return cursor.last_read;
}

}  // namespace

void locate_in_archive(ZipMember& member, const SharedBytes& archive, Tensor& tensor) {
  if (!member.deflated) {
    tensor.bytes = archive;
    tensor.offset += member.offset;
  } else if (!tensor.strides.empty()) {
    tensor.bytes = member.bytes = spooled(*member.bytes);
  }
  member.bytes->rest();
}

bool is_zip(const Bytes& bytes) {
  const std::string head = bytes.head(4);
  return head == "PK\x03\x04" || head == "PK\x05\x06";
}

std::vector<ZipMember> read_zip(const SharedBytes& archive) {
  Cursor cursor{*archive};
  const Archive zip = open_archive(cursor);
  const Index count = zip_get_num_entries(zip.get(), 0);
  if (count > kMostMembers)
    reject("{} has more than {} members", archive->name(), format_count(kMostMembers));
  std::vector<ZipMember> members;
  for (Index index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(zip.get(), index, 0, &status) != 0) cursor.damaged(zip_strerror(zip.get()));
    const std::string_view name = status.name;
    const bool deflated = status.comp_method == ZIP_CM_DEFLATE;
    if (status.encryption_method != ZIP_EM_NONE ||
        (!deflated && status.comp_method != ZIP_CM_STORE)) {
      reject("{}: {} is encrypted, or compressed by a method other than deflate", archive->name(),
             quote(name));
    }
    if (status.comp_size > static_cast<zip_uint64_t>(archive->size()) ||
        status.size > status.comp_size * (deflated ? kLargestRatio : 1)) {
      cursor.damaged(quote(name) + " has an impossible size");
    }
    Extent extent{0, static_cast<Index>(status.comp_size), static_cast<Index>(status.size),
                  status.crc};
    if (extent.size > 0) extent.offset = data_offset(zip.get(), cursor, index);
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
