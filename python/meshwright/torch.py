"""Shards PyTorch modules. Needs the extra `meshwright[torch]`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._frameworks.lowered import Argument, Chunks, Lowered, format_path, shard
from .array import ShardedArray
from .compiler import Sharding
from .errors import InstallationError
from .program import Program
from .report import Report
from .sharding import Mesh

try:
    import torch
    from torch.utils import _pytree as pytree

    from ._frameworks.torch_export import export
except ImportError as error:
    raise InstallationError(f"{error}; run: pip install 'meshwright[torch]'") from error

__all__ = ["ShardedModule", "compile"]


def _to_numpy(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)
    return np.asarray(tensor)


def _to_torch(array: ShardedArray, dtype: Any) -> Any:
    """MLIR's integers have no sign, and PyTorch does not know NumPy's bfloat16."""
    whole = array.numpy()
    return torch.from_numpy(whole.view(f"i{whole.itemsize}")).view(dtype)


def _get_state(module: Any) -> dict[str, Any]:
    """Returns the parameters and buffers. Tied ones appear once, under their first name."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _flatten_call(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns every leaf of a call under the name of its parameter, however it was passed."""
    bound = inspect.signature(module.forward).bind(*args, **kwargs)
    named = {name: value for name, value in bound.arguments.items() if name not in bound.kwargs}
    for parameter in bound.signature.parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            named.pop(parameter.name, None)
    leaves, _ = pytree.tree_flatten_with_path({**named, **bound.kwargs})
    return {format_path(pytree.keystr(path)): leaf for path, leaf in leaves}


class _Call:
    """A module's call as a function of its state and its input tensors."""

    def __init__(self, module: Any, args: Any, kwargs: Any, grad: Any) -> None:
        self.module, self.grad = module, grad
        self.state = _get_state(module)
        self.trained = [
            name for name, value in module.named_parameters() if value.requires_grad and grad
        ]
        if grad and not self.trained:
            raise ValueError("the module has no parameter that requires a gradient")
        # One tensor may be passed twice, as input_ids and as labels, but is two inputs.
        self._args = pytree.tree_map_only(torch.Tensor, torch.clone, (tuple(args), dict(kwargs)))
        leaves = _flatten_call(module, *self._args)
        self.inputs = {name: leaf for name, leaf in leaves.items() if torch.is_tensor(leaf)}
        self.constants = {name: leaf for name, leaf in leaves.items() if name not in self.inputs}
        if clashes := self.inputs.keys() & self.state.keys():
            raise ValueError(f"'{min(clashes)}' names both an input and a weight of the module")
        self.modes = [part.training for part in module.modules()]
        # Tracing fills these in.
        self.output_tree: Any = None
        self.output_constants: dict[int, Any] = {}
        self.updated: list[str] = []
        self.result_types: list[Any] = []

    def _differentiate(self, output: Any, state: Mapping[str, Any]) -> Sequence[Any]:
        loss = self.grad(output) if callable(self.grad) else getattr(output, "loss", output)
        if not torch.is_tensor(loss) or loss.numel() != 1:
            raise ValueError(
                "grad=True needs a module that returns a scalar, or something with a scalar "
                "`loss`; or pass as grad a function that computes one from the output"
            )
        params = [state[name] for name in self.trained]
        gradients: Sequence[Any] = torch.autograd.grad(loss, params, materialize_grads=True)
        return gradients

    def __call__(self, *tensors: Any) -> list[Any]:
        """Returns the outputs, the gradients, and the new values of buffers."""
        state = dict(zip(self.state, tensors, strict=False))
        buffers = {name: state[name].clone() for name, _ in self.module.named_buffers()}
        given = dict(zip(map(id, self.inputs.values()), tensors[len(state) :], strict=True))
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda old: given[id(old)], self._args)
        current = state | buffers
        versions = [tensor._version for tensor in tensors]
        output = torch.func.functional_call(self.module, current, args, kwargs)
        for name, tensor, version in zip(self.state | self.inputs, tensors, versions, strict=True):
            if tensor._version != version:
                raise ValueError(f"the module changes '{name}' in place; only buffers may change")

        leaves, self.output_tree = pytree.tree_flatten(output)
        self.output_constants = {
            index: leaf for index, leaf in enumerate(leaves) if not torch.is_tensor(leaf)
        }
        for leaf in self.output_constants.values():
            if not isinstance(leaf, bool | int | float | str | None):
                raise TypeError(
                    f"the module returns a {type(leaf).__name__}, which is not a pytree of "
                    "tensors; for a model of transformers, pass use_cache=False"
                )
        # Batch normalisation writes its statistics without counting a version.
        self.updated = [
            name
            for name, buffer in buffers.items()
            if buffer._version > 0
            or current[name] is not buffer
            or (name.endswith(("running_mean", "running_var")) and any(self.modes))
        ]
        results = [
            *filter(torch.is_tensor, leaves),
            *(self._differentiate(output, state) if self.grad else ()),
            *(current[name] for name in self.updated),
        ]
        self.result_types = [result.dtype for result in results]
        return results

    def get_arguments(self) -> list[Argument]:
        names: dict[int, list[str]] = {}
        for name, value in self.module.named_parameters(remove_duplicate=False):
            names.setdefault(id(value), []).append(name)
        return [
            Argument(
                name, tuple(value.shape), id(value) in names, tuple(names.get(id(value), ())[1:])
            )
            for name, value in (self.state | self.inputs).items()
        ]


