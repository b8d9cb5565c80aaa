from itertools import islice

import pytest
import torch

from shardsmith.core.errors import DataError, UsageError
from shardsmith.readers.torch import ClassBatchSampler

CLASSES = [list(range(7)), [], [10, 11], list(range(20, 26))]


def test_each_pass_is_the_class_in_a_new_order():
    torch.manual_seed(0)
    batches = ClassBatchSampler(CLASSES, 3).samplers[3]
    passes = [(*next(batches), *next(batches)) for _ in range(20)]
    assert all(sorted(one) == CLASSES[3] for one in passes)
    assert len(set(passes)) > 15


@pytest.mark.parametrize(("drop_last", "sizes"), [(True, [3] * 6), (False, [3, 3, 1] * 2)])
def test_batch_sizes(drop_last, sizes):
    sampler = ClassBatchSampler(CLASSES, 3, drop_last)
    assert [len(batch) for batch in islice(sampler.samplers[0], 6)] == sizes
    assert [sorted(batch) for batch in islice(sampler.samplers[2], 2)] == [[10, 11]] * 2


def test_the_whole_cycles_through_the_classes_that_have_samples():
    sampler = ClassBatchSampler(CLASSES, 3)
    assert len(sampler) == 4
    assert [{i // 10 for i in batch} for batch in islice(sampler, 9)] == [{0}, {1}, {2}] * 3
    assert list(ClassBatchSampler([[], []], 3)) == []


def test_an_empty_class_fails_each_time_it_is_drawn():
    sampler = ClassBatchSampler(CLASSES, 3)
    for _ in range(2):
        with pytest.raises(DataError, match="Class 1 has no samples"):
            next(sampler.samplers[1])


@pytest.mark.parametrize("batch_size", [0, -1, 2.5, None])
def test_a_wrong_batch_size(batch_size):
    with pytest.raises(UsageError, match=f"batch_size is {batch_size}"):
        ClassBatchSampler(CLASSES, batch_size)
