//===- OutputFile.h - Writing a file whole or not at all --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SUPPORT_OUTPUTFILE_H
#define MESHWRIGHT_LIB_SUPPORT_OUTPUTFILE_H

#include "meshwright/Sharding/Result.h"

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace meshwright {

/// Writes `pieces` in order. A regular file is replaced only once all is
/// written, so a failure leaves what was there. Devices, pipes and open
/// descriptors such as /dev/stdout are written in place. Errors begin with the
/// path.
Status writeFile(const std::string &path,
                 std::span<const std::span<const std::byte>> pieces);
Status writeFile(const std::string &path, std::string_view text);

/// Fails where `writeFile` would at once, and changes nothing. To be called
/// before the work whose result the file gets.
Status checkWritable(const std::string &path);

/// The canonical path of the file that `writeFile` would create or replace.
/// Nothing if it would write in place.
std::optional<std::string> getReplacedFile(const std::string &path);

/// Whether something is mounted at `path`, so that no rename can replace it.
bool isMountPoint(const std::string &path);

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SUPPORT_OUTPUTFILE_H
