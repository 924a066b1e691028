// The read of an overview.
#pragma once

#include "decode/overview_output.hpp"
#include "decode/read.hpp"

namespace bpk {

std::unique_ptr<bpk_read> overview_read(bpk_stream& stream, OverviewOutput output,
                                        const Values& missing);

}  // namespace bpk
