"""Takes the shardings out of a program, so that a search can find its own."""

import re

SHARDING = r"mw\.sharding = #mw\.sharding<[^>]*>"
CONSTRAINT = re.compile(r"^ *(%\w+) = mw\.sharding_constraint (%[\w#]+) .*\n", re.MULTILINE)


def remove_constraints(function: str) -> str:
    inputs = dict(CONSTRAINT.findall(function))

    def resolve(match: re.Match[str]) -> str:
        name = match[0]
        while name in inputs:
            name = inputs[name]
        return name

    return re.sub(r"%\w+", resolve, CONSTRAINT.sub("", function))


def keep_data_shardings(program: str) -> str:
    """Returns `program` with no annotations but those of the arguments that are no parameters."""

    def strip(match: re.Match[str]) -> str:
        is_data = "mw.name" in match[0] and "mw.param" not in match[0]
        return match[0] if is_data else re.sub(f"(, )?{SHARDING}", "", match[0])

    program = re.sub(rf"\{{[^{{}}]*{SHARDING}\}}", strip, program)
    return "".join(map(remove_constraints, re.split(r"(?=func\.func )", program)))
