from tests.support.examples import run_python
from tests.support.manual import program_for


def test_the_blocks_of_the_manual_give_a_batch():
    check = "assert images.shape == (len(labels), 3, 64, 64) and len(data) == len(clients[3])"
    run_python("-c", program_for("torch") + check)
