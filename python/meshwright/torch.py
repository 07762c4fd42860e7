"""Shards PyTorch modules. Needs the extra `meshwright[torch]`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._frameworks.lowered import Argument, Chunks, Lowered, format_path, shard
from ._frameworks.mlir import refuse
from .array import ShardedArray
from .compiler import Sharding
from .errors import InstallationError
from .program import Program
from .report import Report
from .sharding import Mesh

try:
    import torch
    from torch.utils import _pytree as pytree

    from ._frameworks import torch_state
    from ._frameworks.torch_export import export
except ImportError as error:
    raise InstallationError(f"{error}; run: pip install 'meshwright[torch]'") from error

__all__ = ["ShardedModule", "compile"]


def _to_torch(array: ShardedArray, dtype: Any) -> Any:
    """MLIR's integers have no sign, and PyTorch does not know NumPy's bfloat16."""
    whole = array.numpy()
    return torch.from_numpy(whole.view(f"i{whole.itemsize}")).view(dtype)


def _get_modes(module: Any) -> list[bool]:
    return [part.training for part in module.modules()]


def _get_trained(module: Any) -> list[str]:
    return [name for name, value in module.named_parameters() if value.requires_grad]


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
        self.state = torch_state.get_state(module)
        self.trained = _get_trained(module) if grad else []
        if grad and not self.trained:
            raise ValueError("the module has no parameter that requires a gradient")
        # One tensor may be passed twice, as input_ids and as labels, but is two inputs.
        self._args = pytree.tree_map_only(torch.Tensor, torch.clone, (tuple(args), dict(kwargs)))
        leaves = _flatten_call(module, *self._args)
        self.inputs = {name: leaf for name, leaf in leaves.items() if torch.is_tensor(leaf)}
        self.constants = {name: leaf for name, leaf in leaves.items() if name not in self.inputs}
        if clashes := self.inputs.keys() & self.state.keys():
            raise ValueError(f"'{min(clashes)}' names both an input and a weight of the module")
        self.modes = _get_modes(module)
        self.dtypes = {name: value.dtype for name, value in (self.state | self.inputs).items()}
        # Tracing fills these in.
        self.output_tree: Any = None
        self.output_constants: dict[int, Any] = {}
        self.differentiated: list[str] = []
        self.updated: list[str] = []
        self.captured: dict[int, Any] = {}
        self.result_types: list[Any] = []

    def _differentiate(self, output: Any, state: Mapping[str, Any]) -> dict[str, Any]:
        with torch_state.Substitution(self.state, state):
            loss = self.grad(output) if callable(self.grad) else getattr(output, "loss", output)
        if not torch.is_tensor(loss) or loss.numel() != 1:
            raise ValueError(
                "grad=True needs a module that returns a scalar, or something with a scalar "
                "`loss`; or pass as grad a function that computes one from the output"
            )
        params = [state[name] for name in self.trained]
        for name, param in zip(self.trained, params, strict=True):
            for hook in (self.state[name]._backward_hooks or {}).values():
                param.register_hook(hook)
        gradients = torch.autograd.grad(loss, params, allow_unused=True)
        named = zip(self.trained, gradients, strict=True)
        return {name: gradient for name, gradient in named if gradient is not None}

    def _flatten_output(self, output: Any) -> list[Any]:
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
        return list(filter(torch.is_tensor, leaves))

    def _check_assignments(self, attributes: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        """`attributes` are from before the call, and `state` from after it."""
        for name, value in torch_state.get_attributes(self.module).items():
            if id(old := attributes.get(name)) in self.captured and value is not old:
                raise ValueError(f"the module reads and replaces '{name}'; make it a buffer")
        for name, old in self.state.items():
            new = state[name]
            if not torch.is_tensor(new) or (new.shape, new.dtype) != (old.shape, old.dtype):
                raise ValueError(f"the module changes the shape or type of '{name}'")

    def __call__(self, *tensors: Any) -> list[Any]:
        """Returns the outputs, the gradients, and the new values of buffers."""
        traced = dict(zip(self.dtypes, tensors, strict=True))
        buffers = {name: traced[name].clone() for name, _ in self.module.named_buffers()}
        state = {name: traced[name] for name in self.state} | buffers
        given = {id(tensor): traced[name] for name, tensor in self.inputs.items()}
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda old: given[id(old)], self._args)
        attributes = torch_state.get_attributes(self.module)
        with torch_state.restoring(self.module), torch_state.Accesses() as accesses:
            with torch_state.Substitution(self.state, state):
                output = torch.func.functional_call(self.module, state, args, kwargs)
            outputs = self._flatten_output(output)
            gradients = self._differentiate(output, state) if self.grad else {}
            self.captured = accesses.captured
            self._check_assignments(attributes, state)
        for name, tensor in traced.items():
            if write := accesses.find_write(tensor):
                op, location = write
                reason = f"it changes '{name}' in place, and only buffers may change"
                raise refuse(f"cannot import '{op}': {reason}", location)

        self.differentiated = list(gradients)
        self.updated = [
            name
            for name, buffer in buffers.items()
            if accesses.find_write(buffer) or state[name] is not buffer
        ]
        results = [*outputs, *gradients.values(), *(state[name] for name in self.updated)]
        self.result_types = [result.dtype for result in results]
        return results

    def get_arguments(self) -> list[Argument]:
        names: dict[int, list[str]] = {}
        params = dict(self.module.named_parameters(remove_duplicate=False))
        buffers = dict(self.module.named_buffers(remove_duplicate=False))
        for name, value in (params | buffers).items():
            names.setdefault(id(value), []).append(name)
        return [
            Argument(name, tuple(value.shape), name in params, tuple(names.get(id(value), ())[1:]))
            for name, value in (self.state | self.inputs).items()
        ]


class ShardedModule:
    """What `compile` returns. It is called like the module, and returns whole tensors.

    The module's weights stay on the devices. One that has changed is sent again.
    """

    def __init__(self, program: Program, call: _Call) -> None:
        self.program = program
        self._call = call
        self._placed: dict[str, tuple[object, ShardedArray]] = {}
        self._dtypes = {port.name: port.dtype for port in program.arguments}
        self._checksums = list(map(torch_state.compute_checksum, call.captured.values()))
        self._attributes = {
            name: value
            for name, value in torch_state.get_attributes(call.module).items()
            if id(value) in call.captured
        }

    @property
    def report(self) -> Report:
        return self.program.report

    def _convert(self, name: str, tensor: Any) -> NDArray[Any]:
        if tensor.dtype != (dtype := self._call.dtypes.get(name, tensor.dtype)):
            raise TypeError(f"'{name}' must hold {dtype}, not {tensor.dtype}")
        array = torch_state.to_numpy(tensor)
        is_byte = array.dtype == np.uint8 and self._dtypes[name] == np.int8
        return array.view(np.int8) if is_byte else array

    def _place_state(self) -> dict[str, ShardedArray]:
        for name, tensor in torch_state.get_state(self._call.module).items():
            checksum = torch_state.compute_checksum(tensor)
            known = self._placed.get(name)
            if not known or known[0] != checksum or known[1]._resident.is_lost:
                placed = self.program.put({name: self._convert(name, tensor)})
                self._placed[name] = checksum, placed[name]
        return {name: array for name, (_, array) in self._placed.items()}

    def _find_change(self) -> str | None:
        """Returns what the trace took for granted, and is no longer so."""
        call = self._call
        if call.modes != _get_modes(call.module):
            return "the module has changed between train() and eval()"
        if call.state.keys() != torch_state.get_state(call.module).keys():
            return "the module has other parameters, buffers or ties now"
        if call.grad and call.trained != _get_trained(call.module):
            return "other parameters require a gradient now"
        attributes = torch_state.get_attributes(call.module)
        for name, value in self._attributes.items():
            if attributes.get(name) is not value:
                return f"'{name}' has been replaced, and is not a buffer"
        if self._checksums != list(map(torch_state.compute_checksum, call.captured.values())):
            return "a tensor has changed that is neither a parameter, a buffer nor an argument"
        return None

    def _get_inputs(self, args: Any, kwargs: Any) -> dict[str, Any]:
        call = self._call
        if change := self._find_change():
            raise ValueError(f"{change}; compile it again")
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
        # As in PyTorch, a parameter that the loss does not depend on has none.
        gradients = dict.fromkeys(call.trained)
        gradients.update(zip(call.differentiated, results, strict=False))
        for name, value in zip(call.updated, results, strict=True):
            call.module.get_buffer(name).data.copy_(value)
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
    with torch.inference_mode(False):
        call = _Call(module, args, kwargs or {}, grad)
        tensors = call.state | call.inputs
        linalg = export(call, list(tensors.values()))

    positions = {name: index for index, name in enumerate(tensors)}
    followed = [positions[name] for name in (*call.differentiated, *call.updated)]
    count = len(call.result_types)
    twins = dict(enumerate(followed, count - len(followed)))
    lowered = Lowered("meshwright.torch.compile", linalg, call.get_arguments(), count, twins)
    return ShardedModule(shard(lowered, mesh, shardings, chunks, options), call)
