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

StoredState read_state(const std::filesystem::path& path) {
  constexpr Index kPiece = Index{1} << 24;
  const SharedBytes bytes = open_file(path);
  const auto damaged = [&] {
    reject("cannot resume from {}: it is damaged; remove it to start again", path.string());
  };
  const Index sealed = bytes->size() - 4;
  if (sealed < kPreambleBytes || !bytes->head(kPreambleBytes).starts_with(kStateMagic)) damaged();
  std::uint32_t sum = 0;
  for (Index at = 0; at < sealed; at += kPiece) {
    sum = checksum(bytes->text(at, std::min(kPiece, sealed - at)), sum);
  }
  if (sum != little_endian(bytes->text(sealed, 4).data(), 4)) damaged();

  const std::string preamble = bytes->head(kPreambleBytes);
  std::string_view rest = std::string_view(preamble).substr(kStateMagic.size());
  StoredState state{unpack<std::uint32_t>(rest), {}, {}};
  if (state.version < 1 || state.version > kStateVersion) {
    reject("cannot resume from {}: it is of format {}, but this gramscope reads format {}",
           path.string(), state.version, kStateVersion);
  }
  const std::string fields = bytes->text(kPreambleBytes, unpack<Index>(rest));
  Archive{fields}(state.header);
  const Index first_value = kPreambleBytes + std::ssize(fields);
  if ((sealed - first_value) / 8 != state.header.values) damaged();
  state.read = [bytes, position = first_value](std::span<double> values) mutable {
    bytes->read(position, 8 * std::ssize(values), values.data());
    position += 8 * std::ssize(values);
  };
  return state;
}

void StoredState::read_into(Backend& device, MatrixView matrix) const {
  constexpr Index kMostValues = Index{1} << 22;
  const Index height = std::max<Index>(kMostValues / std::max<Index>(matrix.cols, 1), 1);
  for (Index row = 0; row < matrix.rows; row += height) {
    const MatrixView rows = rows_of(matrix, row, std::min(height, matrix.rows - row));
    std::vector<double> values(rows.rows * rows.cols);
    read(values);
    device.copy(view_of(values.data(), rows.rows, rows.cols), rows);
  }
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
