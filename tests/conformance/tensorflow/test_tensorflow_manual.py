from tests.support.examples import run_python
from tests.support.manual import program_for


def test_the_blocks_of_the_manual_give_a_batch():
    check = "assert (images.shape, masks.shape) == ((8, 64, 64, 3), (8, 64, 64, 1))"
    run_python("-c", program_for("tensorflow") + check)
