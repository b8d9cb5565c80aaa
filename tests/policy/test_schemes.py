"""Each scheme follows its own rule, and has its paper's distribution."""

import itertools

import numpy as np
import pytest
from scipy import stats

from shardsmith.policy.partition import partition
from shardsmith.policy.partitioners.dirichlet import dirichlet_counts
from tests.support.partitions import count_table, joined, plain_skew, sizes_of, sorted_labels

UNLIKELY = 0.001


def table_of(labels, scheme, **arguments):
    return count_table(labels, partition(labels, scheme, **arguments))


def dirichlet_variance(alpha, parts):
    return stats.dirichlet.var([alpha] * parts)[0]


def test_iid_mixes_sorted_labels_as_chance_would():
    table = table_of(sorted_labels(10, 1000), "iid", clients=20)
    assert table.min() > 0
    assert UNLIKELY < stats.chi2_contingency(table)[1] < 1 - UNLIKELY


@pytest.mark.parametrize("scheme", ["iid", "inner-dirichlet"])
@pytest.mark.parametrize(
    ("sizes", "clients", "expected"),
    [
        ("equal", 7, [43] * 6 + [42]),
        ("linear", 4, [30, 60, 90, 120]),
        ("square", 4, [10, 40, 90, 160]),
        ("exponential", 3, [27, 73, 200]),
        ("lognormal:0", 3, [100, 100, 100]),
        ([5, 200, 1], None, [5, 200, 1]),
        ("0.29,0.71", 2, [87, 213]),
        ([0.333, 0.333, 0.333], None, [100, 100, 100]),
        ([0.1, 0.2], None, [30, 60]),
    ],
)
def test_sizes(scheme, sizes, clients, expected):
    parts = partition(sorted_labels(3, 100), scheme, sizes=sizes, clients=clients)
    assert sizes_of(parts) == expected
    assert len(set(joined(parts))) == sum(expected)


def test_lognormal_sizes_have_their_sigma():
    parts = partition(np.zeros(100_000, int), "iid", clients=500, sizes="lognormal:0.7")
    logs = np.log(sizes_of(parts))
    assert stats.kstest(logs - logs.mean(), stats.norm(0, 0.7).cdf).pvalue > UNLIKELY


def test_exponential_sizes_do_not_overflow():
    sizes = sizes_of(partition(np.zeros(9000, int), "iid", clients=2000, sizes="exponential"))
    assert (sum(sizes), sizes[0], sizes[-1]) == (9000, 1, max(sizes))


@pytest.mark.parametrize("alpha", [1e-4, 0.1, 1, 10])
def test_dirichlet_shares_have_the_variance_of_theory(alpha):
    shares = table_of(sorted_labels(600, 400), "dirichlet", clients=7, alpha=alpha) / 400
    assert shares.var() == pytest.approx(dirichlet_variance(alpha, 7), rel=0.08)


@pytest.mark.parametrize("alpha", [0.3, 5, 1e4])
def test_every_part_has_the_beta_marginal_and_every_pair_the_same_correlation(alpha):
    total, draws = 10**9, 3000
    cells = dirichlet_counts(np.full(draws, total), 5, alpha, np.random.RandomState(0))
    shares = np.zeros((5, draws))
    shares[cells.columns, cells.rows] = cells.counts / total
    for share in shares:
        assert stats.kstest(share, stats.beta(alpha, 4 * alpha).cdf).pvalue > UNLIKELY
    assert np.corrcoef(shares)[np.triu_indices(5, 1)] == pytest.approx(-1 / 4, abs=0.06)


@pytest.mark.parametrize("alpha", [1e-4, 1, 1e4])
def test_rounding_favours_no_client(alpha):
    sizes = sizes_of(partition(sorted_labels(7000, 1), "dirichlet", clients=7, alpha=alpha))
    assert stats.chisquare(sizes).pvalue > UNLIKELY


@pytest.mark.parametrize("alpha", [1e-4, 0.5])
def test_balance_gives_no_later_class_to_a_full_client(alpha):
    labels = sorted_labels(40, 50)

    def overfills(balance):
        table = table_of(labels, "dirichlet", clients=8, alpha=alpha, balance=balance)
        return table[table.cumsum(axis=1) - table >= 250].any()

    assert overfills(balance=False)
    assert not overfills(balance=True)


