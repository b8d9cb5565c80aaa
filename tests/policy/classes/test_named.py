from shardsmith.policy.classes import INDEX_OF_SYNSET, NAMED_SUBSETS


def test_each_list_has_its_papers_number_of_distinct_classes():
    lengths = {name: (len(ids), len(set(ids))) for name, ids in NAMED_SUBSETS.items()}
    assert lengths.pop("imagenet100") == (100, 100)
    assert list(lengths.values()) == [(10, 10)] * 11


def test_an_index_is_a_place_among_the_sorted_ids():
    indices = [INDEX_OF_SYNSET[synset] for synset in sorted(INDEX_OF_SYNSET)]
    assert indices == sorted(set(indices))
    assert set(indices) <= set(range(1000))
    assert INDEX_OF_SYNSET["n01440764"] == 0  # the tench, ImageNet's first class
