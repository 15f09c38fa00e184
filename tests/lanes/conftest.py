from tests.perception.conftest import command

__all__ = ["command"]
