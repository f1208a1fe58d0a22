#include "io/checkpoints/pickle.hpp"

#include <unordered_map>

#include "core/text.hpp"
#include "io/checkpoints/tree.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kLargestPickle = Index{256} << 20;
constexpr std::size_t kMostNodes = 8'000'000;
constexpr std::size_t kLongestTuple = 1'000'000;
using Node = PickleNode;

class Machine {
 public:
  Machine(std::string_view bytes, const std::string& name, std::deque<Node>& nodes)
      : rest_(bytes), name_(name), nodes_(nodes), other_(&nodes.emplace_back()) {}

  Node* run() {
    for (unsigned char code = byte(); code != '.'; code = byte()) {
      if (!push_value(code) && !build_container(code) && !build_object(code) && !use_memo(code)) {
        damaged(fmt::format("it has the opcode 0x{:02x}, which protocols 2 to 5 do not use", code));
      }
      if (nodes_.size() + stack_.size() + marks_.size() + memo_.size() > kMostNodes)
        refuse_pickle(name_, format_count(kMostNodes) + " objects");
      if (stack_.size() > kLongestTuple)
        refuse_pickle(name_, format_count(kLongestTuple) + " items in a tuple");
    }
    return pop();
  }

 private:
  // clang-format off
  bool push_value(unsigned char code) {
    switch (code) {
      case 0x80: take(1); break;                                   // PROTO
      case 0x95: take(8); break;                                   // FRAME
      case 'N': stack_.push_back(other_); break;                   // NONE
      case 'G': push_float(); break;                                 // BINFLOAT
      case 0x88: case 0x89: push_integer(code == 0x88 ? 1 : 0); break;  // NEWTRUE, NEWFALSE
      case 'K': push_integer(number(1)); break;                    // BININT1
      case 'M': push_integer(number(2)); break;                    // BININT2
      case 'J': push_long(4); break;                               // BININT
      case 0x8A: push_long(number(1)); break;                      // LONG1
      case 0x8B: push_long(number(4)); break;                      // LONG4
      case 0x8C: case 'U': push_text(number(1)); break;            // SHORT_BINUNICODE, SHORT_BINSTRING
      case 'X': case 'T': push_text(number(4)); break;             // BINUNICODE, BINSTRING
      case 0x8D: push_text(number(8)); break;                      // BINUNICODE8
      case 'C': skip(number(1)); break;                            // SHORT_BINBYTES
      case 'B': skip(number(4)); break;                            // BINBYTES
      case 0x8E: case 0x96: skip(number(8)); break;                // BINBYTES8, BYTEARRAY8
      case 0x82: case 0x83: case 0x84: skip(Index{1} << (code - 0x82)); break;  // EXT1, EXT2, EXT4
      case 'I': case 'L': case 'F': line(); skip(0); break;        // INT, LONG, FLOAT
      default: return false;
    }
    return true;
  }

  bool build_container(unsigned char code) {
    switch (code) {
      case '(': marks_.push_back(stack_.size()); break;            // MARK
      case '0': pop(); break;                                      // POP
      case '1': pop_to_mark(); break;                              // POP_MARK
      case '2': stack_.push_back(top()); break;                    // DUP
      case '}': push({Node::kDict}); break;                        // EMPTY_DICT
      case ')': case ']': case 0x8F: push({Node::kSequence}); break;  // EMPTY_TUPLE, _LIST, _SET
      case 't': case 'l': case 0x91: push({.kind = Node::kSequence, .parts = pop_to_mark()}); break;  // TUPLE, LIST, FROZENSET
      case 0x85: case 0x86: case 0x87: push({.kind = Node::kSequence, .parts = pop(code - 0x84)}); break;  // TUPLE1 to 3
      case 'a': append(pop(1)); break;                             // APPEND
      case 'e': case 0x90: append(pop_to_mark()); break;           // APPENDS, ADDITEMS
      case 's': set_items(pop(2)); break;                          // SETITEM
      case 'u': set_items(pop_to_mark()); break;                   // SETITEMS
      default: return false;
    }
    return true;
  }

  bool build_object(unsigned char code) {
    switch (code) {
      case 'c': { const std::string_view module = line(); push_global(module, line()); break; }  // GLOBAL
      case 0x93: { const auto names = pop(2); push_global(names[0]->text, names[1]->text); break; }  // STACK_GLOBAL
      case 0x92: pop(); [[fallthrough]];                           // NEWOBJ_EX
      case 'R': case 0x81: push({.kind = Node::kCall, .parts = pop(2)}); break;  // REDUCE, NEWOBJ
      case 'b': { Node* state = pop(); if (top() != other_) top()->state = state; break; }  // BUILD
      case 'Q': push({.kind = Node::kPersistent, .parts = pop(1)}); break;  // BINPERSID
      default: return false;
    }
    return true;
  }

