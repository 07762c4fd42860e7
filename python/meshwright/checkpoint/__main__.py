"""Takes the arguments of `mw-ckpt`. Its `reshard` also rewrites `torch.save` files."""

import sys
import warnings

from .._tools import launch
from ..errors import CheckpointError, InstallationError, MeshwrightError, MeshwrightWarning
from ._tool import run

_KEEP_FIRST = "--keep-first-replica"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] != ["reshard"] or {"-h", "--help"} & set(arguments):
        launch("mw-ckpt")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MeshwrightWarning)
        try:
            run(
                ["reshard", "--await-torch-files", *(a for a in arguments[1:] if a != _KEEP_FIRST)],
                show_progress=True,
                keep_first_replica=_KEEP_FIRST in arguments,
            )
        except (CheckpointError, InstallationError) as error:
            sys.exit(f"mw-ckpt: error: {error}")
        except MeshwrightError as error:
            sys.exit(str(error))
        except KeyboardInterrupt:
            sys.exit("mw-ckpt: error: interrupted")
    for warning in caught:
        print(f"mw-ckpt: warning: {warning.message}", file=sys.stderr)


if __name__ == "__main__":
    main()
