#include "image/laplace.hpp"

namespace bpk::image {
namespace {

constexpr int kMaxRanks = 255, kTailBits = 30;
// 2^30 * exp(-exp(5 - scale / 8) / 32), rounded down. reference/image/tables.py works them out.
constexpr int32_t kTailRatios[kScales] = {
    10391556,   17920809,   28988406,   44314777,   64448696,   89694537,   120074300,  155327504,
    194944064,  238220219,  284325880,  332372809,  381475636,  430800881,  479602068,  527241204,
    573198357,  617071780,  658571181,  697506557,  733774618,  767344380,  798243041,  826542892,
    852349671,  875792561,  897015843,  916172131,  933417027,  948905021,  962786458,  975205367,
    986298011,  996191995,  1005005816, 1012848738, 1019820916, 1026013698, 1031510038, 1036384994,
    1040706261, 1044534729, 1047925038, 1050926115, 1053581694, 1055930807, 1058008243, 1059844968,
    1061468521, 1062903368, 1064171226, 1065291363, 1066280860, 1067154851, 1067926741, 1068608395,
    1069210314, 1069741787, 1070211030, 1070625307, 1070991038, 1071313898, 1071598902, 1071850480};

LaplaceTables built_tables() {
  LaplaceTables tables{{0}, {}};
  // The mass further than so many 32nds from the mean, on one side.
  std::vector<int64_t> tails(16 * kMaxRanks + 64, 1 << (kTailBits - 1));
  for (const int32_t ratio : kTailRatios) {
    for (size_t at = 1; at < tails.size(); ++at) tails[at] = tails[at - 1] * ratio >> kTailBits;
    for (int fraction = 0; fraction < kFractions; ++fraction) {
      // Rank 0 gets what the others leave, so their ends are first counted from its own.
      tables.ends.push_back(0);
      for (int rank = 1; rank < kMaxRanks; ++rank) {
        const int from = 32 * ((rank + 1) / 2) - 16 + (rank % 2 ? -fraction : fraction);
        constexpr int kDropped = kTailBits - kBits;
        const int64_t count = (tails[from] - tails[from + 32] + (1 << kDropped >> 1)) >> kDropped;
        if (!count) break;
        tables.ends.push_back(tables.ends.back() + int32_t(count));
      }
      const int32_t left = kSlots - 1 - tables.ends.back();
      for (size_t at = tables.starts.back(); at < tables.ends.size(); ++at) tables.ends[at] += left;
      tables.ends.push_back(kSlots);
      tables.starts.push_back(int32_t(tables.ends.size()));
    }
  }
  return tables;
}

}  // namespace

const LaplaceTables& laplace_tables() {
  static const LaplaceTables tables = built_tables();
  return tables;
}

}  // namespace bpk::image
