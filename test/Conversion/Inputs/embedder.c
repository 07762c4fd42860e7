// What a host with one communicator, over a mesh of one axis, defines in place
// of Meshwright's runtime.

#include "meshwright-c/Runtime.h"

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

ncclComm_t hostCommunicator;
int hostRank;
int (*hostSynchronize)(MwNcclStream);
static const char *currentSite = "start-up";

int64_t mwrtPosition(const MwrtMesh *mesh) { return hostRank; }
MwNcclComm mwrtCommunicator(const MwrtMesh *mesh, const MwrtAxis *axes,
                            int64_t numAxes) {
  return hostCommunicator;
}
MwNcclStream mwrtStream(void) { return cudaStreamLegacy; }
void mwrtSetSite(const char *site) { currentSite = site; }
void mwrtFail(const char *message) {
  fprintf(stderr, "%s: %s\n", currentSite, message);
  exit(EXIT_FAILURE);
}
void mwrtCheck(int status) {
  if (status != ncclSuccess)
    mwrtFail("NCCL failed");
}
void mwrtWait(MwNcclStream stream) { mwrtCheck(hostSynchronize(stream)); }
void *_mlir_memref_to_llvm_alloc(size_t size) { return malloc(size); }
void _mlir_memref_to_llvm_free(void *pointer) { free(pointer); }

// Makes the compiler declare each entry point that lowered code may call.
void *const entryPoints[] = {ncclAllReduce, ncclAllGather,  ncclReduceScatter,
                             ncclBroadcast, ncclAlltoAll,   ncclSend,
                             ncclRecv,      ncclGroupStart, ncclGroupEnd};
