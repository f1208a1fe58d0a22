#include "core/panels.hpp"

#include <cmath>
#include <cstring>
#include <future>
#include <optional>

#include "core/text.hpp"
#include "cpu/machine.hpp"

namespace gramscope::detail {
namespace {

/// Passes panels on as they are, except that 16-bit types become float32.
Visit widening(Backend& device, const Tiling& tiling, ElementType type, const Visit& visit) {
  if (is_wide(type)) return visit;
  const auto wide = std::make_shared<Array>(
      Array::panel(device, tiling.height(), tiling.width(), ElementType::float32));
  return [&device, &visit, wide](Region region, ConstMatrixView panel) {
    const MatrixView out = wide->block(0, 0, region.rows, region.cols);
    device.axpby(1, panel, 0, out);
    visit(region, out);
  };
}

Index widening_bytes(ElementType type) { return is_wide(type) ? 0 : 4; }

class ReadPanels : public Panels {
 public:
  ReadPanels(const Backends& backends, const Source& source)
      : backends_(backends), source_(source) {}
  ReadPanels(const Backends& backends, std::unique_ptr<Source> source)
      : backends_(backends), owned_(std::move(source)), source_(*owned_) {}

  Region whole() const override { return {0, 0, source_.rows(), source_.cols()}; }
  ElementType type() const override { return source_.type(); }
  Index bytes_per_entry() const override {
    return 2 * size_of(source_.type()) + widening_bytes(source_.type());
  }
  std::string locate(Index row, Index col) const override { return source_.locate(row, col); }
  bool is_on_disk() const override {
    const double bytes =
        bytes_of(source_.rows(), source_.cols()) / 8 * static_cast<double>(size_of(type()));
    return !owned_ && (!source_.seeks_quickly() || bytes > static_cast<double>(free_host_memory()));
  }
  void check_unchanged() const override { source_.check_unchanged(); }
  bool can_fetch() const override { return source_.seeks_quickly(); }
  ConstMatrixView fetch(Region region, MatrixView scratch) const override {
    source_.read(region.row, region.col, scratch);
    return scratch;
  }

  void reserve(const Tiling& tiling) override {
    if (slot_bytes_for(tiling) == slot_bytes_) return;
    uploader_.reset();
    slot_bytes_ = 0;
    uploader_ = backends_.device.runtime().make_uploader(slot_bytes_for(tiling));
    slot_bytes_ = slot_bytes_for(tiling);
  }

  void for_each(const Tiling& tiling, const Visit& visit) override {
    const Index stride = padded_stride(tiling.width(), source_.type());
    // Pinned memory is slow to get, so it is kept from one pass to the next.
    if (slot_bytes_for(tiling) > slot_bytes_) reserve(tiling);
    const Visit use = widening(backends_.device, tiling, source_.type(), visit);
    // Futures of std::async wait when destroyed, so no reader outlives an exception.
    Reading next = start_reading(tiling[0], 0, stride);
    for (Index index = 0; index < tiling.count(); ++index) {
      const int slot = static_cast<int>(index % 2);
      for (auto& reader : next.readers) reader.get();
      const ConstMatrixView panel = uploader_->upload(slot, next.buffer);
      if (index + 1 < tiling.count()) next = start_reading(tiling[index + 1], 1 - slot, stride);
      use(tiling[index], panel);
    }
    check_unchanged();
  }

 private:
  struct Reading {
    MatrixView buffer;
    std::vector<std::future<void>> readers;
  };

  Index slot_bytes_for(const Tiling& tiling) const {
    return tiling.height() * padded_stride(tiling.width(), source_.type()) *
           size_of(source_.type());
  }

