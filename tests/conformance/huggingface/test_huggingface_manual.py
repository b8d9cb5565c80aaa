from tests.support.examples import run_python
from tests.support.manual import program_for


def test_the_manuals_blocks():
    assert run_python("-c", program_for("huggingface"))
