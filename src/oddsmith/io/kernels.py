"""Arrow's functions of arrays, by their names in `pyarrow.compute`.

Importing that module, as an array's `cast`, `take` and `filter` also do, wraps and documents
some 300 functions, which takes an eighth of a small command's time. So they are taken
from the compiled module beneath it.
"""

from collections.abc import Callable
from typing import Any

from pyarrow import _compute as arrow


def _kernel(name: str, options: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A function of arrays or, with `options`, of one array and then their arguments."""
    call = arrow.get_function(name).call
    if options is None:
        return lambda *arrays: call(arrays)
    return lambda array, *arguments: call([array], options(*arguments))


cast = _kernel("cast", arrow.CastOptions.safe)
dictionary_encode = _kernel("dictionary_encode")
extract_regex = _kernel("extract_regex", arrow.ExtractRegexOptions)
filter = _kernel("filter")
find_substring = _kernel("find_substring", arrow.MatchSubstringOptions)
if_else = _kernel("if_else")
index_in = _kernel("index_in", arrow.SetLookupOptions)
is_in = _kernel("is_in", arrow.SetLookupOptions)
local_timestamp = _kernel("local_timestamp")
match_substring_regex = _kernel("match_substring_regex", arrow.MatchSubstringOptions)
replace_substring = _kernel("replace_substring", arrow.ReplaceSubstringOptions)
replace_substring_regex = _kernel("replace_substring_regex", arrow.ReplaceSubstringOptions)
run_end_decode = _kernel("run_end_decode")
take = _kernel("take")
utf8_is_space = _kernel("utf8_is_space")
utf8_lower = _kernel("utf8_lower")
utf8_trim_whitespace = _kernel("utf8_trim_whitespace")
value_counts = _kernel("value_counts")


def binary_join_element_wise(*arrays: Any) -> Any:
    """The last is the separator. A null counts as no text."""
    return arrow.call_function("binary_join_element_wise", arrays, arrow.JoinOptions("replace"))
