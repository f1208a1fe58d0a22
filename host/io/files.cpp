// Which reader a public call needs.
#include "gramscope/files.hpp"

#include "backend/array.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "cpu/machine.hpp"
#include "io/arrays/idx.hpp"
#include "io/arrays/npy.hpp"
#include "io/arrays/npz.hpp"
#include "io/arrays/recording.hpp"
#include "io/inflate.hpp"
#include "io/labels.hpp"
#include "io/text/table.hpp"

namespace gramscope {
namespace {

using namespace detail;

double claimed_size(const SharedBytes& start) {
  Tensor tensor{start, 0, {Scalar::kUnsigned, 1}, {0}, {}};
  if (is_idx(*start)) tensor = read_idx_header(start);
  if (is_npy(*start)) {
    const NpyHeader header = read_npy_header(*start);
    tensor = {start, 0, header.scalar().value_or(tensor.scalar), header.shape, {}};
  }
  return static_cast<double>(tensor.count()) * tensor.scalar.size;
}

/// Looks through gzip and .npz. Formats are told by their contents, not by their names.
SharedBytes open_contents(const std::filesystem::path& path) {
  const auto [file, key] = split_key(path);
  SharedBytes bytes = open_file(file);
  if (bytes->size() == 0) reject("{} is empty", bytes->name());
  reject_lfs_pointer(*bytes);
  if (bytes->head(2) == kGzipMagic) bytes = gunzip(bytes, claimed_size);
  if (is_zip(*bytes)) return npz_array(bytes, key);
  if (!key.empty())
    reject("{} is no .npz archive, so it has no array {}", bytes->name(), quote(key));
  return bytes;
}

std::unique_ptr<Source> read_contents(const SharedBytes& bytes, const ReadOptions& options) {
  if (!is_npy(*bytes) && !is_idx(*bytes) && !is_recording(*bytes))
    return read_table(*bytes, options);
  if (!options.label_column.empty() || !options.skip_columns.empty() ||
      !options.keep_columns.empty()) {
    reject("{} is not a text table, so it has no columns to pick; give labels with {}",
           bytes->name(), option::labels());
  }
  if (is_recording(*bytes)) return std::make_unique<Recording>(bytes);
  return matrix_of(is_npy(*bytes) ? read_npy(bytes) : read_idx(bytes));
}

}  // namespace

std::unique_ptr<Source> open_matrix(const std::filesystem::path& path, const ReadOptions& options) {
  std::unique_ptr<Source> source = read_contents(open_contents(path), options);
  source->opened_with.text = options;
  return source;
}

Matrix read_matrix(const Source& source) {
  const double needed = 1.5 * bytes_of(source.rows(), source.cols());
  if (needed > static_cast<double>(free_host_memory())) {
    throw Error(ErrorKind::too_large,
                fmt::format("holding {} needs {} of memory", source.name(), format_bytes(needed)));
  }
  Matrix matrix(source.rows(), source.cols());
  if (source.rows() == 0 || source.cols() == 0) return matrix;
  if (source.type() == ElementType::float64) {
    source.read(0, 0, matrix.view());
  } else {
    std::vector<float> values(source.rows() * source.cols());
    source.read(0, 0, view_of(values.data(), source.rows(), source.cols()));
    std::ranges::copy(values, matrix.data());
  }
  source.check_unchanged();
  return matrix;
}

Labels read_labels(const std::filesystem::path& path, Index rows) {
  const SharedBytes bytes = open_contents(path);
  Labels labels;
  if (is_npy(*bytes)) {
    labels.values = labels_in_npy(bytes);
  } else if (is_idx(*bytes)) {
    labels.values = labels_in_tensor(read_idx(bytes));
  } else {
    labels = labels_in_text(*bytes, rows);
  }
  if (std::ssize(labels.values) != rows) {
    reject("{} has {}, but the data has {}", bytes->name(),
           counted(std::ssize(labels.values), "label"), counted(rows, "row"));
  }
  return labels;
}

}  // namespace gramscope