def test_balance_holds_when_classes_are_drawn_several_at_a_time():
    parts = partition(sorted_labels(1000, 5), "dirichlet", clients=50, alpha=0.01, balance=True)
    assert joined(parts) == list(range(5000))
    assert max(sizes_of(parts)) < 100 + 5


@pytest.mark.parametrize("alpha", [0.1, 1, 10])
def test_inner_dirichlet_mixes_have_the_variance_of_theory_while_stocks_last(alpha):
    table = table_of(sorted_labels(5, 40_000), "inner-dirichlet", sizes=[200] * 600, alpha=alpha)
    assert (table / 200).var() == pytest.approx(dirichlet_variance(alpha, 5), rel=0.08)


def test_inner_dirichlet_is_as_skewed_as_sampling_image_by_image():
    labels, rng = sorted_labels(10, 500), np.random.RandomState(0)
    mixes, stock = rng.dirichlet([0.3] * 10, 100), np.full(10, 500)
    reference = [[] for _ in mixes]
    for client in rng.permutation(np.repeat(np.arange(100), 50)):
        weights = np.cumsum(mixes[client] * (stock > 0))
        label = np.searchsorted(weights, rng.random_sample() * weights[-1])
        stock[label] -= 1
        reference[client].append(label * 500 + stock[label])
    parts = partition(labels, "inner-dirichlet", clients=100, alpha=0.3)
    assert plain_skew(labels, parts) == pytest.approx(plain_skew(labels, reference), abs=0.04)


def test_inner_dirichlet_ends_when_few_clients_need_many_classes():
    labels = sorted_labels(1500, 2)
    parts = partition(labels, "inner-dirichlet", clients=2, alpha=1e-4)
    assert joined(parts) == list(range(3000))
    assert sizes_of(parts) == [1500, 1500]
    assert plain_skew(labels, parts) > 0.49


@pytest.mark.parametrize(("clients", "each"), [(1, 7), (3, 3), (9, 1), (20, 2), (11, 6)])
def test_pathological_gives_exactly_so_many_classes_shared_evenly(clients, each):
    labels = sorted_labels(7, [1, 50, 51, 52, 60, 70, 99])
    table = table_of(labels, "pathological", clients=clients, classes_per_client=each)
    assert ((table > 0).sum(axis=1) == each).all()
    assert table.sum() == len(labels)
    assert all(np.ptp(column[column > 0]) <= 1 for column in table.T)


def test_pathological_leaves_out_the_classes_that_no_one_holds():
    table = table_of(sorted_labels(10, 5), "pathological", clients=2, classes_per_client=2)
    assert sorted(table.sum(axis=0)) == [0] * 6 + [5] * 4


@pytest.mark.parametrize(
    ("scheme", "setting"), [("pathological", "classes_per_client"), ("shard", "shards_per_client")]
)
def test_all_pairs_of_classes_are_equally_likely(scheme, setting):
    held = table_of(sorted_labels(8, 1000), scheme, clients=2000, **{setting: 2}) > 0
    pairs = [(held[:, a] & held[:, b]).sum() for a, b in itertools.combinations(range(8), 2)]
    assert stats.chisquare(pairs).pvalue > UNLIKELY


def test_shard_gives_whole_shards_of_one_class():
    labels = np.random.RandomState(0).permutation(sorted_labels(10, 600))
    table = table_of(labels, "shard", clients=100)
    assert (table.sum(axis=1) == 60).all()
    assert set(table.ravel()) == {0, 30, 60}


def test_by_class_keeps_each_class_whole():
    table = table_of(sorted_labels(11, np.arange(1, 12)), "by-class", clients=4)
    assert ((table > 0).sum(axis=0) == 1).all()
    assert (table > 0).sum(axis=1).tolist() == [3, 3, 3, 2]


