#include "io/checkpoints/distcp.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/pickle.hpp"
#include "io/checkpoints/torch.hpp"

namespace gramscope::detail {
namespace {

struct Chunk {
  Shape offsets;
  Shape sizes;
  SharedBytes archive;
};

/// A tensor's chunks, as the bytes of the whole in C order. A large model has millions of chunks,
/// of which a rank reads few, so each one's archive is opened on its first use.
class Assembled : public Bytes {
 public:
  Assembled(const std::string& name, Shape shape, ElementType type, std::vector<Chunk> chunks)
      : Bytes(name, element_count(shape, name) * size_of(type)),
        shape_(std::move(shape)),
        type_(type),
        chunks_(std::move(chunks)),
        tensors_(chunks_.size()) {}

  void check_unchanged() const override {
    for (const Chunk& chunk : chunks_) chunk.archive->check_unchanged();
  }

 private:
  const Tensor& tensor_of(std::size_t index) const {
    const std::scoped_lock guard(mutex_);
    if (Tensor& tensor = tensors_[index]; !tensor.bytes) {
      const Chunk& chunk = chunks_[index];
      const std::vector<ZipMember> members = read_zip(chunk.archive);
      const Weights weights =
          is_torch(members) ? read_torch(chunk.archive, members, "") : Weights();
      if (weights.tensors.size() != 1 || !weights.tensors[0].unreadable.empty() ||
          weights.tensors[0].tensor.shape != chunk.sizes)
        reject("{} is damaged: a chunk is not what the metadata says", name());
      tensor = weights.tensors[0].tensor;
    }
    return tensors_[index];
  }

  void fetch(Index offset, Index count, void* out) const override {
    const Index first = offset / size_of(type_);
    const MatrixView row{out, 1, count / size_of(type_), count / size_of(type_), type_};
    Shape place(shape_.size());
    for (Index done = 0; done < row.cols;) {
      for (Index rest = first + done, axis = std::ssize(shape_); axis-- > 0; rest /= shape_[axis])
        place[axis] = rest % shape_[axis];
      const auto chunk = std::ranges::find_if(chunks_, [&](const Chunk& one) {
        for (std::size_t axis = 0; axis < place.size(); ++axis) {
          if (place[axis] < one.offsets[axis] || place[axis] - one.offsets[axis] >= one.sizes[axis])
            return false;
        }
        return true;
      });
      if (chunk == chunks_.end()) reject("{} is damaged: its chunks leave a gap", name());
      // The chunk is contiguous in the whole up to the last axis that it does not span.
      Index within = 0, stride = 1, run = 1;
      bool spans = true;
      for (Index axis = std::ssize(shape_); axis-- > 0;) {
        within += (place[axis] - chunk->offsets[axis]) * stride;
        stride *= chunk->sizes[axis];
        if (spans) run = stride - within;
        spans = spans && chunk->sizes[axis] == shape_[axis];
      }
      run = std::min(run, row.cols - done);
      tensor_of(chunk - chunks_.begin()).read(within, row.block(0, done, 1, run));
      done += run;
    }
  }

  Shape shape_;
  ElementType type_;
  std::vector<Chunk> chunks_;
  mutable std::mutex mutex_;
  mutable std::vector<Tensor> tensors_;
};

class MetadataReader {
 public:
  MetadataReader(const Bytes& metadata, const std::function<SharedBytes(const std::string&)>& open)
      : name_(metadata.name()), open_(open), pickle_(metadata.text(0, metadata.size()), name_) {}

  Weights read() {
    const PickleNode& stored = field(pickle_.root(), "storage_data");
    for (std::size_t at = 0; at < stored.items.size(); at += 2) {
      const PickleNode& index = *stored.items[at];
      const PickleNode* offset = optional_field(index, "offset");
      if (offset != nullptr && offset->kind != PickleNode::kOther)
        places_[{field(index, "fqn").text, sizes_of(*offset)}] = stored.items[at + 1];
    }
    std::map<std::string_view, const PickleNode*> paths;
    if (const PickleNode* planner = optional_field(pickle_.root(), "planner_data")) {
      for (std::size_t at = 0; at < planner->items.size(); at += 2)
        paths[planner->items[at]->text] = planner->items[at + 1];
    }

    Weights weights;
    std::optional<std::string> common;
    const PickleNode& entries = field(pickle_.root(), "state_dict_metadata");
    for (std::size_t at = 0; at < entries.items.size(); at += 2) {
      const std::string& name = entries.items[at]->text;
      if (optional_field(*entries.items[at + 1], "chunks") == nullptr) continue;
      // The keys of the dicts around the model come before the tensor's own name.
      const auto path = paths.find(name);
      const std::size_t own = path != paths.end() && !path->second->parts.empty()
                                  ? path->second->parts.back()->text.size()
                                  : name.size();
      std::string nesting = name.substr(0, name.size() - std::min(own, name.size()));
      if (names_training_state(path != paths.end() ? nesting : name.substr(0, name.find('.')))) {
        weights.notes = {
            "skipped the state of the optimiser and the like in the distributed checkpoints"};
        continue;
      }
      if (weights.tensors.emplace_back(read_tensor(name, *entries.items[at + 1]))
              .tensor.scalar.is_integer())
        continue;
      if (common) nesting.erase(std::ranges::mismatch(nesting, *common).in1, nesting.end());
      common = nesting.substr(0, nesting.rfind('.') + 1);
    }
    for (NamedTensor& named : weights.tensors) {
      if (common && named.name.starts_with(*common)) named.name.erase(0, common->size());
    }
    return weights;
  }