class ShardedModule:
    """What `compile` returns. It is called like the module, and returns whole tensors.

    The module's weights stay on the devices. One that has been replaced or changed in place, as by
    an optimizer, is sent again; call `reload` after writing through `.data` or NumPy.
    """

    def __init__(self, program: Program, call: _Call) -> None:
        self.program = program
        self._call = call
        self._placed: dict[str, tuple[Any, tuple[int, int], ShardedArray]] = {}
        self._dtypes = {port.name: port.dtype for port in program.arguments}

    @property
    def report(self) -> Report:
        return self.program.report

    def reload(self) -> None:
        """Sends all weights again at the next call."""
        self._placed.clear()

    def _convert(self, name: str, tensor: Any) -> NDArray[Any]:
        array = _to_numpy(tensor)
        is_byte = array.dtype == np.uint8 and self._dtypes[name] == np.int8
        return array.view(np.int8) if is_byte else array

    def _place_state(self) -> dict[str, ShardedArray]:
        for name, tensor in _get_state(self._call.module).items():
            version = tensor.data_ptr(), tensor._version
            known = self._placed.get(name)
            if not known or known[0] is not tensor or known[1] != version:
                placed = self.program.put({name: self._convert(name, tensor)})
                self._placed[name] = tensor, version, placed[name]
        return {name: array for name, (_, _, array) in self._placed.items()}

    def _get_inputs(self, args: Any, kwargs: Any) -> dict[str, Any]:
        call = self._call
        if call.modes != [part.training for part in call.module.modules()]:
            raise ValueError("the module has changed between train() and eval(); compile it again")
        leaves = _flatten_call(call.module, args, kwargs)
        tensors = {name: leaf for name, leaf in leaves.items() if torch.is_tensor(leaf)}
        constants = {name: leaf for name, leaf in leaves.items() if name not in tensors}
        if constants != call.constants or tensors.keys() != call.inputs.keys():
            raise TypeError(
                f"the module was compiled for the tensors {list(call.inputs)} and the constants "
                f"{call.constants}, not {list(tensors)} and {constants}"
            )
        return self._place_state() | {name: self._convert(name, tensors[name]) for name in tensors}

    def check(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """Compares with the unsharded program on these arguments, as `Program.check` does."""
        return self.program.check(self._get_inputs(args, kwargs))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the output; with `grad`, the output and the gradients by name."""
        call = self._call
        arrays = self.program.run(self._get_inputs(args, kwargs)).results
        results = map(_to_torch, arrays, call.result_types)
        output = call.output_tree.unflatten(
            call.output_constants[index] if index in call.output_constants else next(results)
            for index in range(call.output_tree.num_leaves)
        )
        gradients = dict(zip(call.trained, results, strict=False))
        for name, value in zip(call.updated, results, strict=True):
            call.module.get_buffer(name).copy_(value)
        return (output, gradients) if call.grad else output


def compile(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mesh: Mesh,
    shardings: Mapping[str, Sharding] | None = None,
    chunks: Mapping[str, Chunks] | None = None,
    grad: bool | Callable[[Any], Any] = False,
    **options: Any,
) -> ShardedModule:
    """Exports a module and shards it.

    Args:
        module: A `torch.nn.Module`, in the mode in which it will run.
        args: Example arguments. Tensors fix shapes and types, and other values are constants.
        kwargs: The same by keyword.
        mesh: The devices.
        shardings: Partition specs by name pattern, for parameters, buffers and the arguments of
            `forward`. A tied weight answers to all its names.
        chunks: By name pattern, a fused dimension and its number of chunks or their sizes.
        grad: Also run PyTorch's backward pass, for each parameter that requires a gradient. The
            loss is the output, its attribute `loss`, or what this function makes of it.
        options: Those of `meshwright.compile`, such as `auto=True`.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of the arguments, not {type(args).__name__}")
    call = _Call(module, args, kwargs or {}, grad)
    tensors = call.state | call.inputs
    linalg = export(call, list(tensors.values()))

    positions = {name: index for index, name in enumerate(tensors)}
    followed = [positions[name] for name in (*call.trained, *call.updated)]
    count = len(call.result_types)
    twins = dict(enumerate(followed, count - len(followed)))
    lowered = Lowered("meshwright.torch.compile", linalg, call.get_arguments(), count, twins)
    return ShardedModule(shard(lowered, mesh, shardings, chunks, options), call)
