import ast
import inspect

import gpukmeans as gk


def test_type_checkers_see_every_public_name():
    (block,) = (node for node in ast.parse(inspect.getsource(gk)).body if isinstance(node, ast.If))
    seen = {alias.asname for line in block.body for alias in line.names}
    assert seen == set(dir(gk)) - {"__version__"}
