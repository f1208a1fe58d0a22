#include "io/checkpoints/torch.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/pickle.hpp"

namespace gramscope::detail {
namespace {

using Node = PickleNode;
using Entries = std::vector<std::pair<std::string, const Node*>>;

constexpr Index kLargestPickle = Index{256} << 20;
constexpr int kDeepest = 64;
constexpr Index kMostVisits = 20'000'000;
constexpr std::size_t kLongestName = 1024;

const ZipMember* pickle_in(const std::vector<ZipMember>& members) {
  const auto found = std::ranges::find_if(members, [](const ZipMember& member) {
    return member.name.ends_with("/data.pkl") && std::ranges::count(member.name, '/') == 1;
  });
  return found == members.end() ? nullptr : &*found;
}

std::string_view function_of(const Node& node) {
  return node.kind == Node::kCall ? std::string_view(node.parts[0]->text) : "";
}

bool is_tensor(const Node& node) {
  return function_of(node).starts_with("torch._utils._rebuild_") ||
         function_of(node).starts_with("torch._tensor._rebuild_") ||
         function_of(node).starts_with("torch.tensor._rebuild_");
}

class Reader {
 public:
  Reader(SharedBytes archive, const std::vector<ZipMember>& members, const std::string& pickle_name)
      : archive_(std::move(archive)) {
    const std::string folder = pickle_name.substr(0, pickle_name.find('/') + 1);
    for (const ZipMember& member : members) {
      if (member.name.starts_with(folder + "data/"))
        storages_[member.name.substr(folder.size() + 5)] = member;
      if (member.name == folder + "byteorder") big_endian_ = member.bytes->head(3) == "big";
    }
  }

  Weights read(const Node& root, const std::string& wanted) {
    collect(*find_model(root, wanted), "", 0);
    return std::move(weights_);
  }

 private:
  [[noreturn]] void damaged(const std::string& tensor, const char* reason) const {
    reject("{}: tensor {} is damaged: {}", archive_->name(), quote(tensor), reason);
  }

  /// What a dict, a list or a whole module holds, by name.
  Entries entries_of(const Node& node, int depth) {
    if (depth > kDeepest)
      reject("{} nests deeper than the limit of {}", archive_->name(), kDeepest);
    Entries entries;
    const auto add = [&](const std::string& key, const Node* value) {
      visits_ += 1 + std::ssize(key) / 16;
      if (visits_ > kMostVisits)
        reject("{} repeats its contents beyond all reason", archive_->name());
      if (value->kind >= Node::kSequence) entries.emplace_back(key, value);
    };
    const auto add_items = [&](const Node& dict) {
      for (std::size_t at = 0; at < dict.items.size(); at += 2) {
        const Node& key = *dict.items[at];
        add(key.kind == Node::kInteger ? std::to_string(key.integer) : key.text,
            dict.items[at + 1]);
      }
    };
    add_items(node);
    for (std::size_t at = 0; node.kind == Node::kSequence && at < node.parts.size(); ++at)
      add(std::to_string(at), node.parts[at]);
    for (const char* holder : {"_parameters", "_buffers", "_modules"}) {
      if (node.state == nullptr) break;
      visits_ += std::ssize(node.state->items);
      if (const Node* dict = value_under(*node.state, holder)) add_items(*dict);
    }
    return entries;
  }

  /// Looks only a few levels down, since unknown objects beside the weights may refer to
  /// themselves.
  bool holds_tensors(const Node& node, int depth = 0) {
    if (is_tensor(node)) return true;
    const bool is_module = node.state != nullptr && value_under(*node.state, "_modules") != nullptr;
    return is_module || (depth < 6 && std::ranges::any_of(
                                          entries_of(node, depth),
                                          [&](const auto& entry) {
                                            return holds_tensors(*entry.second, depth + 1);
                                          }));
  }

