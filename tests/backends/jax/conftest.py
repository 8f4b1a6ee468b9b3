import pytest

from .child import Child


@pytest.fixture(scope="package")
def child():
    with Child() as started:
        yield started
