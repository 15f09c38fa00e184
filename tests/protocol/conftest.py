import pytest

from tests.protocol.table import Table


@pytest.fixture
def table():
    """Five RSUs and five vehicles, with round 1 open."""
    table = Table()
    table.open()
    return table