def test_by_class_sends_a_class_anywhere():
    firsts = [partition(range(4), "by-class", clients=4, seed=seed)[0][0] for seed in range(100)]
    assert stats.chisquare(np.bincount(firsts, minlength=4)).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[3, 0], [7, 1]], [[3, 0], [7, 1]]),
        ([[0.3, 0], [0.7, 0.25]], [[3, 0], [7, 5]]),
        ([[1, 0], [0, 1]], [[10, 0], [0, 20]]),
        ([[0.4995, 0]] * 2, [[5, 0], [5, 0]]),
    ],
)
def test_distribution_follows_the_matrix(matrix, expected):
    assert table_of(sorted_labels(2, [10, 20]), "distribution", matrix=matrix).tolist() == expected


@pytest.mark.parametrize(
    ("by", "clients", "expected"),
    [
        (["b", "a", "b", "c"], None, [[1], [0, 2], [3]]),
        (["b", "a", "b", "c"], 2, [[0, 1, 2], [3]]),
        (["10", "2", "1", "01"], None, [[3], [2], [1], [0]]),
        (["10", "2", "x", "2"], None, [[0], [1, 3], [2]]),
        ([10, 2, -1, 2], None, [[2], [1, 3], [0]]),
    ],
)
def test_natural_follows_the_sorted_values(by, clients, expected):
    parts = partition([0] * 4, "natural", by=by, clients=clients)
    assert [part.tolist() for part in parts] == expected


def test_equal_shares_favour_no_client():
    parts = partition(sorted_labels(400, 1), "distribution", matrix=np.full((4, 400), 0.25))
    assert stats.chisquare(sizes_of(parts)).pvalue > UNLIKELY


def test_strict_continuous_sorts_numbers_given_as_text():
    parts = partition([0] * 4, "continuous", by=["10", "9", "-1e3", "0.5"], strictness=1, clients=2)
    assert [part.tolist() for part in parts] == [[2, 3], [0, 1]]


@pytest.mark.parametrize("strictness", [0, 0.3, 0.8])
def test_continuous_has_the_correlation_of_theory(strictness):
    values = np.random.RandomState(1).normal(50, 9, 20_000)
    parts = partition([0] * 20_000, "continuous", by=values, strictness=strictness, clients=2)
    correlation = strictness / np.hypot(strictness, 1 - strictness)
    upper_half_mean = 50 + 9 * correlation * stats.halfnorm.mean()
    assert values[parts[1]].mean() == pytest.approx(upper_half_mean, abs=0.3)


def test_continuous_mixes_equal_values():
    table = table_of(sorted_labels(2, 100), "continuous", by=[7] * 200, strictness=1, clients=2)
    assert table.min() > 35


def test_natural_shares_each_value_evenly_among_its_clients():
    labels, sites = sorted_labels(4, 75), np.array(["art", "photo", "sketch"] * 100)
    parts = partition(labels, "natural", by=sites, clients=7)
    assert [set(sites[part]) for part in parts] == [{"art"}] * 3 + [{"photo"}] * 2 + [
        {"sketch"}
    ] * 2
    assert sizes_of(parts) == [34, 33, 33, 50, 50, 50, 50]
    assert np.ptp(count_table(labels, parts[:3]), axis=0).max() == 1


@pytest.mark.parametrize("alpha", [1e-4, 0.5, 1e4])
def test_extended_dirichlet_gives_each_client_exactly_so_many_classes(alpha):
    settings = {"clients": 25, "classes_per_client": 3, "alpha": alpha, "min_size": 10}
    table = table_of(sorted_labels(10, 500), "extended-dirichlet", **settings)
    assert (table > 0).sum(axis=1).tolist() == [3] * 25
    assert table.sum(axis=0).tolist() == [500] * 10
    assert table.sum(axis=1).min() >= 10


@pytest.mark.parametrize("alpha", [0.5, 4])
def test_extended_dirichlet_shares_a_class_among_its_holders_by_a_dirichlet(alpha):
    settings = {"clients": 60, "classes_per_client": 10, "alpha": alpha}
    table = table_of(sorted_labels(200, 2000), "extended-dirichlet", **settings)
    first_holders = table[(table > 0).argmax(axis=0), np.arange(200)]
    assert stats.kstest(first_holders / 2000, stats.beta(alpha, 2 * alpha).cdf).pvalue > UNLIKELY
