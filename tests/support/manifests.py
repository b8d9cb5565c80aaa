"""A small manifest, as the JSON that a dataset holds."""

FILE = {"path": "c/é.rec", "bytes": 9, "xxh3_128": "ab", "format": "recordio", "split": "train"}
MANIFEST = {
    "format_version": 1,
    "pipeline": "face",
    "parameters": {"seed": 1},
    "source": {"files": 2, "bytes": 30, "xxh3_128": "cd"},
    "format": "recordio",
    "encoding": {"layout": "fedfr"},
    "files": [{**FILE, "client": 0, "records": 3}],
    "label_counts": [{"split": "train", "client": 0, "labels": [0, 1], "counts": [1, 2]}],
    "skipped": [{"item": 'a "name" \udcff', "reason": "is cut short."}],
}
CLASSES = [
    {"label": 0, "source": "n01", "name": "é"},
    {"label": 1, "source": 7, "name": None, "client": 0},
]
