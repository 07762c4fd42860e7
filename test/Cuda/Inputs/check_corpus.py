"""Usage: check_corpus.py CORPUS FOLDER CASE... Builds programs for CUDA, and assembles them.

Without cases, it takes all. The linker has refused any symbol that libnccl and libc lack.
"""

import lzma
import subprocess
import sys
from pathlib import Path

corpus, folder = map(Path, sys.argv[1:3])
count = 0
for case in sys.argv[3:] or ["*"]:
    for source in sorted(corpus.glob(f"{case}/*.mlir*")):
        text = (
            lzma.decompress(source.read_bytes()) if source.suffix == ".xz" else source.read_bytes()
        )
        for flags in [[], ["--grad"]] if source.name.startswith("forward") else [[]]:
            command = ["mw-run", "-", "--target=cuda", f"--emit={folder}", *flags]
            subprocess.run(command, input=text, check=True)
            for gpu in ("sm_80", "sm_90"):
                command = ["ptxas", f"-arch={gpu}", "-o", folder / "cubin", folder / "main.ptx"]
                subprocess.run(command, check=True)
            linked = subprocess.check_output(["ldd", "-r", folder / "main.so"], text=True)
            assert "libnccl.so.2 => /" in linked and "undefined" not in linked, linked
            print(source.parent.name, source.name, *flags, flush=True)
            count += 1
print(count, "programs assemble and link")
