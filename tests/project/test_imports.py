import pytest

from causeval.project.imports import ModuleIndex, imported_modules


@pytest.mark.parametrize(
    ("source", "modules"),
    [
        ("import a.b as c, d", ["a/b", "d"]),
        ("from a import (\r\n  b,  # the first (of two)\r\n  c as d,\r\n)\r\nx = 1, 2", ["a", "a/b", "a/c"]),
        ("from a \\\n  import b, \\\n  c", ["a", "a/b", "a/c"]),
        ("from .import a\nfrom ..b import c", [".", "./a", "./../b", "./../b/c"]),
        ("try: import a; import b\nexcept ImportError: pass", ["a", "b"]),
        ("def f[T](x: T):\n    from a.b import c", ["a/b", "a/b/c"]),
        ("# import a\nimportant = 'we import b'", []),
    ],
)
def test_each_way_to_write_a_python_import_is_read(source, modules):
    assert imported_modules("main.py", source) == modules


@pytest.mark.parametrize(
    ("importer", "source", "files"),
    [
        ("tests/a.py", "import shop.desk", ["src/shop/desk.py"]),
        ("src/shop/desk.py", "from . import PRICE", ["src/shop/__init__.py"]),
        ("web/a.ts", "import { b } from './lib/desk.js'", ["web/lib/desk.ts"]),
        ("web/a.ts", "const b = require('@/lib/desk')", ["web/lib/desk.ts"]),
        ("web/a.ts", "import b from '@acme/till'", ["packages/till/src/index.ts"]),
    ],
)
def test_an_import_leads_to_the_files_of_its_own_language(importer, source, files):
    index = ModuleIndex(["src/shop/__init__.py", "src/shop/desk.py", "web/lib/desk.ts", "packages/till/src/index.ts"])
    assert [file for module in imported_modules(importer, source) for file in index.files(module, importer)] == files
