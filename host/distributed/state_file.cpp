#include "distributed/state_file.hpp"

namespace gramscope::detail {
namespace {

constexpr std::string_view kStateMagic = "\x89GRAMRST";
constexpr Index kPreambleBytes = 20;

}  // namespace

StateWriter::StateWriter(const std::filesystem::path& path, StateHeader header) {
  attempt([&] { file_.emplace(path); });
  const std::string fields = Archive()(header).take();
  std::string preamble(kStateMagic);
  pack(preamble, kStateVersion);
  pack(preamble, Index{std::ssize(fields)});
  append(preamble);
  append(fields);
}

void StateWriter::attempt(const std::function<void()>& step) {
  try {
    if (failure_.empty()) step();
  } catch (const Error& error) {
    failure_ = error.what();
    file_.reset();
  }
}

void StateWriter::append(std::string_view bytes) {
  attempt([&] { file_->write(size_, bytes.data(), std::ssize(bytes)); });
  size_ += std::ssize(bytes);
  checksum_ = checksum(bytes, checksum_);
}

void StateWriter::add(ConstMatrixView contiguous) {
  append(raw_bytes(std::span(contiguous.row<double>(0), contiguous.rows * contiguous.cols)));
}

std::string StateWriter::finish() {
  std::string seal;
  pack(seal, checksum_);
  append(seal);
  attempt([&] { file_->finish(); });
  return failure_;
}

StateReader::StateReader(const std::filesystem::path& path) : bytes_(open_file(path)) {
  constexpr Index kPiece = Index{1} << 24;
  const auto damaged = [&] {
    reject("cannot resume from {}: it is damaged; remove it to start again", path.string());
  };
  const Index sealed = bytes_->size() - 4;
  if (sealed < kPreambleBytes || !bytes_->head(kPreambleBytes).starts_with(kStateMagic)) damaged();
  std::uint32_t sum = 0;
  for (Index at = 0; at < sealed; at += kPiece) {
    sum = checksum(bytes_->text(at, std::min(kPiece, sealed - at)), sum);
  }
  if (sum != little_endian(bytes_->text(sealed, 4).data(), 4)) damaged();

  const std::string preamble = bytes_->head(kPreambleBytes);
  std::string_view rest = std::string_view(preamble).substr(kStateMagic.size());
  if (version = unpack<std::uint32_t>(rest); version < 1 || version > kStateVersion) {
    reject("cannot resume from {}: it is of format {}, but this gramscope reads format {}",
           path.string(), version, kStateVersion);
  }
  const std::string fields = bytes_->text(kPreambleBytes, unpack<Index>(rest));
  Archive{fields}(header);
  position_ = kPreambleBytes + std::ssize(fields);
  if ((sealed - position_) / 8 != header.values) damaged();
}

void StateReader::read(MatrixView contiguous) {
  const Index bytes = 8 * contiguous.rows * contiguous.cols;
  bytes_->read(position_, bytes, contiguous.data);
  position_ += bytes;
}

void remove_unfinished_states(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::absolute(path, ignored).parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(path.filename().string() + ".") && name.ends_with(".partial")) {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
}

}  // namespace gramscope::detail
