import doctest
import inspect

import pytest

import closedform as cf

PUBLIC_NAMES = [name for name in cf.__all__ if name != "__version__"]


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_public_name_has_a_passing_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public_object = getattr(cf, name)
    assert "Examples\n--------" in inspect.getdoc(public_object)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(public_object, name, globs={"cf": cf}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
