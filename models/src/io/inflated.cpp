// A deflate stream can only be unpacked in order. So the decoder's state, some 40 KiB, is kept for
// the start of each span, and a read unpacks the spans that it touches.
#include "io/inflated.hpp"

#include <zlib.h>

#include <algorithm>
#include <deque>
#include <list>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

constexpr Index span_bytes = Index{1} << 20;
constexpr std::size_t kept_spans = 2;
constexpr Index input_bytes = Index{1} << 15;

class Decoder {
 public:
  explicit Decoder(const Bytes& stream) : stream_(stream) {
    require(inflateInit2(&state_, -MAX_WBITS) == Z_OK, "there is no memory to unpack it");
  }
  Decoder(const Decoder& other) : stream_(other.stream_), offset_(other.offset_) {
    require(inflateCopy(&state_, const_cast<z_stream*>(&other.state_)) == Z_OK,
            "there is no memory to unpack it");
  }
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { inflateEnd(&state_); }

  // Fewer than `count` only where the stream ends.
  std::string next(Index count) {
    std::string output(count, '\0');
    state_.next_out = reinterpret_cast<Bytef*>(output.data());
    state_.avail_out = static_cast<uInt>(count);
    for (int status = Z_OK; status != Z_STREAM_END && state_.avail_out > 0;) {
      std::string input = stream_.part(offset_, input_bytes);
      state_.next_in = reinterpret_cast<Bytef*>(input.data());
      state_.avail_in = static_cast<uInt>(input.size());
      status = inflate(&state_, Z_NO_FLUSH);
      require(status == Z_OK || status == Z_STREAM_END, "{}",
              state_.msg != nullptr ? state_.msg : "its compressed data is cut short");
      offset_ += std::ssize(input) - state_.avail_in;
    }
    output.resize(count - state_.avail_out);
    return output;
  }

 private:
  const Bytes& stream_;
  Index offset_ = 0;
  z_stream state_{};
};

class Inflated final : public Bytes {
 public:
  Inflated(SharedBytes stream, Index size, std::uint32_t checksum) : stream_(std::move(stream)) {
    Decoder decoder(*stream_);
    uLong sum = 0;
    do {
      starts_.push_back(decoder);
      const std::string& bytes = keep(std::ssize(starts_) - 1, decoder);
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
      size_ += std::ssize(bytes);
    } while (size_ == std::ssize(starts_) * span_bytes && size_ <= size);
    require(size_ == size, "its size is not the declared one");
    require(sum == checksum, "CRC error");
  }

  Index size() const override { return size_; }

  void read(Index offset, std::span<char> target) const override {
    while (!target.empty()) {
      const std::size_t count =
          span(offset / span_bytes).copy(target.data(), target.size(), offset % span_bytes);
      require(count > 0, "its compressed data changed while it was being read");
      target = target.subspan(count);
      offset += static_cast<Index>(count);
    }
  }

 private:
  struct Span {
    Index number;
    std::string bytes;
  };

  const std::string& span(Index number) const {
    const auto found = std::ranges::find(recent_, number, &Span::number);
    if (found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return found->bytes;
    }
    Decoder decoder(starts_[number]);
    return keep(number, decoder);
  }

  const std::string& keep(Index number, Decoder& decoder) const {
    if (recent_.size() == kept_spans) recent_.pop_back();
    recent_.push_front({number, decoder.next(span_bytes)});
    return recent_.front().bytes;
  }

  SharedBytes stream_;
  Index size_ = 0;
  std::deque<Decoder> starts_;
  mutable std::list<Span> recent_;  // The latest first.
};

}  // namespace

SharedBytes inflated_bytes(SharedBytes stream, Index size, std::uint32_t checksum) {
  return std::make_shared<Inflated>(std::move(stream), size, checksum);
}

}  // namespace switchyard::detail
