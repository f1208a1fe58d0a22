#include "io/text/lines.hpp"

#include <algorithm>

#include "io/text/memory.hpp"

namespace gramscope::detail {
namespace {

std::size_t length_to_break(std::string_view text) {
  return std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) -
         text.begin();
}

}  // namespace

Line Lines::Iterator::operator*() const {
  const std::string_view rest = block_->start.text.substr(offset_);
  const bool last = line_ + 1 == block_->count;
  return {block_->start.number + line_, last ? rest : rest.substr(0, length_to_break(rest))};
}

Lines::Iterator& Lines::Iterator::operator++() {
  if (++line_ == block_->count) {
    ++block_;
    line_ = 0;
    offset_ = 0;
  } else {
    const std::string_view text = block_->start.text;
    offset_ += length_to_break(text.substr(offset_));
    offset_ += text.substr(offset_).starts_with("\r\n") ? 2 : 1;
  }
  return *this;
}

void Lines::push_back(const Line& line) {
  // Finding a line by its index scans up to this much.
  constexpr std::size_t kLongestBlock = 1024;
  const bool simple =
      line.text.size() < kLongestBlock && length_to_break(line.text) == line.text.size();
  if (Block* last = extensible_ ? &blocks_.back() : nullptr;
      simple && last != nullptr && line.number == last->start.number + last->count &&
      last->start.text.size() < kLongestBlock) {
    last->start.text = {last->start.text.begin(), line.text.end()};
    ++last->count;
  } else {
    append_checked(name_, blocks_, {line, static_cast<Index>(size_)});
  }
  extensible_ = simple;
  ++size_;
}

Line Lines::operator[](std::size_t index) const {
  const auto wanted = static_cast<Index>(index);
  const auto block = std::ranges::upper_bound(blocks_, wanted, {}, &Block::first) - 1;
  return *std::next(start_of(block - blocks_.begin()), wanted - block->first);
}

Lines::Iterator Lines::start_of(std::size_t block) const {
  Iterator place;
  place.block_ = blocks_.data() + block;
  return place;
}

}  // namespace gramscope::detail
