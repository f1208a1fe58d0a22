#include "io/bytes.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

[[noreturn]] void refuse(const std::string& name, const std::string& reason) {
  throw Error(ErrorKind::unusable_path, fmt::format("cannot read {}: {}", name, reason));
}

struct Opened {
  Descriptor descriptor;
  struct stat status{};

  explicit Opened(const std::string& path)
      // Without O_NONBLOCK, opening a pipe would wait for a writer.
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!descriptor || fstat(descriptor.get(), &status) != 0) refuse(path, system_message(errno));
    if (S_ISDIR(status.st_mode)) refuse(path, "it is a folder");
    if (!S_ISREG(status.st_mode)) refuse(path, "it is a pipe or a device; save it as a file first");
  }
};

class File : public Bytes {
 public:
  File(const std::string& path, Opened opened)
      : Bytes(path, opened.status.st_size), status_(opened.status) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (kept_open < limit.rlim_cur / 2) {
      descriptor_ = std::move(opened.descriptor);
      ++kept_open;
    }
  }
  File(std::string name, Descriptor descriptor, Index size)
      : Bytes(std::move(name), size), descriptor_(std::move(descriptor)) {
    ++kept_open;
  }
  ~File() override {
    if (descriptor_) --kept_open;
  }
  bool seeks_quickly() const override { return static_cast<bool>(descriptor_); }

  void check_unchanged() const override {
    // A temporary copy has no status. A file without a descriptor may be removed once it is read.
    if (struct stat now{}; status_.st_nlink > 0 && (descriptor_ ? fstat(descriptor_.get(), &now)
                                                                : stat(name().c_str(), &now)) == 0)
      require_same(now);
  }

 private:
  void require_same(const struct stat& now) const {
    if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
      refuse(name(), "it changed during the run");
    }
  }

  void fetch(Index offset, Index count, void* out) const override {
    if (descriptor_) return read_fully(descriptor_, offset, count, static_cast<char*>(out));
    const Opened again(name());
    require_same(again.status);
    read_fully(again.descriptor, offset, count, static_cast<char*>(out));
  }

  void read_fully(const Descriptor& descriptor, Index offset, Index count, char* out) const {
    for (Index done = 0; done < count;) {
      const ssize_t got = pread(descriptor.get(), out + done, count - done, offset + done);
      if (got == 0) refuse(name(), "it was cut short during the run");
      if (got < 0 && errno != EINTR) refuse(name(), system_message(errno));
      if (got > 0) done += got;
    }
  }

  static inline std::atomic<rlim_t> kept_open = 0;
  struct stat status_{};
  Descriptor descriptor_;
};

template <class Contents>
class Memory : public Bytes {
 public:
  Memory(std::string name, Contents contents)
      : Bytes(std::move(name), std::ssize(contents)), contents_(std::move(contents)) {}

 private:
  void fetch(Index offset, Index count, void* out) const override {
    std::memcpy(out, contents_.data() + offset, count);
  }
  Contents contents_;
};

}  // namespace

std::string Bytes::short_name() const {
  const auto [file, key] = split_key(name_);
  return file.filename().string() + (key.empty() ? "" : ":" + key);
}

void Bytes::require(Index offset, Index count) const {
  if (offset >= 0 && count >= 0 && offset <= size_ && count <= size_ - offset) return;
  reject("{} is truncated: it has {}, but its contents need {:.0f}", name_, counted(size_, "byte"),
         static_cast<double>(offset) + static_cast<double>(count));
}

void Bytes::read(Index offset, Index count, void* out) const {
  require(offset, count);
  if (count > 0) fetch(offset, count, out);
}

std::string Bytes::text(Index offset, Index count) const {
  require(offset, count);
  std::string result(count, '\0');
  read(offset, count, result.data());
  return result;
}

SharedBytes open_file(const std::filesystem::path& path) {
  return std::make_shared<File>(path.string(), Opened(path.string()));
}

SharedBytes bytes_of_descriptor(std::string name, Descriptor descriptor, Index size) {
  return std::make_shared<File>(std::move(name), std::move(descriptor), size);
}

SharedBytes bytes_in_memory(std::string name, std::string contents) {
  return std::make_shared<Memory<std::string>>(std::move(name), std::move(contents));
}

SharedBytes borrowed_bytes(std::string name, std::string_view contents) {
  return std::make_shared<Memory<std::string_view>>(std::move(name), contents);
}

std::pair<std::filesystem::path, std::string> split_key(const std::filesystem::path& path) {
  const std::string text = path.string();
  std::error_code error;
  if (std::filesystem::exists(path, error)) return {path, ""};
  for (auto colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    if (std::filesystem::is_regular_file(text.substr(0, colon), error)) {
      return {text.substr(0, colon), text.substr(colon + 1)};
    }
  }
  return {path, ""};
}

void reject_lfs_pointer(const Bytes& bytes) {
  if (!bytes.head(40).starts_with("version https://git-lfs.")) return;
  reject("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", bytes.name());
}

std::uint64_t little_endian(const char* bytes, int count) {
  std::uint64_t value = 0;
  while (count-- > 0) value = value << 8U | static_cast<unsigned char>(bytes[count]);
  return value;
}

std::uint64_t big_endian(const char* bytes, int count) {
  std::uint64_t value = 0;
  for (int at = 0; at < count; ++at) value = value << 8U | static_cast<unsigned char>(bytes[at]);
  return value;
}

}  // namespace gramscope::detail
