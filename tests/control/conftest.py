import pytest

from pe_cli.control import gradient, judge, simulated


@pytest.fixture(autouse=True, scope="package")
def short_searches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gradient, "ITERATION_STEPS", 2500)
        patch.setattr(gradient, "BATCH_ROWS", 256)
        patch.setattr(simulated, "LINEAR_ITERATIONS", 6)
        patch.setattr(simulated, "NETWORK_ITERATIONS", 2)
        patch.setattr(judge, "TARGET_STEPS", 4000)
        yield