 private:
  void require(bool sound, std::string_view what) const {
    if (!sound)
      reject("{} is damaged, or of an unknown version: {} is missing or wrong", name_,
             printable(what));
  }

  static const PickleNode* optional_field(const PickleNode& object, std::string_view key) {
    return object.state != nullptr ? value_under(*object.state, key) : nullptr;
  }
  const PickleNode& field(const PickleNode& object, std::string_view key) const {
    require(optional_field(object, key) != nullptr, key);
    return *optional_field(object, key);
  }

  /// Of a torch.Size, or a plain tuple.
  Shape sizes_of(const PickleNode& size) const {
    const bool wrapped = size.kind == PickleNode::kCall && size.parts[1]->parts.size() == 1;
    const PickleNode& tuple = wrapped ? *size.parts[1]->parts[0] : size;
    require(tuple.kind == PickleNode::kSequence && tuple.parts.size() <= kMostAxes, "a shape");
    Shape sizes;
    for (const PickleNode* part : tuple.parts) {
      require(part->kind == PickleNode::kInteger && part->integer >= 0, "a shape");
      sizes.push_back(part->integer);
    }
    return sizes;
  }

  SharedBytes archive_of(const std::string& tensor, const Shape& offsets) {
    const auto place = places_.find({tensor, offsets});
    require(place != places_.end(), "a chunk of " + tensor);
    const std::string& file = field(*place->second, "relative_path").text;
    require(!file.empty() && file.find('/') == std::string::npos, "a file's name");
    const PickleNode* transforms = optional_field(*place->second, "transform_descriptors");
    if ((transforms != nullptr && !transforms->parts.empty()) || !file.ends_with(".distcp"))
      reject(
          "{} has compressed or converted chunks, which are not read; convert it with `python -m "
          "torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER FILE.pt`",
          name_);
    SharedBytes& bytes = files_[file];
    if (!bytes) bytes = open_(file);
    return slice_of(bytes->name(), bytes, field(*place->second, "offset").integer,
                    field(*place->second, "length").integer);
  }

  NamedTensor read_tensor(const std::string& name, const PickleNode& entry) {
    const PickleNode& properties = field(entry, "properties");
    // PyTorch stores these as a tuple that starts with the type, and once did as a dict.
    const bool is_tuple = properties.state != nullptr && !properties.state->parts.empty();
    const std::string& dtype =
        is_tuple ? properties.state->parts[0]->text : field(properties, "dtype").text;
    const std::optional<Scalar> scalar = scalar_of_storage(dtype);
    if (!scalar) return {name, {}, "of type " + printable(dtype)};
    const Shape shape = sizes_of(field(entry, "size"));
    const Index count = element_count(shape, name_);
    std::vector<Chunk> chunks;
    Index covered = 0;
    for (const PickleNode* listed : field(entry, "chunks").parts) {
      if (++chunks_read_ > kMostChunks)
        reject("{} has more than the limit of {} chunks", name_, format_count(kMostChunks));
      Chunk chunk{sizes_of(field(*listed, "offsets")), sizes_of(field(*listed, "sizes")), {}};
      require(chunk.offsets.size() == shape.size() && chunk.sizes.size() == shape.size(),
              "a chunk of " + name);
      const Index elements = element_count(chunk.sizes, name_);
      if (elements == 0) continue;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        require(chunk.offsets[axis] <= shape[axis] - chunk.sizes[axis], "a chunk of " + name);
      chunk.archive = archive_of(name, chunk.offsets);
      require((covered += elements) <= count && elements <= chunk.archive->size(),
              "a chunk of " + name);
      chunks.push_back(std::move(chunk));
    }
    require(covered == count, "a chunk of " + name);
    const ElementType type = scalar->exact_type();
    const Scalar held{scalar->is_integer() ? scalar->kind : Scalar::kFloat,
                      static_cast<std::uint8_t>(size_of(type))};
    return {
        name,
        {std::make_shared<Assembled>(name_ + ":" + printable(name), shape, type, std::move(chunks)),
         0,
         held,
         shape,
         {}}};
  }

  static constexpr Index kMostChunks = 2'000'000;

  std::string name_;
  const std::function<SharedBytes(const std::string&)>& open_;
  Pickle pickle_;
  std::map<std::pair<std::string_view, Shape>, const PickleNode*> places_;
  std::map<std::string, SharedBytes> files_;
  Index chunks_read_ = 0;
};

}  // namespace

Weights read_distcp(const Bytes& metadata,
                    const std::function<SharedBytes(const std::string&)>& open) {
  constexpr Index kLargest = Index{256} << 20;
  if (metadata.size() > kLargest)
    reject("{} is {}; the limit is {}", metadata.name(), format_bytes(metadata.size()),
           format_bytes(kLargest));
  return MetadataReader(metadata, open).read();
}

}  // namespace gramscope::detail