  bool use_memo(unsigned char code) {
    switch (code) {
      case 'q': case 'r': memo_[number(code == 'q' ? 1 : 4)] = top(); break;  // BINPUT, LONG_BINPUT
      case 0x94: memo_[std::ssize(memo_)] = top(); break;          // MEMOIZE
      case 'h': case 'j': recall(number(code == 'h' ? 1 : 4)); break;  // BINGET, LONG_BINGET
      default: return false;
    }
    return true;
  }
  // clang-format on

  [[noreturn]] void damaged(const std::string& reason) const {
    reject("{} is damaged: {}", name_, reason);
  }

  std::string_view take(Index count) {
    if (count < 0 || count > std::ssize(rest_)) damaged("its pickle ends early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  unsigned char byte() { return take(1)[0]; }
  Index number(int size) {
    return static_cast<Index>(little_endian(std::to_address(take(size).begin()), size));
  }
  std::string_view line() {
    const std::string_view text = take(static_cast<Index>(rest_.find('\n')));
    take(1);
    return text;
  }

  void push(Node node) { stack_.push_back(&nodes_.emplace_back(std::move(node))); }
  void skip(Index count) {
    take(count);
    stack_.push_back(other_);
  }
  void push_integer(Index value) { push({Node::kInteger, value}); }
  /// Only one that follows a key is of interest, and a history of losses can hold millions.
  void push_float() {
    if (stack_.empty() || stack_.back()->kind != Node::kText) return skip(8);
    push({Node::kFloat, static_cast<Index>(big_endian(std::to_address(take(8).begin()), 8))});
  }
  void push_long(Index size) {
    if (size > 8) return skip(size);
    const auto unused = static_cast<unsigned>(64 - 8 * size);
    push_integer(size == 0
                     ? 0
                     : static_cast<Index>(static_cast<std::uint64_t>(number(static_cast<int>(size)))
                                          << unused) >>
                           unused);
  }
  void push_text(Index size) { push({Node::kText, 0, std::string(take(size))}); }
  void push_global(std::string_view module, std::string_view name) {
    // Cut short, since the memo could repeat one long text for every node.
    push({Node::kGlobal, 0, fmt::format("{}.{}", module.substr(0, 60), name.substr(0, 60))});
  }

  Node* top() const {
    if (stack_.empty()) damaged("its pickle uses an empty stack");
    return stack_.back();
  }
  Node* pop() { return pop(1)[0]; }
  std::vector<Node*> pop(Index count) {
    if (count < 0 || count > std::ssize(stack_)) damaged("its pickle uses an empty stack");
    std::vector<Node*> taken(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }
  std::vector<Node*> pop_to_mark() {
    if (marks_.empty()) damaged("its pickle lacks a mark");
    const auto mark = static_cast<Index>(marks_.back());
    marks_.pop_back();
    return pop(std::ssize(stack_) - mark);
  }

  void append(const std::vector<Node*>& elements) {
    if (top()->kind == Node::kSequence)
      top()->parts.insert(top()->parts.end(), elements.begin(), elements.end());
  }
  void set_items(const std::vector<Node*>& items) {
    if (items.size() % 2 != 0) damaged("its pickle has a key without a value");
    if (top() != other_) top()->items.insert(top()->items.end(), items.begin(), items.end());
  }
  void recall(Index key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged("its pickle refers to an object that it never stored");
    stack_.push_back(found->second);
  }

  std::string_view rest_;
  const std::string& name_;
  std::deque<Node>& nodes_;
  Node* other_;  ///< Stands for every value that is of no interest.
  std::vector<Node*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<Index, Node*> memo_;
};

}  // namespace

const Node* value_under(const Node& dict, std::string_view key) {
  for (std::size_t at = 0; at < dict.items.size(); at += 2) {
    if (dict.items[at]->text == key) return dict.items[at + 1];
  }
  return nullptr;
}

void refuse_pickle(const std::string& name, const std::string& limit) {
  throw UnreadFile(fmt::format(
      "{} has a pickle beyond the limit of {}; save the weights alone, as a flat state dict", name,
      limit));
}

Pickle::Pickle(const Bytes& bytes, const std::string& name) {
  if (bytes.size() > kLargestPickle) refuse_pickle(name, format_bytes(kLargestPickle));
  root_ = Machine(bytes.text(0, bytes.size()), name, nodes_).run();
}

}  // namespace gramscope::detail
