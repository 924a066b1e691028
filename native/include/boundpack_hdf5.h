/* The parameters of boundpack's filter for HDF5 and netCDF-4. */
#ifndef BOUNDPACK_HDF5_H
#define BOUNDPACK_HDF5_H

#include "boundpack_writing.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BPK_HDF5_FILTER 45136
#define BPK_HDF5_MAX_WORDS (9 + 2 * BPK_MAX_KEPT)

/* Fills `words` for H5Pset_filter or nc_def_var_filter, and sets `*count`. Only the mode, bound,
 * effort, `keep` and the chunk's valid range count. The bound holds however often HDF5 writes a
 * chunk. If each is `written_once` and whole, say so: smooth data then take far less room, and
 * BPK_POINTWISE_ERROR and BPK_RMSE are allowed. */
BPK_API bpk_status bpk_hdf5_parameters(const bpk_options* options, int written_once,
                                       unsigned words[BPK_HDF5_MAX_WORDS], size_t* count,
                                       bpk_call* call);

#ifdef __cplusplus
}
#endif

#endif
