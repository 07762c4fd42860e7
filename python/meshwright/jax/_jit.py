"""`jax.jit`, with Meshwright's plan in the place of XLA's."""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from ..errors import warn
from ..report import Report
from ._calling import call
from ._planning import Planner, UnplannableError
from ._tracing import get_layout

# Those that say what the function is traced on, and those that only matter to XLA.
_TRACING_KEYWORDS = (
    "in_shardings",
    "out_shardings",
    "static_argnums",
    "static_argnames",
    "donate_argnums",
    "donate_argnames",
)
_COMPILING_KEYWORDS = ("keep_unused", "inline", "compiler_options")


class Jitted:
    """What `jit` returns."""

    def __init__(self, function: Callable[..., Any], planner: Planner, keywords: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._planner = planner
        self._keywords = keywords
        # A trace does not see how its arguments are laid out, so each case has a function.
        self._by_layouts: dict[tuple[Any, ...], Any] = {}

    def _wrap(self, layouts: Sequence[Any]) -> Any:
        @functools.wraps(self._function, updated=())
        def planned(*args: Any, **kwargs: Any) -> Any:
            try:
                if not jax.config.jax_disable_jit:
                    return call(*self._planner.plan(args, kwargs, layouts))
            except UnplannableError as error:
                warn(f"XLA partitions this function, and there is no plan, since {error}")
            return self._function(*args, **kwargs)

        return jax.jit(planned, **self._keywords)

    def _find(self, args: Any, kwargs: Any) -> Any:
        layouts = tuple(map(get_layout, jax.tree.leaves((args, kwargs))))
        jitted = self._by_layouts.get(layouts)
        if jitted is None:
            jitted = self._by_layouts[layouts] = self._wrap(layouts)
        return jitted

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs)(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs).trace(*args, **kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs).lower(*args, **kwargs)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs).eval_shape(*args, **kwargs)

    def clear_cache(self) -> None:
        self._by_layouts.clear()
        self._planner.clear()

    def report(self, /, *args: Any, **kwargs: Any) -> Report:
        """Describes the plan for these arguments, which may be `jax.ShapeDtypeStruct`s."""
        layouts = tuple(map(get_layout, jax.tree.leaves((args, kwargs))))
        return self._planner.plan(args, kwargs, layouts)[0].program.report


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    mesh: Any = None,
    shardings: Mapping[str, Any] | None = None,
    auto: bool = False,
    **keywords: Any,
) -> Any:
    """Like `jax.jit`, but XLA runs Meshwright's plan, collectives included.

    Args:
        function: Without it, the result is a decorator.
        mesh: JAX's, or ours, which then takes `jax.devices()`. By default that of the arguments,
            of the function's annotations, or of `jax.set_mesh`.
        shardings: Partition specs by name pattern, which replace the arguments' own.
        auto: Choose the open shardings by search, and the mesh too if there is none.
        keywords: Those of `jax.jit`, and those of `meshwright.compile`, such as `memory_limit`.
    """
    if function is None:
        return functools.partial(jit, mesh=mesh, shardings=shardings, auto=auto, **keywords)
    tracing = {name: keywords.pop(name) for name in _TRACING_KEYWORDS if name in keywords}
    compiling = {name: keywords.pop(name) for name in _COMPILING_KEYWORDS if name in keywords}
    planner = Planner(function, tracing, mesh, shardings, {"auto": auto, **keywords})
    return Jitted(function, planner, tracing | compiling)
