#include "program/sha256.hpp"

#include <algorithm>

namespace bpk {
namespace {

using State = std::array<uint32_t, 8>;
constexpr int kBlockBytes = 64;

// The first 32 fraction bits of the square roots of the first primes, and of their cube roots.
constexpr State kFirstState = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                               0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
constexpr uint32_t kRoundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

uint32_t rotated(uint32_t word, int right) { return word >> right | word << (32 - right); }

void absorb(State& state, const uint8_t* block) {
  uint32_t words[64] = {};
  for (int at = 0; at < kBlockBytes; ++at) words[at / 4] = words[at / 4] << 8 | block[at];
  for (int at = 16; at < 64; ++at) {
    const uint32_t far = words[at - 15], near = words[at - 2];
    words[at] = words[at - 16] + (rotated(far, 7) ^ rotated(far, 18) ^ far >> 3) + words[at - 7] +
                (rotated(near, 17) ^ rotated(near, 19) ^ near >> 10);
  }
  State now = state;
  for (int round = 0; round < 64; ++round) {
    const auto [a, b, c, d, e, f, g, h] = now;
    const uint32_t first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) +
                           ((e & f) ^ (~e & g)) + kRoundConstants[round] + words[round];
    const uint32_t second =
        (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    now = {first + second, a, b, c, d + first, e, f, g};
  }
  for (int at = 0; at < 8; ++at) state[at] += now[at];
}

}  // namespace

std::array<uint8_t, 32> sha256(ByteSpan message) {
  State state = kFirstState;
  const int left = int(message.size % kBlockBytes);
  const int64_t whole = message.size - left;
  for (int64_t at = 0; at < whole; at += kBlockBytes) absorb(state, message.data + at);

  // A one, then zeros, and the length in bits.
  uint8_t tail[2 * kBlockBytes] = {};
  std::copy_n(message.data + whole, left, tail);
  tail[left] = 0x80;
  const int size = left + 9 > kBlockBytes ? 2 * kBlockBytes : kBlockBytes;
  for (int at = 0; at < 8; ++at)
    tail[size - 1 - at] = uint8_t(uint64_t(message.size) * 8 >> 8 * at);
  for (int at = 0; at < size; at += kBlockBytes) absorb(state, tail + at);

  std::array<uint8_t, 32> digest;
  for (int at = 0; at < 32; ++at) digest[at] = uint8_t(state[at / 4] >> (24 - at % 4 * 8));
  return digest;
}

}  // namespace bpk
