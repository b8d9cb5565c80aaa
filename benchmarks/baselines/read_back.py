"""Print the label and digest of each sample, as a peer's own reader gives it: litdata|mosaic OUT"""

import hashlib
import sys


def main() -> None:
    peer, folder = sys.argv[1:]
    if peer == "litdata":
        from litdata import StreamingDataset

        dataset = StreamingDataset(folder)
    else:
        from streaming import LocalDataset

        dataset = LocalDataset(folder)
    for index in range(len(dataset)):
        sample = dataset[index]
        print("sample", sample["label"], hashlib.sha1(sample["image"]).hexdigest())


if __name__ == "__main__":
    main()
