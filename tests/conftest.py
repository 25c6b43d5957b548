import sys

import pytest


def pytest_configure(config):
    # The environment for other privacy libraries has no hypothesis.
    if config.pluginmanager.hasplugin("hypothesispytest"):
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
        settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def each_kernel_compiles_once():
    """A strided or read-only argument would quietly cost users a second compilation."""
    yield
    for name, module in list(sys.modules.items()):
        for function in vars(module).values() if ".kernels." in name else ():
            if hasattr(function, "targetoptions") and "no_cpython_wrapper" not in function.targetoptions:
                assert len(function.signatures) <= 1, function
