"""usage: check_includes.py ROOT

Reports each include under ROOT's lib/ and include/ that goes against the order of the folders.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder of lib/ may include itself and those before it. lib/CMakeLists.txt has the same order.
WITHOUT_LLVM = [
    *["Support", "Sharding", "Solver", "Schedules"],
    *["TensorIO", "Runtime", "Checkpoint", "Launcher"],
]
ORDER = [
    *WITHOUT_LLVM,
    *["Dialect", "Builders", "Rules", "Gradients", "Analysis"],
    *[f"Transforms/{name}" for name in ("Common", "Import", "Step", "Plan")],
    *[f"Transforms/{name}" for name in ("Partition", "Grad", "Stages", "Comm")],
    *["Transforms", "Report", "Conversion", "Export", "Target", "Driver", "Jit", "CAPI", "Plugin"],
]
SIBLINGS = {"Runtime", "Checkpoint"}

# The public headers whose paths do not name the folder that implements them.
HEADERS = {
    "Support": r"meshwright/Sharding/Result\.h|meshwright-c/Nccl\.h",
    "Schedules": r"meshwright-c/Commands\.h",
    "TensorIO": r"meshwright/Runtime/(HostTensor|SafetensorsHeader|Shards)\.h",
    "Runtime": r"meshwright-c/Runtime\.h",
    "Transforms/Common": r"meshwright/Transforms/PipelineOptions\.h",
    "Transforms/Import": r"meshwright/Transforms/(Import|Layouts)\.h",
    "Transforms/Step": r"meshwright/Transforms/Step\.h",
    "Transforms/Plan": r"meshwright/Transforms/Plan\.h",
    "Transforms/Partition": r"meshwright/Transforms/(Partition|VerifySpmd)\.h",
    "Transforms/Grad": r"meshwright/Transforms/(Grad|Chunks)\.h",
    "Transforms/Stages": r"meshwright/Transforms/Stages\.h",
    "Transforms/Comm": r"meshwright/Transforms/(Comm|LegalizeComm|OptimizeComm)\.h",
    "CAPI": r"meshwright-c/.*",
}


def get_folder(path: str) -> str:
    """The folder that owns `path`, which is spelt as in an include."""
    for folder, pattern in HEADERS.items():
        if re.fullmatch(pattern, path):
            return folder
    folders = path.removeprefix("meshwright/").split("/")[:-1]
    return "/".join(folders[: 2 if folders[:1] == ["Transforms"] else 1])


def may_include(folder: str, header: str, is_quoted: bool) -> bool:
    if re.match(r"(llvm|mlir)(-c)?/", header):
        return folder not in WITHOUT_LLVM
    other = get_folder(header)
    if other not in ORDER:
        # A system header or a neighbour of the file, but not "../Folder/Header.h".
        return not (is_quoted and other)
    return ORDER.index(other) <= ORDER.index(folder) and {folder, other} != SIBLINGS


def check(base: Path) -> Iterator[str]:
    for path in sorted(base.rglob("*")):
        if path.suffix not in (".h", ".c", ".cpp"):
            continue
        folder = get_folder(path.relative_to(base).as_posix())
        if folder not in ORDER:
            yield f"{path}: error: '{folder}' has no place in the order in {__file__}"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            match = re.match(r'\s*#\s*include\s*(["<])(.*?)[">]', line)
            if match and not may_include(folder, match[2], is_quoted=match[1] == '"'):
                yield f"{path}:{number}: error: {folder} may not include {match[2]}"


if __name__ == "__main__":
    errors = [error for base in ("lib", "include") for error in check(Path(sys.argv[1], base))]
    sys.exit("\n".join(errors) or 0)
