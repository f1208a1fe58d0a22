#include "io/inflate.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <vector>

#include "core/text.hpp"
#include "io/output_file.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kInflateChunk = Index{1} << 20;
constexpr Index kLargestInMemory = Index{128} << 20;
constexpr Index kLargestSpool = Index{256} << 30;

class Inflater {
 public:
  Inflater(std::string name, const Bytes& source, Index offset, Index count, bool gzip)
      : name_(std::move(name)), source_(source), next_(offset), end_(offset + count), gzip_(gzip) {
    if (inflateInit2(&stream_, gzip ? 16 + MAX_WBITS : -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Up to `kInflateChunk` bytes; fewer than asked for only at the end.
  Index read(char* out, Index count) {
    stream_.next_out = reinterpret_cast<Bytef*>(out);
    stream_.avail_out = static_cast<uInt>(count);
    while (stream_.avail_out > 0 && !ended_) {
      refill();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) reject("{} is truncated: its compressed data ends early", name_);
      if (status != Z_OK && status != Z_STREAM_END) {
        reject("{} is damaged: {}", name_,
               stream_.msg != nullptr ? stream_.msg : "it does not inflate");
      }
      if (status == Z_STREAM_END) {
        // Gzip files may be joined end to end.
        refill();
        ended_ = !gzip_ || stream_.avail_in == 0 || *stream_.next_in == 0;
        if (!ended_) inflateReset(&stream_);
      }
    }
    return count - stream_.avail_out;
  }

 private:
  void refill() {
    if (stream_.avail_in > 0) return;
    const Index count = std::min(std::ssize(input_), end_ - next_);
    source_.read(next_, count, input_.data());
    next_ += count;
    stream_.next_in = input_.data();
    stream_.avail_in = static_cast<uInt>(count);
  }

  std::string name_;
  const Bytes& source_;
  Index next_;
  Index end_;
  bool gzip_;
  bool ended_ = false;
  std::vector<Bytef> input_ = std::vector<Bytef>(16384);
  z_stream stream_{};
};

class Inflating : public Bytes {
 public:
  Inflating(std::string name, SharedBytes archive, Extent extent)
      : Bytes(std::move(name), extent.size), archive_(std::move(archive)), extent_(extent) {}

  bool seeks_quickly() const override { return false; }
  void check_unchanged() const override { archive_->check_unchanged(); }
  void release_buffers() const override {
    const std::scoped_lock guard(mutex_);
    inflater_.reset();
  }

 private:
  void fetch(Index offset, Index count, void* out) const override {
    const std::scoped_lock guard(mutex_);
    if (!inflater_ || offset < position_) {
      inflater_.emplace(name(), *archive_, extent_.offset, extent_.stored_size, false);
      position_ = 0;
      checksum_ = 0;
    }
    for (std::vector<char> skipped(std::min(offset - position_, kInflateChunk));
         position_ < offset;) {
      advance(skipped.data(), std::min(offset - position_, kInflateChunk));
    }
    for (Index done = 0; done < count; done += kInflateChunk) {
      advance(static_cast<char*>(out) + done, std::min(kInflateChunk, count - done));
    }
    if (position_ < size()) return;
    inflater_.reset();
    if (checksum_ != extent_.checksum) reject("{} is damaged: its checksum is wrong", name());
  }

  void advance(char* out, Index count) const {
    if (inflater_->read(out, count) < count) reject("{} is shorter than its archive says", name());
    checksum_ = crc32(checksum_, reinterpret_cast<const Bytef*>(out), static_cast<uInt>(count));
    position_ += count;
  }

  SharedBytes archive_;
  Extent extent_;
  mutable std::mutex mutex_;
  mutable std::optional<Inflater> inflater_;
  mutable Index position_ = 0;
  mutable uLong checksum_ = 0;
};

class Spool {
 public:
  explicit Spool(std::string name) : name_(std::move(name)) {}

  void expect(Index size) const {
    if (size <= kLargestSpool) return;
    throw Error(ErrorKind::too_large,
                fmt::format("{} expands beyond the limit of {}; store it uncompressed", name_,
                            format_bytes(kLargestSpool)));
  }

  void append(const char* data, Index count) {
    expect(size_ += count);
    pending_.append(data, count);
    if (size_ > kLargestInMemory) spill();
  }

  SharedBytes finish() {
    return file_ ? bytes_of_descriptor(name_, std::move(file_), size_)
                 : bytes_in_memory(name_, std::move(pending_));
  }

 private:
  void spill() {
    const char* chosen = std::getenv("TMPDIR");
    const std::string folder = chosen != nullptr ? chosen : "/tmp";
    const auto fail = [&](int error) {
      throw Error(ErrorKind::write_failed,
                  fmt::format("cannot expand {} in {}: {}; set TMPDIR, or store it uncompressed",
                              name_, folder, system_message(error)));
    };
    if (!file_) {
      std::string path = folder + "/gramscope-XXXXXX";
      file_ = Descriptor(mkstemp(path.data()));
      if (!file_) fail(errno);
      unlink(path.c_str());
    }
    if (const int error = write_at(file_, size_ - std::ssize(pending_), pending_)) fail(error);
    pending_.clear();
  }

  std::string name_;
  std::string pending_;
  Descriptor file_;
  Index size_ = 0;
};

}  // namespace

SharedBytes inflating(std::string name, SharedBytes archive, Extent extent) {
  return std::make_shared<Inflating>(std::move(name), std::move(archive), extent);
}

SharedBytes spooled(const Bytes& bytes) {
  Spool spool(bytes.name());
  spool.expect(bytes.size());
  for (Index done = 0; done < bytes.size(); done += kInflateChunk) {
    const std::string chunk = bytes.text(done, std::min(kInflateChunk, bytes.size() - done));
    spool.append(chunk.data(), std::ssize(chunk));
  }
  bytes.check_unchanged();
  return spool.finish();
}

SharedBytes gunzip(const SharedBytes& file,
                   const std::function<double(const SharedBytes&)>& claimed_size) {
  Inflater inflater(file->name(), *file, 0, file->size(), true);
  Spool spool(file->name());
  std::string chunk(kInflateChunk, '\0');
  for (bool first = true; const Index count = inflater.read(chunk.data(), kInflateChunk);
       first = false) {
    if (first && count == kInflateChunk) {
      const double claimed = claimed_size(bytes_in_memory(file->name(), chunk));
      if (claimed > static_cast<double>(file->size() * kLargestRatio))
        reject("{} is truncated or damaged: its header claims {}, which {} cannot hold",
               file->name(), format_bytes(claimed), format_bytes(file->size()));
      spool.expect(static_cast<Index>(claimed));
    }
    spool.append(chunk.data(), count);
  }
  file->check_unchanged();
  return spool.finish();
}

}  // namespace gramscope::detail
