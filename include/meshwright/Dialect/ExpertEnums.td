//===- ExpertEnums.td - Tables of a dispatch ---------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_EXPERTENUMS_TD
#define MESHWRIGHT_DIALECT_EXPERTENUMS_TD

include "mlir/IR/EnumAttr.td"

def MW_RoutingTable : I32EnumAttr<"RoutingTable", "a table of a dispatch", [
    I32EnumAttrCase<"SendSplits", 0, "send_splits">,
    I32EnumAttrCase<"RecvSplits", 1, "recv_splits">,
    I32EnumAttrCase<"SendTokens", 2, "send_tokens">,
    I32EnumAttrCase<"RecvTokens", 3, "recv_tokens">,
    I32EnumAttrCase<"TokenIndices", 4, "token_indices">,
    I32EnumAttrCase<"LocalExperts", 5, "local_experts">,
    I32EnumAttrCase<"Weights", 6, "weights">,
    I32EnumAttrCase<"Src2Dst", 7, "src2dst">,
    I32EnumAttrCase<"Dst2Src", 8, "dst2src">,
    I32EnumAttrCase<"TokensPerExpert", 9, "tokens_per_expert">,
    I32EnumAttrCase<"SegIndptr", 10, "seg_indptr">,
    I32EnumAttrCase<"SortedSlots", 11, "sorted_slots">,
    I32EnumAttrCase<"BlockExperts", 12, "block_experts">,
    I32EnumAttrCase<"PaddedCount", 13, "padded_count">]> {
  let cppNamespace = "::mlir::mw";
}

#endif // MESHWRIGHT_DIALECT_EXPERTENUMS_TD
