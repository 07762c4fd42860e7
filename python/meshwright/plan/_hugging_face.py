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


def _choose_class(config: Any) -> Any:
    """Of a model that also takes images, the part for text is planned."""
    import transformers

    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    is_decoder = getattr(config, "is_decoder", False) or any(
        name.endswith(("CausalLM", "LMHeadModel")) for name in config.architectures or ()
    )
    if not is_decoder and type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return transformers.AutoModelForMaskedLM
    if (
        type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    ):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _count_positions(model: Any) -> int | None:
    """Those that a model has a table for. Rotary and relative positions have no end."""
    import torch

    config = model.config.get_text_config()
    count = getattr(config, "max_position_embeddings", None) or 0
    tables = {
        part.num_embeddings for part in model.modules() if isinstance(part, torch.nn.Embedding)
    }
    tables.discard(getattr(config, "vocab_size", None))
    # Some keep two more rows, for padding.
    return count if tables & {count, count + 2} else None


def make_model(source: str, batch: int, sequence: int) -> tuple[Any, dict[str, Any]]:
    """Returns a language model in bfloat16 on the `meta` device, and a batch for it."""
    try:
        import torch
        import transformers  # noqa: F401
    except ImportError as error:
        raise InstallationError(
            f"{error.name} is missing; run: pip install 'meshwright[plan]'"
        ) from None

    config = _read_config(source)
    # Its weights are trained in 16 bits, however they were published.
    vars(config).pop("quantization_config", None)
    for own in (config, config.get_text_config()):
        own.use_cache = False
    # A configuration may ask for kernels that only the cluster has.
    if config._attn_implementation != "eager":
        config._attn_implementation = None
    kind = _choose_class(config)
    try:
        with torch.device("meta"):
            model = kind.from_config(config, dtype=torch.bfloat16, trust_remote_code=False)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{source}: cannot make a language model of this: {reason}") from None
    if (positions := _count_positions(model)) and sequence > positions:
        raise ValueError(f"{source} has {positions:,} positions, so no sequence of {sequence:,}")
    ids = torch.zeros((), dtype=torch.int64).expand(batch, sequence)
    return model.train(), {"input_ids": ids, "labels": ids}
