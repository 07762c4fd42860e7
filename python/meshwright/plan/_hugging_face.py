"""A model of `transformers` from its configuration alone."""

import json
from pathlib import Path
from typing import Any

from ..errors import InstallationError


def _read_config(source: str) -> Any:
    import transformers

    path = Path(source, "config.json") if Path(source).is_dir() else Path(source)
    if not path.exists() and (path.suffix == ".json" or source.startswith((".", "/"))):
        raise ValueError(f"{path} does not exist")
    if not path.exists():
        try:
            return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        except OSError as error:
            raise ValueError(
                f"{source} is no file, and the hub does not give it: {error}"
            ) from None
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    kind = settings.get("model_type") if isinstance(settings, dict) else None
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        what = (
            f"the model_type {kind!r}, which transformers does not know"
            if kind
            else "no model_type"
        )
        raise ValueError(f"{path} has {what}")
    try:
        return transformers.CONFIG_MAPPING[kind].from_dict(settings)
    except Exception as error:
        raise ValueError(f"{path}: {error}") from None


def make_model(source: str, batch: int, sequence: int) -> tuple[Any, dict[str, Any]]:
    """Returns a language model in bfloat16 on the `meta` device, and a batch for it."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise InstallationError(
            f"{error.name} is missing; run: pip install 'meshwright[plan]'"
        ) from None

    config = _read_config(source)
    # Its weights are trained in 16 bits, however they were published.
    vars(config).pop("quantization_config", None)
    for own in (config, config.get_text_config()):
        own.use_cache = False
    named = " ".join(config.architectures or ())
    kind = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        kind = transformers.AutoModelForSeq2SeqLM
    elif "MaskedLM" in named:
        kind = transformers.AutoModelForMaskedLM
    try:
        with torch.device("meta"):
            model = kind.from_config(config, dtype=torch.bfloat16, trust_remote_code=False)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{source}: cannot make a language model of this: {reason}") from None
    ids = torch.zeros((), dtype=torch.int64).expand(batch, sequence)
    return model.train(), {"input_ids": ids, "labels": ids}
