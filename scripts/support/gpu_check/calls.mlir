// Every NCCL data call, in a chain that gives its input back. It is written as
// one device's program on buffers, since the compiler drops a collective on one
// device. Each call fills a new buffer, so one that moves nothing shows.

mw.mesh @mesh = <["x"=RANKS]>

!whole = memref<4096xi32>
!part = memref<PARTxi32>

func.func @main(%input: tensor<4096xi32>) -> tensor<4096xi32> attributes {mw.partitioned = @mesh} {
  %0 = bufferization.to_buffer %input read_only : tensor<4096xi32> to !whole
  %1 = memref.alloc() : !whole
  mw.nccl.broadcast %0 into %1 @mesh {"x"} root 0 : !whole, !whole
  %2 = memref.alloc() : !whole
  mw.nccl.all_reduce min %1 into %2 @mesh {"x"} : !whole, !whole
  %3 = memref.alloc() : !whole
  mw.nccl.permute %2 into %3 @mesh {"x"} to {"x"} shift 1 wrap : !whole, !whole
  %4 = memref.alloc() : !part
  mw.nccl.reduce_scatter max %3 into %4 @mesh {"x"} : !whole, !part
  %5 = memref.alloc() : !whole
  mw.nccl.all_gather %4 into %5 @mesh {"x"} : !part, !whole
  %6 = memref.alloc() : !whole
  mw.nccl.all_to_all %5 into %6 @mesh {"x"} : !whole, !whole
  %7 = memref.alloc() : !whole
  mw.nccl.all_to_all %6 into %7 @mesh {"x"} : !whole, !whole
  %output = bufferization.to_tensor %7 restrict : !whole to tensor<4096xi32>
  return %output : tensor<4096xi32>
}
