"""A recipe for `mw.attention`."""

import math

from . import arith, operands
from .builder import recipe
from .elementwise import settle
from .values import join, types

# The bias is scaled by the query's position, so that both depend on how the op is split.
BIASED = (
    "scores { ^bb0(%score: f64, %bias: f64, %at: index): "
    "%integer = arith.index_cast %at : index to i32 %slope = arith.sitofp %integer : i32 to f64 "
    "%term = arith.mulf %bias, %slope : f64 %bounded = math.sin %term : f64 "
    "%logit = arith.addf %score, %bounded : f64 mw.attention_yield %logit : f64 }"
)


@recipe(1.5)
def attention(b):
    query = arith.convert(b, b.pick(min_rank=2, allow_empty=False), "f64")
    query = arith.shrink(b, query, 2)
    rows = ["q", *b.shuffled("hgb")[: query.rank - 2]]
    terms = [b.shuffled([*rows, "d"])]
    extents = dict(zip(terms[0], query.shape, strict=True))
    extents |= {"k": b.choose(extents["q"], b.extent()), "e": b.choose(1, 2, 3)}

    def get_shape(term):
        return [extents[loop] for loop in term]

    shared = ["k", *(loop for loop in rows if loop in "hb")]
    terms += [b.shuffled([*shared, feature]) for feature in "de"]
    if is_biased := b.chance(0.5):
        terms.append(b.shuffled([*rows, "k"])[: b.choose(1, 2)])
    tensors = [query, *(operands.operand(b, get_shape(term), "f64", 2) for term in terms[1:])]
    terms += [b.shuffled([*rows, "e"]), rows]
    results = [b.declare(get_shape(term), "f64", math.inf) for term in (*terms[-2:], rows)]

    words = [f"mw.attention {join(tensors[:3])}", f"with({tensors[-1]})" * is_biased]
    words += [b.choose("", "ahead 0", "ahead 0", "ahead -1"), b.choose("", "", "behind 2")]
    loops = "qkhgde" + "b" * ("b" in rows)
    maps = join(f"affine_map<({join(loops)}) -> ({join(term)})>" for term in terms)
    words.append(f"{{{b.choose('', 'ring, ', 'ring, balanced, ')}indexing_maps = [{maps}]$more}}")
    words += [f": ({types(tensors)}) -> ({types(results)})", BIASED * is_biased]
    b.define(results, " ".join(words))
    # A value that is mentioned twice is not taken for an outcome.
    b.write(f"// {join(results[1:])} have no gradient")
    return settle(b, results[0], 2)
