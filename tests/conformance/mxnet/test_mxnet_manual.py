from tests.support.examples import run_python
from tests.support.manual import program_for


def test_the_blocks_of_the_manual_give_a_batch():
    check = "assert images.shape[:2] == (32, 3) and labels.shape == (32,)"
    run_python("-c", program_for("mxnet") + check)