  Reading start_reading(Region region, int slot, Index stride) {
    constexpr Index kEntriesPerReader = Index{1} << 17;
    constexpr Index kMostReaders = 16;
    Reading reading{
        {uploader_->host_buffer(slot), region.rows, region.cols, stride, source_.type()}, {}};
    const Index readers = std::min<Index>(
        {ceil_div(region.rows * region.cols, kEntriesPerReader), backends_.threads, kMostReaders});
    const Index share = ceil_div(region.rows, readers);
    for (Index row = 0; row < region.rows; row += share) {
      const MatrixView out = rows_of(reading.buffer, row, std::min(share, region.rows - row));
      reading.readers.push_back(std::async(std::launch::async, [this, region, row, out] {
        unbind_thread();
        source_.read(region.row + row, region.col, out);
      }));
    }
    return reading;
  }

  Backends backends_;
  std::unique_ptr<Source> owned_;
  const Source& source_;
  std::unique_ptr<Uploader> uploader_;
  Index slot_bytes_ = 0;
};

class ResidentPanels : public Panels {
 public:
  ResidentPanels(Backend& device, ConstMatrixView matrix) : device_(device), matrix_(matrix) {}
  Region whole() const override { return {0, 0, matrix_.rows, matrix_.cols}; }
  ElementType type() const override { return matrix_.type; }
  Index bytes_per_entry() const override { return widening_bytes(matrix_.type); }
  bool can_fetch() const override { return is_wide(matrix_.type); }
  ConstMatrixView fetch(Region region, MatrixView /*scratch*/) const override {
    return matrix_.block(region.row, region.col, region.rows, region.cols);
  }
  void for_each(const Tiling& tiling, const Visit& visit) override {
    const Visit use = widening(device_, tiling, matrix_.type, visit);
    for (Index index = 0; index < tiling.count(); ++index) {
      const Region region = tiling[index];
      use(region, matrix_.block(region.row, region.col, region.rows, region.cols));
    }
  }

 private:
  Backend& device_;
  ConstMatrixView matrix_;
};

}  // namespace

void MatrixSource::read(Index first_row, Index first_col, MatrixView out) const {
  for (Index row = 0; row < out.rows; ++row) {
    std::memcpy(rows_of(out, row, 1).data, matrix_.block(first_row + row, first_col, 1, 1).data,
                out.cols * size_of(out.type));
  }
}

std::string Panels::locate(Index row, Index col) const { return MatrixSource({}).locate(row, col); }

std::unique_ptr<Panels> panels_of(const Backends& backends, const Source& source, Log& log) {
  for (const std::string& text : source.notes()) log.note(Topic::input, text);
  for (const std::string& text : source.warnings()) log.warn(Topic::input, text);
  log.reads(source.files());
  return std::make_unique<ReadPanels>(backends, source);
}

std::unique_ptr<Panels> panels_of(const Backends& backends, ConstMatrixView matrix) {
  backends.check_view(matrix, "the matrix");
  if (matrix.space == backends.device.space()) {
    return std::make_unique<ResidentPanels>(backends.device, matrix);
  }
  return std::make_unique<ReadPanels>(backends, std::make_unique<MatrixSource>(matrix));
}

void reject_non_finite(const Backends& backends, ProgressMeter& progress, Panels& panels,
                       const Tiling& tiling) {
  struct Entry {
    Index row, col;
    double value;
  };
  std::optional<Entry> first;
  progress.begin("locating a bad value");
  Index visited = 0;
  panels.for_each(tiling, [&](Region region, ConstMatrixView panel) {
    progress.report(visited++, tiling.count());
    const Array host(backends.host, panel.rows, panel.cols, panel.type);
    backends.device.copy(panel, host);
    with_wide_type(host.type, [&]<class T>(T) {
      for (Index row = 0; row < host.rows && (!first || region.row + row < first->row); ++row) {
        const T* entries = host.row<T>(row);
        const T* bad = std::find_if(entries, entries + host.cols,
                                    [](T value) { return !std::isfinite(value); });
        if (bad != entries + host.cols) {
          first = Entry{region.row + row, region.col + (bad - entries), *bad};
        }
      }
    });
  });
  if (!first) reject("the values are so large that their squares overflow float64; rescale them");
  reject("{} in {}", std::isnan(first->value) ? "NaN" : "infinity",
         panels.locate(first->row, first->col));
}

}  // namespace gramscope::detail