  /// Goes down through the usual names for the model among other things.
  const Node* find_model(const Node& root, const std::string& wanted) {
    // Lightning's weight averaging puts the average under "state_dict".
    const std::array<std::string_view, 14> usual_keys{wanted,        "current_model_state",
                                                      "state_dict",  "model_state_dict",
                                                      "model_state", "model",
                                                      "module",      "net",
                                                      "network",     "model_weights",
                                                      "weights",     "params",
                                                      "parameters",  "net_state_dict"};
    const auto is_model = [&](const Node* value) {
      return value != nullptr && !is_tensor(*value) && holds_tensors(*value);
    };
    const Node* node = &root;
    std::string path;
    std::vector<std::string> others;
    for (int depth = 0; depth < kDeepest; ++depth) {
      const auto* key = std::ranges::find_if(usual_keys, [&](std::string_view usual) {
        return !usual.empty() && is_model(value_under(*node, usual));
      });
      if (key == usual_keys.end()) break;
      for (const auto& [name, value] : entries_of(*node, depth)) {
        if (name != *key && !names_training_state(name) && is_model(value))
          others.push_back(quote(name));
      }
      weights_.chosen = weights_.chosen || *key == wanted;
      node = value_under(*node, *key);
      path += fmt::format("[\"{}\"]", *key);
    }
    if (!path.empty()) {
      weights_.notes.push_back("read the weights under " + path +
                               (others.empty()
                                    ? ", and nothing beside them"
                                    : fmt::format(", and left out {}; {} chooses another",
                                                  listing(others), option::weights("KEY"))));
    }
    return node;
  }

  void collect(const Node& node, const std::string& name, int depth) {
    if (name.size() > kLongestName)
      reject("{} has a name longer than the limit of {} bytes", archive_->name(), kLongestName);
    if (is_tensor(node)) {
      visits_ += 40;
      return weights_.tensors.push_back(read_tensor(node, name.empty() ? "data" : name));
    }
    Entries entries = entries_of(node, depth);
    std::erase_if(entries, [&](const auto& entry) { return !holds_tensors(*entry.second); });
    const bool bundle =
        depth == 0 && !node.items.empty() && std::ranges::any_of(entries, [](const auto& entry) {
          return !is_tensor(*entry.second) && entry.first.find('.') == std::string::npos;
        });
    for (const auto& [key, value] : entries) {
      if (bundle &&
          (names_training_state(key) || lowercase(key).find("loss") != std::string::npos)) {
        weights_.notes.push_back("skipped " + quote(key) + ", which is not the model");
      } else {
        collect(*value, name.empty() ? key : name + "." + key, depth + 1);
      }
    }
  }

  Shape integers(const Node& node, const std::string& name) const {
    if (node.kind != Node::kSequence || node.parts.size() > kMostAxes)
      damaged(name, "its shape is no short list");
    Shape values;
    for (const Node* part : node.parts) {
      if (part->kind != Node::kInteger) damaged(name, "its shape is not of integers");
      values.push_back(part->integer);
    }
    return values;
  }

