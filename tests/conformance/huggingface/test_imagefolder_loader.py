"""The real `imagefolder` loader reads what the format `folder` writes."""

from datasets import load_dataset

from tests.support.known_images import as_bytes, split_tree


def test_a_client_that_lacks_classes_has_the_global_labels(made, tmp_path):
    split_tree(made.root / "tree", tmp_path / "out", "folder")
    for client, expected in enumerate(made.clients):
        folder = tmp_path / "out" / f"client_{client:04d}"
        rows = load_dataset("imagefolder", data_dir=str(folder), split="train")
        found = as_bytes((row["image"], row["label"]) for row in rows)
        assert sorted(found) == sorted(as_bytes(expected))
