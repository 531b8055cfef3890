import pytest


@pytest.fixture
def cases(corpus):
    return corpus / "coding-agents"