  NamedTensor read_tensor(const Node& node, const std::string& name) {
    std::string_view function = function_of(node);
    const Node* arguments = node.parts[1];
    // A parameter wraps a tensor, and so does a subclass or a tensor with attributes.
    for (int depth = 0; depth < 4 && arguments->kind == Node::kSequence; ++depth) {
      const auto& given = arguments->parts;
      if (function.find("_rebuild_parameter") != std::string_view::npos && !given.empty() &&
          is_tensor(*given[0])) {
        function = function_of(*given[0]);
        arguments = given[0]->parts[1];
      } else if (function.ends_with("_rebuild_from_type_v2") && given.size() > 2) {
        function = given[0]->text;
        arguments = given[2];
      }
    }
    NamedTensor named{name, {}};
    if (!function.starts_with("torch._utils._rebuild_tensor")) {
      named.unreadable = "not a plain dense tensor (" + printable(function) + ")";
      return named;
    }
    const auto& given = arguments->parts;
    const bool has_dtype = function.ends_with("_v3");
    if (given.size() < (has_dtype ? 7U : 4U) || given[0]->kind != Node::kPersistent ||
        given[0]->parts[0]->parts.size() < 3 || given[1]->kind != Node::kInteger ||
        given[1]->integer < 0 || given[1]->integer > Index{1} << 56) {
      damaged(name, "it names no storage");
    }
    const auto& id = given[0]->parts[0]->parts;
    const std::string& type = has_dtype ? given[6]->text : id[1]->text;
    std::optional<Scalar> scalar = scalar_of_storage(type);
    if (!scalar) {
      named.unreadable = "of type " + printable(type);
      return named;
    }
    scalar->big_endian = big_endian_;
    const auto storage = storages_.find(id[2]->text);
    if (storage == storages_.end()) damaged(name, "its storage is missing");
    named.tensor = {storage->second.bytes, given[1]->integer * scalar->size, *scalar,
                    integers(*given[2], name), integers(*given[3], name)};
    try {
      named.tensor.validate();
    } catch (const Error&) {
      damaged(name, "it does not fit its storage");
    }
    locate_in_archive(storage->second, archive_, named.tensor);
    return named;
  }

  SharedBytes archive_;
  std::map<std::string, ZipMember> storages_;
  bool big_endian_ = false;
  Index visits_ = 0;
  Weights weights_;
};

}  // namespace

std::optional<Scalar> scalar_of_storage(std::string_view name) {
  constexpr std::array<std::tuple<std::string_view, std::string_view, Scalar>, 13> kTypes{
      {{"DoubleStorage", "float64", {Scalar::kFloat, 8}},
       {"FloatStorage", "float32", {Scalar::kFloat, 4}},
       {"HalfStorage", "float16", {Scalar::kFloat, 2}},
       {"BFloat16Storage", "bfloat16", {Scalar::kBrainFloat, 2}},
       {"LongStorage", "int64", {Scalar::kSigned, 8}},
       {"IntStorage", "int32", {Scalar::kSigned, 4}},
       {"ShortStorage", "int16", {Scalar::kSigned, 2}},
       {"CharStorage", "int8", {Scalar::kSigned, 1}},
       {"ByteStorage", "uint8", {Scalar::kUnsigned, 1}},
       {"BoolStorage", "bool", {Scalar::kUnsigned, 1}},
       {"", "uint16", {Scalar::kUnsigned, 2}},
       {"", "uint32", {Scalar::kUnsigned, 4}},
       {"", "uint64", {Scalar::kUnsigned, 8}}}};
  name.remove_prefix(name.rfind('.') + 1);
  for (const auto& [storage, dtype, scalar] : kTypes) {
    if (!name.empty() && (name == storage || name == dtype)) return scalar;
  }
  return std::nullopt;
}

bool is_legacy_torch(const Bytes& bytes) {
  const std::string head = bytes.head(9);
  // A safetensors header of the same length goes on with zeros and a brace.
  return head.size() == 9 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 &&
         head.substr(4) != std::string("\0\0\0\0{", 5);
}

bool is_torch(const std::vector<ZipMember>& members) { return pickle_in(members) != nullptr; }

Weights read_torch(const SharedBytes& archive, const std::vector<ZipMember>& members,
                   const std::string& wanted) {
  const ZipMember& member = *pickle_in(members);
  if (member.bytes->size() > kLargestPickle) {
    reject("{} has a pickle of {}; the limit is {}", archive->name(),
           format_bytes(member.bytes->size()), format_bytes(kLargestPickle));
  }
  const Pickle pickle(member.bytes->text(0, member.bytes->size()), archive->name());
  return Reader(archive, members, member.name).read(pickle.root(), wanted);
}

}  // namespace gramscope::detail
